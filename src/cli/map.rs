//! `lancio map`. Feeding, working and printing each have a thread, since each can block for as
//! long as someone else likes. The main thread waits for the first ending, and then tidies up.

use std::fs::remove_dir_all;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread::{Builder, JoinHandle};
use std::time::Instant;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::queue::location::QueueLocationArgs;
use super::queue::output::{ResultFormat, ResultWriter};
use super::queue::progress::MapProgress;
use super::queue::workers::{WorkerArgs, WorkerChoices};
use super::queue::{ListArgs, fail_if_any, items};
use super::{CliError, GlobalOptions, Result};
use crate::model::Database;
use crate::queue::guard::CommandSetup;
use crate::queue::input::ItemReader;
use crate::queue::map::MapSession;
use crate::queue::{Event, Options, Queue};

#[derive(clap::Args)]
pub(super) struct MapArgs {
    /// Keep the queue under this name: run again on the same input, it resumes
    #[arg(long, value_name = "QUEUE")]
    name: Option<String>,
    /// Print each item with its outcome, result, worker and seconds, as CSV
    #[arg(long)]
    csv: bool,
    /// Show no progress bar
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    list: ListArgs,
    #[command(flatten)]
    workers: WorkerArgs,
    #[command(flatten)]
    location: QueueLocationArgs,
}

enum MapExit {
    /// With the number of items that failed.
    Printed(u64),
    Error(CliError),
    Signal(i32),
}

/// What the threads share.
#[derive(Clone)]
struct MapShared {
    queue: Queue,
    choices: WorkerChoices,
    began: Instant,
    format: ResultFormat,
    progress: MapProgress,
    endings: Sender<MapExit>,
    /// Has the printer look for results.
    wake_printer: SyncSender<()>,
}

pub(super) fn run(context: &GlobalOptions, args: MapArgs) -> Result {
    let (choices, began) = (args.workers.check()?, Instant::now());
    let format = ResultFormat::chosen(context, args.csv)?;
    let (endings, ending) = mpsc::channel();
    catch_signals(endings.clone())?;

    let (mut scratch, is_temporary) = (None, args.name.is_none());
    let queue = if is_temporary && args.location.database.is_none() {
        let folder = tempfile::Builder::new().prefix("lancio-map-").tempdir();
        let unusable = |error| format!("cannot make the temporary queue in $TMPDIR: {error}");
        let folder = scratch.insert(folder.map_err(unusable)?);
        Queue::at(Database::Sqlite(folder.path().join("queue.db")), "default", "map")?
    } else {
        let name = args.name.unwrap_or_else(crate::queue::map::temporary_name);
        args.location.locate(context)?.create(&name)?
    };

    let (wake_printer, printer_wake_ups) = mpsc::sync_channel(1);
    let shared = MapShared {
        queue,
        choices,
        began,
        format,
        progress: MapProgress::new(!args.quiet),
        endings,
        wake_printer,
    };
    let ending = shared.run_to_end(args.list.read_stdin()?, printer_wake_ups, &ending);
    let removed = match scratch {
        Some(folder) => remove_folder(folder.path()),
        None if is_temporary => shared.queue.remove().map_err(CliError::from),
        None => Ok(()),
    };
    shared.queue.close();
    match ending? {
        MapExit::Printed(failed @ 1..) if !is_temporary => Err(CliError::Failed(format!(
            "{} failed; after `lancio queue retry {}`, this command tries again",
            items(failed),
            shared.queue.name()
        ))),
        MapExit::Printed(failed) => removed.and(fail_if_any(failed)),
        MapExit::Error(failure) => Err(failure),
        // So that a shell knows, and ends a loop around this command.
        MapExit::Signal(signal) => Ok(emulate_default_handler(signal)?),
    }
}

