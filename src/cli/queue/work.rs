use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Instant;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::fail_if_any;
use super::location::QueueLocation;
use super::workers::WorkerArgs;
use crate::cli::{GlobalOptions, Result, print};
use crate::queue::guard::CommandSetup;
use crate::queue::{Control, Event, Options, Tally};

#[derive(clap::Args)]
pub(super) struct QueueWorkArgs {
    /// The queue's name
    queue: String,
    /// Wait for more items when all are finished, until SIGTERM or Ctrl-C
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    workers: WorkerArgs,
}

pub(super) fn run(
    context: &GlobalOptions,
    location: &QueueLocation,
    args: QueueWorkArgs,
) -> Result {
    let (choices, began) = (args.workers.check()?, Instant::now());
    let filter = choices.clone();
    let on_event = Arc::new(move |event: Event| {
        if filter.is_worth_telling(event) {
            print::note(event);
        }
    });
    let options = Options { follow: args.follow, on_event, ..choices.options.clone() };
    let queue =
        if args.follow { location.create(&args.queue) } else { location.queue(&args.queue) }?;
    // A queue that only SQL clients add to is not there before their first item.
    if !queue.exists()? {
        print::note(location.no_such_queue(queue.name()));
        return context.show(&Tally::default(), |_| Ok(()));
    }
    choices.set_rate(&queue)?;
    stop_on_signals(options.control.clone())?;

    let stderr = io::stderr().as_fd().try_clone_to_owned()?;
    let tally =
        queue.work_with(&options, &CommandSetup::showing_errors(choices.command, stderr))?;
    context.show(&tally, |tally| {
        let (name, succeeded, failed) = (queue.name(), tally.succeeded, tally.failed);
        let seconds = began.elapsed().as_secs_f64();
        print::note(format_args!(
            "{name}: {succeeded} succeeded and {failed} failed here, in {seconds:.2}s."
        ));
        Ok(())
    })?;
    // A follower that is told to stop has done what it was asked.
    fail_if_any(if args.follow { 0 } else { tally.failed })
}

fn stop_on_signals(control: Control) -> io::Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    let obey = move || {
        for (count, signal) in (1..).zip(signals.forever()) {
            match count {
                1 => {
                    control.finish();
                    print::note("Finishing the running items; a second signal ends them.");
                }
                2 => control.abandon(),
                _ => drop(emulate_default_handler(signal)),
            }
        }
    };
    std::thread::Builder::new().spawn(obey).map(drop)
}
