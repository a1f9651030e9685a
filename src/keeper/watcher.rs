//! Follows, by their journals, the runs whose shims the keeper has no socket to.
//!
//! A sweep over them all is the truth. inotify only says sooner which one to look at.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use rustix::event::PollFd;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::process::Signal;

use super::launch_error::LaunchError;
use super::poller::readable;
use super::record::{ExitRecord, JournalEntry, JournalRecord, SpawnRecord};
use super::{Journal, KeeperNotice};
use crate::folder::Folder;
use crate::host;
use crate::model::RunId;
use crate::time::Duration;

const SHORTEST_SWEEP_INTERVAL: Duration = Duration::seconds(1);
const SWEEP_INTERVAL_PER_RUN: Duration = Duration::microseconds(200);
/// How long an exit status is kept for a run that is yet to be watched.
const STATUS_KEPT: Duration = Duration::seconds(10);

pub(super) struct JournalWatcher {
    folder: &'static Folder,
    /// Each with the length of its journal at the last look.
    runs: BTreeMap<RunId, u64>,
    /// The pids of their main processes, each with the uptime at which it was spawned.
    mains: HashMap<i32, (RunId, Duration)>,
    /// Processes that were reaped lately, each with the uptime.
    exits: VecDeque<(i32, ExitRecord, Duration)>,
    inotify: Option<OwnedFd>,
    watch: Option<i32>,
    /// An uptime.
    pub sweep_at: Option<Duration>,
}

/// What a look has found.
pub(super) enum JournalFinding {
    ForTheDaemon(KeeperNotice),
    /// Its process was spawned, and no shim has it.
    Orphan,
}

impl JournalWatcher {
    pub fn new(folder: &'static Folder) -> Self {
        let (runs, mains, exits) = Default::default();
        Self { folder, runs, mains, exits, inotify: None, watch: None, sweep_at: None }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn count(&self) -> i32 {
        self.runs.len().try_into().unwrap_or(i32::MAX)
    }

    pub fn poll_fd(&self) -> Option<PollFd<'_>> {
        self.inotify.as_ref().filter(|_| !self.is_empty()).map(readable)
    }

    /// The runs whose journals have been written to, or all of them if a sweep is due.
    pub fn changed(&mut self, has_events: bool) -> Vec<RunId> {
        // Few allocations, since each shim that is forked pays for a fragmented heap.
        let (mut changed, mut buffer) = (Vec::new(), [MaybeUninit::uninit(); 4096]);
        if let Some(inotify) = self.inotify.as_ref().filter(|_| has_events) {
            let mut events = inotify::Reader::new(inotify, &mut buffer);
            while let Ok(event) = events.next() {
                let run = event.file_name().and_then(|name| name.to_str().ok()?.parse().ok());
                changed.extend(run.map(RunId).filter(|run| self.runs.contains_key(run)));
            }
        }
        if self.sweep_at.take_if(|at| host::uptime() >= *at).is_some() {
            changed.extend(self.runs.keys());
            self.mains.retain(|_, (run, _)| self.runs.contains_key(run));
            if let Some(watch) = self.watch.take_if(|_| self.runs.is_empty())
                && let Some(inotify) = &self.inotify
            {
                let _ = inotify::remove_watch(inotify, watch);
            }
        }
        changed.sort_unstable();
        changed.dedup();
        changed
    }

    /// Watches the run from now on, for as long as it has a shim or needs one.
    pub fn look(&mut self, run: RunId) -> Option<JournalFinding> {
        let known = self.runs.get(&run).copied();
        self.listen();
        let (length, is_held, record) = match self.read(run, known) {
            Ok(Some(read)) => read,
            Ok(None) => return None,
            Err(error) if error.kind() == io::ErrorKind::NotFound => (0, false, None),
            Err(error) => {
                self.runs.insert(run, 0);
                // Once, in case the run has lost its shim before it began, and must be ordered again.
                let postponed =
                    KeeperNotice::Postponed { cause: LaunchError::of_host(&error).into_cause() };
                return known.is_none().then_some(JournalFinding::ForTheDaemon(postponed));
            }
        };
        let Some(record) = record.filter(|record| record.ending.is_none()) else {
            self.runs.remove(&run);
            return Some(JournalFinding::ForTheDaemon(KeeperNotice::Changed));
        };
        self.runs.insert(run, length);
        if let Some(SpawnRecord { process, uptime, .. }) = record.spawned
            && let Some(pid) = process.local_pid()
            && self.mains.insert(pid.as_raw_pid(), (run, uptime)) != Some((run, uptime))
        {
            self.pass_on_exit(pid.as_raw_pid());
        }
        Some(match (is_held, &record.spawned) {
            (true, _) => JournalFinding::ForTheDaemon(KeeperNotice::Changed),
            (false, None) => {
                self.runs.remove(&run);
                let cause = "its shim ended before the run could begin".into();
                JournalFinding::ForTheDaemon(KeeperNotice::Postponed { cause })
            }
            // This is a copy, and the shim still has the file that was removed.
            (false, _) if record.shim().is_some_and(|shim| shim.signal(Signal::USR1).is_ok()) => {
                return None;
            }
            (false, _) => JournalFinding::Orphan,
        })
    }

    /// It may be the main process of a run whose shim has died.
    pub fn reaped(&mut self, pid: i32, wait_status: i32) {
        let uptime = host::uptime();
        while self.exits.pop_front_if(|(.., at)| uptime - *at > STATUS_KEPT).is_some() {}
        self.exits.push_back((pid, ExitRecord { wait_status, at: host::now() }, uptime));
        self.pass_on_exit(pid);
    }

    fn pass_on_exit(&self, pid: i32) {
        if let Some((run, since)) = self.mains.get(&pid).filter(|(run, _)| self.runs.contains_key(run))
            && let Some((_, exit, at)) = self.exits.iter().rfind(|(reaped, ..)| *reaped == pid)
            // An earlier one had the pid before the run did.
            && at >= since
        {
            let _ = Journal::tell(self.folder, *run, &JournalEntry::Exited(*exit));
        }
    }

    /// The journal's length, whether it is locked, and its record.
    /// None if it is still locked, and of the `known` length.
    fn read(
        &self,
        run: RunId,
        known: Option<u64>,
    ) -> io::Result<Option<(u64, bool, Option<JournalRecord>)>> {
        let mut file = File::open(self.folder.journal(run))?;
        let is_held = file.try_lock_shared().is_err();
        if is_held && known == Some(file.metadata()?.len()) {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(Some((bytes.len() as u64, is_held, JournalRecord::parse(&bytes))))
    }

    /// Renewed with each sweep, since the folder may have been made anew.
    fn listen(&mut self) {
        if self.sweep_at.is_some() {
            return;
        }
        self.sweep_at =
            Some(host::uptime() + SHORTEST_SWEEP_INTERVAL + SWEEP_INTERVAL_PER_RUN * self.count());
        let flags = CreateFlags::CLOEXEC | CreateFlags::NONBLOCK;
        self.inotify = self.inotify.take().or_else(|| inotify::init(flags).ok());
        if let Some(inotify) = &self.inotify {
            self.watch =
                inotify::add_watch(inotify, self.folder.journals_path(), WatchFlags::MODIFY).ok();
        }
    }
}
