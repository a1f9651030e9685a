//! One open run: has the keeper start it, and tells the instance when it is over.
//!
//! All it knows comes from the run's journal, so a restarted one re-attaches and cannot launch twice.

mod announce;
mod assignment;

use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use actix::prelude::*;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{sleep, timeout};

pub(super) use assignment::RunAssignment;

use super::keeper_link::RunSubscription;
use super::mailbox::{Mailbox, Wake};
use super::messages::ProcessMessage;
use super::node::Node;
use super::pacing::ActorTimer;
use crate::health::{AwaitedStep, DATABASE_RETRY};
use crate::host;
use crate::keeper::ledger::{self, LedgerPosition};
use crate::keeper::{self, Journal, JournalRecord, KeeperNotice, KeeperOrder};
use crate::model::{Ending, Outcome, RunId};
use crate::store::StoreError;
use announce::RunAnnouncer;

/// The pause between looks at a run with no news grows with the number of open runs.
const PAUSE_PER_OPEN_RUN: Duration = Duration::from_millis(1);
const SHORTEST_PAUSE: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(7);
/// How long a postponed run's try keeps the others waiting, unless it begins sooner.
const TURN: Duration = Duration::from_millis(100);

pub(super) struct ProcessActor {
    node: Rc<Node>,
    assignment: Rc<RunAssignment>,
    mailbox: Mailbox<ProcessMessage>,
    instance: Recipient<RunOver>,
    /// None once the run is over.
    subscription: Option<RunSubscription>,
    order: OrderState,
    turn: Option<OwnedMutexGuard<()>>,
    next_look: ActorTimer,
    announcer: RunAnnouncer,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum OrderState {
    /// This daemon's keeper has not been asked, or must be asked again.
    Unasked,
    Asked,
    /// The host lacked something. Such runs try again one at a time, in the order that they came.
    Postponed,
}

#[derive(Message)]
#[rtype("()")]
pub(super) struct RunOver {
    pub run: RunId,
    pub ending: Ending,
}

impl ProcessActor {
    pub fn new(
        node: Rc<Node>,
        assignment: Rc<RunAssignment>,
        mailbox: Mailbox<ProcessMessage>,
        instance: Recipient<RunOver>,
    ) -> Self {
        let announcer = RunAnnouncer::new(node.clone(), assignment.clone());
        let (subscription, turn, next_look) = Default::default();
        Self {
            node,
            assignment,
            mailbox,
            instance,
            subscription,
            order: OrderState::Unasked,
            turn,
            next_look,
            announcer,
        }
    }

    /// `is_unprompted` if no news has come for a while.
    fn look(&mut self, is_unprompted: bool, ctx: &mut Context<Self>) {
        if self.subscription.is_none() {
            return;
        }
        let RunAssignment { run, job, lacks_journal, .. } = &*self.assignment;
        let mut record = match self.read_journal() {
            Ok(Some(record)) => record,
            Ok(None) if lacks_journal.get() => {
                JournalRecord::new(run.clone(), job.name.clone(), job.limits)
            }
            Ok(None) => {
                let lost = Ending::new(Outcome::Lost, run.started, host::now());
                return self.finish(lost.because("its journal was removed from the state folder"));
            }
            Err(error) => {
                let step = self.awaited_step();
                self.postpone(step, self.node.folder.describe_error(&error), ctx);
                return self.look_later(None, ctx);
            }
        };
        self.announcer.see(&record);
        let ending = record.ending.take().or_else(|| self.end_unbegun(&record));
        if record.began.is_some() {
            self.assignment.tracker.begin();
        } else if record.timeout_at().is_some_and(|at| host::uptime() >= at) {
            self.assignment.tracker.time_out();
        }
        if let Some(ending) = ending {
            return self.finish(ending);
        }
        self.turn.take_if(|_| record.spawned.is_some() && record.shim().is_some());
        self.track_progress(&record, is_unprompted);
        if self.order == OrderState::Unasked {
            self.give_order(&record, ctx);
        }
        self.look_later(Some(&record), ctx);
    }

