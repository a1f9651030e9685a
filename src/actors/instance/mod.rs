//! One instance: it has its lane decide, stores the decision, and only then acts on it.
//!
//! One step is under way at a time. If a step fails, for whatever cause, the lane is thrown away
//! and built again from the store, which is also how a restarted actor or daemon begins.

mod announce;
mod attend;
mod concerns;
mod desk;
mod neighbours;

use std::collections::BTreeMap;
use std::rc::Rc;

use actix::prelude::*;

use super::Wake;
use super::alarm::Alarm;
use super::node::{DATABASE_RETRY, Node};
use super::process::Over;
use super::progress::{Step, Subject, Tracker};
use super::supervisor::Finished;
use crate::keeper::ledger;
use crate::model::{Ending, InstanceId, RunId, Successes};
use crate::store;
use attend::Attended;
use concerns::Concerns;
use desk::Desk;

pub(super) struct InstanceActor {
    node: Rc<Node>,
    id: InstanceId,
    alarm: Option<Rc<Alarm>>,
    work: Work,
    inbox: Inbox,
    attended: Attended,
    concerns: Concerns,
    tracker: Tracker,
    /// Held from a step that fails until one succeeds.
    failing: Option<Rc<()>>,
    /// Whether the last step found the instance to be this node's.
    is_held: Option<bool>,
}

enum Work {
    /// With no desk, the next step begins by reading the store.
    Idle(Option<Box<Desk>>),
    Stepping {
        is_retry: bool,
    },
    /// The last step failed, and the next waits a moment.
    Pausing,
}

/// News that the next step takes in.
#[derive(Clone, Default)]
struct Inbox {
    /// Each stays until the store has it.
    endings: BTreeMap<RunId, Ending>,
    parents: Vec<(String, Successes)>,
    /// Whether another instance may have changed something that only the store can tell.
    store_may_have_changed: bool,
    /// Whether anything at all has happened since the step began.
    is_stirred: bool,
}

/// What an instance tells its siblings.
#[derive(Clone, Message)]
#[rtype("()")]
enum SiblingNews {
    ParentSucceeded(String, Successes),
    SlotReturned,
}

/// From the keep-alive actor. An instance that answers true is alive, and this node's.
#[derive(Message)]
#[rtype(bool)]
pub(super) struct Ping;

impl InstanceActor {
    pub fn new(node: Rc<Node>, id: InstanceId) -> Self {
        Self {
            tracker: node.waits.track(Subject::Instance(id)),
            node,
            id,
            alarm: None,
            work: Work::Idle(None),
            inbox: Inbox::default(),
            attended: Attended::default(),
            concerns: Concerns::default(),
            failing: None,
            is_held: None,
        }
    }

    fn stir(&mut self, ctx: &mut Context<Self>) {
        self.inbox.is_stirred = true;
        self.tracker.expect(Step::Decide, None);
        if let Work::Idle(desk) = &mut self.work
            && self.node.is_briefed()
        {
            let desk = desk.take();
            self.step(desk, false, ctx);
        }
        self.heed_phase();
    }

    fn step(&mut self, desk: Option<Box<Desk>>, is_retry: bool, ctx: &mut Context<Self>) {
        self.work = Work::Stepping { is_retry };
        self.tracker.expect(Step::Decide, None);
        let kept = Inbox { endings: self.inbox.endings.clone(), ..Inbox::default() };
        let inbox = std::mem::replace(&mut self.inbox, kept);
        let step = Desk::step(desk, self.node.clone(), self.id, inbox);
        ctx.spawn(step.into_actor(self).map(Self::stepped));
    }

