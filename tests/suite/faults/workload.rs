//! The jobs of a round, and what they write down about themselves.

use super::plan::Kind;
use crate::support::*;

/// `./work RUN JOB SCHEDULED ATTEMPT INSTANCE SECONDS STATUS`, which needs no environment and no
/// particular user. The kernel's locks show an overlap whatever the clocks say, and are let go
/// however a run dies. Instance 1 has two slots, and three jobs may share a pool of one.
const WORK: &str = r#"#!/bin/sh
run="$1 $2 $3 $4" instance=$5
note() { echo "$1 $run" >> testimony; }
take() { exec 8>> "locks/slot-$instance-$1"; flock -n 8; }
umask 0
exec 9>> "locks/$2"
flock -n 9 || note overlapped
take first || { [ "$instance" = 1 ] && take second; } || note crowded
case $2 in (again | child | other) [ ! -e pooled ] || { exec 7>> locks/pool; flock -n 7; } || note crowded ;; esac
note began
echo "the output of $1" >&2
sleep "$6"
note "$7"
exec 7>&- 8>&- 9>&-
echo "$7"
"#;

/// `./job SECONDS [STATUS]`. The main process holds no lock and only waits for the status, so a
/// timeout or cancel that ends it alone leaves the work to overlap the next run.
const JOB: &str = r#"#!/bin/sh
[ ! -e flood ] || { head -c 2000000 /dev/zero; (sleep 1; head -c 2000000 /dev/zero) & }
set -- ./work "$LANCIO_RUN" "$LANCIO_JOB" "$LANCIO_SCHEDULED" "$LANCIO_ATTEMPT" "$LANCIO_INSTANCE" \
    "$1" "${2:-$((LANCIO_RUN % 3))}"
status=$(WAYS)
while [ "$LANCIO_JOB" = long ] && [ -e linger ]; do sleep 0.1; done
exit "${status:-99}"
"#;

/// Out of the group; the session; the parent; all that and the environment; and the user too.
const ESCAPES: &str = r#"
case $((LANCIO_RUN % 5)) in
(0) timeout 1h "$@" ;;
(1) setsid --wait "$@" ;;
(2) setsid "$@" & ;;
(3) trap '' TERM; setsid env -i "$@" & ;;
(4) setsid env -i ANOTHER_USER "$@" & ;;
esac
"#;

/// The job whose files can be made to hang, and which is nearly always running.
pub const LONG: &str = "long";
const LONG_INSTANCE: usize = 1;
pub const LONG_DIR: &str = "share";
pub const LONG_ENV_FILE: &str = "long.env";
pub const LONG_PROGRAM: &str = "share/long";
/// While this file exists, a run of that job stays open after its work.
pub const LINGER: &str = "linger";
/// The job that an operator keeps cancelling.
pub const DOOMED: &str = "doomed";
pub const DOOMED_INSTANCE: usize = 5;
/// The job that mostly times out.
pub const SLOW: &str = "slow";
/// While this file exists, each run prints megabytes, and leaves a process that prints more.
pub const FLOOD: &str = "flood";
/// Of the instances, among three hosts.
pub const SHARES: [usize; 3] = [2, 2, 2];

const INSTANCES: &str = "instance = [{ id = 0 }, { id = 1, concurrency = 2 }, \
                         { id = 2 }, { id = 3 }, { id = 4 }, { id = 5 }]\n";

/// Name, arguments and keys.
const JOBS: [(&str, &str, &str); 7] = [
    ("tick", "0", "every = '5s'; missed = 'all'"),
    ("again", "0.1", "every = '5s'; retries = 1; retry_delay = '100ms'"),
    ("rest", "0.4 0", "instance = 1; cooldown = '3s'"),
    ("queued", "0.3", "instance = 1; every = '2s'; overlap = 'queue'"),
    ("child", "0.1", "instance = 2; after = 'rest'"),
    ("other", "0.3", "instance = 3; every = '4s'"),
    (DOOMED, "8", "instance = 5; every = '2s'; kill_after = '500ms'"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// With a lease that a fault of a few seconds outlasts.
    Round,
    /// With the default lease, for which the promise of 15 seconds is made.
    HeldFault,
    /// The last release stops only a run's group, and in a cluster frees a slot by its timeout.
    Upgrade,
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub kind: Kind,
    purpose: Purpose,
    /// Of `mover`, which is nearly always running: 2 or 3.
    pub movers_instance: u8,
}

impl Workload {
    pub fn new(kind: Kind, purpose: Purpose) -> Self {
        Self { kind, purpose, movers_instance: 2 }
    }

    pub fn has_timeouts(self) -> bool {
        self.purpose != Purpose::Upgrade || !self.kind.is_cluster()
    }

    pub fn install(self, site: &Site, may_change_user: bool) {
        let user = if may_change_user { "setpriv --reuid=65534" } else { "" };
        let ways = if self.purpose == Purpose::Upgrade { r#""$@""# } else { ESCAPES };
        site.write(LONG_ENV_FILE, "");
        let folders =
            format!("mkdir -p locks {LONG_DIR}; touch testimony; chmod a+w locks testimony");
        Ran::of(site.program("sh").args(["-ec", &folders])).succeeded();
        if self.purpose == Purpose::Round {
            site.write("pooled", "");
        }
        site.script("work", WORK);
        site.script("job", &JOB.replace("WAYS", &ways.replace("ANOTHER_USER", user)));
        site.script(LONG_PROGRAM, "#!/bin/sh\ncd .. && exec ./job 3.3\n");
    }

    pub fn config(self) -> String {
        let cluster = match self.purpose {
            _ if !self.kind.is_cluster() => "",
            Purpose::HeldFault => "cluster = true\n",
            Purpose::Round | Purpose::Upgrade => "cluster = true\nlease = '2s'\n",
        };
        let has_pool = self.purpose == Purpose::Round;
        let jobs = JOBS.map(|(name, work, keys)| {
            let uses = if has_pool && ["again", "child", "other"].contains(&name) {
                "uses = 'erp'"
            } else {
                ""
            };
            job(name, &format!("exec ./job {work}"), &format!("{keys}; {uses}"))
        });
        let long = format!(
            "\n[[job]]\nname = '{LONG}'\ncommand = ['./long']\ndir = '{LONG_DIR}'\n\
             env_file = '{LONG_ENV_FILE}'\ninstance = {LONG_INSTANCE}\nevery = '2s'\n"
        );
        let moving =
            format!("instance = {}; every = '2s'; overlap = 'queue'", self.movers_instance);
        let (work, limits) = if self.has_timeouts() {
            ("exec ./job $((LANCIO_RUN % 7 ? 60 : 0))", "timeout = '2s'; kill_after = '1s'")
        } else {
            ("exec ./job 3", "")
        };
        let release =
            if self.kind == Kind::TimedCluster { "release_after_timeout = true" } else { "" };
        let slow = job(SLOW, work, &format!("instance = 4; every = '2s'; {limits}; {release}"));
        let mover = job("mover", "exec ./job 2.2", &moving);
        [
            cluster,
            if has_pool { "pools.erp = 1\n" } else { "" },
            INSTANCES,
            &jobs.concat(),
            &long,
            &mover,
            &slow,
        ]
        .concat()
    }
}

pub fn jobs() -> impl Iterator<Item = &'static str> {
    JOBS.into_iter().map(|(name, ..)| name).chain([LONG, "mover", SLOW])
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

pub fn beginnings(site: &Site, job: &str) -> usize {
    testimony(site).iter().filter(|note| note.job == job && note.word == "began").count()
}
