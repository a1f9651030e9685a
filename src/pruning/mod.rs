//! Keeps the history and this host's output within their limits.

mod history;
mod output;

pub use history::prune_history;
pub use output::OutputPruner;
