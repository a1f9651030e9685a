//! Which faults a round has, and when. All of it follows from the seed.

use std::time::Duration;

use fastrand::Rng;

use super::fault::Fault::{self, *};
use super::fault::{DATABASE, FLEET, NETWORK, PROCESSES, SURROUNDINGS};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A silent host's runs keep their slots, so hosts may freeze and shims stay dead.
    FreezingCluster,
    /// `release_after_timeout` counts on a silent host's shims, so here they go on working.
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

    pub fn allows(self, fault: Fault) -> bool {
        match fault {
            PauseKeeper | PauseShim | KillAllOfLancio | FreezeHost | LackDescriptors => {
                self != Self::TimedCluster
            }
            ClockAhead | ClockBehind => self != Self::FreezingCluster,
            RestoreBackup => !self.is_cluster(),
            RemoveDatabaseFile | TruncateDatabaseFile => self == Self::Sqlite,
            FillDatabaseDisk | LockDatabase => true,
            CutCommitAnswer => self != Self::Sqlite,
            _ if NETWORK.contains(&fault) || DATABASE.contains(&fault) => self != Self::Sqlite,
            _ => true,
        }
    }
}

/// The state folder and the database are each other's backup, so a round spares one of them.
const LOSSES_OF_FOLDER: &[Fault] = &[RemoveFolder, MoveFolder, RemoveFolderWithoutDaemon];
const LOSSES_OF_DATABASE: &[Fault] = &[RestoreBackup, RemoveDatabaseFile, TruncateDatabaseFile];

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
        let mut plan = Self::new(kind, seed, kind.hosts().len().min(2));
        let is_long = |step: &&mut Step| kind == Kind::Sqlite && step.fault == LockDatabase;
        for step in plan.tracks.iter_mut().flatten().filter(is_long) {
            step.length = Duration::from_mins(1);
        }
        plan
    }

    /// Each host's fault comes `repeats` times, dealt among the hosts.
    fn new(kind: Kind, seed: u64, repeats: usize) -> Self {
        let (mut random, hosts) = (Rng::with_seed(seed), kind.hosts().len());
        let mut tracks = Vec::new();
        let mut left_out =
            if random.bool() { LOSSES_OF_FOLDER } else { LOSSES_OF_DATABASE }.to_vec();
        // The first takes hosts that are not root, and libfaketime fails on root's semaphores.
        left_out.extend(if random.bool() {
            &[LackProcesses][..]
        } else {
            &[ClockAhead, ClockBehind]
        });
        for (faults, repeats, hands, longest_pause) in [
            (PROCESSES.to_vec(), repeats, hosts, 6000),
            ([NETWORK, SURROUNDINGS].concat(), repeats, hosts, 6000),
            (DATABASE.to_vec(), 1, 1, 10_000),
            (FLEET.to_vec(), 3, 1, 8000),
        ] {
            let mut deck = faults.repeat(repeats);
            deck.retain(|fault| kind.allows(*fault) && !left_out.contains(fault));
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

    /// For a test that brings about that one fault itself.
    pub fn only(kind: Kind, fault: Fault) -> Self {
        let step = Step { pause: Duration::ZERO, fault, host: 0, length: Duration::from_secs(1) };
        Self { kind, seed: 0, tracks: vec![vec![step]] }
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.tracks.iter().flatten().any(|step| step.fault == fault)
    }

    pub fn steps_clocks(&self) -> bool {
        self.has(ClockAhead) || self.has(ClockBehind)
    }

    /// False if the history's times and skips will no longer show which occurrences merged.
    pub fn shows_merges(&self) -> bool {
        !self.steps_clocks() && !LOSSES_OF_DATABASE.iter().any(|fault| self.has(*fault))
    }

    pub fn faults(&self) -> usize {
        self.tracks.iter().map(Vec::len).sum()
    }
}
