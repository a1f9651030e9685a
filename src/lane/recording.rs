//! Keeps records in step with a lane that has no store, as in a plan.

use super::{Decision, Lane};
use crate::model::RunId;
use crate::pipeline::Records;
use crate::time::Time;

impl Lane {
    /// Writes what the store would have of the lane as it is.
    pub fn record_state(&self, records: &mut Records) {
        for entry in self.entries.iter().filter(|entry| self.graph.get(&entry.job.name).is_some()) {
            let own = records.of_mut(&entry.job.name);
            own.state = Some(entry.state.clone());
            entry.requests.all().for_each(|(id, request)| own.set_request(id, Some(request)));
        }
    }

    /// Gives the decision's rows the ids after `last_run`. Returns those of its starts.
    pub fn record(
        &mut self,
        decision: &Decision,
        records: &mut Records,
        last_run: &mut RunId,
        now: Time,
    ) -> Vec<RunId> {
        let name = |job| Some(&self.job(job).name).filter(|name| self.graph.get(name).is_some());
        let mut next_id = || {
            last_run.0 += 1;
            *last_run
        };
        for (skip, name) in decision.skips.iter().filter_map(|skip| Some((skip, name(skip.job)?))) {
            records.of_mut(name).add_skip(next_id(), skip, now);
        }
        for (job, id, request) in &decision.requests {
            if let Some(name) = name(*job) {
                records.of_mut(name).set_request(*id, request.as_ref());
            }
        }
        for &job in &decision.changed {
            if let Some(name) = name(job) {
                records.of_mut(name).state = Some(self.job_state(job).clone());
            }
        }
        let ids: Vec<_> = decision.starts.iter().map(|_| next_id()).collect();
        for (start, &id) in decision.starts.iter().zip(&ids) {
            if let Some(name) = name(start.job) {
                records.of_mut(name).add_start(id, &start.attempt);
            }
        }
        for (start, &id) in decision.starts.iter().zip(&ids) {
            self.opened(start.job, id);
        }
        ids
    }
}
