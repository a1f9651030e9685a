//! The daemon's `[[queue]]` workers, which one node of a host runs.

mod activity;
mod pool;

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::Notify;

use crate::alert::AlertInbox;
use crate::folder::Lock;
use crate::health::HealthProblems;
use crate::settings::Settings;
use pool::WorkerPool;

#[derive(Default)]
pub struct WorkerPools {
    by_queue: BTreeMap<String, WorkerPool>,
    duty: Option<Lock>,
    /// Notified when a pool's thread has ended, or an item has failed.
    pub changed: Arc<Notify>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PoolMode {
    Work,
    /// Running items finish, and no more are claimed.
    Finish,
    Abandon,
}

impl WorkerPools {
    pub fn is_empty(&self) -> bool {
        self.by_queue.is_empty()
    }

    /// A pool whose settings have changed finishes its items before the new one begins.
    pub fn update(
        &mut self,
        settings: &Settings,
        mode: PoolMode,
        problems: &HealthProblems,
        alerts: &AlertInbox,
    ) {
        let may_work = mode == PoolMode::Work && !settings.queues.is_empty();
        if may_work && self.duty.is_none() {
            self.duty = settings.folder().lock_duty("queues");
        }
        let wanted = if may_work && self.duty.is_some() { &settings.queues[..] } else { &[] };
        self.by_queue.retain(|_, pool| {
            pool.check(problems, alerts);
            pool.is_among(wanted, settings) || pool.stop(mode == PoolMode::Abandon)
        });
        for workers in wanted {
            let pool = self.by_queue.entry(workers.name.clone());
            pool.or_insert_with(|| WorkerPool::new(workers, settings))
                .start_if_due(settings, &self.changed);
        }
        self.duty.take_if(|_| self.by_queue.is_empty());
    }
}
