//! What each fault must look like to an operator, for as long as it lasts.

use super::fault::Fault::{self, *};

pub struct Expected {
    pub course: Course,
    /// Critical alerts of something that happened, which no all-clear follows. Each may go out
    /// once, and the first must.
    pub notices: &'static [&'static str],
    /// Troubles that may come and go by themselves: each once at most on each host, with an all-clear.
    pub interruptions: &'static [&'static str],
}

pub enum Course {
    /// Every job runs, timeouts and cancels take effect, and `health` passes.
    GoesOn,
    /// By the host's clock no job is due, and `why` says so.
    NothingIsDue,
    /// The job `long` is held up.
    Trouble { on_its_host: Signs, on_the_others: Signs },
}

/// Words that must be in what a host says; none if it is not asked, or is to send no alert.
#[derive(Clone, Copy, Default)]
pub struct Signs {
    pub health: Option<&'static str>,
    pub why: Option<&'static str>,
    pub alert: Option<&'static str>,
}

const fn named(cause: &'static str) -> Signs {
    Signs { health: Some(cause), why: Some(cause), alert: Some(cause) }
}

/// A dead or frozen daemon sends nothing, and one host does not alert for another's runs.
const fn unalerted(cause: &'static str) -> Signs {
    Signs { alert: None, ..named(cause) }
}

const OUTAGE: &str = "nothing can start: database";
const SILENCE: &str = "has gone silent";
const SILENT_HOST: Signs =
    Signs { health: Some("is lost"), why: Some(SILENCE), alert: Some(SILENCE) };

pub fn expected(fault: Fault, in_cluster: bool) -> Expected {
    let trouble = |on_its_host, on_the_others| Course::Trouble { on_its_host, on_the_others };
    let on_all_hosts = |cause| trouble(named(cause), named(cause));
    let cannot_start = |cause| trouble(named(cause), unalerted(cause));
    let daemon_is_away = |cause| {
        if in_cluster {
            trouble(Signs::default(), SILENT_HOST)
        } else {
            trouble(unalerted(cause), Signs::default())
        }
    };
    let course = match fault {
        RestartDaemon if in_cluster => Course::GoesOn,
        KillDaemon | RestartDaemon | KillDaemonAndKeeper | KillAllOfLancio | KillHost => {
            daemon_is_away("no daemon")
        }
        PauseDaemon | FreezeHost => daemon_is_away("is stopped"),
        PauseKeeper => trouble(named("(lancio-keeper), is stopped"), unalerted("the keeper")),
        PauseShim => trouble(named("(lancio-shim) is stopped"), Signs::default()),
        LackDescriptors => cannot_start("Too many open files"),
        LackProcesses => cannot_start("the limit on processes is reached"),

        CutNetwork | FreezeNetwork => trouble(named("database"), SILENT_HOST),

        FillStateDisk | UseUpInodes => cannot_start("No space left"),
        MakeStateReadOnly => cannot_start("Read-only file system"),
        HangDir => cannot_start("entering its folder"),
        HangEnvFile => cannot_start("reading its env_file"),
        LeaseProgram => cannot_start("still executing"),
        ClockBehind => Course::NothingIsDue,

        StopDatabase | CrashDatabase | StartWithoutDatabase | FreezeDatabase => {
            on_all_hosts("database")
        }
        RefuseConnections => {
            // The outage may begin with a connection that is ended, before the first is refused.
            let signs = Signs { alert: Some("connection"), ..named("too many connections") };
            trouble(signs, signs)
        }
        FillDatabaseDisk if in_cluster => on_all_hosts("No space left"),
        FillDatabaseDisk => on_all_hosts("disk is full"),
        LockDatabase => on_all_hosts("lock"),

        KillDaemonAtStartUp
        | CrashActorsOfRuns
        | KillKeeper
        | KillShims
        | KillKeeperAndShims
        | LackPidfd
        | DelayNetwork
        | ForgetConnections
        | RemoveFolder
        | MoveFolder
        | RemoveFolderWithoutDaemon
        | FillLogDisk
        | ClockAhead
        | RestartDatabase
        | RestoreBackup
        | RemoveDatabaseFile
        | TruncateDatabaseFile
        | RollingUpgrade
        | RollingMove
        | ReloadEmptyFile
        | CutCommitAnswer
        | FloodOutput => Course::GoesOn,
    };
    let notices: &[_] = match fault {
        PauseDaemon | FreezeHost => &["the daemon was frozen"],
        RemoveFolder | MoveFolder => &["is made anew"],
        RemoveDatabaseFile | TruncateDatabaseFile => &["lancio.db: ", "the database was older"],
        RestoreBackup => &["the database was older"],
        _ => &[],
    };
    let interruptions: &[_] = match fault {
        // The server ends a transaction that stands still.
        PauseDaemon | FreezeHost if in_cluster => &[OUTAGE],
        RestartDatabase | RestoreBackup | CutCommitAnswer | RemoveDatabaseFile
        | TruncateDatabaseFile => &[OUTAGE],
        // Jobs go on for as long as their rows fit in the pages that PostgreSQL has.
        FillDatabaseDisk if in_cluster => &[OUTAGE, OUTAGE],
        // The host may take longer than its lease to try each of its connections.
        ForgetConnections => &[OUTAGE, SILENCE],
        // If it finds them running, since a shim then cannot list its run's processes.
        LackDescriptors => &["slow cannot be stopped", "doomed cannot be stopped"],
        // A host has the old file until its turn comes.
        RollingMove if in_cluster => &["disagrees with the store"],
        _ => &[],
    };
    Expected { course, notices, interruptions }
}
