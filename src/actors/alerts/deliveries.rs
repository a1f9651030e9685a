//! Tries each destination's next letter, and pauses a destination that fails.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use actix::prelude::*;
use tracing::{error, info};

use super::AlertActor;
use crate::actors::on_a_thread;
use crate::alert::{AlertSender, DeliveryResult, PendingAlert};
use crate::settings::{AlertDestination, DestinationId};

const MOST_AT_ONCE: usize = 16;
/// Doubles with each failure in a row.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

#[derive(Default)]
pub(super) struct Deliveries {
    under_way: BTreeSet<DestinationId>,
    paused: BTreeSet<DestinationId>,
    /// The last pause of each destination whose last try failed.
    pauses: BTreeMap<DestinationId, Duration>,
    /// Those that the ledger has not had yet.
    receipts: Vec<DeliveryResult>,
}

impl Deliveries {
    pub fn take_receipts(&mut self) -> Vec<DeliveryResult> {
        std::mem::take(&mut self.receipts)
    }

    pub fn is_idle(&self) -> bool {
        self.under_way.is_empty()
    }

    /// With a receipt outstanding, the ledger still offers the letter that was just tried.
    fn is_free(&self, to: &DestinationId) -> bool {
        self.under_way.len() < MOST_AT_ONCE
            && !self.under_way.contains(to)
            && !self.paused.contains(to)
            && self.receipts.iter().all(|receipt| receipt.destination != *to)
    }
}

impl AlertActor {
    pub(super) fn deliver(
        &mut self,
        letters: Vec<(DestinationId, PendingAlert)>,
        ctx: &mut Context<Self>,
    ) {
        let settings = self.node.settings();
        for (to, letter) in letters {
            let destination = settings.alerts.destination(&to);
            let Some(destination) = destination.filter(|_| self.deliveries.is_free(&to)) else {
                continue;
            };
            self.deliveries.under_way.insert(to.clone());
            let courier = AlertSender {
                settings: settings.clone(),
                host: self.node.name.clone(),
                runner: self.node.alerts.runner.clone(),
            };
            let (number, destination) = (letter.number, destination.clone());
            let attempt = on_a_thread(move || {
                let result = courier.deliver(&letter, &destination);
                log(&letter, &destination, &result);
                result.is_ok()
            });
            ctx.spawn(attempt.into_actor(self).map(move |result, this, ctx| {
                this.tried(
                    DeliveryResult { destination: to, number, is_delivered: result == Some(true) },
                    ctx,
                );
            }));
        }
    }

    fn tried(&mut self, receipt: DeliveryResult, ctx: &mut Context<Self>) {
        let (deliveries, to) = (&mut self.deliveries, receipt.destination.clone());
        deliveries.under_way.remove(&to);
        let last_pause = deliveries.pauses.remove(&to);
        if !receipt.is_delivered {
            let pause = last_pause.map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(last * 2));
            deliveries.pauses.insert(to.clone(), pause);
            deliveries.paused.insert(to.clone());
            ctx.run_later(pause, move |this, ctx| {
                this.deliveries.paused.remove(&to);
                this.stir(ctx);
            });
        }
        deliveries.receipts.push(receipt);
        self.stir(ctx);
    }
}

/// Never as critical, or an alert that fails would raise another.
fn log(letter: &PendingAlert, destination: &AlertDestination, result: &Result<(), String>) {
    let (alert, job, id) = (letter.notice.kind.to_string(), &letter.notice.job, letter.id());
    match result {
        Ok(()) => info!(event = "alert.sent", alert, job, id, "sent an alert by {destination}"),
        Err(cause) => error!(
            event = "alert.failed",
            alert, job, id, "cannot send an alert by {destination}, and will try again: {cause}"
        ),
    }
}
