//! The guard's process. It has one thread, and runs one command at a time.

use std::ffi::CStr;
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use nix::sys::signal::SigSet;
use rustix::process::{getpid, set_child_subreaper, setsid};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::dead_man_switch::DeadManSwitch;
use super::execute::execute;
use super::{GuardConfig, GuardRequest, receive, send, sweep};
use crate::keeper::{LaunchSpec, PreparedCommand};
use crate::queue::lease::uptime;
use crate::queue::worker::AttemptOutcome;

pub(super) const PROCESS_NAME: &CStr = c"lancio-guard";

pub(super) struct GuardServer {
    pub config: GuardConfig,
    pub socket: BufReader<UnixStream>,
    pub switch: DeadManSwitch,
    /// Readable once a child has changed.
    pub exits: UnixStream,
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
    // Whoever started the worker may have blocked some, which the commands would inherit too.
    SigSet::empty().thread_set_mask()?;
    let mut server = GuardServer { config, socket, switch: DeadManSwitch::new()?, exits };
    if server.serve_requests().is_err() {
        server.end_all_processes()?;
    }
    server.switch.disconnect()
}

impl GuardServer {
    fn serve_requests(&mut self) -> io::Result<()> {
        let mut prepared = None;
        loop {
            match receive(&mut self.socket)? {
                GuardRequest::Run { item, attempt, deadline } => {
                    self.switch.arm(self.config.kill_time(deadline))?;
                    let outcome = match self.prepare(prepared.take()) {
                        Ok(command) => {
                            execute(self, prepared.insert(command), &item, attempt, deadline)?
                        }
                        Err(cause) => AttemptOutcome::Unable(cause),
                    };
                    self.switch.disarm()?;
                    send(self.socket.get_ref(), &outcome)?;
                    sweep::reap();
                }
                // The worker sent it before the outcome arrived.
                GuardRequest::MoveDeadline(_) => {}
                GuardRequest::Leave => return Ok(()),
            }
        }
    }

    /// Reuses the earlier one, unless it has values from a file, which may have changed since.
    fn prepare(&self, earlier: Option<PreparedCommand>) -> Result<PreparedCommand, String> {
        let GuardConfig { command, withheld, .. } = &self.config;
        let may_change = command.env_file.is_some()
            || command.env.iter().any(|(_, value)| value.source().is_some());
        let prepare = || {
            PreparedCommand::new(LaunchSpec {
                program: command.template.program().to_owned(),
                dir: Some(command.dir.clone()),
                user: command.user.clone(),
                shell: "/bin/sh".into(),
                env_file: command.env_file.clone(),
                env: command.env.clone(),
                withheld: withheld.clone(),
                secrets: command.secrets.clone(),
                not_secret: command.not_secret.clone(),
                ..LaunchSpec::default()
            })
        };
        earlier.filter(|_| !may_change).map_or_else(prepare, Ok)
    }

    pub fn end_all_processes(&mut self) -> io::Result<()> {
        self.switch.shorten(self.config.kill_time(uptime()))?;
        sweep::end_descendants(self.config.grace);
        Ok(())
    }
}
