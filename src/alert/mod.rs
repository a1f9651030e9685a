//! Tells people what matters, by mail, webhook or command, and pings outside monitors.
//!
//! ```text
//! any node: AlertEvent ─(spool)─▶ one node: AlertState ─▶ Outbox ─▶ AlertMessage ─▶ destination
//! ```
//!
//! The state and its outbox decide, and read no clock. They are kept in the state folder, so
//! they outlast a restart and need no database. Everything else here blocks, and is for a thread.

mod command;
mod deliveries;
mod dispatcher;
mod event;
mod http;
mod inbox;
mod incident;
mod job_health;
mod mail;
mod message;
mod outbox;
mod ping;
mod ping_queue;
mod spool;
mod state;

use std::sync::Arc;
use std::time::Duration;

pub use command::AlertCommandRunner;
pub use deliveries::Deliveries;
pub use dispatcher::{AlertDispatcher, AlertInputs};
pub use event::{AlertContent, AlertEvent, RunEnded};
pub use inbox::AlertInbox;
pub use incident::Incident;
pub use outbox::{DeliveryResult, PendingAlert};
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
    /// One try. No error holds a secret of the destination.
    pub fn deliver(
        &self,
        alert: &PendingAlert,
        destination: &AlertDestination,
    ) -> Result<(), String> {
        let message = AlertMessage::of(alert, &self.settings, &self.host);
        match destination {
            AlertDestination::Mail(recipients) => mail::send(&message, recipients, self),
            AlertDestination::Webhook(url) => {
                http::post(url.secret_url(), "application/json", &message.json(), TIMEOUT)
            }
            AlertDestination::Command(command) => command::send(&message, command, self),
        }
    }
}
