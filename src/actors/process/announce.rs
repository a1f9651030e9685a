//! What is logged of a run while it is open.

use std::rc::Rc;

use tracing::{info, warn};

use super::assignment::RunAssignment;
use crate::actors::node::Node;
use crate::alert::Incident;
use crate::host;
use crate::keeper::JournalRecord;
use crate::relay::RunOutputRelay;
use crate::time::Duration;

pub(super) struct RunAnnouncer {
    node: Rc<Node>,
    assignment: Rc<RunAssignment>,
    start: StartSeen,
    /// The uptime from which `stuck_after` counts; none once it has been reported.
    open_since: Option<Duration>,
    relay: Option<RunOutputRelay>,
    /// The pid of the shim that it had at the last look since it began.
    shim: Option<i32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum StartSeen {
    NotLooked,
    Awaited,
    Logged,
}

impl RunAnnouncer {
    pub fn new(node: Rc<Node>, assignment: Rc<RunAssignment>) -> Self {
        let open_since = Some(assignment.since);
        Self { node, assignment, start: StartSeen::NotLooked, open_since, relay: None, shim: None }
    }

    pub fn has_begun(&self) -> bool {
        self.start == StartSeen::Logged
    }

    /// The uptime at which the run is to be reported as stuck.
    pub fn stuck_at(&self) -> Option<Duration> {
        Some(self.open_since? + self.assignment.job.stuck_after)
    }

    pub fn see(&mut self, record: &JournalRecord) {
        match &record.began {
            None => self.start = StartSeen::Awaited,
            Some(_) if self.has_begun() => {}
            Some(began) => {
                self.open_since = self.open_since.map(|since| since.min(began.uptime));
                let lateness = began.at - record.run.attempt.scheduled;
                self.log_start(record, began.process.pid, lateness);
                self.start = StartSeen::Logged;
            }
        }
        let shim = record.began.as_ref().and(record.holder).map(|shim| shim.pid);
        if let Some(pid) = std::mem::replace(&mut self.shim, shim).filter(|old| Some(*old) != shim)
        {
            let job = &record.job;
            warn!(
                event = "shim.lost",
                pid, "the shim of {job} died, and another has taken its place"
            );
        }
        if record.ending.is_none()
            && self.stuck_at().is_some_and(|at| host::uptime() >= at)
            && let Some(since) = self.open_since.take()
        {
            self.report_stuck(host::uptime() - since);
        }
    }

    pub fn finish(&mut self) {
        if let Some(relay) = &mut self.relay {
            relay.finish();
        }
    }

    fn log_start(&mut self, record: &JournalRecord, pid: i32, lateness: Duration) {
        let RunAssignment { run, job, .. } = &*self.assignment;
        let is_new = self.start == StartSeen::Awaited;
        if self.node.settings().log.output {
            let from = record.logged.or(is_new.then_some(0));
            self.relay = Some(self.node.relay.start(run, &job.name, from));
        }
        if is_new {
            self.node.alerts.run_started(job, run);
        }
        let (attempt, lateness) = (run.attempt.number, lateness.as_seconds_f64());
        let job = &job.name;
        if is_new {
            info!(event = "run.started", attempt, lateness, pid, "{job} started");
        } else if record.ending.is_none() {
            info!(event = "run.reattached", pid, "{job} is still running");
        }
    }

    fn report_stuck(&self, age: Duration) {
        let (RunAssignment { run, job, .. }, has_begun) = (&*self.assignment, self.has_begun());
        self.node.alerts.report(Incident::RunStuck { run, job: &job.name, age, has_begun });
    }
}
