//! A worker thread's end of the socket to its guard.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use super::serve::PROCESS_NAME;
use super::{CommandSetup, GuardConfig, GuardRequest, StderrMode, send};
use crate::host;
use crate::queue::worker::{AttemptOutcome, WorkerPresence};
use crate::queue::{Item, lease};

/// How soon the guard hears that the lease was renewed or revoked.
const RELAY_INTERVAL: Duration = Duration::from_millis(50);

pub struct GuardHandle<'a> {
    setup: &'a CommandSetup,
    grace: Duration,
    presence: Arc<UnixDatagram>,
    /// Started for the first item, and again after one that was interrupted.
    process: Option<GuardProcess>,
}

struct GuardProcess {
    child: Child,
    socket: BufReader<UnixStream>,
}

impl<'a> GuardHandle<'a> {
    pub fn new(setup: &'a CommandSetup, lease: Duration, presence: &WorkerPresence) -> Self {
        Self { setup, grace: lease::grace(lease), presence: presence.socket.clone(), process: None }
    }

    /// Returns only when the item's command has ended.
    pub fn run(&mut self, item: &Item) -> AttemptOutcome {
        self.process.take_if(|idle| !matches!(idle.child.try_wait(), Ok(None)));
        let mut process = match self.process.take().map_or_else(|| self.start(), Ok) {
            Ok(process) => process,
            Err(error) => {
                return AttemptOutcome::Unable(format!("cannot start a process: {error}"));
            }
        };
        let Ok(outcome) = process.execute(item) else { return AttemptOutcome::Interrupted };
        self.process = Some(process);
        outcome
    }

    fn start(&self) -> io::Result<GuardProcess> {
        let CommandSetup { withheld, stderr, .. } = self.setup;
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(RELAY_INTERVAL))?;
        // This path works even after the binary on disk has been replaced.
        let mut command = Command::new("/proc/self/exe");
        host::remove_daemon_variables(&mut command)
            .arg0(OsStr::from_bytes(PROCESS_NAME.to_bytes()))
            .arg("guard")
            .stdin(OwnedFd::from(theirs))
            .stdout(OwnedFd::from(self.presence.try_clone()?))
            .stderr(match stderr {
                StderrMode::Shown(target) => target.try_clone()?.into(),
                StderrMode::Kept => Stdio::null(),
            });
        let process = GuardProcess { child: command.spawn()?, socket: BufReader::new(ours) };
        let keeps_stderr = matches!(stderr, StderrMode::Kept);
        let config = GuardConfig {
            command: self.setup.command.clone(),
            withheld: withheld.clone(),
            keeps_stderr,
            grace: self.grace,
        };
        send(process.socket.get_ref(), &config)?;
        Ok(process)
    }
}

impl GuardProcess {
    /// An error means that the guard has ended.
    fn execute(&mut self, item: &Item) -> io::Result<AttemptOutcome> {
        let mut deadline = item.lease.deadline();
        let request =
            GuardRequest::Run { item: item.text.clone(), attempt: item.attempt, deadline };
        send(self.socket.get_ref(), &request)?;
        let mut line = Vec::new();
        loop {
            match self.socket.read_until(b'\n', &mut line) {
                Ok(_) => return Ok(serde_json::from_slice(&line)?),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
            let latest = item.lease.deadline();
            if std::mem::replace(&mut deadline, latest) != latest {
                send(self.socket.get_ref(), &GuardRequest::MoveDeadline(latest))?;
            }
        }
    }
}

impl Drop for GuardHandle<'_> {
    fn drop(&mut self) {
        if let Some(process) = &self.process {
            let _ = send(process.socket.get_ref(), &GuardRequest::Leave);
        }
    }
}

impl Drop for GuardProcess {
    fn drop(&mut self) {
        let _ = self.socket.get_ref().shutdown(std::net::Shutdown::Both);
        // In the daemon, which reaps all its children, this may find the guard gone already.
        let _ = self.child.wait();
    }
}
