//! Tells people what matters, by mail, webhook or command, and pings outside monitors.
//!
//! ```text
//! any node: AlertEvent ─(spool)─▶ one node: AlertState ─▶ Outbox ─▶ AlertMessage ─▶ destination
//! ```
//!
//! The state and its outbox decide, and read no clock. They are kept in the state folder, so
//! they outlast a restart and need no database. Everything else here blocks, and is for a thread.

mod chat;
mod command;
mod deliveries;
mod dispatcher;
mod event;
mod failure;
mod http;
mod inbox;
mod incident;
mod job_health;
mod mail;
mod message;
mod outbox;
mod ping;
mod ping_queue;
mod proxy;
mod smtp;
mod spool;
mod state;

use std::sync::Arc;
use std::time::Duration;

pub use command::AlertCommandRunner;
pub use deliveries::Deliveries;
pub use dispatcher::{AlertDispatcher, AlertInputs};
pub use event::{AlertContent, AlertEvent, RunEnded};
pub use failure::DeliveryFailure;
pub use inbox::AlertInbox;
pub use incident::Incident;
pub use outbox::{DeliveryOutcome, DeliveryResult, PendingAlert};
pub use ping::{Ping, PingSignal};
pub use ping_queue::PingQueue;

use crate::settings::{AlertDestination, Settings};
use message::AlertMessage;

/// How long a server or a command gets for one try.
const TIMEOUT: Duration = Duration::from_secs(30);

/// All that it takes to deliver.
pub struct AlertSender {
    pub settings: Arc<Settings>,
    /// The name that alerts give as their host.
    pub host: String,
    pub runner: AlertCommandRunner,
}

impl AlertSender {
    /// One try. Returns the recipients that a mail did not reach, if it reached others.
    pub fn deliver(
        &self,
        alert: &PendingAlert,
        destination: &AlertDestination,
    ) -> Result<Vec<(String, DeliveryFailure)>, DeliveryFailure> {
        let message = AlertMessage::of(alert, &self.settings, &self.host);
        match destination {
            AlertDestination::Mail(recipients) => mail::send(&message, recipients, self),
            AlertDestination::Webhook(url, format) => {
                chat::send(&message, &self.settings.web_address(url)?, *format).map(|()| Vec::new())
            }
            AlertDestination::Command(command) => {
                Ok(command::send(&message, command, self).map(|()| Vec::new())?)
            }
        }
    }
}
