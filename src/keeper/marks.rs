//! How a run's processes are known once they have no shim above them.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::record::{JournalRecord, SpawnRecord};
use super::spawn::RESULT_VARIABLE;
use crate::folder::{Folder, KEEPER_NAME};
use crate::host::{ProcStat, ProcessIdentity, ProcessTag};
use crate::model::OpenRun;

/// What its processes inherit. `su` and `sudo` take the tag away, so there are two more.
pub(super) struct RunMarks {
    main: ProcessIdentity,
    tag: ProcessTag,
    result_file: PathBuf,
    pipes: [PathBuf; 2],
}

/// Differs for each run of any state folder.
pub(super) fn tag_of(run: &OpenRun) -> ProcessTag {
    let hash =
        Sha256::digest(format!("{} {} {}", run.host, run.id, run.started.timestamp_micros()));
    ProcessTag::new(hash.iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte)))
}

impl RunMarks {
    pub fn of(folder: &Folder, record: &JournalRecord, spawned: &SpawnRecord) -> Self {
        Self {
            main: spawned.process,
            tag: tag_of(&record.run),
            result_file: spawned.result_file.clone(),
            pipes: record.pipes().map(|pipe| folder.pipe(pipe)),
        }
    }

    /// Marks that no process has.
    #[cfg(test)]
    pub fn example(main: &ProcStat) -> Self {
        let (main, tag) = (ProcessIdentity::of(main).unwrap(), tag_of(&OpenRun::example(1)));
        Self { main, tag, result_file: "/none".into(), pipes: ["/none".into(), "/none".into()] }
    }

    pub fn are_on(&self, process: &ProcStat) -> bool {
        // A service may have been handed the run's output or variables, but it is no orphan of ours.
        self.main.could_have_started(process)
            && (ProcessTag::of(process) == Some(self.tag)
                || (is_orphan(process) && (self.has_output(process) || self.has_variable(process))))
    }

    fn has_output(&self, process: &ProcStat) -> bool {
        let target = |descriptor| fs::read_link(process.path(descriptor)).ok();
        ["fd/1", "fd/2"].into_iter().filter_map(target).any(|path| self.pipes.contains(&path))
    }

    fn has_variable(&self, process: &ProcStat) -> bool {
        let result_file = self.result_file.as_os_str().as_bytes();
        process.environment().contains(&(RESULT_VARIABLE.into(), result_file.into()))
    }
}

fn is_orphan(process: &ProcStat) -> bool {
    let is_child_of_init = || {
        let is_init = process.parent == 1
            || ProcStat::read(process.parent).is_ok_and(|it| it.name == "systemd");
        is_init && fs::read(process.path("cgroup")).ok() == fs::read("/proc/self/cgroup").ok()
    };
    is_child_of_lancio(process) || is_child_of_init()
}

/// Whether its parent is a keeper or a daemon, which pass on the exit statuses of orphans.
pub(super) fn is_child_of_lancio(process: &ProcStat) -> bool {
    let names = [b"lancio", KEEPER_NAME.to_bytes()];
    ProcStat::read(process.parent).is_ok_and(|parent| names.contains(&parent.name.as_bytes()))
}
