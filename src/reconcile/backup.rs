//! What `lancio restore` must know of the state folder, and does to it.
//!
//! The folder may be the one that the backup was taken with, and know what happened since. Or a daemon
//! may have begun afresh in it, as on a new disk, and given out the backup's run ids a second time.

use std::{fs, io};

use crate::folder::Folder;
use crate::keeper::{Journal, StoredOutput, ledger};
use crate::model::{OpenRun, PastRun, RunId};
use crate::store::BackupHeader;

/// Whether the commands that waited in the backup have been obeyed here.
pub fn was_used_after_backup(folder: &Folder, backup: &BackupHeader) -> bool {
    !began_afresh(folder, backup) && folder.committed_at().is_some_and(|at| at > backup.taken)
}

/// A run of a fresh beginning that is still open, and so cannot be given another id.
pub fn unfinished_fresh_run(folder: &Folder, backup: &BackupHeader) -> Option<PastRun> {
    let mut runs = Journal::all(folder).map(PastRun::from);
    runs.find(|past| past.ending.is_none()).filter(|_| began_afresh(folder, backup))
}

/// Makes the runs of a fresh beginning follow the backup's, so that the next daemon puts them back.
/// Its overrides and stored jobs would replace all of the backup's, and are forgotten.
pub fn follow_backup(folder: &Folder, backup: &BackupHeader) -> io::Result<()> {
    if !began_afresh(folder, backup) {
        return Ok(());
    }
    folder.forget_controls();
    folder.forget_definitions();
    let highest = folder.search_highest_run().max(backup.highest_run());
    let offset = Folder::ledger_ids(highest).end().0 + 1;
    for part in ledger::parts(folder) {
        for past in part.runs(folder) {
            let (old, id) = (past.run.id, RunId(past.run.id.0 + offset));
            if past.run.started > backup.taken {
                folder.note_run(id);
                StoredOutput::rename(folder, old, id)?;
                ledger::archive(folder, &PastRun { run: OpenRun { id, ..past.run }, ..past });
            }
            Journal::remove(folder, old);
        }
        let _ = fs::remove_file(folder.ledger(*part.ids.start()));
    }
    Ok(())
}

fn began_afresh(folder: &Folder, BackupHeader { hosts, .. }: &BackupHeader) -> bool {
    !hosts.is_empty() && folder.host_id().is_some_and(|host| !hosts.contains(&host))
}
