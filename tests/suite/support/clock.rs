//! Gives a site's processes a clock of their own, through libfaketime. The machine's is not touched.

use std::path::Path;

use super::{Site, Time};

impl Site {
    /// The clock runs on from `time`.
    #[must_use]
    pub fn with_clock(mut self, time: &str) -> Self {
        self.env.extend(clock_variables(&self.path("clock")));
        self.set_clock(time);
        self
    }

    /// Steps the clock, also for the processes that are running.
    pub fn set_clock(&self, time: &str) {
        let ahead = time.parse::<Time>().unwrap() - chrono::Utc::now();
        self.write(
            "clock",
            format!("{:+}\n", ahead.num_seconds() + i64::from(ahead.subsec_nanos() > 0)),
        );
    }
}

/// The environment of a process whose clock is off by the seconds in `file`, such as `+60`.
pub fn clock_variables(file: &Path) -> [(&'static str, String); 6] {
    let places =
        ["/usr/lib/*/faketime/libfaketimeMT.so.1", "/usr/lib*/faketime/libfaketimeMT.so.1"];
    let mut libraries = places.into_iter().flat_map(|place| glob::glob(place).unwrap().flatten());
    let library =
        libraries.next().expect("these tests need libfaketime, which `make test` installs");
    [
        ("LD_PRELOAD", library.display().to_string()),
        ("FAKETIME_TIMESTAMP_FILE", file.display().to_string()),
        ("FAKETIME_NO_CACHE", "1".into()),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
        ("NO_FAKE_STAT", "1".into()),
        // Or a process that is killed or stopped can keep a semaphore from the others.
        ("FAKETIME_DISABLE_SHM", "1".into()),
    ]
}
