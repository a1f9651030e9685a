//! Reconciles the store with the runs and the controls that the state folder knows.

use std::collections::{BTreeMap, HashMap, HashSet};

use tracing::{info, warn};

use super::folder::note_older_runs;
use crate::alert::{AlertInbox, Incident};
use crate::folder::{DatabaseMarker, Folder};
use crate::keeper::{Journal, ledger};
use crate::model::{Controls, Ending, InstanceId, JobState, OpenRun, Outcome, PastRun, RunId};
use crate::settings::Settings;
use crate::store::{EndedRun, JobStateRow, NodeIdentity, Restoration, Result, Store, StoredJob};
use crate::{host, lane, lane_io};

/// If the database is older than the folder, as after a restore, puts back what it lacks.
/// The `named` instances have just been started.
pub async fn restore(
    store: &Store,
    folder: &Folder,
    identity: NodeIdentity,
    settings: &Settings,
    named: &[InstanceId],
    alerts: &AlertInbox,
) -> Result<()> {
    let identity = NodeIdentity { highest_run: folder.search_highest_run(), ..identity };
    let is_changed = |used: DatabaseMarker| used.address != settings.database_marker().address;
    let is_another_database = folder.database_marker().is_some_and(is_changed);
    // First, since nothing can start while the runs are missing.
    let (controls, lacked_controls) =
        store.restore_controls((folder.controls(), is_another_database), named, &identity).await?;
    if is_another_database {
        folder.forget_controls();
    }
    copy_controls(folder, &controls);
    let work_out = |jobs: Vec<StoredJob>, last_run: RunId| {
        let open = jobs.iter().filter_map(StoredJob::open_run).map(|run| run.id);
        let past = ledger::runs_from(folder, open.fold(RunId(last_run.0 + 1), RunId::min));
        restoration(settings, jobs, last_run, past)
    };
    let runs = store.restore(&identity, host::now(), work_out).await?;
    if runs > 0 || lacked_controls {
        alerts.report(Incident::DatabaseRestored { runs });
    }
    note_older_runs(store, folder).await
}

pub fn copy_controls(folder: &Folder, controls: &Controls) {
    if let Err(cause) = folder.set_controls(controls) {
        warn!(
            event = "folder.failed",
            "cannot copy the switch and overrides to the state folder: {cause}"
        );
    }
}

fn restoration(
    settings: &Settings,
    mut jobs: Vec<StoredJob>,
    last_run: RunId,
    past: Vec<PastRun>,
) -> Restoration {
    // Sorted so that, of jobs that have had one name, the present one wins.
    jobs.sort_by_key(|job| job.listed.present);
    let indexes: HashMap<_, _> =
        jobs.iter().enumerate().map(|(index, job)| (job.listed.name.clone(), index)).collect();
    let configured: HashMap<_, _> = settings.jobs.iter().map(|job| (&job.name, job)).collect();
    let successes = |job: &StoredJob| {
        (
            job.listed.name.clone(),
            job.state.as_ref().map(|state| state.successes).unwrap_or_default(),
        )
    };
    let mut parents: HashMap<_, _> = jobs.iter().map(successes).collect();

    let (mut restoration, mut places) = (Restoration::default(), BTreeMap::new());
    for past in past {
        let renamed = || jobs.iter().position(|job| job.listed.key == past.run.job);
        let Some(index) = indexes.get(&past.job).copied().or_else(renamed) else { continue };
        let stored = &mut jobs[index];
        let start_is_stored = stored.open_run().is_some_and(|open| open.id == past.run.id);
        if past.run.id <= last_run && !(start_is_stored && past.ending.is_some()) {
            continue;
        }
        let (key, ended) = (stored.listed.key, &mut restoration.changes.ended);
        if let Some(earlier) = stored.open.take().map(|open| open.run).filter(|_| !start_is_stored)
        {
            let lost = Ending::new(Outcome::Lost, earlier.started, earlier.started);
            ended.push(EndedRun::new(
                earlier,
                lost.because("the database was restored"),
                &settings.zone,
            ));
        }
        let run = OpenRun { job: key, ..past.run.clone() };
        ended.extend(
            past.ending.clone().map(|ending| EndedRun::new(run.clone(), ending, &settings.zone)),
        );
        restoration.missing.extend((!start_is_stored).then_some(run));

        let job = configured
            .get(&stored.listed.name)
            .map_or_else(|| lane_io::stand_in(past.job.clone()), |job| (*job).clone());
        let state = lane::replay(
            job,
            stored.state.take().unwrap_or_default(),
            &past,
            start_is_stored,
            &parents,
        );
        parents.insert(stored.listed.name.clone(), state.successes);
        places.insert(
            key,
            JobStateRow {
                job: key,
                state: JobState::clone(stored.state.insert(state)),
                next_due: None,
            },
        );
    }
    restoration.changes.places = places.into_values().collect();
    restoration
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
