//! What a daemon does about runs that have lost their shims, or their journals.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::path::Path;
use std::{fs, io};

use rustix::process::Signal;

use super::ending::{conclude, lost};
use super::marks::{RunMarks, tag_of};
use super::record::{JournalEntry, SpawnRecord};
use super::{Journal, JournalRecord, drain};
use crate::folder::Folder;
use crate::host::{ProcStat, ProcessIdentity, ProcessPresence, ProcessTag};
use crate::model::{Job, LeftoversPolicy, OpenRun, RunLimits};

/// Writes the end of every run that is provably over and has no shim to say so. A daemon does
/// this first, so that its first decisions take no dead run for a live one.
pub fn settle_orphans(folder: &Folder, boot: &str) {
    let processes =
        LazyCell::new(|| ProcStat::all().filter(|it| !it.is_dead()).collect::<Vec<_>>());
    for run in folder.journals() {
        let Ok(Some(journal)) = Journal::claim(folder, run) else { continue };
        let Ok(Some(record @ JournalRecord { ending: None, .. })) = journal.record() else {
            continue;
        };
        let ending = match &record.spawned {
            _ if record.run.boot != boot => {
                let _ = fs::remove_file(folder.result(run));
                let started = record.spawned.as_ref().map_or(record.run.started, |it| it.at);
                lost(folder, run, started, "the host restarted while it ran")
            }
            Some(spawned) if is_over(folder, &record, spawned, &processes) => {
                conclude(folder, &record, spawned, None, None)
            }
            _ => continue,
        };
        let _ = journal.append(&JournalEntry::Ended(ending));
    }
}

fn is_over(
    folder: &Folder,
    record: &JournalRecord,
    spawned: &SpawnRecord,
    processes: &LazyCell<Vec<ProcStat>, impl FnOnce() -> Vec<ProcStat>>,
) -> bool {
    let has_writer = || record.pipes().into_iter().any(|pipe| drain::is_held(folder, pipe));
    match spawned.process.presence() {
        ProcessPresence::Alive(_) | ProcessPresence::Unreadable => false,
        ProcessPresence::Gone | ProcessPresence::Replaced => {
            let marks = RunMarks::of(folder, record, spawned);
            let has_process = || processes.iter().any(|process| marks.are_on(process));
            record.shim().is_none() && (record.ends_with_main() || !(has_writer() || has_process()))
        }
        ProcessPresence::Unseen => !has_writer(),
    }
}

/// Copies back the journals that the state folder has lost, and that a shim still has open.
pub fn recover_journals(folder: &Folder) -> io::Result<()> {
    let is_journal = |path: &Path| path.parent().is_some_and(|parent| parent.ends_with("runs"));
    let descriptors =
        folder.keepers().flat_map(|owner| owner.descriptors().map(move |it| (owner.clone(), it)));
    for (owner, (descriptor, _)) in descriptors.filter(|(_, (_, path))| is_journal(path)) {
        let read = || fs::read(&descriptor).unwrap_or_default();
        if let Some(JournalRecord { run, .. }) = JournalRecord::parse(&read())
            && !folder.journal(run.id).exists()
            // Read again, since the run could begin for as long as its journal was in place.
            && let bytes = read()
            && let Some(record @ JournalRecord { ending: None, .. }) = JournalRecord::parse(&bytes)
            && record.run == run
        {
            folder.put_back(&folder.journal(record.run.id), &bytes)?;
            record.wake_holder();
            // A shim that adopted the run on a full disk is not noted as its holder. But until it
            // executes, the job's own process looks like a shim too, and the signal would kill it.
            if let Some((spawned, found)) = record.spawned.zip(ProcessIdentity::of(&owner))
                && spawned.process.local_pid() != found.local_pid()
            {
                let _ = owner.signal(Signal::USR1);
            }
        }
    }
    Ok(())
}

/// For open runs whose journals are gone: gives one back to each that still has a process.
pub fn recover_runs(folder: &Folder, runs: &[(&OpenRun, &Job)]) -> io::Result<()> {
    if runs.is_empty() {
        return Ok(());
    }
    recover_journals(folder)?;
    let missing = runs.iter().filter(|(run, _)| !folder.journal(run.id).exists());
    let mut sought: HashMap<_, _> = missing.map(|&(run, job)| (tag_of(run), (run, job))).collect();
    let mut processes: Vec<_> =
        ProcStat::all().take_while(|_| !sought.is_empty()).filter(|it| !it.is_dead()).collect();
    processes.sort_by_key(|process| process.started);
    for process in processes {
        // The oldest stands in for the main one, which may be gone, so the run waits for them all.
        if let Some((run, job)) = ProcessTag::of(&process).and_then(|tag| sought.remove(&tag))
            && let Some(process) = ProcessIdentity::of(&process)
        {
            let limits = RunLimits { leftovers: LeftoversPolicy::Wait, ..job.limits };
            let spawned = SpawnRecord {
                at: run.started,
                ..SpawnRecord::now(process, folder.result(run.id), Vec::new())
            };
            let opened = JournalEntry::Opened { run: run.clone(), job: job.name.clone(), limits };
            let lines = [opened, JournalEntry::Began(spawned)]
                .map(|entry| serde_json::to_string(&entry).unwrap_or_default());
            folder.put_back(&folder.journal(run.id), lines.join("\n").as_bytes())?;
        }
    }
    Ok(())
}
