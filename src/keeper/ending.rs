//! Works out a run's [`Ending`] from its journal and its files.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use super::StoredOutput;
use super::cgroup::RunCgroup;
use super::record::{JournalRecord, SpawnRecord, StopRecord};
use super::result_file::RunResult;
use crate::folder::Folder;
use crate::model::{Ending, Outcome, RunId};
use crate::secrets::SecretMasker;
use crate::time::Time;

/// What the main process's exit status says.
pub(super) fn outcome_by_exit(record: &JournalRecord) -> Outcome {
    let Some(exit) = record.exit else { return Outcome::Lost };
    let code = ExitStatus::from_raw(exit.wait_status).code().and_then(|code| code.try_into().ok());
    let is_success = code.is_some_and(|code| record.limits.success_codes.contains(code));
    if is_success { Outcome::Succeeded } else { Outcome::Failed }
}

/// The ending of a run that is over. `ended` is none if nobody saw it end.
/// Also removes its cgroup and its result file.
pub(super) fn conclude(
    folder: &Folder,
    record: &JournalRecord,
    spawned: &SpawnRecord,
    ended: Option<Time>,
    masker: Option<&SecretMasker>,
) -> Ending {
    let unseen =
        lost(folder, record.run.id, spawned.at, "its shim died, and its exit status with it");
    let status = record.exit.map(|exit| ExitStatus::from_raw(exit.wait_status));
    let cgroup = RunCgroup::of(record);
    let lack_of_memory = cgroup.as_ref().and_then(RunCgroup::lack_of_memory);
    cgroup.inspect(RunCgroup::remove);
    let (outcome, reason) = match (&record.stopping, status) {
        (Some(StopRecord { outcome, reason, .. }), _) => (*outcome, Some(reason.clone())),
        _ if lack_of_memory.is_some() => (Outcome::Failed, lack_of_memory),
        (None, Some(_)) => (outcome_by_exit(record), None),
        (None, None) => (Outcome::Lost, unseen.reason.clone()),
    };
    let result = RunResult::take(&spawned.result_file);
    let (outputs, note) = match outcome {
        Outcome::Succeeded => result.outputs(masker, !spawned.masked.is_empty()),
        _ => Default::default(),
    };
    Ending {
        outcome,
        outputs,
        reason: join_notes([reason, note]),
        ended: ended.or(record.exit.map(|exit| exit.at)).unwrap_or(unseen.ended),
        exit_code: status.and_then(|status| status.code()),
        signal: status.and_then(|status| status.signal()),
        records: result.records(),
        ..unseen
    }
}

/// It ends at the run's last sign of life, so that later occurrences count as missed.
pub(super) fn lost(folder: &Folder, run: RunId, started: Time, reason: &str) -> Ending {
    let (output_bytes, last_output) = StoredOutput::measure(folder, run);
    let ended = last_output
        .map_or(started, |time| chrono::SubsecRound::trunc_subsecs(time, 6).max(started));
    Ending { output_bytes, ..Ending::new(Outcome::Lost, started, ended).because(reason) }
}

pub(super) fn join_notes(notes: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    notes.into_iter().flatten().reduce(|all, note| format!("{all}; {note}"))
}
