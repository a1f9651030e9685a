//! The shims that the keeper has a socket to: a few, so that it needs no descriptor for each run.
//!
//! A shim that has finished takes the next task, since a fork costs as much as a whole short run.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, FromRawFd};
use std::os::unix::net::UnixStream;

use nix::unistd::{ForkResult, fork};
use rustix::event::{PollFd, PollFlags};

use super::json_socket::JsonSocket;
use super::protocol::{KeeperNotice, ShimReport, ShimTask, TaskContext};
use super::shim;
use super::spawn::ProcessSpawner;
use super::start_time;
use crate::folder::Folder;
use crate::host;
use crate::model::RunId;
use crate::time::Duration;

/// Past it, the shim that has been busy for longest is left to itself, and exits after its run.
const MOST_SHIMS: usize = 16;
/// So many launches may be prepared and wait for their time, whatever the number of cores.
const MOST_LAUNCHES: usize = MOST_SHIMS / 2;
/// The keeper has no descriptor above this: its sockets, and a handful more.
const HIGHEST_DESCRIPTOR: i32 = 40;
/// A launch that takes longer is waiting for something, and not using a core.
const USUAL_LAUNCH: Duration = Duration::milliseconds(10);

pub(super) struct ShimPool {
    folder: &'static Folder,
    spawner: &'static ProcessSpawner,
    cores: usize,
    /// In the order in which they got their tasks.
    shims: VecDeque<ShimConnection>,
}

struct ShimConnection {
    socket: JsonSocket,
    run: Option<RunId>,
    /// The uptime at which it is to spawn its run's process, until it has.
    spawns_at: Option<Duration>,
}

/// With no notice, no shim of the pool has the run any more, and its journal must tell.
pub(super) type RunUpdate = (RunId, Option<KeeperNotice>);

impl ShimPool {
    pub fn new(folder: &'static Folder) -> Self {
        let cores =
            rustix::thread::sched_getaffinity(None).map_or(1, |cores| cores.count() as usize);
        let spawner = Box::leak(Box::new(ProcessSpawner::new()));
        Self { folder, spawner, cores, shims: VecDeque::new() }
    }

    pub fn has(&self, run: RunId) -> bool {
        self.shims.iter().any(|shim| shim.run == Some(run))
    }

    pub fn is_idle(&self) -> bool {
        self.shims.iter().all(|shim| shim.run.is_none())
    }

    pub fn poll_fds(&self) -> impl Iterator<Item = Option<PollFd<'_>>> {
        self.shims.iter().map(|shim| {
            let out = if shim.socket.has_unsent() { PollFlags::OUT } else { PollFlags::empty() };
            shim.socket.poll_fd(PollFlags::IN | out)
        })
    }

    /// The uptime until which a task had better wait for a shim than have one forked.
    pub fn busy_until(&self) -> Option<Duration> {
        let uptime = host::uptime();
        let spawns = self.shims.iter().filter_map(|shim| shim.spawns_at);
        let launches = spawns.filter(|at| *at + USUAL_LAUNCH > uptime);
        let on_a_core = launches.clone().filter(|at| *at <= uptime).count();
        let is_busy = self.shims.iter().all(|shim| shim.run.is_some())
            && (on_a_core >= self.cores || launches.clone().count() >= MOST_LAUNCHES);
        launches.min().filter(|_| is_busy).map(|at| at + USUAL_LAUNCH)
    }

    /// Returns the run of any shim that it has let go of, to make room.
    pub fn give(&mut self, task: &ShimTask, context: TaskContext) -> io::Result<Option<RunId>> {
        let idle = self.shims.iter().rposition(|shim| shim.run.is_none());
        let mut shim =
            idle.and_then(|index| self.shims.remove(index)).map_or_else(|| self.fork(), Ok)?;
        shim.socket.send(&(task, context));
        shim.socket.flush();
        shim.run = Some(task.run());
        shim.spawns_at = Some(host::uptime() + start_time::time_until(task.not_before()));
        self.shims.push_back(shim);
        let is_crowded = self.shims.len() > MOST_SHIMS;
        // One that has all of its task. Any other finds it cut short, and its run is ordered again.
        let oldest = self.shims.iter().position(|shim| !shim.socket.has_unsent()).unwrap_or(0);
        Ok(is_crowded.then(|| self.shims.remove(oldest)?.run).flatten())
    }

    /// `ready` is for [`Self::poll_fds`].
    pub fn read_reports(&mut self, ready: &[bool]) -> Vec<RunUpdate> {
        let mut updates = Vec::new();
        for (shim, _) in self.shims.iter_mut().zip(ready).filter(|(_, is_ready)| **is_ready) {
            shim.socket.flush();
            for report in shim.socket.receive().unwrap_or_default() {
                shim.spawns_at = None;
                updates.extend(match report {
                    ShimReport::Changed => shim.run.map(|run| (run, Some(KeeperNotice::Changed))),
                    ShimReport::Done(notice) => shim.run.take().map(|run| (run, notice)),
                });
            }
            updates.extend(shim.run.filter(|_| !shim.socket.is_open()).map(|run| (run, None)));
        }
        self.shims.retain(|shim| shim.socket.is_open());
        updates
    }

    pub fn dismiss_idle(&mut self) {
        self.shims.retain(|shim| shim.run.is_some());
    }

    /// Leaves one idle shim, so that the next start waits for no fork.
    pub fn keep_one_spare(&mut self) {
        let mut has_spare = false;
        self.shims.retain(|shim| shim.run.is_some() || !std::mem::replace(&mut has_spare, true));
        if !has_spare && let Ok(spare) = self.fork() {
            self.shims.push_back(spare);
        }
    }

    fn fork(&self) -> io::Result<ShimConnection> {
        let (ours, theirs) = UnixStream::pair()?;
        let socket = JsonSocket::new(ours)?;
        // SAFETY: the keeper has one thread.
        if let ForkResult::Parent { .. } = unsafe { fork() }? {
            return Ok(ShimConnection { socket, run: None, spawns_at: None });
        }
        let serve = || {
            rustix::stdio::dup2_stdin(theirs.as_fd())?;
            // SAFETY: what owns these descriptors is never used or dropped in this process.
            let socket = unsafe {
                (3..=HIGHEST_DESCRIPTOR).for_each(|descriptor| _ = libc::close(descriptor));
                UnixStream::from_raw_fd(0)
            };
            shim::serve(socket, self.folder, self.spawner)
        };
        let served = std::panic::catch_unwind(std::panic::AssertUnwindSafe(serve));
        // SAFETY: it takes an integer. Unlike `exit`, it does not wait for a thread that hangs.
        unsafe { libc::_exit(i32::from(!matches!(served, Ok(Ok(()))))) }
    }
}
