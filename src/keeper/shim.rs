//! A shim's process: it takes one task at a time from the keeper.

use std::io;
use std::os::unix::net::UnixStream;

use rustix::event::PollFlags;
use rustix::process::{getpid, set_child_subreaper};

use super::drain::Drain;
use super::events::Events;
use super::journal::Journal;
use super::launch::{self, LaunchError};
use super::live_run::LiveRun;
use super::members::Members;
use super::protocol::{Conditions, Launch, Notice, Report, Task};
use super::record::Entry;
use super::spawn::Spawner;
use super::stopper::Stopper;
use super::usage::Meter;
use super::wire::Wire;
use super::worker::Worker;
use crate::folder::{Folder, SHIM_NAME};
use crate::host::{self, Process};
use crate::model::{Ending, RunId};
use crate::time::Duration;

/// How often an ending that a full disk refused is written again.
const WRITE_RETRY: Duration = Duration::seconds(1);
/// How long what leftovers print may go uncounted.
const LATE_OUTPUT_PAUSE: Duration = Duration::seconds(1);

pub(super) struct Shim {
    pub folder: &'static Folder,
    pub spawner: &'static Spawner,
    pub conditions: Conditions,
    pub events: Events,
    /// None while its run lasts long, so that open runs have no thread.
    pub worker: Option<Worker>,
    /// Closed once this shim is to take no other task.
    pub keeper: Wire,
}

/// Returns when the keeper has no more use for it.
pub(super) fn serve(
    socket: UnixStream,
    folder: &'static Folder,
    spawner: &'static Spawner,
) -> io::Result<()> {
    rustix::thread::set_name(SHIM_NAME)?;
    set_child_subreaper(Some(getpid()))?;
    let (events, keeper) = (Events::new()?, Wire::new(socket)?);
    let mut shim =
        Shim { folder, spawner, conditions: Conditions::default(), events, worker: None, keeper };
    while shim.keeper.is_open() {
        // Ready for the next start, which tries again if this fails.
        shim.worker = shim.worker.take().or_else(|| Worker::new().ok());
        shim.events.wait(None, [shim.keeper.poll_fd(PollFlags::IN)]);
        for (task, conditions) in shim.keeper.receive().unwrap_or_default() {
            shim.conditions = conditions;
            match task {
                Task::Keep { run, launch } => shim.keep(run, launch),
                Task::Drain(pipe) => shim.drain_leftovers(Drain::adopt(&shim, pipe).ok()),
            }
        }
    }
    Ok(())
}

impl Shim {
    pub fn pass_on_news(&mut self, stopper: &mut Stopper) {
        if std::mem::take(&mut stopper.has_news) {
            self.report(&Report::Changed);
        }
    }

    fn report(&mut self, report: &Report) {
        self.keeper.send(report);
        self.keeper.flush();
    }

    fn keep(&mut self, run: RunId, launch: Option<Box<Launch>>) {
        let (mut stopper, length) = match self.claim(run) {
            Ok(Some(claimed)) if claimed.0.record.ending.is_none() => claimed,
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return self.postpone(self.folder.trouble(&error));
            }
            _ => return self.report(&Report::Done(None)),
        };
        let mut live = match (stopper.record.spawned.clone(), launch) {
            (Some(began), _) => LiveRun::adopt(stopper, began, self),
            (None, Some(launch)) => match launch::start(self, &mut stopper, *launch) {
                Ok((began, drain)) => LiveRun::of_child(stopper, began, drain, self),
                Err(LaunchError::Shortage(cause)) => {
                    // A copy of the journal may say that a process was spawned, and wait for this shim.
                    if stopper.journal.is_displaced(self.folder, run) {
                        self.keeper.close();
                    }
                    stopper.journal.roll_back(length);
                    drop(stopper);
                    return self.postpone(cause);
                }
                Err(LaunchError::Final(outcome, reason)) => {
                    let ending = Ending::new(outcome, host::now(), host::now()).because(reason);
                    self.write_end(&mut stopper, ending);
                    return self.report(&Report::Done(Some(Notice::Changed)));
                }
            },
            (None, None) => return self.report(&Report::Done(None)),
        };
        let ending = live.run_until_end(self);
        let LiveRun { mut stopper, drain, .. } = live;
        self.write_end(&mut stopper, ending);
        // Its leftovers would be taken for the next run's processes.
        let has_leftovers = matches!(stopper.members, Members::Own { are_gone: false, .. });
        drop(stopper);
        if has_leftovers || drain.as_ref().is_some_and(Drain::is_open) {
            self.drain_leftovers(drain);
        } else {
            self.report(&Report::Done(Some(Notice::Changed)));
            drain.into_iter().for_each(Drain::leave_for_reuse);
        }
    }

    /// With the length that its journal had. None if another process holds the run.
    fn claim(&self, run: RunId) -> io::Result<Option<(Stopper, u64)>> {
        let Some(journal) = Journal::claim(self.folder, run)? else { return Ok(None) };
        let length = journal.length()?;
        // Written before reading, so that a request to cancel is either read or signalled.
        let noted = journal.append(&Entry::Kept { keeper: Process::current()? });
        let Some(record) = journal.record()? else { return Ok(None) };
        if record.spawned.is_none() {
            noted?;
        }
        Ok(Some((
            Stopper { journal, record, members: Members::own(None), has_news: false },
            length,
        )))
    }

    fn postpone(&mut self, cause: String) {
        self.report(&Report::Done(Some(Notice::Postponed { cause })));
    }

    fn write_end(&mut self, Stopper { journal, record, .. }: &mut Stopper, ending: Ending) {
        let ended = Entry::Ended(ending);
        loop {
            // Asked first, since the daemon removes a journal that has its end.
            let is_displaced =
                record.spawned.is_some() && journal.is_displaced(self.folder, record.run.id);
            let written = journal.append(&ended);
            if is_displaced {
                let _ = journal.put_back(self.folder, &record.run);
            }
            if written.is_ok() {
                return journal.release();
            }
            self.events.wait(Some(host::uptime() + WRITE_RETRY), []);
        }
    }

    /// For as long as any process holds the FIFO.
    fn drain_leftovers(&mut self, drain: Option<Drain>) {
        self.keeper.close();
        self.worker = None;
        let Some(mut drain) = drain else { return };
        let (mut count_at, mut leftovers) = (None, Members::own(None));
        drain.close_file();
        let before = drain.received;
        // A FIFO that has had no writer since it was adopted would never wake the loop.
        drain.pull();
        while drain.is_open() {
            leftovers.reap(&mut Meter::new(0));
            if self.events.wait(count_at, [drain.poll_fd()]).ready[0] && drain.pull() {
                count_at.get_or_insert(host::uptime() + LATE_OUTPUT_PAUSE);
            }
            if count_at.take_if(|at| host::uptime() >= *at).is_some() {
                drain.close_file();
                self.folder.ring_nodes(None);
            }
        }
        if drain.received == before {
            drain.remove();
        } else {
            drain.leave_to_be_counted();
            self.folder.ring_nodes(None);
        }
    }
}
