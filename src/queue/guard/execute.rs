//! Runs one item's command, and watches it, its output, the worker and the deadline.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::output::CommandOutput;
use super::serve::GuardServer;
use super::{GuardConfig, GuardRequest, receive};
use crate::keeper::PreparedCommand;
use crate::queue::lease::uptime;
use crate::queue::worker::AttemptOutcome;
use crate::queue::{MOST_RESULT_BYTES, unescape};
use crate::time::exact_duration;

/// An error means that the command may still be running, and must be ended.
pub fn execute(
    server: &mut GuardServer,
    command: &mut PreparedCommand,
    item: &str,
    attempt: u32,
    mut deadline: Duration,
) -> io::Result<AttemptOutcome> {
    time_until(deadline)?;
    let timeout = server.config.command.timeout;
    let times_out_at = timeout.map_or(Duration::MAX, |timeout| uptime() + timeout);
    let mut child = match spawn(&server.config, command, item, attempt) {
        Ok(child) => child,
        Err(error) if error.kind() == ErrorKind::ArgumentListTooLong => {
            return Ok(AttemptOutcome::failed("it makes the command too long to run"));
        }
        Err(error) => return Ok(AttemptOutcome::Unable(command.explain(&error))),
    };
    let mut output = CommandOutput::of(&mut child, command.masker());
    loop {
        // A request that came together with the last one would not show in a poll.
        let has_request = !server.socket.buffer().is_empty();
        let time_left = if has_request { Duration::ZERO } else { time_until(deadline)? };
        let sources = [
            Some(server.exits.as_fd()),
            Some(server.socket.get_ref().as_fd()),
            output.stdout.fd(),
            output.stderr.fd(),
        ];
        let [has_sigchld, has_message, has_stdout, has_stderr] =
            wait_for(sources, time_left.min(times_out_at.saturating_sub(uptime())))?;
        if has_sigchld
            && (&server.exits).read(&mut [0; 64]).is_ok()
            && let Some(status) = child.try_wait()?
        {
            return output.conclude(failure(status, &server.config.command.success_codes));
        }
        output.read(has_stdout, has_stderr)?;
        if output.stdout.bytes.len() > MOST_RESULT_BYTES + "\n".len() {
            server.end_all_processes()?;
            return output.conclude(None);
        } else if let Some(timeout) = timeout.filter(|_| uptime() >= times_out_at) {
            server.end_all_processes()?;
            let length =
                exact_duration(crate::time::Duration::from_std(timeout).unwrap_or_default());
            return output.conclude(Some(format!("timed out after {length}")));
        }
        if has_request || has_message {
            let GuardRequest::MoveDeadline(moved) = receive(&mut server.socket)? else {
                return Err(ErrorKind::InvalidData.into());
            };
            time_until(moved)?;
            server.switch.arm(server.config.kill_time(moved))?;
            deadline = moved;
        }
    }
}

fn time_until(deadline: Duration) -> io::Result<Duration> {
    deadline.checked_sub(uptime()).ok_or(ErrorKind::TimedOut.into())
}

fn spawn(
    config: &GuardConfig,
    command: &PreparedCommand,
    item: &str,
    attempt: u32,
) -> io::Result<Child> {
    let as_bytes = |text: &str| OsString::from_vec(unescape(text).into());
    let arguments: Vec<_> =
        config.command.template.arguments(item).map(|it| as_bytes(&it)).collect();
    command.spawn(&arguments, |process| {
        process
            .env("LANCIO_ITEM", as_bytes(item))
            .env("LANCIO_ATTEMPT", attempt.to_string())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(if config.keeps_stderr { Stdio::piped() } else { Stdio::inherit() });
    })
}

fn failure(status: ExitStatus, success_codes: &[u8]) -> Option<String> {
    match status.code() {
        Some(code) if success_codes.iter().any(|it| i32::from(*it) == code) => None,
        Some(code) => Some(format!("exit code {code}")),
        None => Some(format!("signal {}", status.signal().unwrap_or_default())),
    }
}

/// Which of the sources are readable. None is, after a signal or at the timeout.
fn wait_for<const N: usize>(
    sources: [Option<BorrowedFd>; N],
    timeout: Duration,
) -> io::Result<[bool; N]> {
    let mut polled: Vec<_> =
        sources.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    match poll(&mut polled, timeout.try_into().ok().as_ref()) {
        Ok(_) | Err(Errno::INTR) => {}
        Err(error) => return Err(error.into()),
    }
    let mut answers = polled.iter().map(|fd| !fd.revents().is_empty());
    Ok(sources.map(|source| source.is_some() && answers.next() == Some(true)))
}
