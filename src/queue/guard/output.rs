//! What a command prints: its result, and the end of its errors.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::Child;

use rustix::io::ioctl_fionread;

use crate::queue::worker::AttemptOutcome;
use crate::secrets::SecretMasker;

const KEPT_ERROR_BYTES: usize = 1000;

pub(super) struct CommandOutput<'a> {
    pub stdout: CapturedStream,
    pub stderr: CapturedStream,
    masker: Option<&'a mut SecretMasker>,
    masked_errors: Vec<u8>,
}

pub(super) struct CapturedStream {
    /// None after its end.
    pipe: Option<File>,
    pub bytes: Vec<u8>,
}

impl<'a> CommandOutput<'a> {
    pub fn of(child: &mut Child, masker: Option<&'a mut SecretMasker>) -> Self {
        let (stdout, stderr) =
            (CapturedStream::of(child.stdout.take()), CapturedStream::of(child.stderr.take()));
        Self { stdout, stderr, masker, masked_errors: Vec::new() }
    }

    pub fn read(&mut self, has_stdout: bool, has_stderr: bool) -> io::Result<()> {
        self.stdout.read_if(has_stdout)?;
        self.stderr.read_if(has_stderr)?;
        let new = std::mem::take(&mut self.stderr.bytes);
        self.masked_errors
            .extend(self.masker.as_mut().map(|masker| masker.feed(&new)).unwrap_or(new));
        self.masked_errors.drain(..self.masked_errors.len().saturating_sub(KEPT_ERROR_BYTES));
        Ok(())
    }

    /// For a command that is over. `failure` says how it ended, unless it succeeded.
    pub fn conclude(mut self, failure: Option<String>) -> io::Result<AttemptOutcome> {
        self.read(true, true)?;
        self.masked_errors.extend(self.masker.map(SecretMasker::finish).unwrap_or_default());
        let stderr = String::from_utf8_lossy(self.masked_errors.trim_ascii());
        let error =
            failure.map(|end| if stderr.is_empty() { end } else { format!("{end}: {stderr}") });
        let printed = &self.stdout.bytes[..];
        // Only text loses its last newline: binary output is kept byte for byte.
        let is_text = str::from_utf8(printed)
            .is_ok_and(|text| !text.contains('\0') && crate::queue::is_plain(text));
        Ok(AttemptOutcome::of_output(
            printed.strip_suffix(b"\n").filter(|_| is_text).unwrap_or(printed),
            error,
        ))
    }
}

impl CapturedStream {
    fn of(pipe: Option<impl Into<OwnedFd>>) -> Self {
        Self { pipe: pipe.map(|pipe| pipe.into().into()), bytes: Vec::new() }
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(AsFd::as_fd)
    }

    /// Takes what is there and never waits, since a background child may keep the pipe open.
    fn read_if(&mut self, is_readable: bool) -> io::Result<()> {
        let Some(pipe) = self.pipe.as_ref().filter(|_| is_readable) else { return Ok(()) };
        match ioctl_fionread(pipe)? {
            0 => self.pipe = None,
            count => drop(pipe.take(count).read_to_end(&mut self.bytes)?),
        }
        Ok(())
    }
}
