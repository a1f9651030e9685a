//! Starts a run on a thread, since any file of a job may hang. Its shim meanwhile goes on
//! enforcing the timeout and any cancel.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::drain::Drain;
use super::events::earliest;
use super::journal::Journal;
use super::marks::tag_of;
use super::prepare::prepare;
use super::record::{Began, Entry, Record};
use super::shim::Shim;
use super::spawn::{Files, Spawner};
use super::stopper::Stopper;
use super::worker::Worker;
use super::{Launch, result_file};
use crate::folder::{Folder, Pipe};
use crate::host::{self, Tag};
use crate::model::Outcome;
use crate::time::Duration;

/// A launch that takes longer says in the journal what it is waiting for.
const SLOW: Duration = Duration::milliseconds(500);

/// Why a run's process could not be started.
#[derive(Debug)]
pub(super) enum LaunchError {
    /// The host lacks something that any run needs, so this one is tried again.
    Shortage(String),
    Final(Outcome, String),
}

impl LaunchError {
    pub fn unavailable(reason: String) -> Self {
        Self::Final(Outcome::Unavailable, reason)
    }

    pub fn failed(reason: String) -> Self {
        Self::Final(Outcome::Failed, reason)
    }

    /// None if the error is the job's own.
    pub fn shortage(error: &io::Error) -> Option<Self> {
        let lack = match error.raw_os_error()? {
            libc::EMFILE | libc::ENFILE => "no file descriptor is free",
            libc::EAGAIN => "the limit on processes is reached",
            libc::ENOMEM => "no memory is free",
            libc::ENOSPC | libc::EDQUOT => "no disk space is free",
            _ => return None,
        };
        Some(Self::Shortage(format!("{lack}: {error}")))
    }

    /// The cause in words, for a step that has nothing to do with the job.
    pub fn lack(error: &io::Error) -> String {
        match Self::shortage(error) {
            Some(Self::Shortage(cause)) => cause,
            _ => format!("cannot start a process: {error}"),
        }
    }
}

/// What the thread and its shim share.
#[derive(Default)]
pub(super) struct Progress {
    step: Mutex<String>,
    /// Set by the thread before it spawns, or by the shim when it gives up: the first one wins.
    is_decided: AtomicBool,
}

impl Progress {
    /// `step` is such as "looking up its user".
    pub fn begin(&self, step: String) {
        *self.step.lock().unwrap_or_else(PoisonError::into_inner) = step;
    }

    fn delay(&self) -> String {
        format!("it is still {}", self.step.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn decide(&self) -> bool {
        !self.is_decided.swap(true, Ordering::SeqCst)
    }
}

struct Launcher {
    folder: &'static Folder,
    spawner: &'static Spawner,
    journal: Journal,
    pipe: Pipe,
    output_total: u64,
    tag: Tag,
    progress: Arc<Progress>,
}

pub(super) fn start(
    shim: &mut Shim,
    stopper: &mut Stopper,
    launch: Launch,
) -> Result<(Began, Drain), LaunchError> {
    if let Some((outcome, reason)) = stopper.record.must_stop(host::uptime()) {
        return Err(LaunchError::Final(outcome, reason));
    }
    let of_host = |error| LaunchError::Shortage(LaunchError::lack(&error));
    let (run, progress) = (&stopper.record.run, Arc::<Progress>::default());
    let launcher = Launcher {
        folder: shim.folder,
        spawner: shim.spawner,
        journal: stopper.journal.try_clone().map_err(of_host)?,
        pipe: Pipe { run: run.id, limit: stopper.record.limits.output_bytes, is_masked: false },
        output_total: shim.conditions.output_total,
        tag: tag_of(run),
        progress: progress.clone(),
    };
    let mut worker = shim.worker.take().map_or_else(Worker::new, Ok).map_err(of_host)?;
    let answered = worker.begin(move || launcher.launch(launch));

    let mut look_at = host::uptime() + SLOW;
    loop {
        let deadline = earliest([stopper.deadline(), Some(look_at)]);
        let woken = shim.events.wait(deadline, [Some(worker.poll_fd())]);
        if woken.got_sigusr1 {
            stopper.read_journal();
        }
        if woken.ready[0] {
            break;
        } else if host::uptime() >= look_at {
            stopper.note_delay(progress.delay());
            look_at = host::uptime() + SLOW * 2;
        }
        let is_displaced = stopper.journal.is_displaced(shim.folder, stopper.record.run.id);
        let must_stop = stopper.record.must_stop(host::uptime());
        let given_up = must_stop.map(|(outcome, reason)| LaunchError::Final(outcome, reason));
        let given_up = given_up.or(is_displaced.then(|| LaunchError::Shortage(progress.delay())));
        if let Some(error) = given_up.filter(|_| progress.decide()) {
            // Only this shim's exit gets rid of the thread.
            shim.keeper.close();
            return Err(error);
        }
        stopper.enforce();
        shim.pass_on_news(stopper);
    }
    let launched = worker.finish(&answered);
    shim.worker = launched.is_some().then_some(worker);
    let launched =
        launched.unwrap_or_else(|| Err(LaunchError::failed("lancio has a fault".into())));
    let Ok((began, _)) = &launched else {
        if let Ok(Some(Record { spawned: Some(_), .. })) = stopper.journal.record() {
            stopper.note(Entry::NotExecuted);
        }
        return launched;
    };
    stopper.record.apply(Entry::Spawned(began.clone()));
    if stopper.record.stopping.is_none() {
        stopper.note(Entry::Executed);
    } else {
        // The first signal may have come before there was a process to take it.
        stopper.terminate();
    }
    launched
}

impl Launcher {
    fn launch(self, launch: Launch) -> Result<(Began, Drain), LaunchError> {
        let mut prepared = prepare(launch, self.spawner, &self.progress)?;
        if !self.progress.decide() {
            return Err(LaunchError::failed("it was stopped".into()));
        }
        let in_folder = |error| LaunchError::Shortage(self.folder.trouble(&error));
        self.progress.begin("writing to the state folder".into());
        let (drain, output) =
            Drain::create(self.folder, self.pipe, self.output_total, prepared.masker.take())
                .map_err(in_folder)?;
        let spawn = || {
            let result_file =
                result_file::prepare(self.folder, self.pipe.run, prepared.account.as_ref())?;
            self.progress.begin(format!("executing {}", prepared.program.display()));
            let (journal, journal_path) = (&self.journal, &self.folder.journal(self.pipe.run));
            let files = Files { journal, journal_path, output: &output, result_file: &result_file };
            self.spawner
                .spawn(&prepared, &files, self.tag)
                .inspect_err(|_| result_file::remove(&result_file))
        };
        match spawn() {
            Ok(began) => Ok((began, drain)),
            Err(error) => {
                drain.remove();
                Err(error)
            }
        }
    }
}
