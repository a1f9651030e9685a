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
use crate::pruning::{OutputPruner, prune_history};
use crate::store::Totals;
use crate::time::{Duration, Time, roughly};

const LONGEST_REST: Duration = Duration::minutes(10);
/// The wall clock gaining this much on the uptime is a step.
const STEP: Duration = Duration::minutes(1);
const LEAST_CHURN: usize = 64;
/// So much new output, or a twentieth of `output_total` if that is less, does not wait for a heartbeat.
const MOST_UNCOUNTED: u64 = 1 << 20;
/// After a pass, however often it is woken.
const SHORTEST_REST: std::time::Duration = std::time::Duration::from_millis(100);

pub(super) struct StatsActor {
    node: Rc<Node>,
    today: NaiveDate,
    /// The wall clock less the uptime, at the last pass.
    boot_time: Time,
    /// The uptime at the last pass.
    last_pass: Option<Duration>,
    pruning: SingleFlight,
    /// A pass takes it, and gives it back.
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
            boot_time: host::now() - host::uptime(),
            last_pass: None,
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
        let rest = (self.node.settings().history / 10).min(LONGEST_REST);
        let is_rested = self.last_pass.is_none_or(|last| host::uptime() - last >= rest);
        // One reading, so that no step can fall between the check and the use.
        let now = host::now();
        let (node, boot_time) = (self.node.clone(), now - host::uptime());
        let clock_stepped = boot_time - self.boot_time > STEP;
        let pass = async move {
            let (Node { store, folder, host, .. }, settings) = (&*node, node.settings());
            // First, since the history's pruning may need the room.
            let mut result = output.prune(store, folder, host, settings.output_total).await;
            if is_rested {
                result = prune_history(store, folder, host, settings.history, now, clock_stepped)
                    .await
                    .and(result);
                output.forget_total();
            }
            (output, result)
        };
        ctx.spawn(pass.into_actor(self).map(move |(output, result), this, ctx| {
            this.output = output;
            match result {
                Ok(()) if is_rested => {
                    (this.last_pass, this.boot_time) = (Some(host::uptime()), boot_time)
                }
                Ok(()) => {}
                Err(cause) => debug!(
                    event = "prune.deferred",
                    "pruning waits for the next heartbeat: {cause}"
                ),
            }
            if this.pruning.end() {
                ctx.run_later(SHORTEST_REST, Self::prune);
            }
        }));
    }

    /// After a load or a burst, and seldom enough that its cost is small beside theirs.
    fn trim_heap_if_due(&mut self) {
        if self.churn >= LEAST_CHURN.max(self.node.settings().jobs.len() / 2) {
            self.churn = 0;
            host::trim_heap();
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
            let (took, duration) = (roughly(duration), duration.as_seconds_f64());
            info!(event = "stats.day", %day, runs, failures, records, duration, "{day} had {runs} runs, lasting {took}");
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
        self.trim_heap_if_due();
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
