//! The keeper's loop. It has one thread, and no async runtime.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;

use rustix::event::PollFlags;
use rustix::process::{self, WaitOptions};

use super::json_socket::JsonSocket;
use super::launch_error::LaunchError;
use super::poller::{EventPoller, earliest};
use super::pool::ShimPool;
use super::protocol::{ShimTask, TaskContext};
use super::watcher::{JournalFinding, JournalWatcher};
use super::{Journal, JournalRecord, KeeperNotice, KeeperOrder, drain};
use crate::folder::{Folder, KEEPER_NAME};
use crate::host::{self, ProcessIdentity};
use crate::model::RunId;
use crate::time::Duration;

/// How long a burst of starts may hold back the notices to the daemon.
const LONGEST_BURST: Duration = Duration::seconds(1);
/// So long after the last task, the shims that are not needed are let go.
const TIDY_AFTER: Duration = Duration::milliseconds(200);

struct Keeper {
    folder: &'static Folder,
    daemon: JsonSocket,
    poller: EventPoller,
    pool: ShimPool,
    watcher: JournalWatcher,
    /// No orders are read while any is left, so there are few.
    tasks: VecDeque<ShimTask>,
    output_total: u64,
    /// This and the next two are uptimes.
    burst_ends: Option<Duration>,
    tidy_at: Option<Duration>,
    /// Set once a shim may have died that drained the output of leftovers.
    adopt_at: Option<Duration>,
    has_children: bool,
}

