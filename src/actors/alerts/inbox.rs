//! Where the rest of the daemon drops what is to be alerted or pinged. Nothing here waits.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use crate::actors::node::Node;
use crate::alert::{AlertCommandRunner, AlertEvent, Ping, PingSignal, RunEnded};
use crate::host;
use crate::model::{Ending, HealthProblem, Job, RunId};

/// Enough for every job of the largest configuration to end at once.
const MOST_ITEMS: usize = 100_000;

#[derive(Clone, Default)]
pub(in crate::actors) struct Inbox {
    tray: Arc<Mutex<Tray>>,
    pub(super) bell: Arc<Notify>,
    pub runner: AlertCommandRunner,
}

#[derive(Default)]
struct Tray {
    news: Vec<AlertEvent>,
    pings: Vec<Ping>,
    lost: usize,
}

impl Inbox {
    /// From now on each critical event is news, whichever module or thread logs it.
    pub fn listen_to_log(node: &Node) {
        let (inbox, settings) = (node.alerts.clone(), node.settings.subscribe());
        node.log.tap(move |line| {
            let news = AlertEvent::of(line, host::now);
            if let Some(news) = news.filter(|_| !settings.borrow().alerts.rules.is_empty()) {
                inbox.put(|tray| tray.news.push(news));
            }
        });
    }

    fn put(&self, add: impl FnOnce(&mut Tray)) {
        let mut tray = self.tray();
        if tray.news.len() + tray.pings.len() < MOST_ITEMS {
            add(&mut tray);
        } else {
            tray.lost += 1;
        }
        self.bell.notify_one();
    }

    /// With how many items found no room.
    pub(super) fn take_news(&self) -> (Vec<AlertEvent>, usize) {
        let mut tray = self.tray();
        (std::mem::take(&mut tray.news), std::mem::take(&mut tray.lost))
    }

    pub(super) fn take_pings(&self) -> Vec<Ping> {
        std::mem::take(&mut self.tray().pings)
    }

    fn tray(&self) -> MutexGuard<'_, Tray> {
        self.tray.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Node {
    pub(in crate::actors) fn tell_of_start(&self, job: &Job) {
        // After a reload, a run that was under way still has the `ping` that it began with.
        if let Some(check) = job.ping.as_ref().filter(|_| !self.settings().alerts.is_silent()) {
            self.alerts.put(|tray| tray.pings.push(Ping::new(check, PingSignal::Start, "")));
        }
    }

    pub(in crate::actors) fn tell_of_troubles(&self, troubles: &BTreeMap<String, HealthProblem>) {
        let instances: Vec<_> = self.only.iter().map(ToString::to_string).collect();
        if !self.settings().alerts.rules.is_empty() {
            let news = AlertEvent::of_troubles(instances.join(" "), troubles, host::now());
            self.alerts.put(|tray| tray.news.push(news));
        }
    }

    pub(in crate::actors) fn tell_of_end(
        &self,
        job: &Job,
        run: RunId,
        ending: &Ending,
        will_retry: bool,
    ) {
        let alerts = &self.settings().alerts;
        if alerts.is_silent() {
            return;
        }
        let ended = RunEnded { job: job.name.clone(), run, ending: ending.clone(), will_retry };
        self.alerts.put(|tray| {
            tray.pings.extend(job.ping.as_ref().map(|check| Ping::of_ending(check, &ended)));
            tray.news.extend((!alerts.rules.is_empty()).then_some(AlertEvent::Ended(ended)));
        });
    }
}
