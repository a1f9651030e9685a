//! Which faults a round has, and when. All of it follows from the seed.

use std::time::Duration;

use fastrand::Rng;

use super::fault::Fault::{self, *};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// No job has a timeout, so hosts may freeze and keepers stay dead.
    FreezingCluster,
    /// A timeout on a silent host counts on that host's keeper, so here keepers go on working.
    TimedCluster,
    Postgres,
    Sqlite,
}

pub struct Plan {
    pub kind: Kind,
    pub seed: u64,
    /// Played side by side, each one's steps in turn.
    pub tracks: Vec<Vec<Step>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub pause: Duration,
    pub fault: Fault,
    /// Of no account for a fault of the database, or of all hosts.
    pub host: usize,
    pub length: Duration,
}

impl Kind {
    pub fn hosts(self) -> &'static [&'static str] {
        if self.is_cluster() { &["a", "b", "c"] } else { &["a"] }
    }

    pub fn is_cluster(self) -> bool {
        matches!(self, Self::FreezingCluster | Self::TimedCluster)
    }

    fn allows(self, fault: Fault) -> bool {
        match fault {
            PauseKeeper | KillDaemonAndKeeper | FreezeHost => self != Self::TimedCluster,
            ClockAhead | ClockBehind => self != Self::FreezingCluster,
            RestoreBackup => !self.is_cluster(),
            LockDatabase => self == Self::Sqlite,
            FillDatabaseDisk => true,
            CutCommitAnswer => self != Self::Sqlite,
            _ if NETWORK.contains(&fault) || DATABASE.contains(&fault) => self != Self::Sqlite,
            _ => true,
        }
    }
}

const PROCESSES: &[Fault] = &[
    KillDaemon,
    KillDaemonAtStartUp,
    PauseDaemon,
    RestartDaemon,
    KillKeeper,
    PauseKeeper,
    KillDaemonAndKeeper,
    KillHost,
    FreezeHost,
];
const NETWORK: &[Fault] = &[CutNetwork, FreezeNetwork, DelayNetwork, ForgetConnections];
const HARDWARE: &[Fault] = &[FillStateDisk, FillLogDisk, ClockAhead, ClockBehind];
const DATABASE: &[Fault] = &[
    StopDatabase,
    CrashDatabase,
    RestartDatabase,
    FreezeDatabase,
    StartWithoutDatabase,
    RefuseConnections,
    FillDatabaseDisk,
    RestoreBackup,
    LockDatabase,
];
const FLEET: &[Fault] = &[RollingUpgrade, RollingMove, CutCommitAnswer, CutCommitAnswer];

impl Plan {
    /// At most three faults on each track, close together.
    pub fn short(kind: Kind) -> Self {
        let mut plan = Self::new(kind, 138 + kind as u64, 1);
        for track in &mut plan.tracks {
            track.truncate(3);
            for step in track {
                (step.pause, step.length) = (step.pause / 4, step.length * 3 / 4);
            }
        }
        plan
    }

    /// Two rounds in three are on a cluster.
    pub fn long(seed: u64) -> Self {
        let kind = match seed % 6 {
            0 | 3 => Kind::FreezingCluster,
            1 | 4 => Kind::TimedCluster,
            2 => Kind::Postgres,
            _ => Kind::Sqlite,
        };
        let mut plan = Self::new(kind, seed, kind.hosts().len());
        for step in plan.tracks.iter_mut().flatten().filter(|step| step.fault == LockDatabase) {
            step.length = Duration::from_mins(1);
        }
        plan
    }

    /// Each host's fault comes `repeats` times, dealt among the hosts; the others come once.
    fn new(kind: Kind, seed: u64, repeats: usize) -> Self {
        let (mut random, hosts) = (Rng::with_seed(seed), kind.hosts().len());
        let mut tracks = Vec::new();
        for (faults, repeats, hands, longest_pause) in [
            (PROCESSES.to_vec(), repeats, hosts, 8000),
            ([NETWORK, HARDWARE].concat(), repeats, hosts, 8000),
            (DATABASE.to_vec(), 1, 1, 10_000),
            (FLEET.to_vec(), 2, 1, 8000),
        ] {
            let mut deck = faults.repeat(repeats);
            deck.retain(|fault| kind.allows(*fault));
            random.shuffle(&mut deck);
            for host in 0..hands {
                let step = |&fault| Step {
                    pause: Duration::from_millis(random.u64(500..longest_pause)),
                    fault,
                    host,
                    // On either side of the lease, and of a timeout with its `kill_after`.
                    length: Duration::from_millis(random.u64(100..5000)),
                };
                tracks.push(deck.iter().skip(host).step_by(hands).map(step).collect());
            }
        }
        Self { kind, seed, tracks }
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.tracks.iter().flatten().any(|step| step.fault == fault)
    }

    pub fn steps_clocks(&self) -> bool {
        self.has(ClockAhead) || self.has(ClockBehind)
    }

    pub fn faults(&self) -> usize {
        self.tracks.iter().map(Vec::len).sum()
    }
}
