//! The history and the requests, as the steps read them.

use std::collections::HashMap;

use super::Store;
use crate::model::{JobKey, ParentCursor, Request, RequestId, RunId};
use crate::pipeline::{JobRecords, PipelineGraph, Records, RunRecord, needed_history};
use crate::store::{BackfillChange, Result, StoreError};
use crate::time::Time;

/// Far fewer than the real store keeps, so that more depends on what is spared.
const ALWAYS_KEPT: usize = 4;

pub fn rows(job: &JobRecords) -> impl Iterator<Item = &RunRecord> {
    job.after(ParentCursor { run: RunId(0), to: Time::MIN_UTC })
}

impl Store {
    pub(super) fn record(&mut self, job: JobKey, change: impl Fn(&mut Records, &str)) {
        for records in [&mut self.records, &mut self.unpruned] {
            change(records, &self.jobs[&job].name);
        }
    }

    pub(super) fn set_request(&mut self, job: JobKey, id: RequestId, request: Option<&Request>) {
        self.requests.remove(&(job, id));
        self.requests.extend(request.map(|request| ((job, id), request.clone())));
        self.record(job, |records, name| records.of_mut(name).set_request(id, request));
    }

    pub fn start_backfill(&mut self, command: i64, change: &BackfillChange) -> Result<()> {
        self.pending.remove(&command).ok_or(StoreError::Superseded)?;
        self.instances.values_mut().for_each(|row| row.epoch += 1);
        for (name, id, request) in &change.spans {
            let job = self.jobs.values().find(|job| job.name == *name).unwrap().key;
            self.set_request(job, *id, Some(request));
        }
        Ok(())
    }

    /// With a `history` of no length at all.
    pub fn prune(&mut self, graph: &PipelineGraph) {
        let mut requested = HashMap::new();
        for ((job, _), request) in &self.requests {
            let first = request.window().first;
            let earliest = requested.entry(self.jobs[job].name.clone()).or_insert(first);
            *earliest = first.min(*earliest);
        }
        for (name, needed) in needed_history(graph, &self.records, &requested, self.now) {
            let all: Vec<_> = rows(self.records.of(name)).cloned().collect();
            let old = all.iter().rev().skip(ALWAYS_KEPT).filter(|run| !run.outcome.is_open());
            for run in old.filter(|run| !needed.has(run.id, run.task.window.to)) {
                self.records.of_mut(name).remove(run.id);
            }
        }
    }
}
