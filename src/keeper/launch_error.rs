//! Why a run's process could not be started.

use std::io;
use std::path::Path;

use crate::model::Outcome;

#[derive(Debug)]
pub(super) enum LaunchError {
    /// The host lacks something that any run needs, so this one is tried again.
    Shortage(String),
    /// The run ends, with this outcome and reason.
    Final(Outcome, String),
}

impl LaunchError {
    pub fn unavailable(reason: String) -> Self {
        Self::Final(Outcome::Unavailable, reason)
    }

    pub fn failed(reason: String) -> Self {
        Self::Final(Outcome::Failed, reason)
    }

    /// None if the error is the job's own.
    pub fn shortage(error: &io::Error) -> Option<Self> {
        let lack = match error.raw_os_error()? {
            libc::EMFILE | libc::ENFILE => "no file descriptor is free",
            libc::EAGAIN => "the limit on processes is reached",
            libc::ENOMEM => "no memory is free",
            libc::ENOSPC | libc::EDQUOT => "no disk space is free",
            _ => return None,
        };
        Some(Self::Shortage(format!("{lack}: {error}")))
    }

    /// For a step that has nothing to do with the job, so that any failure is worth another try.
    pub fn of_host(error: &io::Error) -> Self {
        Self::shortage(error)
            .unwrap_or_else(|| Self::Shortage(format!("cannot start a process: {error}")))
    }

    /// What it means that the program could not be found or executed in `dir`.
    pub fn of_program(program: &str, dir: &Path, error: &io::Error) -> Self {
        Self::shortage(error).unwrap_or_else(|| match error.kind() {
            io::ErrorKind::NotFound if program.contains('/') && dir.join(program).is_file() => {
                Self::unavailable(format!(
                    "the interpreter on the first line of {program:?} is missing, or that line \
                     ends in CRLF"
                ))
            }
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
                Self::unavailable(format!("its program {program:?} is missing"))
            }
            io::ErrorKind::PermissionDenied => {
                Self::unavailable(format!("it may not execute {program:?} in {}", dir.display()))
            }
            _ => Self::failed(format!("cannot start {program:?}: {error}")),
        })
    }

    pub fn into_cause(self) -> String {
        let (Self::Shortage(cause) | Self::Final(_, cause)) = self;
        cause
    }
}
