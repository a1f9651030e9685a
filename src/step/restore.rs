//! Works out what a restored database lacks, from the runs that a host remembers.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::placeholder_job;
use crate::lane::{self, JobInput};
use crate::model::{Ending, Job, JobKey, OpenRun, Outcome, PastRun, RunId};
use crate::settings::Settings;
use crate::store::{EndedRun, JobStateRow, Restoration, RestoreBasis, StoredJob};

/// The jobs as the database will have them once each part so far is stored.
pub struct RestorePlanner<'a> {
    settings: &'a Settings,
    configured: HashMap<&'a str, &'a Arc<Job>>,
    jobs: HashMap<JobKey, StoredJob>,
    keys: HashMap<String, JobKey>,
    latest_runs: HashMap<JobKey, RunId>,
}

impl<'a> RestorePlanner<'a> {
    pub fn new(
        settings: &'a Settings,
        RestoreBasis { mut jobs, latest_runs }: RestoreBasis,
    ) -> Self {
        // Sorted so that, of jobs that have had one name, the present one wins.
        jobs.sort_by_key(|job| job.listed.present);
        Self {
            settings,
            configured: settings.jobs.iter().map(|job| (&*job.name, job)).collect(),
            keys: jobs.iter().map(|job| (job.listed.name.clone(), job.listed.key)).collect(),
            jobs: jobs.into_iter().map(|job| (job.listed.key, job)).collect(),
            latest_runs,
        }
    }

    /// The runs come in order of id. `taken` has those of their ids that the database has a row for.
    pub fn next_part(&mut self, runs: Vec<PastRun>, taken: &HashSet<RunId>) -> Restoration {
        let (mut part, mut states) = (Restoration::default(), BTreeMap::new());
        let mut requests_before = BTreeMap::new();
        for past in runs {
            // By its key if it has been renamed.
            let key = self.keys.get(&past.job).copied().unwrap_or(past.run.job);
            let Some(stored) = self.jobs.get_mut(&key) else { continue };
            let (run, latest) = (OpenRun { job: key, ..past.run.clone() }, self.latest_runs[&key]);
            let start_is_stored = stored.open_run().is_some_and(|open| open.id == run.id);
            // Another host may have gone on with the job, under lower ids.
            let is_overtaken = stored
                .open_run()
                .is_some_and(|open| open.host != run.host && open.started > run.started);
            let is_news = if start_is_stored { past.ending.is_some() } else { run.id > latest };
            if !is_news || is_overtaken {
                continue;
            }
            part.follows.entry(key).or_insert(latest);
            let end = |run, ending| EndedRun::new(run, ending, &self.settings.zone);
            if let Some(earlier) =
                stored.open.take().map(|open| open.run).filter(|_| !start_is_stored)
            {
                let lost = Ending::new(Outcome::Lost, earlier.started, earlier.started);
                part.closed.push(end(earlier, lost.because("the database was restored")));
            }
            match past.ending.clone() {
                Some(ending) if start_is_stored => part.closed.push(end(run, ending)),
                _ if taken.contains(&run.id) => {}
                ending => {
                    self.latest_runs.insert(key, run.id);
                    match ending {
                        Some(ending) => part.missing_ended.push(end(run, ending)),
                        None => part.missing_open.push(run),
                    }
                }
            }

            let name = &stored.listed.name;
            let job = self
                .configured
                .get(&**name)
                .map_or_else(|| placeholder_job(name.clone()), |job| Arc::clone(job));
            requests_before.entry(key).or_insert_with(|| stored.requests.clone());
            let (state, requests) = (stored.state.take(), std::mem::take(&mut stored.requests));
            let input = JobInput { key, job, state, requests, running: None, retired: false };
            let (state, requests) =
                lane::replay(input, &self.settings.pipelines, &past, start_is_stored);
            states.insert(key, JobStateRow { job: key, state: state.clone(), next_due: None });
            (stored.state, stored.requests) = (Some(state), requests);
        }
        for (key, before) in requests_before {
            let mut changes: BTreeMap<_, _> =
                before.into_iter().map(|(id, _)| (id, None)).collect();
            changes.extend(self.jobs[&key].requests.iter().map(|(id, it)| (*id, Some(it.clone()))));
            part.requests.extend(changes.into_iter().map(|(id, request)| (key, id, request)));
        }
        Restoration { states: states.into_values().collect(), ..part }
    }
}
