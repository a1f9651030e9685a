//! lancio, a job scheduler and supervisor. As a library it offers its work [`queue`].

// ARCHITECTURE.md says how these modules fit together.
mod actors;
mod alert;
mod cli;
mod control_dir;
mod folder;
mod health;
mod host;
mod import;
mod keeper;
mod lane;
mod lease;
mod log;
mod model;
mod pipeline;
mod plan;
mod pruning;
pub mod queue;
mod reconcile;
mod recovery;
mod relay;
mod reload;
mod report;
mod runtime;
mod schedule;
mod secrets;
mod settings;
mod silence;
mod step;
mod store;
mod text_file;
mod time;
mod variables;
mod watch;
mod web;
mod worker_pool;

// For the binary, and for the program that writes its manuals.
#[doc(hidden)]
pub use cli::{definition as cli_definition, main as cli_main};

#[cfg(test)]
#[path = "../tests/simulation/mod.rs"]
mod simulation;

#[cfg(test)]
#[path = "../tests/fuzz/mod.rs"]
mod fuzz;
