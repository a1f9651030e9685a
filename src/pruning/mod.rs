//! Keeps the history and this host's output within their limits.

mod history;
mod orphans;
mod output;

pub use history::HistoryPruner;
pub use output::OutputPruner;
