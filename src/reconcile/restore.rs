//! Reconciles the store with the runs and the controls that the state folder knows.

use std::collections::HashSet;
use std::sync::Arc;

use tracing::{info, warn};

use super::folder::note_older_runs;
use crate::alert::{AlertInbox, Incident};
use crate::folder::{DatabaseMarker, Folder};
use crate::health::DATABASE_RETRY;
use crate::keeper::{Journal, ledger};
use crate::model::{Controls, InstanceId, JobDefinitions, PastRun};
use crate::settings::Settings;
use crate::step::RestorePlanner;
use crate::store::{Result, Store, StoreError};

/// If the database is older than the folder, as after a restore, puts back what it lacks.
/// The `named` instances have just been started.
pub async fn restore(
    store: &Store,
    folder: &Folder,
    settings: &Settings,
    named: &[InstanceId],
    alerts: &AlertInbox,
) -> Result<()> {
    let highest_run = folder.search_highest_run();
    let commits = Vec::from_iter(folder.all_announced());
    let is_behind = store.is_behind(highest_run, &commits).await?;
    let is_another_database = is_another_database(folder, settings);
    // First, since nothing can start while the runs are missing.
    let (controls, lacked_controls) =
        store.restore_controls(folder.controls(), is_another_database, named, is_behind).await?;
    if is_another_database {
        folder.forget_controls();
    }
    copy_controls(folder, &controls);
    let runs = if is_behind { restore_runs(store, folder, settings).await? } else { 0 };
    // Before the database catches up, after which a second try would find nothing to report.
    if let Some(DatabaseMarker { address: from, .. }) =
        folder.database_marker().filter(|earlier| !settings.has_database_at(&earlier.address))
    {
        warn!(
            event = "database.changed",
            from,
            to = settings.database_marker().address,
            runs,
            "the database has changed. The new one gets this host's recent runs, and also the switch, \
             overrides and stored jobs unless it has its own; to move queues and older history, use \
             `lancio backup` and `lancio restore`"
        );
    } else if runs > 0 || lacked_controls || (is_behind && !is_another_database) {
        alerts.report(Incident::DatabaseRestored { runs });
    }
    if is_behind {
        store.catch_up(highest_run, &commits).await?;
    }
    note_older_runs(store, folder).await
}

/// The store's, unless this node or its folder knows later ones. Those from another database go
/// only into one that has had none of its own.
pub fn latest_definitions(
    stored: JobDefinitions,
    folder: &Folder,
    settings: &Settings,
) -> Arc<JobDefinitions> {
    let keeps_its_own = stored.revision > 0 && is_another_database(folder, settings);
    let known = [Arc::new(folder.definitions()), settings.definitions.clone()]
        .into_iter()
        .filter(|_| !keeps_its_own);
    known
        .filter(|it| it.revision > stored.revision)
        .max_by_key(|it| it.revision)
        .unwrap_or_else(|| stored.into())
}

fn is_another_database(folder: &Folder, settings: &Settings) -> bool {
    let is_changed = |used: DatabaseMarker| used.address != settings.database_marker().address;
    folder.database_marker().is_some_and(is_changed)
}

pub fn copy_controls(folder: &Folder, controls: &Controls) {
    if let Err(cause) = folder.set_controls(controls) {
        warn!(
            event = "folder.failed",
            "cannot copy the switch and overrides to the state folder: {cause}"
        );
    }
}

/// Each part is a transaction of its own, and one that was stored before is passed over.
/// Returns how many runs went back.
async fn restore_runs(store: &Store, folder: &Folder, settings: &Settings) -> Result<usize> {
    let (mut planner, mut runs) = (RestorePlanner::new(settings, store.restore_basis().await?), 0);
    for part in ledger::parts(folder) {
        loop {
            let taken = store.run_ids_within(part.ids.clone()).await?;
            let restoration = planner.next_part(part.runs(folder), &taken);
            if restoration.follows.is_empty() {
                break;
            }
            match store.restore(&restoration).await {
                Err(StoreError::Superseded) => {
                    tokio::time::sleep(DATABASE_RETRY).await;
                    planner = RestorePlanner::new(settings, store.restore_basis().await?);
                }
                Err(error) => return Err(error),
                Ok(()) => {
                    runs += restoration.missing_runs();
                    break;
                }
            }
        }
    }
    Ok(runs)
}

/// Archives the journals of runs that the store has closed, which a crash or another host's
/// recording leaves behind. A result that comes too late for its run's `lost` still counts.
pub async fn sweep_journals(store: &Store, folder: &Folder) -> Result<()> {
    // Listed first: one of these that the store then does not call open has been closed.
    let journals = folder.journals();
    if journals.is_empty() {
        return Ok(());
    }
    let open: HashSet<_> = store.open_runs().await?.into_iter().collect();
    for id in journals.into_iter().filter(|id| !open.contains(id)) {
        let past = Journal::read(folder, id).ok().flatten().map(PastRun::from);
        let Some(past @ PastRun { ending: Some(ending), .. }) = &past else {
            Journal::withdraw(folder, id);
            continue;
        };
        if store.amend(&past.run, ending).await? {
            let (instance, job) = (past.run.instance.number(), &past.job);
            info!(
                event = "run.amended",
                instance,
                job,
                run = id.0,
                "{job} was given up as lost, but {}",
                ending.words()
            );
        }
        ledger::archive(folder, past);
    }
    Ok(())
}
