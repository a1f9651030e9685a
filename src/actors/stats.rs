//! Keeps the history, the output and the heap within their limits, and logs each day's totals.
//! The heartbeat wakes it, and so does new output.

use std::rc::Rc;

use actix::prelude::*;
use chrono::NaiveDate;
use tracing::{debug, info};

use super::mailbox::Wake;
use super::messages::StatsMessage;
use super::node::Node;
use super::pacing::SingleFlight;
use crate::host;
use crate::pruning::{HistoryPruner, OutputPruner};
use crate::store::Totals;
use crate::time::rounded_duration;

/// Less churn is not worth a trim of the heap.
const LEAST_CHURN: usize = 64;
/// So much new output, or a twentieth of `output_total` if that is less, does not wait for a heartbeat.
const MOST_UNCOUNTED: u64 = 1 << 20;
/// Before another pass, if one was asked for during the last.
const SHORTEST_REST: std::time::Duration = std::time::Duration::from_millis(100);

pub(super) struct StatsActor {
    node: Rc<Node>,
    today: NaiveDate,
    pruning: SingleFlight,
    // A pass takes these two, and gives them back.
    history: HistoryPruner,
    output: OutputPruner,
    /// The bytes that this node's runs have added since the last pass began.
    added: u64,
    /// How many jobs have been read, and runs ended, since the heap was last trimmed.
    churn: usize,
}

impl StatsActor {
    pub fn new(node: Rc<Node>) -> Self {
        let today = node.settings().zone.wall(host::now()).date();
        Self {
            node,
            today,
            history: HistoryPruner::default(),
            pruning: SingleFlight::default(),
            output: OutputPruner::default(),
            added: 0,
            churn: 0,
        }
    }

    /// The output each time, and the history once it has rested.
    fn prune(&mut self, ctx: &mut Context<Self>) {
        if !self.pruning.begin() {
            return;
        }
        let mut output = std::mem::take(&mut self.output);
        output.add(std::mem::take(&mut self.added));
        let (node, mut history) = (self.node.clone(), self.history);
        let pass = async move {
            let (Node { store, folder, host, .. }, settings) = (&*node, node.settings());
            // First, since the history's pruning may need the room.
            let mut result = output.prune(store, folder, host, settings.output_total).await;
            if history.is_due(settings.history) {
                result = history.prune(store, folder, host, &settings).await.and(result);
                output.forget_total();
            }
            if let Err(cause) = result {
                debug!(event = "prune.deferred", "pruning waits for the next heartbeat: {cause}");
            }
            (history, output)
        };
        ctx.spawn(pass.into_actor(self).map(|pruners, this, ctx| {
            (this.history, this.output) = pruners;
            if this.pruning.end() {
                ctx.run_later(SHORTEST_REST, Self::prune);
            }
        }));
    }

    /// After a load or a burst, and seldom enough that its cost is small beside theirs.
    fn trim_heap_if_due(&mut self, ctx: &mut Context<Self>) {
        if self.churn >= LEAST_CHURN.max(self.node.settings().jobs.len() / 2) {
            self.churn = 0;
            let node = self.node.clone();
            let trim = async move {
                node.store.release_memory().await;
                host::trim_heap();
            };
            ctx.spawn(trim.into_actor(self));
        }
    }

    fn close_day(&mut self, ctx: &mut Context<Self>) {
        let today = self.node.settings().zone.wall(host::now()).date();
        let (node, day) = (self.node.clone(), std::mem::replace(&mut self.today, today));
        let report = async move {
            let Ok(totals) = node.store.job_totals(day).await else { return };
            let Totals { runs, failures, records, duration, .. } = totals
                .into_iter()
                .filter(|((_, on), _)| *on == day)
                .map(|(_, totals)| totals)
                .sum();
            let (took, duration) = (rounded_duration(duration), duration.as_seconds_f64());
            info!(event = "stats.day", %day, runs, failures, records, duration, "{day} had {}, lasting {took}", crate::log::counted(runs, "run"));
        };
        if day < today {
            ctx.spawn(report.into_actor(self));
        }
    }
}

impl Actor for StatsActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.node.mailboxes.stats.attach(ctx);
    }
}

impl Handler<Wake> for StatsActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.close_day(ctx);
        self.trim_heap_if_due(ctx);
        self.prune(ctx);
    }
}

impl Handler<StatsMessage> for StatsActor {
    type Result = ();

    fn handle(&mut self, message: StatsMessage, ctx: &mut Context<Self>) {
        match message {
            StatsMessage::HeapChurn(count) => self.churn += count,
            StatsMessage::OutputKept(bytes) => {
                self.added += bytes;
                if self.added > MOST_UNCOUNTED.min(self.node.settings().output_total / 20) {
                    self.prune(ctx);
                }
            }
        }
    }
}
