//! Makes an actor panic, for the tests of supervision. Release builds do not have this module.
//!
//! On SIGUSR2 the daemon reads the file `panic` beside its configuration, which names an actor:
//! `supervisor`, `keepalive`, `progress`, `control`, `stats`, `alerts`, `queue`, `instance N`, or `process N`
//! for instance N's.
//! `web` is the actor, and `webserver` ends its server behind its back.

use actix::{Handler, Message};

use super::alerts::AlertActor;
use super::control::ControlActor;
use super::instance::InstanceActor;
use super::keep_alive::KeepAliveActor;
use super::node::Node;
use super::process::ProcessActor;
use super::progress::ProgressActor;
use super::queues::QueueActor;
use super::stats::StatsActor;
use super::supervisor::Supervisor;
use super::web::WebActor;

#[derive(Message)]
#[rtype("()")]
struct Panic;

#[derive(Message)]
#[rtype("()")]
struct PanicProcesses;

#[derive(Message)]
#[rtype("()")]
struct EndServer;

pub(super) fn inject(node: &Node) {
    let target =
        std::fs::read_to_string(node.settings().file.with_file_name("panic")).unwrap_or_default();
    let (kind, number) = target.split_once(' ').unwrap_or((&target, ""));
    let family = node.family.borrow();
    let instance = number.parse().ok().and_then(|id| family.instances.get(&id));
    match kind {
        "supervisor" => node.tell_supervisor(Panic),
        "keepalive" => family.keep_alive.iter().for_each(|child| child.tell(Panic)),
        "progress" => family.progress.iter().for_each(|child| child.tell(Panic)),
        "control" => family.control.iter().for_each(|child| child.tell(Panic)),
        "stats" => family.stats.iter().for_each(|child| child.tell(Panic)),
        "alerts" => family.alerts.iter().for_each(|child| child.tell(Panic)),
        "queue" => family.queues.iter().for_each(|child| child.tell(Panic)),
        "instance" => instance.into_iter().for_each(|child| child.tell(Panic)),
        "process" => instance.into_iter().for_each(|child| child.tell(PanicProcesses)),
        "web" => family.web.iter().for_each(|child| child.tell(Panic)),
        "webserver" => family.web.iter().for_each(|child| child.tell(EndServer)),
        _ => {}
    }
}

macro_rules! panics_on_request {
    ($($actor:ty),*) => {$(
        impl Handler<Panic> for $actor {
            type Result = ();

            fn handle(&mut self, _: Panic, _: &mut Self::Context) {
                panic!("a test asked for this panic");
            }
        }
    )*};
}

panics_on_request!(
    Supervisor,
    InstanceActor,
    ProcessActor,
    KeepAliveActor,
    ProgressActor,
    ControlActor,
    AlertActor,
    StatsActor,
    WebActor,
    QueueActor
);

impl Handler<EndServer> for WebActor {
    type Result = ();

    fn handle(&mut self, _: EndServer, _: &mut Self::Context) {
        self.serving.iter_mut().for_each(|serving| serving.server.stop());
    }
}

impl Handler<PanicProcesses> for InstanceActor {
    type Result = ();

    fn handle(&mut self, _: PanicProcesses, _: &mut Self::Context) {
        self.processes().for_each(|child| child.tell(Panic));
    }
}
