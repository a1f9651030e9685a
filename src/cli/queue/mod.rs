//! `lancio queue`, and what `lancio map` shares with it.

mod add;
mod results;
mod work;

pub(super) mod location;
pub(super) mod output;
pub(super) mod progress;
pub(super) mod workers;

use clap::Subcommand;
use serde_json::json;

pub(super) use add::ListArgs;

use super::{GlobalOptions, Result, print};
use crate::report::counted;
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
    /// Make the failed and lost items wait again
    Retry {
        /// The queue's name
        queue: String,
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
        QueueSubcommand::Retry { queue } => {
            let count = location.existing(&queue)?.retry()?;
            report(context, &queue, "retried", count, "will be tried again")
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
        let rows = summaries.iter().map(|it| {
            let [waiting, running, succeeded, failed] =
                [it.waiting, it.running, it.succeeded, it.failed].map(|count| count.to_string());
            [it.queue.clone(), waiting, running, succeeded, failed]
        });
        print::table(["QUEUE", "WAITING", "RUNNING", "SUCCEEDED", "FAILED"], rows)
    })
}

/// Says how many items a command has changed.
fn report(context: &GlobalOptions, queue: &str, key: &str, count: u64, words: &str) -> Result {
    context.show(&json!({ "queue": queue, key: count }), |_| {
        print::note(format_args!("{queue}: {} {words}.", items(count)));
        Ok(())
    })
}

pub(super) fn items(count: u64) -> String {
    counted(count.try_into().unwrap_or(usize::MAX), "item")
}

/// Exit status 1, if any item has failed.
pub(super) fn conclude(failed: u64) -> Result {
    if failed == 0 { Ok(()) } else { Err(super::CliError::Failed(items(failed) + " failed")) }
}
