//! Turns signals into messages, and reaps whatever processes fall to the daemon.

use std::io;
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use nix::sys::signal::SigSet;
use rustix::process::{WaitOptions, getpid, set_child_subreaper, wait};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;
use signal_hook::low_level::signal_name;
use tokio::io::AsyncReadExt;
use tracing::info;

use super::node::{Node, Phase};
use super::supervisor::reload;
use crate::host;
use crate::keeper::KeeperOrder;

pub(super) struct Signals {
    delivery: SignalDelivery<UnixStream, SignalOnly>,
    readable: tokio::net::UnixStream,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        // A dead keeper's jobs then become this process's children, and their statuses are kept.
        set_child_subreaper(Some(getpid()))?;
        let (read, write) = UnixStream::pair()?;
        read.set_nonblocking(true)?;
        let readable = tokio::net::UnixStream::from_std(read.try_clone()?)?;
        let caught = [SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGCHLD, SIGUSR1, SIGUSR2];
        let delivery = SignalDelivery::with_pipe(read, write, SignalOnly, caught)?;
        // Whoever started the daemon may have blocked some.
        SigSet::empty().thread_set_mask()?;
        Ok(Self { delivery, readable })
    }

    pub async fn serve(mut self, node: Rc<Node>) {
        while self.readable.read(&mut [0; 64]).await.is_ok() {
            for signal in self.delivery.pending() {
                match signal {
                    SIGTERM | SIGINT if node.phase.get() == Phase::Running => {
                        node.drain(signal_name(signal).unwrap_or_default());
                        actix_rt::spawn(cancel_after_stop_after(node.clone()));
                    }
                    SIGTERM | SIGINT | SIGQUIT => quit(&node),
                    SIGHUP => {
                        let node = node.clone();
                        actix_rt::spawn(async move { reload(&node).await });
                    }
                    SIGCHLD => reap(&node),
                    #[cfg(debug_assertions)]
                    SIGUSR2 => super::fault::inject(&node),
                    _ => {}
                }
            }
        }
    }
}

async fn cancel_after_stop_after(node: Rc<Node>) {
    if let Some(patience) = node.settings().stop_after {
        tokio::time::sleep(patience.to_std().unwrap_or_default()).await;
        node.cancel_runs("`stop_after` has passed");
    }
}

fn quit(node: &Node) {
    if host::is_init() {
        node.cancel_runs("they would die with PID 1");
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
