//! One live run: has the keeper start it, and tells the instance when it is over.
//!
//! All it knows comes from the run's journal, so a restarted one re-attaches and cannot launch twice.

mod env_file;
mod launch;
mod relay;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use tracing::{error, info};

use super::keeper_link::{KeeperNews, Watch};
use super::node::Node;
use super::on_a_thread;
use crate::host;
use crate::keeper::{Journal, Launch, Obstacle, Order, Record};
use crate::model::{Ending, Job, OpenRun, Outcome, RunId};
use crate::time::{Time, roughly};
use relay::Relay;

/// The pause before a journal that could not be used is tried again.
const RETRY: Duration = Duration::from_millis(250);

/// What an instance hands to a process actor.
#[derive(Clone)]
pub(super) struct Assignment {
    pub run: OpenRun,
    pub job: Arc<Job>,
    /// False if the job has left the configuration, which alone says what is executed.
    pub is_configured: bool,
    pub watermark: Option<Time>,
    pub export_all: bool,
}

pub(super) struct ProcessActor {
    node: Rc<Node>,
    assignment: Assignment,
    instance: Recipient<Over>,
    watch: Option<Watch>,
    keeper: Keeping,
    start: StartSeen,
    relay: Option<Relay>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Keeping {
    /// This daemon's keeper has not been asked, or must be asked again.
    Unasked,
    Asked,
    /// An earlier daemon's keeper has the run, and a thread waits for it to let go.
    Elsewhere,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum StartSeen {
    NotLooked,
    Awaited,
    Logged,
}

#[derive(Message)]
#[rtype("()")]
pub(super) struct Over {
    pub run: RunId,
    pub ending: Ending,
}

/// Stops the run, for the reason given.
#[derive(Message)]
#[rtype("()")]
pub(super) struct Cancel(pub String);

impl ProcessActor {
    pub fn new(node: Rc<Node>, assignment: Assignment, instance: Recipient<Over>) -> Self {
        Self {
            node,
            assignment,
            instance,
            watch: None,
            keeper: Keeping::Unasked,
            start: StartSeen::NotLooked,
            relay: None,
        }
    }

    fn look(&mut self, ctx: &mut Context<Self>) {
        let run = &self.assignment.run;
        match Journal::read(&self.node.folder, run.id) {
            Ok(Some(record)) => self.follow(record, ctx),
            Ok(None) => {
                let lost = Ending::new(Outcome::Lost, run.started, host::now());
                self.finish(lost.because("its journal was removed from the state folder"));
            }
            Err(_) => drop(ctx.run_later(RETRY, Self::look)),
        }
    }

    fn follow(&mut self, record: Record, ctx: &mut Context<Self>) {
        self.note_start(&record, ctx);
        if let Some(ending) = record.ending {
            self.finish(ending);
        } else if self.keeper == Keeping::Unasked {
            self.keeper = Keeping::Asked;
            match record.began {
                Some(_) => self.order(None),
                None => self.launch(ctx),
            }
        }
    }

    fn launch(&mut self, ctx: &mut Context<Self>) {
        let (assignment, settings) = (self.assignment.clone(), self.node.settings());
        if !launch::may_block(&assignment.job) {
            return self.order(Some(launch::prepare(&assignment, &settings)));
        }
        // A mount or a directory service that hangs must hold up this job alone.
        let prepared = on_a_thread(move || launch::prepare(&assignment, &settings));
        ctx.spawn(prepared.into_actor(self).map(|launch, this, _| {
            let no_thread = || Err(Obstacle::failed("cannot start a thread to prepare it".into()));
            this.order(Some(launch.unwrap_or_else(no_thread)));
        }));
    }

    fn order(&self, launch: Option<Result<Launch, Obstacle>>) {
        self.node
            .keeper
            .send(&Order::Keep { run: self.assignment.run.id, launch: launch.map(Box::new) });
    }

    fn note_start(&mut self, record: &Record, ctx: &mut Context<Self>) {
        let began = record.executed();
        let seen = if began.is_some() { StartSeen::Logged } else { StartSeen::Awaited };
        let before = std::mem::replace(&mut self.start, seen);
        let Some(began) = began.filter(|_| before != StartSeen::Logged) else { return };

        let Assignment { run, job, .. } = &self.assignment;
        let (instance, name, pid) = (run.instance.number(), &job.name, began.process.pid);
        let (attempt, lateness) =
            (run.attempt.number, (began.at - run.attempt.scheduled).as_seconds_f64());
        if before == StartSeen::Awaited {
            self.node.tell_of_start(job);
            info!(
                event = "run.started",
                instance,
                job = name,
                run = run.id.0,
                attempt,
                lateness,
                pid,
                "{name} started"
            );
        } else if record.ending.is_none() {
            info!(
                event = "run.reattached",
                instance,
                job = name,
                run = run.id.0,
                pid,
                "{name} is still running"
            );
        }
        if self.node.settings().log.output {
            self.relay = Some(Relay::start(
                self.node.clone(),
                &self.assignment,
                before == StartSeen::NotLooked,
            ));
        }
        let began = began.uptime;
        let until_stuck = (began + job.stuck_after - host::uptime()).to_std().unwrap_or_default();
        ctx.run_later(until_stuck, move |this, _| this.report_stuck(host::uptime() - began));
    }

    fn report_stuck(&self, age: crate::time::Duration) {
        let Assignment { run, job, .. } = &self.assignment;
        let (instance, job, duration) = (run.instance.number(), &job.name, age.as_seconds_f64());
        let age = roughly(age);
        error!(
            event = "run.stuck",
            instance,
            job,
            run = run.id.0,
            duration,
            critical = true,
            "{job} has been running for {age}"
        );
    }

    fn finish(&mut self, ending: Ending) {
        let run = self.assignment.run.id;
        self.watch = None;
        if let Some(relay) = self.relay.take() {
            relay.finish();
        }
        self.instance.do_send(Over { run, ending });
    }

    fn await_other_keeper(&mut self, ctx: &mut Context<Self>) {
        if std::mem::replace(&mut self.keeper, Keeping::Elsewhere) == Keeping::Elsewhere {
            return;
        }
        let (folder, run) = (self.node.folder.clone(), self.assignment.run.id);
        let freed = on_a_thread(move || Journal::wait_until_free(&folder, run).is_ok());
        ctx.spawn(freed.into_actor(self).map(|freed, this, ctx| {
            this.keeper = Keeping::Unasked;
            match freed {
                Some(true) => this.look(ctx),
                _ => drop(ctx.run_later(RETRY, Self::look)),
            }
        }));
    }
}

impl Actor for ProcessActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.watch =
            Some(self.node.keeper.watch(self.assignment.run.id, ctx.address().recipient()));
        self.look(ctx);
    }
}

impl Handler<KeeperNews> for ProcessActor {
    type Result = ();

    fn handle(&mut self, news: KeeperNews, ctx: &mut Context<Self>) {
        match news {
            KeeperNews::HeldElsewhere => self.await_other_keeper(ctx),
            KeeperNews::Replaced if self.keeper == Keeping::Asked => self.keeper = Keeping::Unasked,
            KeeperNews::Replaced | KeeperNews::Changed => {}
        }
        self.look(ctx);
    }
}

impl Handler<Cancel> for ProcessActor {
    type Result = ();

    fn handle(&mut self, Cancel(reason): Cancel, ctx: &mut Context<Self>) {
        if Journal::ask_to_cancel(&self.node.folder, self.assignment.run.id, &reason).is_err() {
            ctx.notify_later(Cancel(reason), RETRY);
        }
    }
}
