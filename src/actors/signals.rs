//! Turns signals into messages, and reaps whatever processes fall to the daemon.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use actix::prelude::*;
use nix::sys::signal::SigSet;
use rustix::process::{WaitOptions, getpid, set_child_subreaper, wait};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGURG, SIGUSR1, SIGUSR2};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;
use signal_hook::low_level::signal_name;
use tracing::info;

use super::messages::{ReloadRequest, SupervisorMessage};
use super::node::Node;
use super::view::NodePhase;
use crate::host;
use crate::keeper::KeeperOrder;

pub(super) struct SignalActor {
    node: Rc<Node>,
    signals: Rc<Signals>,
}

/// Outlives the actor, so a signal that comes while it is down waits here.
pub(super) struct Signals {
    delivery: RefCell<SignalDelivery<UnixStream, SignalOnly>>,
    readable: tokio::net::UnixStream,
    /// Unlike the node's phase, this does not depend on the supervisor being up.
    has_asked_to_drain: Cell<bool>,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        // A dead keeper's jobs then become this process's children, and their statuses are kept.
        set_child_subreaper(Some(getpid()))?;
        let (read, write) = UnixStream::pair()?;
        read.set_nonblocking(true)?;
        let readable = tokio::net::UnixStream::from_std(read.try_clone()?)?;
        let caught = [SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGCHLD, SIGURG, SIGUSR1, SIGUSR2];
        let delivery = SignalDelivery::with_pipe(read, write, SignalOnly, caught)?;
        // Whoever started the daemon may have blocked some.
        SigSet::empty().thread_set_mask()?;
        Ok(Self { delivery: delivery.into(), readable, has_asked_to_drain: Cell::new(false) })
    }

    async fn serve(&self, node: &Rc<Node>) {
        while self.readable.readable().await.is_ok() {
            if self.readable.try_read(&mut [0; 64]).is_ok() {
                self.delivery.borrow_mut().pending().for_each(|signal| self.act_on(signal, node));
            }
        }
    }

    fn act_on(&self, signal: i32, node: &Rc<Node>) {
        let is_running = node.view().phase == NodePhase::Running;
        match signal {
            SIGTERM | SIGINT if is_running && !self.has_asked_to_drain.replace(true) => {
                let cause = signal_name(signal).unwrap_or_default();
                node.tell_supervisor(SupervisorMessage::Drain { cause });
                actix_rt::spawn(cancel_after_stop_after(node.clone()));
            }
            SIGTERM | SIGINT | SIGQUIT => quit(node),
            // From `lancio stop`, while the database is down. No other tool sends this one.
            SIGURG => node.tell_supervisor(SupervisorMessage::Drain { cause: "stop" }),
            SIGHUP => {
                let request = ReloadRequest { force: false, reply: None };
                node.tell_supervisor(SupervisorMessage::Reload(request));
            }
            SIGCHLD => reap(node),
            #[cfg(debug_assertions)]
            SIGUSR2 => super::fault::inject(&node.settings().file),
            _ => {}
        }
    }
}

impl SignalActor {
    pub fn new(node: Rc<Node>, signals: Rc<Signals>) -> Self {
        Self { node, signals }
    }
}

impl Actor for SignalActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let (node, signals) = (self.node.clone(), self.signals.clone());
        let serving = async move { signals.serve(&node).await };
        ctx.spawn(serving.into_actor(self).map(|(), _, ctx| ctx.stop()));
    }
}

async fn cancel_after_stop_after(node: Rc<Node>) {
    if let Some(patience) = node.settings().stop_after {
        tokio::time::sleep(patience.to_std().unwrap_or_default()).await;
        node.tell_supervisor(SupervisorMessage::CancelRuns { why: "`stop_after` has passed" });
    }
}

fn quit(node: &Node) {
    if host::is_init() {
        node.tell_supervisor(SupervisorMessage::CancelRuns { why: "they would die with PID 1" });
    } else {
        info!(event = "daemon.leaving", "leaving any runs to the next daemon");
        node.exit(Ok(()));
    }
}

fn reap(node: &Node) {
    while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
        node.alerts.runner.reaped(pid, status.as_raw());
        node.keeper
            .send(&KeeperOrder::Reaped { pid: pid.as_raw_pid(), wait_status: status.as_raw() });
    }
}
