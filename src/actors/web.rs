//! Keeps the web server running, on one node of the host, at the address that the file names.
//! It has no timer: the heartbeat wakes it, and so does a server that has stopped.

use std::net::SocketAddr;
use std::rc::Rc;

use actix::prelude::*;
use tracing::info;

use super::mailbox::Wake;
use super::node::Node;
use crate::alert::Incident;
use crate::folder::Lock;
use crate::health::RaisedProblem;
use crate::model::HeldUp;
use crate::web::{WebListener, WebServer};

pub(super) struct WebActor {
    node: Rc<Node>,
    running: Option<RunningServer>,
    failure: Option<ListenFailure>,
}

struct RunningServer {
    #[cfg_attr(not(debug_assertions), expect(dead_code, reason = "it serves until it is dropped"))]
    server: WebServer,
    listen: SocketAddr,
    end_watcher: SpawnHandle,
}

/// Why this node does not serve, though it is the one to.
struct ListenFailure {
    cause: String,
    duty: Lock,
    problem: RaisedProblem,
}

impl WebActor {
    pub fn new(node: Rc<Node>) -> Self {
        Self { node, running: None, failure: None }
    }

    fn serve(&mut self, listen: SocketAddr, ctx: &mut Context<Self>) {
        let (duty, reported) = match self.failure.take() {
            Some(ListenFailure { cause, duty, problem }) => (Some(duty), Some((cause, problem))),
            None => (self.node.folder.lock_duty("web"), None),
        };
        let Some(duty) = duty else { return };
        match WebListener::open(listen, &self.node.folder) {
            Ok(listener) => {
                let address = listener.address;
                let (server, ended) =
                    WebServer::start(listener, duty, self.node.watch_settings(), &self.node.alerts);
                // An actor that stops is restarted, and starts another server.
                let end_watcher = ctx.spawn(ended.into_actor(self).map(|(), _, ctx| ctx.stop()));
                self.running = Some(RunningServer { server, listen, end_watcher });
                info!(event = "web.started", %address, "the web page is on; `lancio web` prints its link");
            }
            Err(cause) => {
                let ongoing = reported.filter(|(before, _)| *before == cause);
                let problem = ongoing.map_or_else(|| self.report(&cause), |(_, problem)| problem);
                self.failure = Some(ListenFailure { cause, duty, problem });
            }
        }
    }

    fn report(&self, cause: &str) -> RaisedProblem {
        let text = format!("the web page is down: {cause}");
        let message = &format!("{text}; jobs go on, and each heartbeat tries again");
        self.node.alerts.report(Incident::WebFailed { message });
        self.node.problems.raise(HeldUp::Nothing, &text)
    }
}

impl Actor for WebActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.node.mailboxes.web.attach(ctx);
        #[cfg(debug_assertions)]
        ctx.spawn(super::fault::requested("webserver".into()).into_actor(self).map(
            |(), this, _| {
                this.running.iter_mut().for_each(|running| running.server.stop());
            },
        ));
    }
}

impl Handler<Wake> for WebActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        let wanted = self.node.settings().web.as_ref().map(|web| web.listen);
        if let Some(outdated) = self.running.take_if(|running| Some(running.listen) != wanted) {
            ctx.cancel_future(outdated.end_watcher);
        }
        if let (None, Some(listen)) = (&self.running, wanted) {
            self.serve(listen, ctx);
        }
    }
}
