//! The jobs of a round, and what they write down about themselves.

use crate::support::*;

/// `./work SECONDS [EXIT]`. The kernel's locks show an overlap whatever the clocks say, and are
/// let go however a run dies. Instance 1 has two slots.
pub const WORK: &str = r#"#!/bin/sh
note() { echo "$1 $LANCIO_RUN $LANCIO_JOB $LANCIO_SCHEDULED $LANCIO_ATTEMPT" >> testimony; }
take() { exec 8>> "slot-$LANCIO_INSTANCE-$1.lock"; flock -n 8; }
exec 9>> "$LANCIO_JOB.lock"
flock -n 9 || note overlapped
take first || { [ "$LANCIO_INSTANCE" = 1 ] && take second; } || note crowded
note began
echo "the output of $LANCIO_RUN"
sleep "$1"
status=${2:-$((LANCIO_RUN % 3))}
note "$status"
exit "$status"
"#;

const INSTANCES: &str =
    "instance = [{ id = 0 }, { id = 1, concurrency = 2 }, { id = 2 }, { id = 3 }, { id = 4 }]\n";

/// Name, arguments and keys.
const JOBS: [(&str, &str, &str); 7] = [
    ("tick", "0", "every = '5s'; missed = 'all'"),
    ("again", "0.1", "every = '5s'; retries = 1; retry_delay = '100ms'"),
    ("long", "3.3", "instance = 1; every = '2s'"),
    ("rest", "0.4 0", "instance = 1; cooldown = '3s'"),
    ("queued", "0.3", "instance = 1; every = '2s'; overlap = 'queue'"),
    ("child", "0.1", "instance = 2; after = 'rest'"),
    ("other", "0.3", "instance = 3; every = '4s'"),
];

#[derive(Clone, Copy)]
pub struct Workload {
    pub in_cluster: bool,
    pub has_timeouts: bool,
    /// Of the job that is nearly always running: 2 or 3.
    pub movers_instance: u8,
}

impl Workload {
    pub fn config(self) -> String {
        let cluster = if self.in_cluster { "cluster = true\nlease = '2s'\n" } else { "" };
        let jobs = JOBS.map(|(name, work, keys)| job(name, &format!("exec ./work {work}"), keys));
        let moving =
            format!("instance = {}; every = '2s'; overlap = 'queue'", self.movers_instance);
        // With a timeout, every other run would go on long past it.
        let (work, limits) = if self.has_timeouts {
            ("exec ./work $((LANCIO_RUN % 2 * 60))", "timeout = '2s'; kill_after = '1s'")
        } else {
            ("exec ./work 3", "")
        };
        let release =
            if self.in_cluster && self.has_timeouts { "release_after_timeout = true" } else { "" };
        let slow = job("slow", work, &format!("instance = 4; every = '2s'; {limits}; {release}"));
        let mover = job("mover", "exec ./work 2.2", &moving);
        [cluster, INSTANCES, &jobs.concat(), &mover, &slow].concat()
    }
}

/// All but `slow`.
pub fn prompt_jobs() -> impl Iterator<Item = &'static str> {
    JOBS.into_iter().map(|(name, ..)| name).chain(["mover"])
}

/// One line by a job.
#[derive(Debug)]
pub struct Note {
    /// `began`, `overlapped`, `crowded`, or the exit status to come.
    pub word: String,
    pub run: u64,
    pub job: String,
    pub scheduled: Time,
    pub attempt: u32,
}

pub fn testimony(site: &Site) -> Vec<Note> {
    let note = |line: String| {
        let mut words = line.split(' ');
        let mut next = || words.next().unwrap();
        Note {
            word: next().into(),
            run: next().parse().unwrap(),
            job: next().into(),
            scheduled: next().parse().unwrap(),
            attempt: next().parse().unwrap(),
        }
    };
    site.lines("testimony").into_iter().map(note).collect()
}