    /// Puts the journal back if it was removed, and notes a cancel in it.
    fn read_journal(&self) -> std::io::Result<Option<JournalRecord>> {
        let folder = &self.node.folder;
        let RunAssignment { run, job, lacks_journal, cancel, .. } = &*self.assignment;
        let mut record = Journal::read(folder, run.id)?;
        if record.is_none() && !lacks_journal.get() {
            self.node.repair_folder();
            keeper::recover_runs(folder, &[(run, job)])?;
            record = Journal::read(folder, run.id)?;
        }
        if let Some(record) = &mut record {
            lacks_journal.set(false);
            if let (Some(reason), None, None) = (cancel.get(), &record.cancel_asked, &record.ending)
            {
                let asked = Journal::ask_to_cancel(folder, run.id, reason);
                // A run that has no process yet can be ended without that note.
                if record.spawned.is_some() {
                    asked?;
                }
                record.cancel_asked = Some((*reason).into());
            }
        }
        Ok(record)
    }

    /// The ending of a run that is not to begin after all, and that no shim has.
    fn end_unbegun(&self, record: &JournalRecord) -> Option<Ending> {
        let RunAssignment { run, is_configured, lacks_journal, cancel, tracker, values, .. } =
            &*self.assignment;
        if record.spawned.is_some() {
            return None;
        }
        let unconfigured = (!is_configured).then_some("it left the configuration before it began");
        let cancelled = cancel.get().copied().or(unconfigured).map(str::to_owned);
        let known =
            JournalRecord { cancel_asked: cancelled, delay: tracker.cause(), ..record.clone() };
        let has_defect = self.assignment.job.defect.is_some();
        let outcome = if has_defect { Outcome::Unavailable } else { Outcome::Failed };
        let refusal = values.as_ref().err().map(|reason| (outcome, reason.clone()));
        let (outcome, reason) = known.must_stop(host::uptime()).or(refusal)?;
        let ending = Ending::new(outcome, host::now(), host::now()).because(reason);
        (Journal::end_unbegun(&self.node.folder, run.id, &ending) || lacks_journal.get())
            .then_some(ending)
    }

    fn awaited_step(&self) -> AwaitedStep {
        match self.assignment.cancel.get() {
            Some(_) => AwaitedStep::Stop,
            None if self.announcer.has_begun() => AwaitedStep::End,
            None => AwaitedStep::Begin,
        }
    }

    /// Tells the tracker which step is due, if any. Looking at processes takes time, so only an
    /// unprompted look asks them for a cause.
    fn track_progress(&mut self, record: &JournalRecord, is_unprompted: bool) {
        let (uptime, tracker) = (host::uptime(), &self.assignment.tracker);
        let cause = || {
            let of_shim = is_unprompted.then(|| record.shim_problem()).flatten();
            of_shim
                .or(record.delay.clone())
                .or_else(|| is_unprompted.then(|| record.why_unfollowed())?)
        };
        let is_in_grace = record.kill_at().is_some_and(|at| uptime < at) && record.delay.is_none();
        if record.stopping.is_some() || record.must_stop(uptime).is_some() {
            if is_in_grace { tracker.clear() } else { tracker.expect(AwaitedStep::Stop, cause()) }
        } else if record.began.is_none() {
            tracker.expect(AwaitedStep::Begin, cause());
        } else if let Some(cause) = is_unprompted.then(|| record.why_unfollowed()).flatten() {
            tracker.expect(AwaitedStep::End, Some(cause));
        } else if !is_unprompted && tracker.cause().is_some() && record.why_unfollowed().is_some() {
            tracker.expect(AwaitedStep::End, None);
        } else {
            tracker.clear();
        }
        if is_unprompted && self.order == OrderState::Asked && tracker.cause().is_some() {
            // In case the keeper has missed the death of its shim, or looked while the journal was away.
            self.node.keeper.send(&KeeperOrder::Keep { run: record.run.id, launch: None });
        }
    }

    fn give_order(&mut self, record: &JournalRecord, ctx: &mut Context<Self>) {
        let folder = &self.node.folder;
        let RunAssignment { run, job, lacks_journal, .. } = &*self.assignment;
        if lacks_journal.get() {
            match ledger::open_journal(folder, run, job, &LedgerPosition::default()) {
                Ok(true) => lacks_journal.set(false),
                // Another node has seen it to its end, which the instance will read in the store.
                Ok(false) => return,
                Err(error) => {
                    return self.postpone(AwaitedStep::Begin, folder.describe_error(&error), ctx);
                }
            }
        }
        self.order = OrderState::Asked;
        let launch = (record.spawned.is_none() && self.assignment.values.is_ok())
            .then(|| Box::new(self.assignment.launch(&self.node.settings())));
        self.node.keeper.send(&KeeperOrder::Keep { run: run.id, launch });
    }

