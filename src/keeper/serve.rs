//! The keeper's loop.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, WaitOptions};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};
use signal_hook::consts::{SIGCHLD, SIGUSR1};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

use super::drain::Drain;
use super::journal::{Began, Entry, Journal, Record};
use super::spawn::Spawner;
use super::ward::Ward;
use super::wire::Wire;
use super::{Launch, Notice, Obstacle, Order, result_file};
use crate::folder::{Folder, KEEPER_NAME};
use crate::host::{self, Process};
use crate::model::{Ending, Outcome, RunId};
use crate::time::Duration;

/// How often an ending that a full disk refused is written again.
const WRITE_RETRY: Duration = Duration::seconds(1);
const LONGEST_BURST: Duration = Duration::seconds(1);

struct Keeper {
    folder: Folder,
    process: Process,
    spawner: Spawner,
    wire: Wire,
    /// Unlike a timeout of `poll`, it counts the time that the host was suspended.
    timer: OwnedFd,
    signals: SignalDelivery<UnixStream, SignalOnly>,
    wards: BTreeMap<RunId, Ward>,
    drains: BTreeMap<RunId, Drain>,
    unwritten: BTreeMap<RunId, (Journal, Entry)>,
    /// Removed when no start or notice has to wait for it.
    spent_pipes: Vec<PathBuf>,
    burst_ends: Option<Duration>,
}

/// Serves the daemon on standard input, and returns when it and all jobs and output are gone.
pub fn serve(folder: Folder) -> io::Result<()> {
    rustix::thread::set_name(KEEPER_NAME)?;
    close_inherited_descriptors()?;
    // So that the rest of a stopped group is reaped here, whatever the host's init does.
    process::set_child_subreaper(Some(process::getpid()))?;
    let (read, write) = UnixStream::pair()?;
    let mut keeper = Keeper {
        folder,
        process: Process::current()?,
        spawner: Spawner::new()?,
        wire: Wire::new(io::stdin().as_fd().try_clone_to_owned()?.into())?,
        timer: timerfd_create(TimerfdClockId::Boottime, TimerfdFlags::CLOEXEC)?,
        signals: SignalDelivery::with_pipe(read, write, SignalOnly, [SIGCHLD, SIGUSR1])?,
        wards: BTreeMap::new(),
        drains: BTreeMap::new(),
        unwritten: BTreeMap::new(),
        spent_pipes: Vec::new(),
        burst_ends: None,
    };
    keeper.adopt_orphans();
    keeper.remove_spent_pipes();
    while keeper.has_work() {
        keeper.wait_for_events();
        keeper.take_signals();
        keeper.end_what_is_over();
        keeper.obey_orders();
    }
    Ok(())
}

