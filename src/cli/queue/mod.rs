//! `lancio queue`, and what `lancio map` shares with it.

mod add;
mod results;
mod work;

pub(super) mod location;
pub(super) mod output;
pub(super) mod progress;
pub(super) mod workers;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use clap::Subcommand;
use serde_json::json;

pub(super) use add::ListArgs;

use super::{GlobalOptions, Result, print};
use crate::log::{counted, some_of};
use crate::queue::{Queue, Summary, escape, excerpt, readable};
use crate::runtime;
use crate::store::Store;
use location::QueueLocationArgs;

#[derive(clap::Args)]
pub(super) struct QueueArgs {
    #[command(flatten)]
    location: QueueLocationArgs,
    #[command(subcommand)]
    command: QueueSubcommand,
}

#[derive(Subcommand)]
enum QueueSubcommand {
    /// Add items, from the arguments or else from standard input
    Add(add::QueueAddArgs),
    /// Run a command for each item, until every item is finished
    Work(work::QueueWorkArgs),
    /// Show each item with its outcome, result, worker and seconds
    Results(results::QueueResultsArgs),
    /// Show the queues, and how far each has got
    List,
    /// Try the failed and lost items again, and end the pause of those that await a retry
    Retry {
        /// The queue's name
        queue: String,
        /// Only these [default: all]
        #[arg(value_name = "ITEM")]
        items: Vec<OsString>,
    },
    /// Delete a queue with its items and results
    Drop {
        /// The queue's name
        queue: String,
    },
}

pub(super) fn run(context: &GlobalOptions, QueueArgs { location, command }: QueueArgs) -> Result {
    let location = location.locate(context)?;
    match command {
        QueueSubcommand::Add(args) => add::run(context, &location, args),
        QueueSubcommand::Work(args) => work::run(context, &location, args),
        QueueSubcommand::Results(args) => results::run(context, &location, &args),
        QueueSubcommand::List => list(context, &Store::new(location.database, &location.company)),
        QueueSubcommand::Retry { queue, items } => {
            retry(context, &location.existing(&queue)?, &items)
        }
        QueueSubcommand::Drop { queue } => {
            location.existing(&queue)?.remove()?;
            context.show(&json!({ "queue": queue, "dropped": true }), |_| {
                print::note(format_args!("Dropped queue {queue}."));
                Ok(())
            })
        }
    }
}

fn list(context: &GlobalOptions, store: &Store) -> Result {
    let summaries = runtime::block_on(store.closing(async {
        if store.exists().await? { store.queue_summaries(None).await } else { Ok(Vec::new()) }
    }))?;
    context.show(&summaries, |summaries| {
        if summaries.is_empty() {
            print::note("No queues.");
        }
        table(summaries)
    })
}

fn retry(context: &GlobalOptions, queue: &Queue, named: &[OsString]) -> Result {
    let mut is_found: BTreeMap<_, _> =
        named.iter().map(|item| (readable(&escape(item.as_bytes())).into_owned(), false)).collect();
    let count = if named.is_empty() {
        queue.retry()?
    } else {
        queue.retry_chosen(|item| {
            is_found.get_mut(&*readable(item)).map(|it| *it = true).is_some()
        })?
    };
    context.show(&json!({ "queue": queue.name(), "retried": count }), |_| {
        print::note(format_args!("{}: {} will be tried again.", queue.name(), items(count)));
        Ok(())
    })?;
    let unknown: Vec<_> = is_found
        .iter()
        .filter(|(_, it)| !**it)
        .map(|(item, _)| format!("{:?}", excerpt(item)))
        .collect();
    if unknown.is_empty() {
        Ok(())
    } else {
        Err(super::CliError::Failed(format!(
            "not among the failed items: {}",
            some_of(&unknown, 10)
        )))
    }
}

pub(super) fn table(summaries: &[Summary]) -> Result {
    let rows = summaries.iter().map(|it| {
        let [waiting, running, succeeded, failed] =
            [it.waiting, it.running, it.succeeded, it.failed].map(|count| count.to_string());
        [it.queue.clone(), waiting, running, succeeded, failed]
    });
    print::table(["QUEUE", "WAITING", "RUNNING", "SUCCEEDED", "FAILED"], rows)
}

pub(super) fn items(count: u64) -> String {
    counted(count, "item")
}

/// Exit status 1, if any item has failed.
pub(super) fn fail_if_any(failed: u64) -> Result {
    if failed == 0 { Ok(()) } else { Err(super::CliError::Failed(items(failed) + " failed")) }
}
