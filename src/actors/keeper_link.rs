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

use actix::prelude::*;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{ReadHalf, WriteHalf};
use tokio::sync::{Mutex, Notify};
use tracing::{error, warn};

use super::mailbox::Mailbox;
use super::messages::ProcessMessage;
use crate::folder::{Folder, KEEPER_NAME};
use crate::host::{self, ProcStat};
use crate::keeper::KeeperOrder;
use crate::model::RunId;

/// Keeps a keeper that dies at once from being started in a tight loop.
const SHORTEST_LIFE: Duration = Duration::from_millis(200);

pub(super) struct KeeperActor {
    link: Rc<KeeperLink>,
    folder: Folder,
}

/// The actor's mailbox, which outlives both it and the keeper.
#[derive(Default)]
pub(super) struct KeeperLink {
    unsent: RefCell<VecDeque<Rc<[u8]>>>,
    has_unsent: Notify,
    subscribers: RefCell<HashMap<RunId, Mailbox<ProcessMessage>>>,
    /// The keeper's pid, or why there is none.
    keeper: RefCell<Option<Result<u32, String>>>,
    output_total: Cell<u64>,
    /// Postponed runs take this in turn, so that they try again one at a time.
    pub turns: Arc<Mutex<()>>,
    /// Those that have no journal ask the store first, one at a time too.
    pub questions: Mutex<()>,
}

/// Notices of the run come until this is dropped.
pub(super) struct RunSubscription {
    link: Rc<KeeperLink>,
    run: RunId,
    subscriber: Mailbox<ProcessMessage>,
}

impl Drop for RunSubscription {
    fn drop(&mut self) {
        let mut subscribers = self.link.subscribers.borrow_mut();
        if subscribers.get(&self.run).is_some_and(|current| current.is(&self.subscriber)) {
            subscribers.remove(&self.run);
        }
    }
}

impl KeeperActor {
    pub fn new(link: Rc<KeeperLink>, folder: Folder) -> Self {
        Self { link, folder }
    }
}

impl Actor for KeeperActor {
    type Context = Context<Self>;

    /// After a crash the old keeper has lost its socket, and goes on as if its daemon had died.
    fn started(&mut self, ctx: &mut Context<Self>) {
        ctx.spawn(self.link.clone().serve(self.folder.clone()).into_actor(self));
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

    /// Words for why the keeper has not carried out an order.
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
        self.subscribers.borrow().len().try_into().unwrap_or(u32::MAX)
    }

    /// Takes over from any earlier subscriber of the run.
    pub fn subscribe(
        self: &Rc<Self>,
        run: RunId,
        subscriber: Mailbox<ProcessMessage>,
    ) -> RunSubscription {
        self.subscribers.borrow_mut().insert(run, subscriber.clone());
        RunSubscription { link: self.clone(), run, subscriber }
    }

    async fn serve(self: Rc<Self>, folder: Folder) {
        loop {
            for subscriber in self.subscribers.borrow().values() {
                subscriber.send(ProcessMessage::KeeperReplaced);
            }
            let born = Instant::now();
            match spawn_keeper(&folder) {
                Ok((pid, socket)) => {
                    self.keeper.replace(Some(Ok(pid)));
                    self.unsent
                        .borrow_mut()
                        .push_front(line(&KeeperOrder::OutputTotal(self.output_total.get())));
                    self.exchange(socket).await;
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
        }
    }

    async fn exchange(&self, mut socket: UnixStream) {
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
            if let Some(subscriber) = self.subscribers.borrow().get(&run) {
                subscriber.send(ProcessMessage::Keeper(notice));
            }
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
    host::remove_daemon_variables(&mut command)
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
