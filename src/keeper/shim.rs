//! A shim's process: it takes one task at a time from the keeper.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::event::PollFlags;
use rustix::process::{getpid, set_child_subreaper};

use super::drain::OutputDrain;
use super::journal::Journal;
use super::json_socket::JsonSocket;
use super::launch::{self, PendingLaunch};
use super::launch_error::LaunchError;
use super::live_run::LiveRun;
use super::poller::EventPoller;
use super::processes::RunProcesses;
use super::protocol::{KeeperNotice, LaunchSpec, ShimReport, ShimTask, TaskContext};
use super::record::JournalEntry;
use super::spawn::ProcessSpawner;
use super::start_time;
use super::stopper::RunStopper;
use super::usage::UsageMeter;
use super::watchdog::Watchdog;
use crate::folder::{Folder, SHIM_NAME};
use crate::host::{self, ProcessIdentity};
use crate::model::{Ending, RunId};
use crate::time::Duration;

/// How often an ending that a full disk refused is written again.
const WRITE_RETRY: Duration = Duration::seconds(1);
/// How long what leftovers print may go uncounted.
const LATE_OUTPUT_PAUSE: Duration = Duration::seconds(1);

pub(super) struct Shim {
    pub folder: &'static Folder,
    pub spawner: &'static ProcessSpawner,
    pub context: TaskContext,
    pub poller: EventPoller,
    /// Dropped once a run proves long, so that open runs cost no second thread.
    pub watchdog: Option<Watchdog>,
    pub launching: Option<PendingLaunch>,
    /// Closed once this shim is to take no other task.
    pub keeper: JsonSocket,
}

/// The main thread has it locked, except while it launches a run.
pub(super) type SharedShim = &'static Mutex<Shim>;

pub(super) fn lock(shared: SharedShim) -> MutexGuard<'static, Shim> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns when the keeper has no more use for it.
pub(super) fn serve(
    socket: UnixStream,
    folder: &'static Folder,
    spawner: &'static ProcessSpawner,
) -> io::Result<()> {
    rustix::thread::set_name(SHIM_NAME)?;
    set_child_subreaper(Some(getpid()))?;
    let (poller, keeper) = (EventPoller::new()?, JsonSocket::new(socket)?);
    let (context, watchdog, launching) = Default::default();
    let shim = Shim { folder, spawner, context, poller, watchdog, launching, keeper };
    let shared = &*Box::leak(Box::new(Mutex::new(shim)));
    while let Some(tasks) = await_tasks(shared) {
        for (task, context) in tasks {
            lock(shared).context = context;
            match task {
                ShimTask::Keep { run, launch } => keep(shared, run, launch),
                ShimTask::Drain(pipe) => {
                    let mut shim = lock(shared);
                    let drain = OutputDrain::adopt(&shim, pipe).ok();
                    shim.drain_leftovers(drain);
                }
            }
        }
    }
    Ok(())
}

/// None once it is to take no more.
fn await_tasks(shared: SharedShim) -> Option<Vec<(ShimTask, TaskContext)>> {
    let Shim { poller, watchdog, keeper, .. } = &mut *lock(shared);
    let socket = keeper.poll_fd(PollFlags::IN)?;
    // Ready for the next start, which tries again if this fails.
    *watchdog = watchdog.take().or_else(|| launch::new_watchdog(shared).ok());
    poller.wait(None, [Some(socket)]);
    Some(keeper.receive().unwrap_or_default())
}

fn keep(shared: SharedShim, run: RunId, launch: Option<Box<LaunchSpec>>) {
    let mut shim = lock(shared);
    let stopper = match shim.claim(run) {
        Ok(Some(stopper)) if stopper.record.ending.is_none() => stopper,
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            let cause = shim.folder.describe_error(&error);
            return shim.postpone(cause);
        }
        _ => return shim.report(&ShimReport::Done(None)),
    };
    let live = match (stopper.record.spawned.clone(), launch) {
        (Some(spawned), _) => LiveRun::adopt(stopper, spawned, &mut shim),
        (None, Some(launch)) => {
            drop(shim);
            let not_before = launch.not_before;
            let (stopper, launched) = launch::start(shared, stopper, *launch);
            shim = lock(shared);
            match launched {
                Ok((spawned, drain)) => LiveRun::of_child(stopper, spawned, drain, &shim),
                Err(error) => {
                    if matches!(error, LaunchError::Final(..)) {
                        // Or the run would be recorded as starting before it was due.
                        start_time::wait_until(not_before);
                    }
                    return shim.fail_to_start(stopper, error);
                }
            }
        }
        (None, None) => return shim.report(&ShimReport::Done(None)),
    };
    shim.follow(live);
}

