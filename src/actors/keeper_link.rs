//! The daemon's end of the line to its keeper, which is started again whenever it dies.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{Message, Recipient};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{ReadHalf, WriteHalf};
use tokio::sync::{Mutex, Notify};
use tracing::{error, warn};

use crate::folder::{Folder, KEEPER_NAME};
use crate::host::{self, ProcStat};
use crate::keeper::{KeeperNotice, KeeperOrder};
use crate::model::RunId;

/// Keeps a keeper that dies at once from being started in a tight loop.
const SHORTEST_LIFE: Duration = Duration::from_millis(200);

#[derive(Message)]
#[rtype("()")]
pub(super) enum KeeperNews {
    Notice(KeeperNotice),
    /// A new keeper has started, which has had none of the earlier orders.
    Replaced,
}

#[derive(Default)]
pub(super) struct KeeperLink {
    unsent: RefCell<VecDeque<Rc<[u8]>>>,
    has_unsent: Notify,
    watchers: RefCell<HashMap<RunId, Recipient<KeeperNews>>>,
    /// The keeper's pid, or why there is none.
    keeper: RefCell<Option<Result<u32, String>>>,
    output_total: Cell<u64>,
    /// For the runs that were postponed.
    pub turns: Arc<Mutex<()>>,
}

/// News of a run comes until this is dropped.
pub(super) struct Watch {
    link: Rc<KeeperLink>,
    run: RunId,
    watcher: Recipient<KeeperNews>,
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut watchers = self.link.watchers.borrow_mut();
        if watchers.get(&self.run) == Some(&self.watcher) {
            watchers.remove(&self.run);
        }
    }
}

impl KeeperLink {
    pub fn send(&self, order: &KeeperOrder) {
        self.unsent.borrow_mut().push_back(line(order));
        self.has_unsent.notify_one();
    }

    pub fn set_output_total(&self, bytes: u64) {
        if self.output_total.replace(bytes) != bytes {
            self.send(&KeeperOrder::OutputTotal(bytes));
        }
    }

    /// For when it does not do as it is told.
    pub fn condition(&self) -> String {
        let hindered = |pid: u32| {
            let keeper = ProcStat::read(pid.cast_signed()).ok()?;
            Some(format!("the keeper, {keeper}, {}", keeper.hindrance()?))
        };
        match self.keeper.borrow().clone() {
            Some(Err(cause)) => cause,
            pid => pid
                .and_then(Result::ok)
                .and_then(hindered)
                .unwrap_or("the keeper does not answer".into()),
        }
    }

    pub fn open_runs(&self) -> u32 {
        self.watchers.borrow().len().try_into().unwrap_or(u32::MAX)
    }

    /// Takes over from any earlier watcher of the run.
    pub fn watch(self: &Rc<Self>, run: RunId, watcher: Recipient<KeeperNews>) -> Watch {
        self.watchers.borrow_mut().insert(run, watcher.clone());
        Watch { link: self.clone(), run, watcher }
    }

    pub async fn serve(self: Rc<Self>, folder: Folder) {
        loop {
            let born = Instant::now();
            match spawn_keeper(&folder) {
                Ok((pid, socket)) => {
                    self.keeper.replace(Some(Ok(pid)));
                    self.unsent
                        .borrow_mut()
                        .push_front(line(&KeeperOrder::OutputTotal(self.output_total.get())));
                    self.converse(socket).await;
                    warn!(
                        event = "keeper.lost",
                        pid, "the keeper died, and a new one takes its place"
                    );
                }
                Err(cause) => {
                    let cause = format!("cannot start a keeper: {cause}");
                    // The runs that it holds up are alerted, with this as their cause.
                    if !matches!(self.keeper.replace(Some(Err(cause.clone()))), Some(Err(_))) {
                        error!(event = "keeper.failed", critical = true, lasting = true, "{cause}");
                    }
                    // The runs give their orders again, and would fill the queue.
                    self.unsent.take();
                }
            }
            tokio::time::sleep_until((born + SHORTEST_LIFE).into()).await;
            self.watchers
                .borrow()
                .values()
                .for_each(|watcher| watcher.do_send(KeeperNews::Replaced));
        }
    }

    async fn converse(&self, mut socket: UnixStream) {
        let (notices, orders) = socket.split();
        tokio::select! {
            () = self.take_notices(notices) => {}
            () = self.give_orders(orders) => {}
        }
    }

    async fn take_notices(&self, socket: ReadHalf<'_>) {
        let mut lines = BufReader::new(socket).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            let Ok((run, notice)) = serde_json::from_str::<(RunId, _)>(&line) else { continue };
            self.watchers
                .borrow()
                .get(&run)
                .inspect(|watcher| watcher.do_send(KeeperNews::Notice(notice)));
        }
    }

    /// An order leaves the queue only once written, so the next keeper gets one that was not.
    async fn give_orders(&self, mut socket: WriteHalf<'_>) {
        loop {
            let next = self.unsent.borrow().front().cloned();
            match next {
                None => self.has_unsent.notified().await,
                Some(line) if socket.write_all(&line).await.is_err() => return,
                Some(_) => drop(self.unsent.borrow_mut().pop_front()),
            }
        }
    }
}

fn line(order: &KeeperOrder) -> Rc<[u8]> {
    // Only a path that is not UTF-8 could fail, and the settings refuse those.
    (serde_json::to_string(order).unwrap_or_default() + "\n").into_bytes().into()
}

/// The daemon reaps it on SIGCHLD, as it does all its children.
fn spawn_keeper(folder: &Folder) -> io::Result<(u32, UnixStream)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    // This path works even after the binary on disk has been replaced.
    let mut command = Command::new("/proc/self/exe");
    host::withhold_secrets(&mut command)
        .arg0(OsStr::from_bytes(KEEPER_NAME.to_bytes()))
        .arg(folder.path())
        .current_dir("/")
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    // SAFETY: `detach` makes only system calls that are safe between fork and exec.
    unsafe { command.pre_exec(detach) };
    let pid = command.spawn()?.id();
    ours.set_nonblocking(true)?;
    Ok((pid, UnixStream::from_std(ours)?))
}

/// Done before exec, so that there is no moment at which a signal for the daemon ends the keeper.
fn detach() -> io::Result<()> {
    rustix::process::setsid()?;
    for signal in
        [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2]
    {
        // SAFETY: this installs no handler.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    Ok(())
}
