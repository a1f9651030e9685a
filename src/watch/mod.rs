//! Finds the files that a job with `watch` is to run for, and takes them away afterwards.
//!
//! Any of its folders may hang, so each job's work on them is done on a thread, one at a time.
//! What is known here is only a cache: the store says which files have been handled.

mod inventory;
mod listing;
mod moving;
mod notifier;
mod watcher;
mod writers;

pub use notifier::FolderNotifier;
pub use watcher::{FolderWatcher, WatchServices};