impl Shim {
    pub fn report_changes(&mut self, stopper: &mut RunStopper) {
        if std::mem::take(&mut stopper.has_changed) {
            self.report(&ShimReport::Changed);
        }
    }

    fn report(&mut self, report: &ShimReport) {
        self.keeper.send(report);
        self.keeper.flush();
    }

    pub fn fail_to_start(&mut self, mut stopper: RunStopper, error: LaunchError) {
        match error {
            LaunchError::Shortage(cause) => {
                // A copy of the journal may say that a process was spawned, and wait for this shim.
                if stopper.journal.is_displaced(self.folder, stopper.record.run.id) {
                    self.keeper.close();
                }
                stopper.journal.roll_back(stopper.claimed_length);
                drop(stopper);
                self.postpone(cause);
            }
            LaunchError::Final(outcome, reason) => {
                let ending = Ending::new(outcome, host::now(), host::now()).because(reason);
                self.write_end(&mut stopper, ending);
                self.report(&ShimReport::Done(Some(KeeperNotice::Changed)));
            }
        }
    }

    fn follow(&mut self, mut live: LiveRun) {
        let ending = live.run_until_end(self);
        let LiveRun { mut stopper, drain, .. } = live;
        self.write_end(&mut stopper, ending);
        // Its leftovers would be taken for the next run's processes.
        let has_leftovers = matches!(stopper.processes, RunProcesses::Own { are_gone: false, .. });
        drop(stopper);
        if has_leftovers || drain.as_ref().is_some_and(OutputDrain::is_open) {
            self.drain_leftovers(drain);
        } else {
            self.report(&ShimReport::Done(Some(KeeperNotice::Changed)));
            drain.into_iter().for_each(OutputDrain::leave_for_reuse);
        }
    }

    /// None if another process holds the run.
    fn claim(&self, run: RunId) -> io::Result<Option<RunStopper>> {
        let Some(journal) = Journal::claim(self.folder, run)? else { return Ok(None) };
        let claimed_length = journal.length()?;
        // Written before reading, so that a request to cancel is either read or signalled.
        let noted = journal.append(&JournalEntry::Kept { keeper: ProcessIdentity::current()? });
        let Some(record) = journal.record()? else { return Ok(None) };
        if record.spawned.is_none() {
            noted?;
        }
        let processes = RunProcesses::own(None);
        Ok(Some(RunStopper {
            journal,
            claimed_length,
            record,
            processes,
            has_changed: false,
            has_failed_to_execute: false,
        }))
    }

    fn postpone(&mut self, cause: String) {
        self.report(&ShimReport::Done(Some(KeeperNotice::Postponed { cause })));
    }

    fn write_end(&mut self, stopper: &mut RunStopper, ending: Ending) {
        let RunStopper { journal, record, has_failed_to_execute, .. } = stopper;
        let had_process = record.spawned.is_some() || *has_failed_to_execute;
        let ended = JournalEntry::Ended(ending);
        loop {
            // Asked first, since the daemon removes a journal that has its end.
            let is_displaced = had_process && journal.is_displaced(self.folder, record.run.id);
            let written = journal.append(&ended);
            // With neither a process nor an end, the copy would let another shim begin the run.
            if is_displaced && (written.is_ok() || record.spawned.is_some()) {
                let _ = journal.put_back(self.folder, &record.run);
            }
            if written.is_ok() {
                return journal.release();
            }
            self.poller.wait(Some(host::uptime() + WRITE_RETRY), []);
        }
    }

    /// For as long as any process holds the FIFO.
    fn drain_leftovers(&mut self, drain: Option<OutputDrain>) {
        self.keeper.close();
        self.watchdog = None;
        let Some(mut drain) = drain else { return };
        let (mut count_at, mut leftovers) = (None, RunProcesses::own(None));
        drain.close_file();
        let before = drain.received;
        // A FIFO that has had no writer since it was adopted would never wake the loop.
        drain.pull();
        while drain.is_open() {
            leftovers.reap(&mut UsageMeter::new(0));
            if self.poller.wait(count_at, [drain.poll_fd()]).ready[0] && drain.pull() {
                count_at.get_or_insert(host::uptime() + LATE_OUTPUT_PAUSE);
            }
            if count_at.take_if(|at| host::uptime() >= *at).is_some() {
                drain.close_file();
                self.folder.wake_nodes(None);
            }
        }
        if drain.received == before {
            drain.remove();
        } else {
            drain.leave_to_be_counted();
            self.folder.wake_nodes(None);
        }
    }
}