/// Serves the daemon on standard input, and returns when that and its runs are gone.
pub fn serve(folder: Folder) -> io::Result<()> {
    rustix::thread::set_name(KEEPER_NAME)?;
    close_inherited_descriptors()?;
    // So that the exit status of a job whose shim has died is not lost.
    process::set_child_subreaper(Some(process::getpid()))?;
    // The first call caches what it looks up, and every shim inherits that.
    ProcessIdentity::current()?;
    let folder = &*Box::leak(Box::new(folder));
    let mut keeper = Keeper {
        folder,
        daemon: JsonSocket::new(io::stdin().as_fd().try_clone_to_owned()?.into())?,
        poller: EventPoller::new()?,
        pool: ShimPool::new(folder),
        watcher: JournalWatcher::new(folder),
        tasks: VecDeque::new(),
        output_total: u64::MAX,
        burst_ends: None,
        tidy_at: Some(host::uptime()),
        adopt_at: Some(host::uptime()),
        has_children: false,
    };
    while keeper.has_work() {
        keeper.take_events();
        keeper.obey_orders();
        keeper.tidy_if_due();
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
        // The runs of an earlier keeper's shims are left to that one.
        let has_own_runs = !self.pool.is_idle() || (self.has_children && !self.watcher.is_empty());
        self.daemon.is_open() || !self.tasks.is_empty() || has_own_runs
    }

    fn take_events(&mut self) {
        let (has_tasks, is_in_burst) = (!self.tasks.is_empty(), self.burst_ends.is_some());
        let mut flags = PollFlags::empty();
        flags.set(PollFlags::IN, !has_tasks);
        flags.set(PollFlags::OUT, self.daemon.has_unsent() && !is_in_burst);
        // A burst ends with the first look that finds nothing to start.
        let go_on = if has_tasks {
            Some(self.pool.busy_until().unwrap_or_else(host::uptime))
        } else {
            is_in_burst.then(host::uptime)
        };
        let deadline = earliest([go_on, self.watcher.sweep_at, self.tidy_at, self.adopt_at]);
        let sources = [self.daemon.poll_fd(flags), self.watcher.poll_fd()];
        let ready =
            self.poller.wait(deadline, sources.into_iter().chain(self.pool.poll_fds())).ready;

        for (run, notice) in self.pool.read_reports(&ready[2..]) {
            match notice {
                Some(notice) => self.daemon.send(&(run, notice)),
                None => self.look(run),
            }
        }
        self.has_children = loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => self.reaped(pid.as_raw_pid(), status.as_raw()),
                Ok(None) => break true,
                Err(_) => break false,
            }
        };
        self.watcher.changed(ready[1]).into_iter().for_each(|run| self.look(run));
    }

    fn reaped(&mut self, pid: i32, wait_status: i32) {
        self.watcher.reaped(pid, wait_status);
        if wait_status != 0 {
            self.adopt_at.get_or_insert(host::uptime() + TIDY_AFTER);
        }
    }

    fn look(&mut self, run: RunId) {
        match self.watcher.look(run) {
            Some(JournalFinding::ForTheDaemon(notice)) => self.daemon.send(&(run, notice)),
            Some(JournalFinding::Orphan) if !self.pool.has(run) && !self.is_queued(run) => {
                self.tasks.push_back(ShimTask::Keep { run, launch: None });
            }
            _ => {}
        }
    }

    fn is_queued(&self, run: RunId) -> bool {
        self.tasks.iter().any(|task| task.run() == run)
    }

    /// The daemon's work on each notice would slow a burst of starts, so notices wait for its end.
    fn obey_orders(&mut self) {
        let orders = self.tasks.is_empty().then(|| self.daemon.receive()).flatten();
        let was_busy = !self.tasks.is_empty() || (orders.is_some() && self.daemon.is_open());
        for order in orders.into_iter().flatten() {
            match order {
                KeeperOrder::Keep { run, .. } if self.pool.has(run) || self.is_queued(run) => {}
                KeeperOrder::Keep { run, launch: None } => self.look(run),
                KeeperOrder::Keep { run, launch } => {
                    self.tasks.push_back(ShimTask::Keep { run, launch })
                }
                KeeperOrder::Reaped { pid, wait_status } => self.reaped(pid, wait_status),
                KeeperOrder::OutputTotal(bytes) => self.output_total = bytes,
            }
        }
        self.hand_out_tasks();
        let (uptime, is_busy) = (host::uptime(), was_busy || !self.tasks.is_empty());
        if !is_busy || uptime >= *self.burst_ends.get_or_insert(uptime + LONGEST_BURST) {
            self.burst_ends = None;
            self.daemon.flush();
        }
    }

    fn hand_out_tasks(&mut self) {
        while self.pool.busy_until().is_none()
            && let Some(task) = self.tasks.pop_front()
        {
            self.tidy_at = Some(host::uptime() + TIDY_AFTER);
            let context =
                TaskContext { output_total: self.output_total, open_runs: self.watcher.count() };
            match self.pool.give(&task, context) {
                Ok(dropped) => dropped.into_iter().for_each(|run| self.look(run)),
                Err(error) => {
                    let cause = LaunchError::of_host(&error).into_cause();
                    self.daemon.send(&(task.run(), KeeperNotice::Postponed { cause }));
                    if matches!(task, ShimTask::Drain(_)) {
                        self.adopt_at.get_or_insert(host::uptime() + TIDY_AFTER);
                    }
                }
            }
        }
    }

    fn tidy_if_due(&mut self) {
        let is_due = |at: &mut Duration| host::uptime() >= *at;
        if !self.daemon.is_open() {
            self.pool.dismiss_idle();
        }
        if self.tidy_at.take_if(is_due).is_some() && self.daemon.is_open() {
            self.pool.keep_one_spare();
        }
        if self.adopt_at.take_if(is_due).is_some() {
            self.adopt_pipes();
        }
    }

    /// Finds every run, and all leftovers, whose output nobody drains.
    fn adopt_pipes(&mut self) {
        for pipe in self.folder.pipes() {
            match Journal::read(self.folder, pipe.run) {
                // A shim may be launching it.
                Ok(Some(record)) if record.is_pending() => {}
                Err(_) => {}
                _ if !drain::is_unattended(self.folder, pipe) => {}
                Ok(Some(JournalRecord { ending: None, .. })) => self.look(pipe.run),
                Ok(_) => self.tasks.push_back(ShimTask::Drain(pipe)),
            }
        }
    }
}