    fn stepped(result: store::Result<Box<Desk>>, this: &mut Self, ctx: &mut Context<Self>) {
        match result {
            Ok(desk) => {
                this.work = Work::Stepping { is_retry: false };
                if this.failing.take().is_some() {
                    let _ = this.node.note_write(Ok(()));
                }
                this.inbox.endings.retain(|run, _| desk.open_runs.contains_key(run));
                if desk.last_step.is_fresh {
                    announce::holding(&desk, this.is_held.replace(desk.is_held));
                    this.raise_concerns(&desk, ctx);
                }
                return this.attend(desk, ctx);
            }
            Err(store::Error::Superseded) => this.step(None, false, ctx),
            Err(error) => {
                this.tracker.expect(Step::Decide, Some(error.to_string()));
                (this.work, this.failing) = (Work::Pausing, Some(this.node.failing.clone()));
                ctx.run_later(DATABASE_RETRY, |this, ctx| this.step(None, true, ctx));
            }
        }
        this.heed_phase();
    }

    /// Once the step's runs are on their way.
    fn conclude_step(&mut self, desk: Box<Desk>, ctx: &mut Context<Self>) {
        for past in &desk.last_step.closed {
            ledger::archive(&self.node.folder, past);
        }
        self.tracker.rest();
        if desk.last_step.has_unsettled || !self.inbox.endings.is_empty() {
            return self.step(Some(desk), false, ctx);
        }
        let deadline = desk.lane.deadline().filter(|_| desk.is_scheduling(&self.node));
        self.alarm.iter().for_each(|alarm| alarm.set(deadline));
        self.work = Work::Idle(Some(desk));
        // Before any news: with a slow database there is always some, and it must still leave.
        self.heed_phase();
        if self.inbox.is_stirred {
            self.stir(ctx);
        }
    }

    /// Reports to the supervisor once nothing more is to start and nothing is left to wait for.
    fn heed_phase(&mut self) {
        let phase = self.node.phase.get();
        self.attended.heed(phase);
        let is_stopping = !self.node.may_start(self.id);
        let is_done = match &self.work {
            Work::Idle(Some(desk)) => {
                is_stopping || (desk.is_retired(&self.node) && desk.open_runs.is_empty())
            }
            // Results wait on disk, so a database that is away keeps nobody from stopping.
            Work::Pausing | Work::Stepping { is_retry: true } => {
                is_stopping || !self.node.has_share(self.id)
            }
            Work::Idle(None) => is_stopping && self.node.database_is_away(),
            Work::Stepping { is_retry: false } => false,
        };
        if is_done && self.attended.is_empty() {
            self.node.tell_supervisor(Finished(self.id));
        }
    }

    fn await_alarm(&mut self, alarm: Rc<Alarm>, ctx: &mut Context<Self>) {
        let ringing = async move {
            alarm.ring().await;
            alarm
        };
        ctx.spawn(ringing.into_actor(self).map(|alarm, this, ctx| {
            this.stir(ctx);
            this.await_alarm(alarm, ctx);
        }));
    }
}

impl Actor for InstanceActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let alarm = Rc::new(Alarm::new().expect("an instance needs a timerfd"));
        self.alarm = Some(alarm.clone());
        self.await_alarm(alarm, ctx);
        self.stir(ctx);
    }
}

impl Handler<Wake> for InstanceActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.restart_crashed_processes(ctx);
        self.inbox.store_may_have_changed = true;
        self.stir(ctx);
    }
}

impl Handler<Over> for InstanceActor {
    type Result = ();

    fn handle(&mut self, Over { run, ending }: Over, ctx: &mut Context<Self>) {
        self.release(run);
        self.inbox.endings.insert(run, ending);
        self.stir(ctx);
    }
}

impl Handler<SiblingNews> for InstanceActor {
    type Result = ();

    fn handle(&mut self, news: SiblingNews, ctx: &mut Context<Self>) {
        match news {
            SiblingNews::ParentSucceeded(parent, successes) => {
                self.inbox.parents.push((parent, successes));
            }
            SiblingNews::SlotReturned => self.inbox.store_may_have_changed = true,
        }
        self.stir(ctx);
    }
}

impl Handler<Ping> for InstanceActor {
    type Result = bool;

    fn handle(&mut self, _: Ping, _: &mut Context<Self>) -> bool {
        self.is_held != Some(false)
    }
}
