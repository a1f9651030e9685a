//! Keeps the history, the output and the heap within their limits, and logs each day's totals.
//! The heartbeat wakes it, and so does new output.

mod output;
mod pass;

use std::rc::Rc;

use actix::prelude::*;
use chrono::NaiveDate;
use tracing::{debug, info};

use super::Wake;
use super::node::Node;
use crate::host;
use crate::store::Totals;
use crate::time::{Duration, Time, roughly};
use output::Account;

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
    /// None while a pass has it.
    output: Option<Account>,
    /// The bytes that this node's runs have added since the last pass began.
    added: u64,
    is_woken: bool,
}

/// A run has ended, and left so many bytes of output.
#[derive(Message)]
#[rtype("()")]
pub(super) struct OutputKept(pub u64);

impl StatsActor {
    pub fn new(node: Rc<Node>) -> Self {
        let today = node.settings().zone.wall(host::now()).date();
        Self {
            node,
            today,
            boot_time: host::now() - host::uptime(),
            last_pass: None,
            output: Some(Account::default()),
            added: 0,
            is_woken: false,
        }
    }

    /// The output each time, and the history once it has rested.
    fn prune(&mut self, ctx: &mut Context<Self>) {
        self.is_woken = self.output.is_none();
        let Some(mut output) = self.output.take() else { return };
        let added = std::mem::take(&mut self.added);
        output.ended = output.ended.map(|bytes| bytes + added);
        let rest = (self.node.settings().history / 10).min(LONGEST_REST);
        let is_rested = self.last_pass.is_none_or(|last| host::uptime() - last >= rest);
        // One reading, so that no step can fall between the check and the use.
        let now = host::now();
        let (node, boot_time) = (self.node.clone(), now - host::uptime());
        let clock_stepped = boot_time - self.boot_time > STEP;
        let pass = async move {
            // First, since the history's pruning may need the room.
            let mut result = output.prune(&node).await;
            if is_rested {
                result = pass::prune_history(&node, now, clock_stepped).await.and(result);
                output.ended = None;
            }
            (output, result)
        };
        ctx.spawn(pass.into_actor(self).map(move |(output, result), this, ctx| {
            this.output = Some(output);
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
            if this.is_woken {
                ctx.run_later(SHORTEST_REST, Self::prune);
            }
        }));
    }

    /// After a load or a burst, and seldom enough that its cost is small beside theirs.
    fn trim_heap_if_due(&self) {
        if self.node.churn.get() >= LEAST_CHURN.max(self.node.settings().jobs.len() / 2) {
            self.node.churn.set(0);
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
        self.prune(ctx);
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

impl Handler<OutputKept> for StatsActor {
    type Result = ();

    fn handle(&mut self, OutputKept(bytes): OutputKept, ctx: &mut Context<Self>) {
        self.added += bytes;
        if self.added > MOST_UNCOUNTED.min(self.node.settings().output_total / 20) {
            self.prune(ctx);
        }
    }
}