/// Whoever started the daemon may have left some open, such as a lock or a pipe.
fn close_inherited_descriptors() -> io::Result<()> {
    let names = std::fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
    let open: Vec<i32> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        // SAFETY: nothing in this process owns a descriptor yet. The listing's own is closed.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}

impl Keeper {
    fn has_work(&self) -> bool {
        self.wire.is_open() || self.wards.len() + self.drains.len() + self.unwritten.len() > 0
    }

    fn adopt_orphans(&mut self) {
        for run in self.folder.journals() {
            self.keep(run, None);
        }
        for (run, limit) in self.folder.pipes() {
            // That of a run which is not over goes with its journal, and may be in the making.
            if !matches!(Journal::read(&self.folder, run), Ok(Some(Record { ending: None, .. }))) {
                self.adopt_drain(run, limit);
            }
        }
    }

    fn remove_spent_pipes(&mut self) {
        for path in self.spent_pipes.drain(..) {
            let _ = std::fs::remove_file(path);
        }
    }

    fn wait_for_events(&mut self) {
        let retry = (!self.unwritten.is_empty()).then(|| host::uptime() + WRITE_RETRY);
        let deadline = self.wards.values().filter_map(Ward::deadline).chain(retry).min();
        let it_value =
            deadline.and_then(|deadline| Timespec::try_from(deadline.to_std().ok()?).ok());
        let setting =
            Itimerspec { it_interval: Timespec::default(), it_value: it_value.unwrap_or_default() };
        let _ = timerfd_settime(&self.timer, TimerfdTimerFlags::ABSTIME, &setting);

        let drains = self.drains.iter().map(|(run, drain)| (*run, drain.as_fd()));
        let adopted = self.wards.iter().filter_map(|(run, ward)| Some((*run, ward.pidfd()?)));
        let watch = |(run, fd)| (run, PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let (runs, mut fds): (Vec<_>, Vec<_>) = drains.chain(adopted).map(watch).unzip();
        fds.push(PollFd::new(self.signals.get_read(), PollFlags::IN));
        fds.push(PollFd::new(&self.timer, PollFlags::IN));
        fds.extend(self.wire.poll_fd());
        // An interruption is just another event. A burst ends with the first look that finds no order.
        let _ = poll(&mut fds, self.burst_ends.map(|_| Timespec::default()).as_ref());

        let stirred: Vec<_> = fds.iter().map(|fd| !fd.revents().is_empty()).collect();
        let drain_count = self.drains.len();
        for (index, run) in runs.into_iter().enumerate().filter(|(index, _)| stirred[*index]) {
            if index < drain_count {
                self.pull(run);
            } else if let Some(ward) = self.wards.get_mut(&run) {
                ward.vanished();
            }
        }
    }

    fn take_signals(&mut self) {
        for signal in self.signals.pending() {
            if signal == SIGUSR1 {
                self.wards.values_mut().for_each(Ward::heed_cancel);
            }
        }
        while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
            self.reaped(pid.as_raw_pid(), status.as_raw());
        }
    }

    fn reaped(&mut self, pid: i32, wait_status: i32) {
        let _ =
            self.wards.values_mut().any(|ward| ward.reaped(pid, ExitStatus::from_raw(wait_status)));
    }

    fn end_what_is_over(&mut self) {
        let uptime = host::uptime();
        let wards = self.wards.iter_mut();
        let over: Vec<_> =
            wards.filter_map(|(run, ward)| ward.is_over(uptime).then_some(*run)).collect();
        for run in over {
            self.pull(run);
            let Some(ward) = self.wards.remove(&run) else { continue };
            let ended = Entry::Ended(ward.ending(&self.folder));
            self.unwritten.insert(run, (ward.journal, ended));
        }
        let written =
            self.unwritten.extract_if(.., |_, (journal, ended)| journal.append(ended).is_ok());
        for (run, (journal, _)) in written {
            journal.release();
            self.wire.send(Notice::Changed(run));
        }
    }

    fn pull(&mut self, run: RunId) {
        let Some(drain) = self.drains.get_mut(&run) else { return };
        let is_open = drain.pull();
        if let Some(ward) = self.wards.get_mut(&run) {
            ward.output_loss = ward.output_loss.take().or(drain.loss.take());
            if !is_open {
                ward.output_closed();
            }
        }
        if !is_open {
            self.spent_pipes.extend(self.drains.remove(&run).map(Drain::close));
        }
    }

    /// The daemon's work on each notice would slow a burst of starts, so notices wait for its end.
    fn obey_orders(&mut self) {
        let orders = self.wire.receive();
        let is_busy = orders.is_some() && self.wire.is_open();
        if let Some(orders) = orders {
            for order in orders {
                self.obey(order);
            }
            self.end_what_is_over();
        }
        let uptime = host::uptime();
        if !is_busy || uptime >= *self.burst_ends.get_or_insert(uptime + LONGEST_BURST) {
            self.burst_ends = None;
            self.wire.flush();
            self.remove_spent_pipes();
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Keep { run, launch } => {
                let notice = self.keep(run, launch.map(|launch| *launch));
                self.wire.send(notice);
            }
            Order::Reaped { pid, wait_status } => self.reaped(pid, wait_status),
        }
    }

    fn keep(&mut self, run: RunId, launch: Option<Result<Launch, Obstacle>>) -> Notice {
        if self.wards.contains_key(&run) || self.unwritten.contains_key(&run) {
            return Notice::Changed(run);
        }
        let Ok(Some(journal)) = Journal::claim(&self.folder, run) else {
            return Notice::HeldElsewhere(run);
        };
        // Written before reading, so that a request to cancel is either read or signalled.
        let _ = journal.append(&Entry::Kept { keeper: self.process });
        let Ok(Some(record)) = journal.record() else { return Notice::HeldElsewhere(run) };
        match (&record, launch) {
            (Record { ending: Some(_), .. }, _) | (Record { began: None, .. }, None) => {}
            (Record { began: Some(began), limits, .. }, _) => {
                let (began, limit) = (began.clone(), limits.output_bytes);
                let mut ward = Ward::adopt(journal, record, began);
                ward.heed_cancel();
                self.wards.insert(run, ward);
                self.adopt_drain(run, limit);
            }
            (_, Some(launch)) => match self.start(&journal, &record, launch) {
                Ok(began) => drop(self.wards.insert(run, Ward::of_child(journal, record, began))),
                Err(Obstacle { outcome, reason }) => {
                    let ending = Ending::new(outcome, host::now(), host::now()).because(reason);
                    self.unwritten.insert(run, (journal, Entry::Ended(ending)));
                    // Written now, or the daemon would read a beginning without this end.
                    self.end_what_is_over();
                }
            },
        }
        Notice::Changed(run)
    }

    fn start(
        &mut self,
        journal: &Journal,
        record: &Record,
        launch: Result<Launch, Obstacle>,
    ) -> Result<Began, Obstacle> {
        if let Some(reason) = record.cancel_asked.clone() {
            return Err(Obstacle { outcome: Outcome::Cancelled, reason });
        }
        if record.run.deadline.is_some_and(|deadline| host::uptime() >= deadline.timeout) {
            let reason = "its timeout passed before it could begin".into();
            return Err(Obstacle { outcome: Outcome::TimedOut, reason });
        }
        let (launch, run) = (launch?, record.run.id);
        let failed = |error| Obstacle::failed(format!("cannot prepare its files: {error}"));
        let (drain, output) =
            Drain::create(&self.folder, run, record.limits.output_bytes).map_err(failed)?;
        self.drains.insert(run, drain);
        let result_file =
            result_file::prepare(&self.folder, run, launch.account.as_ref()).map_err(failed)?;
        self.spawner
            .spawn(&launch, journal, &output, &result_file)
            .inspect_err(|_| result_file::remove(&result_file))
    }

    fn adopt_drain(&mut self, run: RunId, limit: u64) {
        match Drain::adopt(&self.folder, run, limit) {
            Ok(drain) => {
                self.drains.insert(run, drain);
                // A FIFO that has no writer by now would never wake the loop.
                self.pull(run);
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.wards.get_mut(&run).into_iter().for_each(Ward::output_closed);
            }
            Err(_) => {}
        }
    }
}
