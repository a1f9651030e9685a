//! Starts a run. Any file of a job may hang, so the shim's watchdog stands by to enforce the
//! timeout and any cancel.
//!
//! It is the main thread that spawns, since a job may ask to be killed when its parent thread ends.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use rustix::process::{Signal, getpid, kill_process};

use super::cgroup::RunCgroup;
use super::drain::OutputDrain;
use super::journal::Journal;
use super::launch_error::LaunchError;
use super::marks::tag_of;
use super::poller::earliest;
use super::prepare::prepare;
use super::record::{JournalEntry, JournalRecord, SpawnRecord};
use super::shim::{SharedShim, Shim, lock};
use super::spawn::{ProcessSpawner, RunFiles};
use super::stopper::RunStopper;
use super::watchdog::Watchdog;
use super::{LaunchSpec, result_file, start_time};
use crate::folder::{Folder, Pipe};
use crate::host::{self, ProcessTag};
use crate::time::Duration;

/// A launch that takes longer says in the journal what it is waiting for.
const SLOW: Duration = Duration::milliseconds(500);

/// What the main thread and the watchdog share.
#[derive(Default)]
pub(super) struct LaunchProgress {
    step: Mutex<String>,
    /// Set before the spawn, or by the watchdog when it gives up: the first one wins.
    is_decided: AtomicBool,
    is_over: AtomicBool,
}

impl LaunchProgress {
    /// `step` is such as "looking up its user".
    pub fn begin(&self, step: String) {
        *self.step.lock().unwrap_or_else(PoisonError::into_inner) = step;
    }

