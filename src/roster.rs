//! Between a lane and the store: what a lane starts from, and what is kept of its decisions.
//! The daemon and the reports share it, so that they decide alike.

use std::collections::HashMap;
use std::sync::Arc;

use crate::folder::Folder;
use crate::keeper::Journal;
use crate::lane::{Decision, Lane, Member, Running};
use crate::model::{Concurrency, Ending, Instance, InstanceId, Job, OpenRun, Outcome};
use crate::schedule::Standby;
use crate::settings::Settings;
use crate::store::{Changes, NewRun, Place, StoredJob};

/// One that is no longer declared has no jobs, but may have runs to see to their end.
pub fn instance(settings: &Settings, id: InstanceId) -> Arc<Instance> {
    settings.instances.get(&id).cloned().unwrap_or_else(|| {
        let standby = Standby::never(settings.zone.clone());
        Arc::new(Instance { id, name: None, concurrency: Concurrency::Slots(1), standby })
    })
}

/// The names that the instance's jobs come `after`, sorted.
pub fn parents(settings: &Settings, id: InstanceId) -> Vec<String> {
    let mut parents: Vec<_> =
        settings.jobs_on(id).flat_map(|job| job.schedule.parents()).cloned().collect();
    parents.sort_unstable();
    parents.dedup();
    parents
}

/// In turn order. A job is the lane's to start only if file and store both put it there.
pub fn members(settings: &Settings, id: InstanceId, stored: Vec<StoredJob>) -> Vec<Member> {
    let configured: HashMap<_, _> =
        settings.jobs_on(id).enumerate().map(|(turn, job)| (&*job.name, (turn, job))).collect();
    let members = stored.into_iter().filter_map(|StoredJob { listed, state, open_run }| {
        let running =
            open_run.map(|run| Running { attempt: run.attempt, holds_slot: run.instance == id });
        let configured = configured.get(&*listed.name).filter(|_| listed.present);
        let (turn, job) = match configured {
            Some((turn, job)) => (*turn, Arc::clone(job)),
            None => (usize::MAX, running.map(|_| stand_in(listed.name))?),
        };
        Some((turn, Member { key: listed.key, job, state, running, retired: configured.is_none() }))
    });
    let mut members: Vec<_> = members.collect();
    members.sort_by_key(|(turn, _)| *turn);
    members.into_iter().map(|(_, member)| member).collect()
}

/// For a job that has left the configuration, while its run goes on.
pub fn stand_in(name: String) -> Arc<Job> {
    Arc::new(Job { name, ..Job::default() })
}

/// What there is to store of a decision, besides the runs that ended before it.
pub fn changes(lane: &Lane, decision: &Decision) -> Changes {
    let place =
        |&job| Place { job, state: lane.job_state(job).clone(), next_due: lane.next_due(job) };
    let day = |time| lane.instance().standby.zone.wall(time).date();
    Changes {
        ended: Vec::new(),
        skips: decision.skips.clone(),
        starts: decision
            .starts
            .iter()
            .map(|start| NewRun { job: start.job, attempt: start.attempt })
            .collect(),
        places: decision.changed.iter().map(place).collect(),
        cycles: decision.cycles.iter().map(|cycle| (day(cycle.start), *cycle)).collect(),
    }
}

/// The end of an open run, where this host has evidence of it.
pub fn known_ending(folder: &Folder, run: &OpenRun, host: &str, boot: &str) -> Option<Ending> {
    if run.host != host {
        return None;
    }
    let written = Journal::read(folder, run.id).ok().flatten().and_then(|record| record.ending);
    // A journal is not synced, so after a reboot its absence proves nothing but that the run is over.
    let lost = || {
        Ending::new(Outcome::Lost, run.started, run.started)
            .because("the host restarted while it ran")
    };
    written.or_else(|| (run.boot != boot).then(lost))
}
