//! Gives each open run of an instance its journal and its process actor.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::rc::Rc;

use actix::prelude::*;
use tracing::info;

use super::InstanceActor;
use super::desk::Desk;
use crate::actors::Wake;
use crate::actors::child::{Child, Role};
use crate::actors::node::Phase;
use crate::actors::process::{Assignment, Cancel, ProcessActor};
use crate::actors::progress::{Step, Subject};
use crate::host;
use crate::keeper::Journal;
use crate::keeper::ledger::{self, LedgerPosition};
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
    assignment: Rc<Assignment>,
    /// The last phase of the node that this run was told of.
    phase: Phase,
}

impl Attendant {
    fn cancel(&self, reason: &str) {
        self.assignment.cancel.get_or_init(|| reason.to_owned());
        self.child.tell(Cancel);
    }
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
            let Assignment { run, job, .. } = &*attendant.assignment;
            if phase == Phase::Cancelling {
                attendant.cancel("lancio was stopped, and could not wait for it");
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
            cancelled.for_each(|attendant| attendant.cancel(CANCELLED));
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
        // It is getting on, however many there are.
        self.tracker.rest();
        self.tracker.expect(Step::Decide, None);
        let turn = tokio::task::yield_now().into_actor(self);
        ctx.spawn(turn.map(|(), this, ctx| this.attend_some(runs, desk, ctx)));
    }

    fn attend_one(&mut self, desk: &Desk, run: &OpenRun, is_new: bool, ctx: &mut Context<Self>) {
        let since = if is_new { &desk.last_step.ledger_mark } else { &LedgerPosition::default() };
        match self.ensure_journal(desk, run, since) {
            Ok(false) => drop(self.attended.waiting.insert(run.id)),
            // Its actor goes on trying.
            result => self.spawn_process(desk, run, result.is_err(), ctx),
        }
    }

    /// False if the run never began and may not yet, as in standby, or if it is long over.
    fn ensure_journal(
        &self,
        desk: &Desk,
        run: &OpenRun,
        since: &LedgerPosition,
    ) -> io::Result<bool> {
        let folder = &self.node.folder;
        if desk.last_step.unrecovered.contains(&run.id) || Journal::read(folder, run.id)?.is_some()
        {
            return Ok(true);
        }
        let job = desk.lane.job(run.job);
        // The lane may have shut between a start and the crash that kept it from beginning.
        let may_begin = desk.lane.is_open()
            || run.attempt.trigger == Trigger::Manual
            || is_cancelled(desk, run);
        Ok(may_begin && ledger::open_journal(folder, run, job, since)?)
    }

    fn spawn_process(
        &mut self,
        desk: &Desk,
        run: &OpenRun,
        lacks_journal: bool,
        ctx: &mut Context<Self>,
    ) {
        let job = desk.lane.job(run.job).clone();
        let subject = Subject::Run { instance: self.id, run: run.id, job: job.name.clone() };
        let assignment = Rc::new(Assignment {
            run: run.clone(),
            job,
            is_configured: desk.lane.is_configured(run.job),
            watermark: desk.lane.watermark(run.job, host::now()),
            export_all: desk.lane.job_state(run.job).export.is_some(),
            since: host::uptime(),
            lacks_journal: lacks_journal.into(),
            cancel: if is_cancelled(desk, run) {
                CANCELLED.to_owned().into()
            } else {
                OnceCell::new()
            },
            tracker: self.node.waits.track(subject),
        });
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