    fn delay(&self) -> String {
        format!("it is still {}", self.step.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// False if the other thread was first.
    fn decide(&self) -> bool {
        !self.is_decided.swap(true, Ordering::SeqCst)
    }
}

struct RunLauncher {
    folder: &'static Folder,
    spawner: &'static ProcessSpawner,
    journal: Journal,
    pipe: Pipe,
    output_total: u64,
    tag: ProcessTag,
    cgroup: Option<RunCgroup>,
    progress: Arc<LaunchProgress>,
}

/// A launch that is under way, as the watchdog finds it in the shim.
pub(super) struct PendingLaunch {
    stopper: RunStopper,
    progress: Arc<LaunchProgress>,
}

type LaunchResult = Result<(SpawnRecord, OutputDrain), LaunchError>;

pub(super) fn start(
    shared: SharedShim,
    stopper: RunStopper,
    launch: LaunchSpec,
) -> (RunStopper, LaunchResult) {
    let mut shim = lock(shared);
    let launcher = match RunLauncher::new(shared, &mut shim, &stopper) {
        Ok(launcher) => launcher,
        Err(error) => return (stopper, Err(error)),
    };
    let progress = launcher.progress.clone();
    shim.launching = Some(PendingLaunch { stopper, progress: progress.clone() });
    let timer = shim.watchdog.as_ref().map(Watchdog::timer);
    drop(shim);
    // Only now, or it might find the shim locked and go back to sleep.
    timer.inspect(|timer| timer.arm(start_time::time_until(launch.not_before)));

    let launched = launcher.launch(launch);
    progress.is_over.store(true, Ordering::SeqCst);
    let mut shim = shared.try_lock().unwrap_or_else(|_| {
        // The watchdog has it, and sleeps in the poller.
        let _ = kill_process(getpid(), Signal::USR1);
        lock(shared)
    });
    let mut stopper = shim.launching.take().expect("the watchdog has put it back").stopper;
    let launched = note_launch(&mut stopper, launched);
    (stopper, launched)
}

pub(super) fn new_watchdog(shared: SharedShim) -> io::Result<Watchdog> {
    Watchdog::new(move || {
        let Ok(mut shim) = shared.try_lock() else { return };
        let Some(mut launching) = shim.launching.take() else { return };
        if let Err(error) = launching.wait_until_over(&mut shim) {
            shim.keeper.close();
            shim.fail_to_start(launching.stopper, error);
            // SAFETY: it takes an integer. Nothing less gets rid of the thread that hangs.
            unsafe { libc::_exit(0) }
        }
        shim.launching = Some(launching);
    })
}

impl PendingLaunch {
    /// Returns once the launch is over, or with the reason for which it has been given up.
    fn wait_until_over(&mut self, shim: &mut Shim) -> Result<(), LaunchError> {
        let Self { stopper, progress } = self;
        let mut look_at = host::uptime() + SLOW;
        while !progress.is_over.load(Ordering::SeqCst) {
            if shim.poller.wait(earliest([stopper.deadline(), Some(look_at)]), []).got_sigusr1 {
                stopper.read_journal();
                // It cannot move to a copy yet, since the launch writes to the journal too.
                stopper.read_copy(shim.folder);
            }
            if progress.is_over.load(Ordering::SeqCst) {
                break;
            } else if host::uptime() >= look_at {
                stopper.note_delay(progress.delay());
                look_at = host::uptime() + SLOW * 2;
            }
            let is_displaced = stopper.journal.is_displaced(shim.folder, stopper.record.run.id);
            let given_up = match stopper.record.must_stop(host::uptime()) {
                Some((outcome, reason)) => Some(LaunchError::Final(outcome, reason)),
                None => is_displaced.then(|| LaunchError::Shortage(progress.delay())),
            };
            if let Some(error) = given_up.filter(|_| progress.decide()) {
                return Err(error);
            }
            stopper.enforce();
            shim.report_changes(stopper);
        }
        Ok(())
    }
}

fn note_launch(stopper: &mut RunStopper, launched: LaunchResult) -> LaunchResult {
    let Ok((spawned, _)) = &launched else {
        if let Ok(Some(JournalRecord { spawned: Some(_), .. })) = stopper.journal.record() {
            stopper.note(JournalEntry::NotExecuted);
            stopper.has_failed_to_execute = true;
        }
        return launched;
    };
    stopper.record.apply(JournalEntry::Spawned(spawned.clone()));
    if stopper.record.stopping.is_none() {
        stopper.note(JournalEntry::Executed);
    } else {
        // The first signal may have come before there was a process to take it.
        stopper.terminate();
    }
    launched
}

impl RunLauncher {
    fn new(shared: SharedShim, shim: &mut Shim, stopper: &RunStopper) -> Result<Self, LaunchError> {
        if let Some((outcome, reason)) = stopper.record.must_stop(host::uptime()) {
            return Err(LaunchError::Final(outcome, reason));
        }
        let of_host = |error| LaunchError::of_host(&error);
        let watchdog = shim.watchdog.take().map_or_else(|| new_watchdog(shared), Ok);
        shim.watchdog = Some(watchdog.map_err(of_host)?);
        let JournalRecord { run, limits, .. } = &stopper.record;
        Ok(Self {
            folder: shim.folder,
            spawner: shim.spawner,
            journal: stopper.journal.try_clone().map_err(of_host)?,
            pipe: Pipe { run: run.id, limit: limits.output_bytes, is_masked: false },
            output_total: shim.context.output_total,
            tag: tag_of(run),
            cgroup: RunCgroup::of(&stopper.record),
            progress: Arc::default(),
        })
    }

    fn launch(self, launch: LaunchSpec) -> LaunchResult {
        let mut prepared = prepare(launch, &self.spawner.inherited, &self.progress)?;
        if !self.progress.decide() {
            return Err(LaunchError::failed("it was stopped".into()));
        }
        let of_folder = |error| LaunchError::Shortage(self.folder.describe_error(&error));
        self.progress.begin("writing to the state folder".into());
        let (drain, output) =
            OutputDrain::create(self.folder, self.pipe, self.output_total, prepared.masker.take())
                .map_err(of_folder)?;
        let spawn = || {
            let cgroup = self
                .cgroup
                .as_ref()
                .map(|cgroup| cgroup.create().map(|procs_file| (cgroup, procs_file)))
                .transpose()?;
            let result_file =
                result_file::prepare(self.folder, self.pipe.run, prepared.account.as_ref())?;
            self.progress.begin(format!("executing {}", prepared.program.display()));
            let (journal, journal_path) = (&self.journal, &self.folder.journal(self.pipe.run));
            let files = RunFiles {
                journal,
                journal_path,
                output: &output,
                result_file: &result_file,
                cgroup,
            };
            self.spawner
                .spawn(&prepared, &files, self.tag)
                .inspect_err(|_| result_file::remove(&result_file))
        };
        match spawn() {
            Ok(spawned) => Ok((spawned, drain)),
            Err(error) => {
                drain.remove();
                self.cgroup.inspect(RunCgroup::remove);
                Err(error)
            }
        }
    }
}
