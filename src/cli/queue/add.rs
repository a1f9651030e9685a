use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;

use super::items;
use super::location::QueueLocation;
use crate::cli::{CliError, GlobalOptions, Result, print};
use crate::queue::input::{self, ItemReader, ItemSeparator};
use crate::queue::new_item;
use crate::queue::unique::UniqueAdder;

#[derive(clap::Args)]
pub(super) struct QueueAddArgs {
    /// The queue's name
    queue: String,
    /// Put -- before these if one begins with a dash
    #[arg(value_name = "ITEM")]
    items: Vec<OsString>,
    /// Leave out the items that the queue has, finished or not
    #[arg(long)]
    unique: bool,
    #[command(flatten)]
    list: ListArgs,
}

#[derive(clap::Args)]
pub(in crate::cli) struct ListArgs {
    /// Items on standard input end with NUL, as from `find -print0`, instead of a newline
    #[arg(long, short = '0')]
    null: bool,
}

impl ListArgs {
    pub fn read_stdin(&self) -> io::Result<ItemReader> {
        ItemReader::read(
            io::stdin(),
            if self.null { ItemSeparator::Nul } else { ItemSeparator::Line },
        )
    }
}

pub(super) fn run(context: &GlobalOptions, location: &QueueLocation, args: QueueAddArgs) -> Result {
    let queue = location.create(&args.queue)?;
    let stdin = args.items.is_empty().then(|| args.list.read_stdin()).transpose()?;
    let mut arguments = args.items.into_iter().map(|item| new_item(item.as_bytes()));
    let (mut unique, mut read, mut added, mut refused) =
        (args.unique.then(UniqueAdder::default), 0, 0, 0);
    loop {
        let mut batch = match &stdin {
            Some(list) => list.next_batch()?,
            None => input::batch(&mut arguments),
        };
        if batch.is_empty() {
            break;
        }
        let before = read;
        read += batch.len() as u64;
        for (number, item) in (before + 1..).zip(&batch) {
            if let Some(refusal) = &item.refusal {
                refused += 1;
                print::note(format_args!("item {number}, {:?}: {refusal}", item.text));
            }
        }
        batch.retain(|item| item.refusal.is_none());
        let result = match &mut unique {
            Some(adder) => adder.add(&queue, &mut batch),
            None => queue.append(&batch),
        };
        result.inspect_err(|_| {
            print::note(format_args!("Stopped after the first {}.", items(before)));
        })?;
        added += batch.len() as u64;
    }
    let (name, known) = (queue.name(), read - added - refused);
    let mut report = serde_json::json!({ "queue": name, "added": added });
    if args.unique {
        report["duplicates"] = known.into();
    }
    context.show(&report, |_| {
        let left_out = if known == 0 {
            String::new()
        } else {
            format!(", and {known} left out that it has already")
        };
        print::note(format_args!("{name}: {} added{left_out}.", items(added)));
        Ok(())
    })?;
    if refused > 0 {
        return Err(CliError::Failed(format!("{} could not be added", items(refused))));
    }
    Ok(())
}
