//! Keeps the web server running, on one node of the host, at the address that the file names.
//! It has no timer: the heartbeat wakes it, and so does a server that has stopped.

use std::rc::Rc;

use actix::prelude::*;
use tracing::{error, info};

use super::Wake;
use super::node::Node;
use super::troubles::Raised;
use crate::folder::Lock;
use crate::model::HeldUp;
use crate::settings::WebSettings;
use crate::web::{WebListener, WebServer};

pub(super) struct WebActor {
    node: Rc<Node>,
    pub serving: Option<Serving>,
    obstacle: Option<Obstacle>,
}

pub(super) struct Serving {
    #[cfg_attr(not(debug_assertions), expect(dead_code, reason = "it serves until it is dropped"))]
    pub server: WebServer,
    settings: WebSettings,
    vigil: SpawnHandle,
}

/// Why this node does not serve, though it is the one to.
struct Obstacle {
    cause: String,
    duty: Lock,
    trouble: Raised,
}

impl WebActor {
    pub fn new(node: Rc<Node>) -> Self {
        Self { node, serving: None, obstacle: None }
    }

    fn serve(&mut self, settings: WebSettings, ctx: &mut Context<Self>) {
        let (duty, reported) = match self.obstacle.take() {
            Some(Obstacle { cause, duty, trouble }) => (Some(duty), Some((cause, trouble))),
            None => (self.node.folder.lock_duty("web"), None),
        };
        let Some(duty) = duty else { return };
        match WebListener::open(settings, &self.node.folder) {
            Ok(door) => {
                let address = door.address;
                let (server, ended) = WebServer::start(door, duty, self.node.settings.subscribe());
                // An actor that stops is restarted, and starts another server.
                let vigil = ctx.spawn(ended.into_actor(self).map(|(), _, ctx| ctx.stop()));
                self.serving = Some(Serving { server, settings, vigil });
                info!(event = "web.started", %address, "the web page is on; `lancio web` prints its link");
            }
            Err(cause) => {
                let standing = reported.filter(|(before, _)| *before == cause);
                let trouble = standing.map_or_else(|| self.report(&cause), |(_, trouble)| trouble);
                self.obstacle = Some(Obstacle { cause, duty, trouble });
            }
        }
    }

    fn report(&self, cause: &str) -> Raised {
        error!(
            event = "web.failed",
            critical = true,
            "the web page is down: {cause}; jobs go on, and each heartbeat tries again"
        );
        self.node.troubles.raise(HeldUp::Nothing, &format!("the web page is down: {cause}"))
    }
}

impl Actor for WebActor {
    type Context = Context<Self>;
}

impl Handler<Wake> for WebActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        let wanted = self.node.settings().web;
        if let Some(outdated) = self.serving.take_if(|serving| Some(serving.settings) != wanted) {
            ctx.cancel_future(outdated.vigil);
        }
        if let (None, Some(settings)) = (&self.serving, wanted) {
            self.serve(settings, ctx);
        }
    }
}
