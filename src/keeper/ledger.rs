//! The runs that ended on this host lately, as lines of JSON in a file for each thousand ids.
//! If the database is restored from a backup, they go back into it. A stored format.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::RangeInclusive;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use super::{Journal, recover_runs};
use crate::folder::Folder;
use crate::model::{Job, OpenRun, PastRun, RunId};
use crate::recovery::LocalEvidence;
use crate::time::{Duration, Time};

/// How long the ledger keeps a run, unless `history` is shorter.
pub const RETENTION: Duration = Duration::days(14);

/// Where the ledger ended at some moment. The default is its beginning.
#[derive(Clone, Default)]
pub struct LedgerPosition {
    file: PathBuf,
    length: u64,
}

impl LedgerPosition {
    /// For the runs that follow `highest_run`.
    pub fn now(folder: &Folder, highest_run: RunId) -> Self {
        let file = folder.ledger(RunId(highest_run.0 + 1));
        Self { length: fs::metadata(&file).map_or(0, |metadata| metadata.len()), file }
    }
}

/// Gives a run that was opened after `since` its journal.
///
/// False if it is archived already: while this node was paused, its job moved to another node of
/// the host, which saw the run to its end.
pub fn open_journal(
    folder: &Folder,
    run: &OpenRun,
    job: &Job,
    since: &LedgerPosition,
) -> io::Result<bool> {
    // That node may also have begun it, in a folder that has gone and is not yet made anew.
    let is_found = folder.knows_runs_after().is_none() && {
        recover_runs(folder, &[(run, job)])?;
        Journal::read(folder, run.id)?.is_some()
    };
    // The journal before the ledger, since archiving goes the other way.
    if !is_found {
        Journal::create(folder, run, &job.name, job.limits)?;
    }
    let (path, mut lines) = (folder.ledger(run.id), Vec::new());
    if let Ok(mut file) = File::open(&path) {
        file.seek(SeekFrom::Start(if path == since.file { since.length } else { 0 }))?;
        file.read_to_end(&mut lines)?;
    }
    // Searched as text, because parsing would delay every start.
    let is_archived = String::from_utf8_lossy(&lines).contains(&format!(r#""id":{},"#, run.id));
    if is_archived {
        Journal::remove(folder, run.id);
    }
    Ok(!is_archived)
}

/// Moves a run whose end the store has from its journal to the ledger.
pub fn archive(folder: &Folder, past: &PastRun) {
    let mut line = vec![b'\n'];
    let appended = serde_json::to_writer(&mut line, past).map_err(Into::into).and_then(|()| {
        File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(folder.ledger(past.run.id))?
            .write_all(&line)
    });
    // Otherwise the journal stays as the evidence, and is archived at the next start.
    if appended.is_ok() {
        Journal::remove(folder, past.run.id);
    }
}

/// The ids of each ledger file, with the runs among them that still have a journal, in order.
pub fn parts(folder: &Folder) -> Vec<LedgerPart> {
    // Journals first, so that a run that is archived meanwhile is found in one place or both.
    let journals = Journal::all(folder);
    let mut parts = BTreeMap::<_, Vec<_>>::new();
    for past in journals.map(PastRun::from) {
        parts.entry(*Folder::ledger_ids(past.run.id).start()).or_default().push(past);
    }
    for ids in folder.ledgers() {
        parts.entry(*ids.start()).or_default();
    }
    let part = |(first, with_journal)| LedgerPart { ids: Folder::ledger_ids(first), with_journal };
    parts.into_iter().map(part).collect()
}

/// So many runs as can be held in memory and stored at once.
pub struct LedgerPart {
    pub ids: RangeInclusive<RunId>,
    with_journal: Vec<PastRun>,
}

impl LedgerPart {
    /// Open ones too, in order of id.
    pub fn runs(&self, folder: &Folder) -> Vec<PastRun> {
        let mut runs = [self.with_journal.clone(), read(folder, *self.ids.start())].concat();
        runs.sort_by_key(|past| (past.run.id, past.ending.is_none()));
        runs.dedup_by_key(|past| past.run.id);
        runs
    }
}

/// What this host's journals and ledger say about the run.
pub fn evidence(folder: &Folder, run: &OpenRun) -> LocalEvidence {
    match Journal::read(folder, run.id) {
        Ok(Some(record)) => {
            return record.ending.map_or(LocalEvidence::Journal, LocalEvidence::Ended);
        }
        Ok(None) => {}
        Err(_) => return LocalEvidence::Journal,
    }
    let archived = read(folder, run.id).into_iter().find(|past| past.run.id == run.id);
    // Pruning takes the oldest files and leaves the newest.
    let is_pruned = || folder.ledgers().first().is_some_and(|oldest| *oldest.start() > run.id);
    match archived.and_then(|past| past.ending) {
        Some(ending) => LocalEvidence::Ended(ending),
        None if is_pruned() || !folder.has_kept_all_of(run.id) => LocalEvidence::Forgotten,
        None => LocalEvidence::None,
    }
}

pub fn prune(folder: &Folder, cutoff: Time) {
    let mut ledgers = folder.ledgers();
    ledgers.pop();
    let is_old = |path: &_| {
        fs::metadata(path)
            .and_then(|file| file.modified())
            .is_ok_and(|time| Time::from(time) < cutoff)
    };
    for path in ledgers.into_iter().map(|ids| folder.ledger(*ids.start())).take_while(is_old) {
        let _ = fs::remove_file(path);
    }
}

/// All the runs in the file that has, or would have, this one.
fn read(folder: &Folder, run: RunId) -> Vec<PastRun> {
    let bytes = fs::read(folder.ledger(run)).unwrap_or_default();
    bytes
        .split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    use super::*;
    use crate::keeper::marks::tag_of;
    use crate::model::{Ending, Outcome};

    #[test]
    fn a_run_that_is_going_gets_no_fresh_journal_in_a_new_folder() {
        let place = tempfile::tempdir().unwrap();
        let (folder, run) = (Folder::of(place.path(), "default"), OpenRun::example(4711));
        let (mut command, tag) = (Command::new("cat"), tag_of(&run));
        // SAFETY: setting a limit is safe between fork and exec.
        unsafe {
            command.pre_exec(move || {
                tag.apply();
                Ok(())
            })
        };
        let mut job = command.stdin(Stdio::piped()).spawn().unwrap();

        assert!(open_journal(&folder, &run, &Job::default(), &LedgerPosition::default()).unwrap());
        assert!(Journal::read(&folder, run.id).unwrap().unwrap().began.is_some());
        job.wait().unwrap();
    }

    #[test]
    fn a_run_that_was_archived_gets_no_second_journal() {
        let place = tempfile::tempdir().unwrap();
        let folder = Folder::of(place.path(), "default");
        folder.prepare().unwrap();
        let before = LedgerPosition::now(&folder, RunId(0));
        let open = |run: &OpenRun| open_journal(&folder, run, &Job::default(), &before).unwrap();

        let run = OpenRun::example(12);
        assert!(open(&run));
        let ending = Some(Ending::new(Outcome::Succeeded, run.started, run.started));
        archive(&folder, &PastRun { run: run.clone(), job: "job".into(), ending });
        assert!(!open(&run));
        assert!(open(&OpenRun::example(1)));
        assert_eq!(folder.journals(), [RunId(1)]);
    }
}