impl MapShared {
    fn run_to_end(
        &self,
        list: ItemReader,
        wake_ups: Receiver<()>,
        ending: &Receiver<MapExit>,
    ) -> Result<MapExit> {
        let (stderr, relay) = self.progress.relay()?;
        let setup = CommandSetup::showing_errors(self.choices.command.clone(), stderr);
        let (control, (begin, begun)) = (self.choices.options.control.clone(), mpsc::channel());
        let go_ahead = begin.clone();
        // No command runs until the queue is known to hold this list.
        let worker = self.spawn(move |shared| match begun.recv() {
            Ok(true) => shared.work(&setup),
            _ => Ok(()),
        })?;
        self.spawn(move |shared| {
            let (session, comparison) =
                MapSession::resume(&shared.queue, &list, &shared.choices.command.template)?;
            let session = Arc::new(session);
            shared.choices.set_rate(&shared.queue)?;
            shared.progress.resume_from(comparison.finished);
            let _ = go_ahead.send(true);
            let printed = session.clone();
            shared.spawn(move |shared| shared.print(&printed, &wake_ups))?;
            shared.progress.set_length(session.feed(&list, comparison)?);
            let _ = shared.wake_printer.try_send(());
            Ok(())
        })?;

        let ending = ending.recv();
        control.abandon();
        let _ = (begin.send(false), worker.join());
        self.progress.clear(&relay);
        ending.map_err(|error| CliError::Failed(error.to_string()))
    }

    fn spawn(&self, task: impl FnOnce(&Self) -> Result + Send + 'static) -> Result<JoinHandle<()>> {
        let shared = self.clone();
        Ok(Builder::new().spawn(move || {
            if let Err(failure) = task(&shared) {
                let _ = shared.endings.send(MapExit::Error(failure));
            }
        })?)
    }

    fn work(&self, setup: &CommandSetup) -> Result {
        let (progress, wake_printer) = (self.progress.clone(), self.wake_printer.clone());
        let choices = self.choices.clone();
        let on_event = Arc::new(move |event: Event| match event {
            Event::Recorded(count) => {
                progress.recorded(count);
                let _ = wake_printer.try_send(());
            }
            // The printer tells of it in its turn, whoever recorded it.
            Event::Failed { .. } => {}
            other if choices.is_worth_telling(other) => progress.note(other),
            _ => {}
        });
        self.queue.work_with(
            &Options { follow: true, on_event, ..self.choices.options.clone() },
            setup,
        )?;
        Ok(())
    }

    fn print(&self, session: &MapSession, wake_ups: &Receiver<()>) -> Result {
        let (mut output, mut printed, mut failed) = (ResultWriter::begin(self.format)?, 0, 0);
        session.collect(wake_ups, |entries| -> Result {
            self.progress.around_stdout(|| {
                entries
                    .iter()
                    .try_for_each(|entry| output.write(entry))
                    .and_then(|()| output.flush())
            })?;
            for (item, error) in
                entries.iter().filter_map(|it| Some((&it.item, it.error.as_ref()?)))
            {
                failed += 1;
                self.progress.note(Event::Failed { item, error });
            }
            printed += entries.len() as u64;
            self.progress.reach(printed);
            Ok(())
        })?;
        self.progress.around_stdout(|| output.end())?;
        if self.choices.is_verbose {
            let (succeeded, seconds) = (printed - failed, self.began.elapsed().as_secs_f64());
            self.progress.note(format_args!(
                "{}: {succeeded} succeeded and {failed} failed, in {seconds:.2}s.",
                items(printed)
            ));
        }
        let _ = self.endings.send(MapExit::Printed(failed));
        Ok(())
    }
}

/// A thread that is just connecting can make a file in it during the first try.
fn remove_folder(path: &Path) -> Result {
    Ok(remove_dir_all(path).or_else(|_| remove_dir_all(path))?)
}

/// The first signal ends the round in good order. A second one waits for no database.
fn catch_signals(endings: Sender<MapExit>) -> Result {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    if !is_under_nohup() {
        signals.add_signal(SIGHUP)?;
    }
    Builder::new().spawn(move || {
        let mut signals = signals.forever();
        let _ = signals.next().map(|first| endings.send(MapExit::Signal(first)));
        let _ = signals.next().map(emulate_default_handler);
    })?;
    Ok(())
}

fn is_under_nohup() -> bool {
    // SAFETY: this installs no handler. The caller installs its own unless SIGHUP was ignored.
    unsafe { libc::signal(SIGHUP, libc::SIG_IGN) == libc::SIG_IGN }
}
