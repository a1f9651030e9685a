//! What this host knows of its open runs, when an instance is loaded from the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::folder::Folder;
use crate::keeper::{self, ledger};
use crate::model::{OpenRun, RunId};
use crate::recovery::LocalEvidence;
use crate::settings::Settings;
use crate::step::placeholder_job;
use crate::store::StoredJob;

/// The evidence about each open run of the host. If the folder has none for a run that `may_be_going`,
/// its processes are sought, and it gets its journal back if it has any.
///
/// The search follows the reading, so that a journal which is removed at any moment counts as there.
pub fn gather_evidence(
    folder: &Folder,
    host: &str,
    settings: &Settings,
    jobs: &[StoredJob],
    may_be_going: impl Fn(&OpenRun) -> bool,
) -> BTreeMap<RunId, LocalEvidence> {
    let (mut evidence, mut missing) = (BTreeMap::new(), Vec::new());
    for stored in jobs {
        let Some(run) = stored.open_run().filter(|run| run.host == host) else { continue };
        match ledger::evidence(folder, run) {
            LocalEvidence::None | LocalEvidence::Forgotten if may_be_going(run) => {
                let name = &stored.listed.name;
                let job = settings.job(name);
                missing.push((run, job.map_or_else(|_| placeholder_job(name.clone()), Arc::clone)));
            }
            found => drop(evidence.insert(run.id, found)),
        }
    }
    let sought: Vec<_> = missing.iter().map(|(run, job)| (*run, &**job)).collect();
    let searched = keeper::recover_runs(folder, &sought);
    evidence.extend(sought.into_iter().map(|(run, _)| match searched {
        Ok(()) => (run.id, ledger::evidence(folder, run)),
        // It keeps its slot, and its actor searches again.
        Err(_) => (run.id, LocalEvidence::Journal),
    }));
    evidence
}
