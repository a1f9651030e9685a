//! The files that wait for a job with `watch`.
//!
//! Their requests only mirror the latest scan. A file counts as handled once a start or a skip has it.

use std::collections::HashSet;

use super::Lane;
use super::entry::JobEntry;
use crate::model::{
    Attempt, FileOffer, JobKey, Origin, Request, RequestQueue, Task, Trigger, WatchedFile, Window,
};
use crate::time::{Duration, TICK, Time};

/// A job that was unavailable has left its file, and would otherwise be offered it again at once.
const REST_WHEN_UNAVAILABLE: Duration = Duration::minutes(1);

impl Lane {
    /// Those of the files that it has no request for. The store must be asked about them once more,
    /// since a run may have taken one since the scan.
    pub fn unrequested_files(&self, job: JobKey, files: &[WatchedFile]) -> Vec<WatchedFile> {
        let requested = self.entry(job).requested_files();
        files.iter().filter(|file| !requested.contains(file)).cloned().collect()
    }

    /// In place of the last offer.
    pub fn offer_files(&mut self, job: JobKey, FileOffer { ready, unready }: FileOffer, now: Time) {
        let (new, position) = (self.unrequested_files(job, &ready), self.positions[&job]);
        let entry = &mut self.entries[position];
        let is_resting = entry.state.unavailable.is_some()
            && entry.state.last_end.is_some_and(|end| (now - end).abs() < REST_WHEN_UNAVAILABLE);
        if !entry.is_active() || entry.job.schedule.watch().is_none() || is_resting {
            return;
        }
        let ready: HashSet<_> = ready.iter().collect();
        let withdrawn = entry.requests.remove_where(|id, request| {
            id.queue == RequestQueue::File
                && request.attempt.task.file.as_ref().is_none_or(|file| !ready.contains(file))
        });
        let unready = (unready.count > 0).then(|| Box::new(unready));
        let has_changed =
            !withdrawn.is_empty() || !new.is_empty() || unready != entry.state.unready_files;
        entry.state.unready_files = unready;
        for file in new {
            // A placeholder. It gets a later window of its own when it starts or is skipped.
            let task =
                Task { file: Some(file), ..Task::of(Window::at(now - TICK), Origin::Schedule) };
            entry.enqueue(
                RequestQueue::File,
                Request::new(Attempt::first(now, Trigger::File, task)),
            );
        }
        if has_changed {
            self.touch(position);
        }
    }
}

impl JobEntry {
    pub(super) fn take_file(&mut self, now: Time) -> Option<Request> {
        let mut request = self.requests.take_ready(RequestQueue::File)?;
        self.give_window(&mut request.attempt, now);
        Some(request)
    }

    /// The steps tell the files apart by their windows, so no two may have the same.
    pub(super) fn give_window(&mut self, attempt: &mut Attempt, now: Time) {
        self.state.cursor = now.max(self.state.cursor + TICK);
        attempt.task_mut().window = Window::at(self.state.cursor);
    }

    /// They stay in the folder, and are offered again.
    pub(super) fn withdraw_files(&mut self) {
        self.requests.remove_where(|id, _| id.queue == RequestQueue::File);
        self.state.unready_files = None;
    }

    fn requested_files(&self) -> HashSet<&WatchedFile> {
        self.requests
            .queue(RequestQueue::File)
            .filter_map(|(_, it)| it.request.attempt.task.file.as_ref())
            .collect()
    }
}
