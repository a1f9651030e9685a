//! Gives a site's processes a clock of their own, through libfaketime. The machine's is not touched.

use super::{Site, Time};

impl Site {
    /// The clock runs on from `time`.
    #[must_use]
    pub fn with_clock(mut self, time: &str) -> Self {
        let places =
            ["/usr/lib/*/faketime/libfaketimeMT.so.1", "/usr/lib*/faketime/libfaketimeMT.so.1"];
        let mut libraries =
            places.into_iter().flat_map(|place| glob::glob(place).unwrap().flatten());
        let library =
            libraries.next().expect("these tests need libfaketime, which `make test` installs");
        self.env.extend([
            ("LD_PRELOAD", library.display().to_string()),
            ("FAKETIME_TIMESTAMP_FILE", self.path("clock").display().to_string()),
            ("FAKETIME_NO_CACHE", "1".into()),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
            ("NO_FAKE_STAT", "1".into()),
        ]);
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
