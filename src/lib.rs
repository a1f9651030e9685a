//! lancio, a job scheduler and supervisor. ARCHITECTURE.md says how these modules fit together.

pub mod actors;
pub mod alert;
pub mod cli;
pub mod control_dir;
pub mod folder;
mod health;
pub mod host;
pub mod import;
pub mod keeper;
pub mod lane;
pub mod lane_io;
pub mod lease;
pub mod log;
pub mod model;
pub mod plan;
mod pruning;
pub mod queue;
mod reconcile;
pub mod recovery;
mod relay;
mod reload;
pub mod report;
mod runtime;
pub mod schedule;
mod secrets;
pub mod settings;
mod silence;
pub mod store;
pub mod time;
pub mod web;
mod worker_pool;

#[cfg(test)]
#[path = "../tests/simulation/mod.rs"]
mod simulation;
