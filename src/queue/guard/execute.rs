//! Runs one item's command, and watches it, its output, the worker and the deadline.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, ioctl_fionread};

use super::serve::{GuardServer, receive};
use super::{GuardConfig, GuardRequest};
use crate::queue::MOST_RESULT_BYTES;
use crate::queue::lease::boot_time;
use crate::queue::worker::AttemptOutcome;
use crate::secrets::SecretMasker;

const KEPT_STDERR_BYTES: usize = 1000;

/// An error means that the command may still be running, and must be ended.
pub fn execute(
    server: &mut GuardServer,
    item: &str,
    attempt: u32,
    mut deadline: Duration,
) -> io::Result<AttemptOutcome> {
    let grace = server.config.grace;
    server.switch.arm(deadline + 2 * grace)?;
    time_until(deadline)?;
    let mut child = match spawn(&server.config, item, attempt) {
        Ok(child) => child,
        Err(error) => return Ok(explain(&server.config, &error)),
    };
    let mut said = Vec::new();
    // What an earlier command left unfinished is not this one's.
    server.masker.as_mut().map(SecretMasker::finish);
    let (mut stdout, mut stderr) =
        (CapturedStream::of(child.stdout.take()), CapturedStream::of(child.stderr.take()));
    loop {
        // A request that came together with the last one would not show in a poll.
        let has_request = !server.socket.buffer().is_empty();
        let patience = if has_request { Duration::ZERO } else { time_until(deadline)? };
        let sources = [
            Some(server.exits.as_fd()),
            Some(server.socket.get_ref().as_fd()),
            stdout.fd(),
            stderr.fd(),
        ];
        let [has_changed, has_message, has_stdout, has_stderr] = wait_for(sources, patience)?;
        let is_worth_asking = has_changed && (&server.exits).read(&mut [0; 64]).is_ok();
        let status = if is_worth_asking { child.try_wait()? } else { None };
        let has_exited = status.is_some();
        stdout.read_if(has_stdout, has_exited)?;
        stderr.read_if(has_stderr, has_exited)?;
        let new = std::mem::take(&mut stderr.bytes);
        said.extend(server.masker.as_mut().map(|masker| masker.feed(&new)).unwrap_or(new));
        said.extend(
            server
                .masker
                .as_mut()
                .filter(|_| has_exited)
                .map(SecretMasker::finish)
                .unwrap_or_default(),
        );
        said.drain(..said.len().saturating_sub(KEPT_STDERR_BYTES));
        if let Some(status) = status {
            stdout.bytes.pop_if(|last| *last == b'\n');
            return Ok(AttemptOutcome::of_output(stdout.bytes, failure(status, &said)));
        }
        if stdout.bytes.len() > MOST_RESULT_BYTES + "\n".len() {
            server.end_all_processes()?;
            return Ok(AttemptOutcome::of_output(stdout.bytes, None));
        }
        if has_request || has_message {
            let GuardRequest::MoveDeadline(moved) = receive(&mut server.socket)? else {
                return Err(ErrorKind::InvalidData.into());
            };
            time_until(moved)?;
            server.switch.arm(moved + 2 * grace)?;
            deadline = moved;
        }
    }
}

fn time_until(deadline: Duration) -> io::Result<Duration> {
    deadline.checked_sub(boot_time()).ok_or(ErrorKind::TimedOut.into())
}

fn spawn(
    GuardConfig { template, keeps_stderr, .. }: &GuardConfig,
    item: &str,
    attempt: u32,
) -> io::Result<Child> {
    Command::new(template.program())
        .args(template.arguments(item))
        .env("LANCIO_ITEM", item)
        .env("LANCIO_ATTEMPT", attempt.to_string())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(if *keeps_stderr { Stdio::piped() } else { Stdio::inherit() })
        .spawn()
}

fn explain(config: &GuardConfig, error: &io::Error) -> AttemptOutcome {
    let program = config.template.program();
    match error.kind() {
        ErrorKind::ArgumentListTooLong => {
            AttemptOutcome::failed("it makes the command too long to run")
        }
        ErrorKind::NotFound => AttemptOutcome::Unable(format!(
            "the program {program:?} is missing, or the interpreter on its first line is"
        )),
        _ => AttemptOutcome::Unable(format!("cannot start {program:?}: {error}")),
    }
}

fn failure(status: ExitStatus, stderr: &[u8]) -> Option<String> {
    let end = match status.code() {
        Some(0) => return None,
        Some(code) => format!("exit code {code}"),
        None => format!("signal {}", status.signal().unwrap_or_default()),
    };
    let said = String::from_utf8_lossy(stderr.trim_ascii());
    Some(if said.is_empty() { end } else { format!("{end}: {said}") })
}

/// Which of the sources are readable. None is, after a signal or when the patience has run out.
fn wait_for<const N: usize>(
    sources: [Option<BorrowedFd>; N],
    patience: Duration,
) -> io::Result<[bool; N]> {
    let mut polled: Vec<_> =
        sources.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    match poll(&mut polled, patience.try_into().ok().as_ref()) {
        Ok(_) | Err(Errno::INTR) => {}
        Err(error) => return Err(error.into()),
    }
    let mut answers = polled.iter().map(|fd| !fd.revents().is_empty());
    Ok(sources.map(|source| source.is_some() && answers.next() == Some(true)))
}

struct CapturedStream {
    /// None after its end.
    pipe: Option<File>,
    bytes: Vec<u8>,
}

impl CapturedStream {
    fn of(pipe: Option<impl Into<OwnedFd>>) -> Self {
        Self { pipe: pipe.map(|pipe| pipe.into().into()), bytes: Vec::new() }
    }

    fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(AsFd::as_fd)
    }

    /// Takes what is there and never waits, since a background child may keep the pipe open.
    fn read_if(&mut self, is_readable: bool, has_exited: bool) -> io::Result<()> {
        let Some(pipe) = self.pipe.as_ref().filter(|_| is_readable || has_exited) else {
            return Ok(());
        };
        match ioctl_fionread(pipe)? {
            0 => self.pipe = None,
            count => drop(pipe.take(count).read_to_end(&mut self.bytes)?),
        }
        Ok(())
    }
}
