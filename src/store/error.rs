//! Why a call on the store failed, sorted by what the caller should do about it.

use sqlx::error::{DatabaseError, ErrorKind};

use crate::host::with_certificate_remedy;
use crate::model::Database;

const SQLITE_BUSY: u32 = 5;
const SQLITE_LOCKED: u32 = 6;
const SQLITE_READONLY: u32 = 8;
const SQLITE_CORRUPT: u32 = 11;
const SQLITE_CANTOPEN: u32 = 14;
const SQLITE_NOTADB: u32 = 26;
/// Damaged data, and a damaged index.
const POSTGRES_CORRUPT: [&str; 2] = ["XX001", "XX002"];

const AFTER_DAMAGE: &str = "stop lancio, and replace the file with a backup or with what `.recover` in sqlite3 saves of it";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// Unreachable, frozen or full: an outage, which may end by itself.
    #[error("{0}")]
    Unavailable(String),
    /// It answers, but another client holds a lock or it is overloaded. Nothing was written.
    #[error("{0}")]
    Busy(String),
    /// What it holds cannot be read.
    #[error("{0}")]
    Corrupt(String),
    /// It will not work until a person changes something.
    #[error("{0}")]
    Refused(String),
    /// One instance cannot go on for now, though the database is well.
    #[error("{0}")]
    Conflict(String),
    /// What the write went by has changed since it was read. Nothing was written.
    #[error("the database was changed in the meantime")]
    Superseded,
    /// The database has gone back in time, as when it is emptied or restored from a backup.
    #[error("the database lacks what this node has stored in it")]
    Unregistered,
}

impl StoreError {
    pub(super) fn naming(self, database: &Database) -> Self {
        let named = |cause| format!("database {database}: {cause}");
        match self {
            Self::Unavailable(cause) => Self::Unavailable(named(cause)),
            Self::Busy(cause) => Self::Busy(named(cause)),
            Self::Corrupt(cause) => Self::Corrupt(named(cause)),
            Self::Refused(cause) => Self::Refused(named(cause)),
            other => other,
        }
    }

    /// For a write whose one requirement is that the database knows this node.
    pub(super) fn into_unregistered(self) -> Self {
        if self == Self::Superseded { Self::Unregistered } else { self }
    }

    pub(super) fn unreadable(what: impl std::fmt::Display) -> Self {
        Self::Corrupt(format!("it holds a value that lancio cannot read: {what}"))
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        let code = error.as_database_error().and_then(DatabaseError::code).unwrap_or_default();
        match &error {
            // The one check in the schema is that of `Transaction::require`.
            sqlx::Error::Database(answer) if answer.kind() == ErrorKind::CheckViolation => {
                Self::Superseded
            }
            sqlx::Error::Database(answer) if answer.kind() == ErrorKind::UniqueViolation => {
                Self::Conflict(format!(
                    "the database rejected the write: {}",
                    answer.message()
                ))
            }
            sqlx::Error::Database(answer) if is_busy(&code) => {
                Self::Busy(answer.message().to_owned())
            }
            sqlx::Error::Database(answer) if POSTGRES_CORRUPT.contains(&&*code) => {
                Self::Corrupt(answer.message().to_owned())
            }
            sqlx::Error::Database(answer) if sqlite_code(&code) == Some(SQLITE_CORRUPT) => {
                Self::Corrupt(format!("{}: {AFTER_DAMAGE}", answer.message()))
            }
            sqlx::Error::Database(answer) if sqlite_code(&code) == Some(SQLITE_NOTADB) => {
                Self::Corrupt(answer.message().to_owned())
            }
            sqlx::Error::Database(answer) if needs_a_person(&code) => {
                Self::Refused(answer.message().to_owned())
            }
            sqlx::Error::Database(answer)
                if answer.message().starts_with("unsupported startup parameter") =>
            {
                Self::Refused(format!(
                    "{}: add it to the pooler's ignore_startup_parameters",
                    answer.message()
                ))
            }
            // This is how sqlx reports a certificate that does not verify.
            sqlx::Error::Io(cause) if cause.kind() == std::io::ErrorKind::InvalidData => {
                Self::Refused(with_certificate_remedy(cause.to_string()))
            }
            sqlx::Error::Database(answer) => Self::Unavailable(answer.message().to_owned()),
            sqlx::Error::Io(cause) => Self::Unavailable(cause.to_string()),
            // Its text can quote a part of the password.
            sqlx::Error::Configuration(_) => Self::Refused(
                "its sslkey is encrypted or is not a key, or its user or password has a character that SCRAM forbids".into(),
            ),
            sqlx::Error::Tls(_) => Self::Refused(with_certificate_remedy(error.to_string())),
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

fn is_busy(code: &str) -> bool {
    match sqlite_code(code) {
        Some(code) => [SQLITE_BUSY, SQLITE_LOCKED].contains(&code),
        // A lock's timeout, a statement's timeout, a deadlock, a conflict with a concurrent write.
        None => ["55P03", "57014", "40P01", "40001"].contains(&code),
    }
}

fn needs_a_person(code: &str) -> bool {
    match sqlite_code(code) {
        Some(code) => [SQLITE_READONLY, SQLITE_CANTOPEN].contains(&code),
        // A bad login, no such database or schema, no right.
        None => code.starts_with("28") || ["3D000", "3F000", "42501"].contains(&code),
    }
}

/// The primary result code. None for one of PostgreSQL's, which have five characters.
fn sqlite_code(code: &str) -> Option<u32> {
    code.parse::<u32>().ok().filter(|_| code.len() != 5).map(|extended| extended & 0xff)
}
