//! Gives each open run of an instance its journal and its process actor.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use actix::prelude::*;
use tracing::info;

use super::desk::Desk;
use super::{InstanceActor, announce};
use crate::actors::Wake;
use crate::actors::child::{Child, Role};
use crate::actors::node::Phase;
use crate::actors::process::{Assignment, Cancel, ProcessActor};
use crate::host;
use crate::keeper::Journal;
use crate::keeper::ledger::{self, Mark};
use crate::model::{OpenRun, RunId, Trigger};

const CANCELLED: &str = "an operator cancelled it";
const RUNS_AT_A_TIME: usize = 8;

#[derive(Default)]
pub(super) struct Attended {
    processes: BTreeMap<RunId, Attendant>,
    /// Open runs that can have no process actor yet. They are tried again at every step.
    waiting: BTreeSet<RunId>,
}

struct Attendant {
    child: Child<ProcessActor>,
    assignment: Assignment,
    /// The last phase of the node that this run was told of.
    phase: Phase,
}

impl Attended {
    pub fn is_empty(&self) -> bool {
        self.processes.is_empty()
    }

    pub fn heed(&mut self, phase: Phase) {
        if phase == Phase::Running {
            return;
        }
        for attendant in self.processes.values_mut().filter(|attendant| attendant.phase < phase) {
            attendant.phase = phase;
            let Assignment { run, job, .. } = &attendant.assignment;
            if phase == Phase::Cancelling {
                attendant.child.tell(Cancel("lancio was stopped as PID 1".into()));
            } else {
                let (instance, run, job) = (run.instance.number(), run.id.0, &job.name);
                info!(event = "daemon.waiting", instance, job, run, "waiting for {job} to end");
            }
        }
    }
}

impl InstanceActor {
    pub(super) fn attend(&mut self, desk: Box<Desk>, ctx: &mut Context<Self>) {
        if desk.last_step.is_fresh {
            // A run whose job has moved is now its new instance's to watch.
            self.attended.processes.retain(|run, _| desk.open_runs.contains_key(run));
            let cancelled = self
                .attended
                .processes
                .values()
                .filter(|attendant| is_cancelled(&desk, &attendant.assignment.run));
            cancelled.for_each(|attendant| attendant.child.tell(Cancel(CANCELLED.into())));
        }
        let old = std::mem::take(&mut self.attended.waiting);
        let new = desk.last_step.newly_open.iter().filter(|run| !old.contains(run));
        let runs = old.iter().map(|run| (*run, false)).chain(new.map(|run| (*run, true))).collect();
        self.attend_some(runs, desk, ctx);
    }

    /// Yields after every few, so that the first can begin while the others get their journals.
    /// Each run comes with whether it is tried for the first time.
    fn attend_some(
        &mut self,
        mut runs: VecDeque<(RunId, bool)>,
        desk: Box<Desk>,
        ctx: &mut Context<Self>,
    ) {
        if runs.is_empty() {
            return self.conclude_step(desk, ctx);
        }
        for (id, is_new) in runs.drain(..runs.len().min(RUNS_AT_A_TIME)) {
            let is_seen_to =
                self.attended.processes.contains_key(&id) || self.inbox.endings.contains_key(&id);
            if let Some(run) = desk.open_runs.get(&id).filter(|_| !is_seen_to) {
                self.attend_one(&desk, run, is_new, ctx);
            }
        }
        let turn = tokio::task::yield_now().into_actor(self);
        ctx.spawn(turn.map(|(), this, ctx| this.attend_some(runs, desk, ctx)));
    }

    fn attend_one(&mut self, desk: &Desk, run: &OpenRun, is_new: bool, ctx: &mut Context<Self>) {
        let since = if is_new { &desk.last_step.ledger_mark } else { &Mark::default() };
        match self.ensure_journal(desk, run, since) {
            Ok(true) => return self.spawn_process(desk, run, ctx),
            Err(cause) if is_new => announce::held(desk, run, &cause),
            Ok(false) | Err(_) => {}
        }
        self.attended.waiting.insert(run.id);
    }

    /// False if the run never began and may not yet, as in standby, or if it is long over.
    fn ensure_journal(&self, desk: &Desk, run: &OpenRun, since: &Mark) -> Result<bool, String> {
        let folder = &self.node.folder;
        let unusable = |error| format!("cannot use {}: {error}", folder.journal(run.id).display());
        if Journal::read(folder, run.id).map_err(unusable)?.is_some() {
            return Ok(true);
        }
        let job = desk.lane.job(run.job);
        // The lane may have shut between a start and the crash that kept it from beginning.
        let may_begin = desk.lane.is_open()
            || run.attempt.trigger == Trigger::Manual
            || is_cancelled(desk, run);
        Ok(may_begin && ledger::open_journal(folder, run, job, since).map_err(unusable)?)
    }

    fn spawn_process(&mut self, desk: &Desk, run: &OpenRun, ctx: &mut Context<Self>) {
        if is_cancelled(desk, run) {
            // Ahead of the order to start it.
            let _ = Journal::ask_to_cancel(&self.node.folder, run.id, CANCELLED);
        }
        let assignment = Assignment {
            run: run.clone(),
            job: desk.lane.job(run.job).clone(),
            is_configured: desk.lane.is_configured(run.job),
            watermark: desk.lane.watermark(run.job, host::now()),
            export_all: desk.lane.job_state(run.job).export.is_some(),
        };
        let actor =
            ProcessActor::new(self.node.clone(), assignment.clone(), ctx.address().recipient());
        let parent = ctx.address();
        let child =
            Child::spawn(Role::Process(self.id, run.id), actor, &self.node.troubles, move || {
                parent.do_send(Wake)
            });
        self.attended
            .processes
            .insert(run.id, Attendant { child, assignment, phase: Phase::Running });
    }

    pub(super) fn restart_crashed_processes(&mut self, ctx: &mut Context<Self>) {
        for Attendant { child, assignment, .. } in self.attended.processes.values_mut() {
            child.restart_if_due(|| {
                ProcessActor::new(self.node.clone(), assignment.clone(), ctx.address().recipient())
            });
        }
    }

    pub(super) fn release(&mut self, run: RunId) {
        self.attended.processes.remove(&run);
    }

    #[cfg(debug_assertions)]
    pub(in crate::actors) fn processes(&self) -> impl Iterator<Item = &Child<ProcessActor>> {
        self.attended.processes.values().map(|attendant| &attendant.child)
    }
}

fn is_cancelled(desk: &Desk, run: &OpenRun) -> bool {
    desk.lane.job_state(run.job).cancelling
}
