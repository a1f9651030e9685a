//! The daemon: supervision and messages, and the only user of actix.
//!
//! ```text
//! Supervisor ─┬─ InstanceActor (one per instance) ── ProcessActor (one per live run)
//!             ├─ KeeperActor ┄ keeper ─ shim ─ job
//!             ├─ SignalActor
//!             ├─ KeepAliveActor
//!             ├─ ProgressActor
//!             ├─ ControlActor
//!             ├─ WatchActor
//!             ├─ ClusterActor (in a cluster)
//!             ├─ AlertActor
//!             ├─ QueueActor ┄ the workers' threads
//!             ├─ WebActor ┄ the web server's threads
//!             └─ StatsActor
//! ```
//!
//! All run on one thread, and each owns its state. They read the view that the supervisor
//! publishes, and change things by sending messages. Any of them can be replaced by a fresh one at
//! any moment: its mailbox outlives it, and so does the little that it cannot read again from the
//! store or the state folder, which its parent hands to its successor.

mod alerts;
mod announce;
mod child;
mod cluster;
mod control;
mod daemon;
mod driver;
#[cfg(debug_assertions)]
mod fault;
mod instance;
mod keep_alive;
mod keeper_link;
mod mailbox;
mod messages;
mod node;
mod pacing;
mod process;
mod progress;
mod queues;
mod signals;
mod stats;
mod supervisor;
mod systemd;
mod view;
mod watch;
mod web;

pub use daemon::{DaemonOptions, run};
