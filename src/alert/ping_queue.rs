//! Sends each check's pings in order. They are not stored: a late one would tell the monitor
//! something that is no longer so, and silence is what it is there to notice.

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use tracing::warn;

use super::{Ping, PingSignal};
use crate::model::Endpoint;

const MOST_AT_ONCE: usize = 8;
const MOST_WAITING: usize = 1_000;
const MOST_WAITING_PER_CHECK: usize = 8;
const DAEMON_PINGS_EVERY: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct PingQueue {
    waiting: VecDeque<Ping>,
    under_way: HashSet<Endpoint>,
    /// Each is logged once, until a ping gets through.
    failing: HashSet<Endpoint>,
    last_for_daemon: Option<(Instant, PingSignal)>,
}

impl PingQueue {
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

    /// One that may be sent now. [`Self::end`] must follow.
    pub fn begin(&mut self) -> Option<Ping> {
        if self.under_way.len() >= MOST_AT_ONCE {
            return None;
        }
        let first = self.waiting.iter().position(|ping| !self.under_way.contains(&ping.check))?;
        self.under_way.insert(self.waiting[first].check.clone());
        self.waiting.remove(first)
    }

    pub fn end(&mut self, check: &Endpoint, result: Result<(), String>) {
        self.under_way.remove(check);
        match result {
            Ok(()) => drop(self.failing.remove(check)),
            Err(cause) if self.failing.insert(check.clone()) => {
                warn!(event = "ping.failed", "cannot ping {check}: {cause}");
            }
            Err(_) => {}
        }
    }

    pub fn extend(&mut self, pings: Vec<Ping>) {
        let (mut new, room) = (pings.into_iter(), MOST_WAITING.saturating_sub(self.waiting.len()));
        new.by_ref().take(room).for_each(|ping| self.push(ping));
        if let pings @ 1.. = new.len() {
            warn!(event = "ping.dropped", pings, "too many pings are waiting: {pings} dropped");
        }
    }

    /// The daemon's own goes once a minute, and at once when its signal changes.
    pub fn push_for_daemon(&mut self, ping: Ping) {
        let is_repeat =
            |(at, last): (Instant, _)| last == ping.signal && at.elapsed() < DAEMON_PINGS_EVERY;
        if !self.last_for_daemon.is_some_and(is_repeat) {
            self.last_for_daemon = Some((Instant::now(), ping.signal));
            self.push(ping);
        }
    }
}
