use super::fail_if_any;
use super::location::QueueLocation;
use super::output::{ResultFormat, ResultWriter};
use crate::cli::print::{self, maybe};
use crate::cli::{GlobalOptions, Result};
use crate::queue::{Entry, State, readable, shortened};

/// A table is for reading; the other formats have every character.
const MOST_CELL_CHARS: usize = 200;

#[derive(clap::Args)]
pub(super) struct QueueResultsArgs {
    /// The queue's name
    queue: String,
    /// First wait until every item is finished, and exit 1 if any failed
    #[arg(long)]
    wait: bool,
    /// Show only the failed and lost items
    #[arg(long)]
    failed: bool,
    /// Print CSV instead of a table
    #[arg(long)]
    csv: bool,
}

pub(super) fn run(
    context: &GlobalOptions,
    location: &QueueLocation,
    args: &QueueResultsArgs,
) -> Result {
    let format = ResultFormat::chosen(context, args.csv)?;
    let queue = location.existing(&args.queue)?;
    if args.wait {
        queue.wait()?;
        queue.require_not_dropped()?;
    }
    let (mut failed, mut error) = (0, None);
    let entries = queue.entries().map_while(|entry| entry.map_err(|it| error = Some(it)).ok());
    let entries = entries.filter(|entry| {
        let has_failed = matches!(entry.outcome, State::Failed | State::Lost);
        failed += u64::from(has_failed);
        has_failed || !args.failed
    });
    if format == ResultFormat::Plain {
        let header = ["ITEM", "OUTCOME", "RESULT", "WORKER", "SECONDS", "ATTEMPTS", "ERROR"];
        print::table(header, entries.map(row))?;
    } else {
        let mut output = ResultWriter::begin(format)?;
        for entry in entries {
            output.write(&entry)?;
        }
        // Half a list must not look like a whole one.
        if error.is_none() {
            queue.require_not_dropped()?;
            output.end()?;
        }
    }
    error.map_or(Ok(()), Err)?;
    fail_if_any(if args.wait { failed } else { 0 })
}

fn row(entry: Entry) -> [String; 7] {
    let cell = |text: Option<String>| readable(&shortened(&maybe(text), MOST_CELL_CHARS)).into();
    [
        cell(Some(entry.item)),
        entry.outcome.to_string(),
        cell(entry.result),
        maybe(entry.worker),
        maybe(entry.seconds.map(|seconds| format!("{seconds:.3}"))),
        entry.attempts.to_string(),
        cell(entry.error),
    ]
}