    fn postpone(&mut self, step: AwaitedStep, cause: String, ctx: &mut Context<Self>) {
        self.assignment.tracker.expect(step, Some(cause));
        self.await_turn(ctx);
    }

    fn await_turn(&mut self, ctx: &mut Context<Self>) {
        if std::mem::replace(&mut self.order, OrderState::Postponed) == OrderState::Postponed {
            return;
        }
        let turn = next_turn(self.node.clone(), self.assignment.clone());
        ctx.spawn(turn.into_actor(self).map(|turn, this, ctx| {
            (this.turn, this.order) = (turn, OrderState::Unasked);
            ctx.run_later(TURN, |this, _| this.turn = None);
            this.node.repair_folder();
            this.look(false, ctx);
        }));
    }

    fn look_later(&mut self, record: Option<&JournalRecord>, ctx: &mut Context<Self>) {
        let uptime = host::uptime();
        let deadlines =
            record.into_iter().flat_map(|record| [record.timeout_at(), record.kill_at()]);
        let ahead = deadlines
            .chain([self.announcer.stuck_at()])
            .flatten()
            .filter_map(|at| (at - uptime).to_std().ok());
        let pause = (PAUSE_PER_OPEN_RUN * self.node.keeper.open_runs())
            .clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.next_look
            .set(Some(ahead.fold(pause, Duration::min)), ctx, |this, ctx| this.look(true, ctx));
    }

    fn finish(&mut self, ending: Ending) {
        (self.subscription, self.turn) = (None, None);
        self.assignment.tracker.clear();
        self.announcer.finish();
        self.instance.do_send(RunOver { run: self.assignment.run.id, ending });
    }
}

/// A restore cannot put back a run that has no journal, so such a run gets a turn only while the
/// store has it open. Otherwise it could begin beside the run that takes its place.
async fn next_turn(node: Rc<Node>, assignment: Rc<RunAssignment>) -> Option<OwnedMutexGuard<()>> {
    loop {
        let turn = node.keeper.turns.clone().lock_owned().await;
        if !assignment.lacks_journal.get() {
            return Some(turn);
        }
        let mut question = pin!(async {
            let _asking = node.keeper.questions.lock().await;
            node.store.is_open(&assignment.run).await
        });
        let (answer, turn) = if let Ok(answer) = timeout(TURN, &mut question).await {
            (answer, Some(turn))
        } else {
            // A slow database must not hold up the runs that do not need it. Nor does this one wait
            // for another turn, in which its answer would grow old.
            drop(turn);
            (question.await, None)
        };
        match answer {
            Ok(true) => return turn,
            Ok(false) | Err(StoreError::Unregistered) => {
                node.note_failure(&StoreError::Unregistered)
            }
            Err(error) => assignment.tracker.expect(AwaitedStep::Begin, Some(error.to_string())),
        }
        drop(turn);
        sleep(DATABASE_RETRY).await;
    }
}

impl Actor for ProcessActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let run = self.assignment.run.id;
        self.subscription = Some(self.node.keeper.subscribe(run, self.mailbox.clone()));
        if self.assignment.lacks_journal.get() {
            self.await_turn(ctx);
        }
        self.mailbox.attach(ctx);
    }
}

impl Handler<Wake> for ProcessActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.look(false, ctx);
    }
}

impl Handler<ProcessMessage> for ProcessActor {
    type Result = ();

    fn handle(&mut self, message: ProcessMessage, ctx: &mut Context<Self>) {
        match message {
            ProcessMessage::Cancel(reason) => _ = self.assignment.cancel.set(reason),
            ProcessMessage::Keeper(KeeperNotice::Postponed { cause }) => {
                self.postpone(self.awaited_step(), cause, ctx);
            }
            ProcessMessage::KeeperReplaced if self.order == OrderState::Asked => {
                self.order = OrderState::Unasked;
            }
            ProcessMessage::KeeperReplaced | ProcessMessage::Keeper(KeeperNotice::Changed) => {}
        }
        self.look(false, ctx);
    }
}
