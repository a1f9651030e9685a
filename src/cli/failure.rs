//! Why a command did not succeed, and the exit status for that.

use std::io;
use std::process::ExitCode;

use super::print;
use crate::log::{counted, printable};
use crate::plan::PlanTooLong;
use crate::settings::ConfigErrors;
use crate::{queue, store};

pub(super) type Result<T = ()> = std::result::Result<T, CliError>;

#[derive(Debug)]
pub(super) enum CliError {
    /// Wrong usage or set-up: exit 2.
    Usage(String),
    Invalid(ConfigErrors),
    /// What was asked about failed: exit 1.
    Failed(String),
    /// The same, since the database is away.
    NoDatabase(String),
    /// The same, and the output has said why.
    Shown,
    /// Whoever read the output has had enough, as `head` does.
    ReaderLeft,
}

impl CliError {
    pub fn report(self) -> ExitCode {
        let (message, status) = match self {
            Self::ReaderLeft => return ExitCode::SUCCESS,
            Self::Shown => return ExitCode::FAILURE,
            Self::Usage(cause) => (format!("error: {}", printable(&cause)), 2),
            Self::Failed(cause) | Self::NoDatabase(cause) => {
                (format!("error: {}", printable(&cause)), 1)
            }
            Self::Invalid(problems) if problems.0.len() == 1 => (problems.render(), 2),
            Self::Invalid(problems) => {
                (format!("{}\n\n{}", problems.render(), counted(problems.0.len(), "error")), 2)
            }
        };
        print::message(&message);
        ExitCode::from(status)
    }
}

/// For a command whose exit status is its answer, which must not change because nobody read on.
pub(super) fn unless_reader_left(printed: Result) -> Result {
    if matches!(printed, Err(CliError::ReaderLeft)) { Ok(()) } else { printed }
}

impl From<String> for CliError {
    fn from(cause: String) -> Self {
        Self::Usage(cause)
    }
}

impl From<PlanTooLong> for CliError {
    fn from(limit: PlanTooLong) -> Self {
        Self::Usage(limit.to_string())
    }
}

impl From<ConfigErrors> for CliError {
    fn from(problems: ConfigErrors) -> Self {
        Self::Invalid(problems)
    }
}

impl From<store::StoreError> for CliError {
    fn from(error: store::StoreError) -> Self {
        match error {
            store::StoreError::Refused(cause) | store::StoreError::Corrupt(cause) => {
                Self::Usage(cause)
            }
            store::StoreError::Unavailable(cause) => Self::NoDatabase(cause),
            other => Self::Failed(other.to_string()),
        }
    }
}

impl From<queue::Error> for CliError {
    fn from(error: queue::Error) -> Self {
        match error {
            queue::Error::Refused(cause) => Self::Usage(cause),
            queue::Error::Away(cause) => Self::Failed(cause),
        }
    }
}

impl From<io::Error> for CliError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe {
            Self::ReaderLeft
        } else {
            Self::Failed(error.to_string())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::StoreError::{Busy, Conflict, Corrupt, Refused, Superseded, Unavailable};

    #[test]
    fn only_what_a_person_must_mend_is_a_usage_error_be_it_from_the_store_or_a_queue() {
        let lasting = [Refused, Corrupt].map(|error| (error(String::new()), true));
        let passing = [Unavailable, Busy, Conflict].map(|error| (error(String::new()), false));
        for (error, is_usage) in lasting.into_iter().chain(passing).chain([(Superseded, false)]) {
            for error in [CliError::from(error.clone()), queue::Error::from(error).into()] {
                assert_eq!(matches!(error, CliError::Usage(_)), is_usage, "{error:?}");
            }
        }
    }
}
