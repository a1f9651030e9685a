//! Sends each check's pings in order. They are not stored: a late one would tell the monitor
//! something that is no longer so, and silence is what it is there to notice.

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use actix::prelude::*;
use tracing::warn;

use super::AlertActor;
use crate::actors::on_a_thread;
use crate::alert::{Ping, PingSignal};
use crate::folder::Folder;
use crate::model::{HealthProblem, SecretUrl};

const MOST_AT_ONCE: usize = 8;
const MOST_WAITING: usize = 1_000;
const MOST_WAITING_PER_CHECK: usize = 8;
const PAUSES_BEFORE_RETRIES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];
const DAEMON_PINGS_EVERY: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct Pings {
    waiting: VecDeque<Ping>,
    under_way: HashSet<SecretUrl>,
    /// Each is logged once, until a ping gets through.
    failing: HashSet<SecretUrl>,
    last_for_daemon: Option<(Instant, PingSignal)>,
}

impl Pings {
    pub fn is_idle(&self) -> bool {
        self.under_way.is_empty()
    }

    /// A check that falls behind loses its oldest ping, since the newest tells how things stand.
    fn push(&mut self, ping: Ping) {
        let same: Vec<_> =
            (0..self.waiting.len()).filter(|&i| self.waiting[i].check == ping.check).collect();
        if same.len() >= MOST_WAITING_PER_CHECK {
            self.waiting.remove(same[0]);
        }
        self.waiting.push_back(ping);
    }

    fn next(&mut self) -> Option<Ping> {
        if self.under_way.len() >= MOST_AT_ONCE {
            return None;
        }
        let first = self.waiting.iter().position(|ping| !self.under_way.contains(&ping.check))?;
        self.under_way.insert(self.waiting[first].check.clone());
        self.waiting.remove(first)
    }
}

impl AlertActor {
    pub(super) fn send_pings(&mut self, ctx: &mut Context<Self>) {
        let mut new = self.node.alerts.take_pings().into_iter();
        let room = MOST_WAITING.saturating_sub(self.pings.waiting.len());
        new.by_ref().take(room).for_each(|ping| self.pings.push(ping));
        if let pings @ 1.. = new.len() {
            warn!(event = "ping.dropped", pings, "{pings} pings found no room to wait");
        }
        while let Some(ping) = self.pings.next() {
            let (check, folder) = (ping.check.clone(), self.node.folder.clone());
            let sending = on_a_thread(move || send(&ping, &folder));
            ctx.spawn(sending.into_actor(self).map(move |result, this, ctx| {
                this.pings.under_way.remove(&check);
                match result.unwrap_or_else(|| Err("its thread failed".into())) {
                    Ok(()) => {
                        this.pings.failing.remove(&check);
                    }
                    Err(cause) if this.pings.failing.insert(check.clone()) => {
                        warn!(event = "ping.failed", "cannot ping {check}: {cause}");
                    }
                    Err(_) => {}
                }
                this.send_pings(ctx);
                this.leave_if_done();
            }));
        }
    }

    /// For the node on duty: once a minute, and at once when the host's health changes.
    pub(super) fn ping_for_daemon(&mut self, troubles: &[HealthProblem], ctx: &mut Context<Self>) {
        let settings = self.node.settings();
        let Some(check) = settings.alerts.ping.as_ref().filter(|_| self.farewell.is_none()) else {
            return;
        };
        let troubles: Vec<_> = troubles.iter().map(|trouble| trouble.text.as_str()).collect();
        let signal = match troubles[..] {
            [] if !self.node.is_briefed() => return,
            [] if !self.node.database_is_away() => PingSignal::Success,
            _ => PingSignal::Fail,
        };
        let is_repeat =
            |(at, last): (Instant, _)| last == signal && at.elapsed() < DAEMON_PINGS_EVERY;
        if !self.pings.last_for_daemon.is_some_and(is_repeat) {
            self.pings.last_for_daemon = Some((Instant::now(), signal));
            self.pings.push(Ping::new(check, signal, troubles.join("; ")));
            self.send_pings(ctx);
        }
    }
}

fn send(ping: &Ping, folder: &Folder) -> Result<(), String> {
    PAUSES_BEFORE_RETRIES.into_iter().fold(ping.send(folder), |result, pause| {
        result.or_else(|_| {
            std::thread::sleep(pause);
            ping.send(folder)
        })
    })
}
