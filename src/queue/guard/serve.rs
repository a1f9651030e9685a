//! The guard's process. It has one thread, and runs one command at a time.

use std::ffi::CStr;
use std::io::{self, BufRead, BufReader};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

use nix::sys::signal::{SigSet, Signal};
use rustix::process::{getpid, set_child_subreaper, setsid};
use serde::de::DeserializeOwned;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::dead_man_switch::DeadManSwitch;
use super::execute::execute;
use super::{GuardConfig, GuardRequest, send, sweep};
use crate::secrets::{SecretMasker, SecretRules};

pub(super) const PROCESS_NAME: &CStr = c"lancio-guard";

pub(super) struct GuardServer {
    pub config: GuardConfig,
    pub socket: BufReader<UnixStream>,
    pub switch: DeadManSwitch,
    /// Readable once a child has changed.
    pub exits: UnixStream,
    /// For the commands' errors.
    pub masker: Option<SecretMasker>,
}

/// Serves the worker on standard input, until that leaves or a command has to be ended.
pub fn serve() -> io::Result<()> {
    rustix::thread::set_name(PROCESS_NAME)?;
    // Ctrl-C and Ctrl-Z are for the worker, which decides what becomes of the commands.
    setsid()?;
    // So that no process of a command can get out from under the guard.
    set_child_subreaper(Some(getpid()))?;
    for signal in [SIGTERM, SIGINT, SIGHUP, SIGQUIT] {
        // Caught rather than ignored, which the commands would inherit.
        signal_hook::flag::register(signal, Arc::default())?;
    }
    let mut socket = BufReader::new(io::stdin().as_fd().try_clone_to_owned()?.into());
    // A worker that dies before it has said anything leaves nothing to guard.
    let Ok(config) = receive::<GuardConfig>(&mut socket) else { return Ok(()) };
    let (exits, on_exit) = UnixStream::pair()?;
    exits.set_nonblocking(true)?;
    signal_hook::low_level::pipe::register(SIGCHLD, on_exit)?;
    // Whoever started the worker may have blocked it.
    SigSet::from(Signal::SIGCHLD).thread_unblock()?;
    let masker = if config.keeps_stderr { masker() } else { None };
    let mut server = GuardServer { config, socket, switch: DeadManSwitch::new()?, exits, masker };
    if server.serve_requests().is_err() {
        server.end_all_processes()?;
    }
    server.switch.disconnect()
}

/// The commands have this process's environment and folder.
fn masker() -> Option<SecretMasker> {
    let rules = SecretRules { secrets: &[], not_secret: &[], dir: Path::new(".") };
    let secrets =
        std::env::vars_os().flat_map(|(name, value)| rules.find(name.as_bytes(), value.as_bytes()));
    SecretMasker::new(&secrets.collect::<Vec<_>>())
}

impl GuardServer {
    fn serve_requests(&mut self) -> io::Result<()> {
        loop {
            match receive(&mut self.socket)? {
                GuardRequest::Run { item, attempt, deadline } => {
                    let outcome = execute(self, &item, attempt, deadline)?;
                    self.switch.disarm()?;
                    send(self.socket.get_ref(), &outcome)?;
                    sweep::reap();
                }
                // It crossed the outcome on its way.
                GuardRequest::MoveDeadline(_) => {}
                GuardRequest::Leave => return Ok(()),
            }
        }
    }

    pub fn end_all_processes(&mut self) -> io::Result<()> {
        self.switch.shorten(crate::queue::lease::boot_time() + 2 * self.config.grace)?;
        sweep::end_descendants(self.config.grace);
        Ok(())
    }
}

pub(super) fn receive<T: DeserializeOwned>(socket: &mut BufReader<UnixStream>) -> io::Result<T> {
    let mut line = Vec::new();
    socket.read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}
