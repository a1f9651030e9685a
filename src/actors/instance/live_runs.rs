//! Gives each open run of an instance its journal and its process actor.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::rc::{Rc, Weak};

use actix::Recipient;
use tracing::{Span, info};

use crate::actors::child::{ActorRole, Child};
use crate::actors::driver::InstanceDriver;
use crate::actors::mailbox::Mailbox;
use crate::actors::messages::ProcessMessage;
use crate::actors::node::Node;
use crate::actors::process::{ProcessActor, RunAssignment, RunOver};
use crate::actors::view::NodePhase;
use crate::folder::Folder;
use crate::health::{AwaitedStep, Waiter};
use crate::keeper::Journal;
use crate::keeper::ledger::{self, LedgerPosition};
use crate::model::{InstanceId, OpenRun, RunId, Trigger};
use crate::step::{InstanceState, task_variables};
use crate::{host, log};

const CANCELLED: &str = "an operator cancelled it";

#[derive(Default)]
pub(super) struct LiveRuns {
    processes: BTreeMap<RunId, ProcessHandle>,
    /// Open runs that can have no process actor yet. They are tried again at every step.
    waiting: BTreeSet<RunId>,
    /// Those whose actors were left to create their journals. Kept apart, so that a step need not
    /// go through every open run.
    late_journals: Vec<Weak<RunAssignment>>,
}

struct ProcessHandle {
    _actor: Child,
    mailbox: Mailbox<ProcessMessage>,
    span: Span,
    job: String,
    /// The last phase of the node that this run was told of.
    phase: NodePhase,
}

impl LiveRuns {
    pub fn is_empty(&self) -> bool {
        self.processes.is_empty()
    }

    pub fn remove(&mut self, run: RunId) {
        self.processes.remove(&run);
    }

    pub fn without_journals(&mut self) -> BTreeSet<RunId> {
        self.late_journals.retain(|it| it.upgrade().is_some_and(|it| it.lacks_journal.get()));
        self.late_journals.iter().filter_map(|it| Some(it.upgrade()?.run.id)).collect()
    }

    pub fn follow_phase(&mut self, phase: NodePhase) {
        if phase == NodePhase::Running {
            return;
        }
        for process in self.processes.values_mut().filter(|process| process.phase < phase) {
            process.phase = phase;
            let ProcessHandle { mailbox, span, job, .. } = &*process;
            if phase == NodePhase::Cancelling {
                mailbox
                    .send(ProcessMessage::Cancel("lancio was stopped, and could not wait for it"));
            } else {
                info!(parent: span, event = "daemon.waiting", "waiting for {job} to end");
            }
        }
    }

    /// After a step. Returns the runs to [`Self::add`], each with whether it is tried for the
    /// first time.
    pub fn update(
        &mut self,
        InstanceDriver { state, outcome, .. }: &InstanceDriver,
    ) -> VecDeque<(RunId, bool)> {
        if outcome.has_read_the_store || outcome.has_answered {
            // A run whose job has moved is now its new instance's to watch.
            self.processes.retain(|run, _| state.local_runs.contains_key(run));
            for (run, process) in &self.processes {
                if state.is_cancelled(&state.local_runs[run]) {
                    process.mailbox.send(ProcessMessage::Cancel(CANCELLED));
                }
            }
        }
        let old = std::mem::take(&mut self.waiting);
        let new = outcome.opened.iter().filter(|run| !old.contains(run));
        old.iter().map(|run| (*run, false)).chain(new.map(|run| (*run, true))).collect()
    }

    pub fn add(
        &mut self,
        node: &Rc<Node>,
        driver: &InstanceDriver,
        (id, is_new): (RunId, bool),
        instance: Recipient<RunOver>,
    ) {
        let Some(run) =
            driver.state.local_runs.get(&id).filter(|_| !self.processes.contains_key(&id))
        else {
            return;
        };
        let since =
            if is_new { &driver.outcome.ledger_position } else { &LedgerPosition::default() };
        let journal = ensure_journal(&node.folder, driver, run, since);
        if matches!(journal, Ok(false)) {
            self.waiting.insert(id);
            return;
        }
        let assignment = assign(node, &driver.state, run, journal.is_err());
        // After an error, the actor goes on trying to create the journal.
        if let Err(error) = journal {
            assignment.tracker.expect(AwaitedStep::Begin, Some(node.folder.describe_error(&error)));
            self.late_journals.push(Rc::downgrade(&assignment));
        }
        self.processes.insert(id, spawn(node, driver.state.id(), assignment, instance));
    }
}

/// False if the run never began and may not yet, as in standby, or if it is long over.
fn ensure_journal(
    folder: &Folder,
    InstanceDriver { state, may_have_begun, .. }: &InstanceDriver,
    run: &OpenRun,
    since: &LedgerPosition,
) -> io::Result<bool> {
    if may_have_begun.contains(&run.id) || Journal::read(folder, run.id)?.is_some() {
        return Ok(true);
    }
    let job = state.lane.job(run.job);
    // The lane may have shut between a start and the crash that kept it from beginning.
    let may_begin =
        state.lane.is_open() || run.attempt.trigger == Trigger::Manual || state.is_cancelled(run);
    Ok(may_begin && ledger::open_journal(folder, run, job, since)?)
}

fn assign(
    node: &Node,
    state: &InstanceState,
    run: &OpenRun,
    lacks_journal: bool,
) -> Rc<RunAssignment> {
    let (instance, job) = (state.lane.instance().id, state.lane.job(run.job));
    Rc::new(RunAssignment {
        run: run.clone(),
        job: job.clone(),
        is_configured: state.lane.is_configured(run.job),
        watermark: state.lane.watermark(run.job, host::now()),
        export_all: state.lane.job_state(run.job).export.is_some() && run.attempt.task.is_regular(),
        values: task_variables(&run.attempt.task, job, &node.settings().pipelines),
        since: host::uptime(),
        lacks_journal: lacks_journal.into(),
        cancel: if state.is_cancelled(run) { CANCELLED.into() } else { OnceCell::new() },
        tracker: node.waits.track(Waiter::Run { instance, run: run.id, job: job.name.clone() }),
    })
}

fn spawn(
    node: &Rc<Node>,
    id: InstanceId,
    assignment: Rc<RunAssignment>,
    parent: Recipient<RunOver>,
) -> ProcessHandle {
    let (run, job) = (&assignment.run, assignment.job.name.clone());
    let (role, span) = (ActorRole::Process(id, run.id), log::run_span(run, &job));
    let mailbox = Mailbox::default();
    let its_mailbox = mailbox.clone();
    let build = move |node| {
        ProcessActor::new(node, assignment.clone(), its_mailbox.clone(), parent.clone())
    };
    let actor = span.in_scope(|| Child::spawn(role, node, build));
    ProcessHandle { _actor: actor, mailbox, span, job, phase: NodePhase::Running }
}
