//! Keeps the history, the output and the heap within their limits, and logs each day's totals.
//! It has no timer: the heartbeat wakes it, and so does output that passes the limit.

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

const LONGEST_REST: Duration = Duration::minutes(10);
/// The wall clock gaining this much on the uptime is a step.
const STEP: Duration = Duration::minutes(1);
const LEAST_CHURN: usize = 64;

pub(super) struct StatsActor {
    node: Rc<Node>,
    today: NaiveDate,
    /// The wall clock less the uptime, at the last pass.
    boot_time: Time,
    /// The uptime at the last pass.
    last_pass: Option<Duration>,
    /// Bytes as of the last pass, plus what this node's runs have added.
    output_kept: u64,
    is_pruning: bool,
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
            output_kept: 0,
            is_pruning: false,
        }
    }

    fn prune_if_due(&mut self, ctx: &mut Context<Self>) {
        let settings = self.node.settings();
        let rest = (settings.history / 10).min(LONGEST_REST);
        let is_rested = self.last_pass.is_none_or(|last| host::uptime() - last >= rest);
        if self.is_pruning || !(is_rested || self.output_kept > settings.output_total) {
            return;
        }
        self.is_pruning = true;
        // One reading, so that no step can fall between the check and the use.
        let now = host::now();
        let (node, boot_time, kept) =
            (self.node.clone(), now - host::uptime(), std::mem::take(&mut self.output_kept));
        let clock_stepped = boot_time - self.boot_time > STEP;
        let pass = async move {
            let kept = if is_rested {
                pass::prune_history(&node, now, clock_stepped).await?
            } else {
                kept
            };
            pass::prune_output(&node, kept).await
        };
        ctx.spawn(pass.into_actor(self).map(move |result, this, _| {
            this.is_pruning = false;
            match result {
                Ok(kept) if is_rested => {
                    this.output_kept += kept;
                    (this.last_pass, this.boot_time) = (Some(host::uptime()), boot_time);
                }
                Ok(kept) => this.output_kept += kept,
                Err(cause) => {
                    this.last_pass = None;
                    debug!(
                        event = "prune.deferred",
                        "pruning waits for the next heartbeat: {cause}"
                    );
                }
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
        self.prune_if_due(ctx);
    }
}

impl Handler<Wake> for StatsActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.close_day(ctx);
        self.trim_heap_if_due();
        self.prune_if_due(ctx);
    }
}

impl Handler<OutputKept> for StatsActor {
    type Result = ();

    fn handle(&mut self, OutputKept(bytes): OutputKept, ctx: &mut Context<Self>) {
        self.output_kept += bytes;
        if self.output_kept > self.node.settings().output_total {
            self.prune_if_due(ctx);
        }
    }
}
