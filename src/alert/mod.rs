//! Tells people what matters, by mail, webhook or command, and pings outside monitors.
//!
//! ```text
//! any node: AlertEvent ─(spool)─▶ one node: AlertState ─▶ Outbox ─▶ AlertMessage ─▶ destination
//! ```
//!
//! The state and its outbox decide, and read no clock. They are kept in the state folder, so
//! they outlast a restart and need no database. Everything else here blocks, and is for a thread.
//! The one node of a host that keeps them is said to be *on duty*.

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
mod sender;
mod smtp;
mod spool;
mod state;
mod webhook;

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
pub use sender::AlertSender;

/// How long a server or a command gets for one try.
const TIMEOUT: Duration = Duration::from_secs(30);
