use sqlx::error::DatabaseError;

use crate::model::Database;

const SQLITE_READONLY: u32 = 8;
const SQLITE_CORRUPT: u32 = 11;
const SQLITE_CANTOPEN: u32 = 14;
const SQLITE_NOTADB: u32 = 26;

const AFTER_DAMAGE: &str = "stop lancio, and replace the file with a backup or with what `.recover` in sqlite3 saves of it";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Unreachable, frozen, locked or full: worth trying again.
    #[error("{0}")]
    Away(String),
    /// It will not work until a person changes something.
    #[error("{0}")]
    Refused(String),
    /// SQLite cannot make sense of the file. Outside the store this comes as `Refused`.
    #[doc(hidden)]
    #[error("{0}")]
    Damaged(String),
    /// The instance or its jobs changed hands since it was taken.
    #[error("the instance was taken again in the meantime")]
    Superseded,
    /// The database has gone back in time, as when it is emptied or restored from a backup.
    #[error("the database lacks what this node has stored in it")]
    Unregistered,
}

impl Error {
    pub(super) fn naming(self, database: &Database) -> Self {
        match self {
            Self::Away(cause) => Self::Away(format!("database {database}: {cause}")),
            Self::Refused(cause) | Self::Damaged(cause) => {
                Self::Refused(format!("database {database}: {cause}"))
            }
            other => other,
        }
    }

    pub(super) fn unreadable(what: impl std::fmt::Display) -> Self {
        Self::Refused(format!("it holds a value that lancio cannot read: {what}"))
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        let code = error.as_database_error().and_then(DatabaseError::code).unwrap_or_default();
        match &error {
            sqlx::Error::Database(answer) if sqlite_code(&code) == Some(SQLITE_CORRUPT) => {
                Self::Damaged(format!("{}: {AFTER_DAMAGE}", answer.message()))
            }
            sqlx::Error::Database(answer) if sqlite_code(&code) == Some(SQLITE_NOTADB) => {
                Self::Damaged(answer.message().to_owned())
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
            // As which a certificate that does not verify comes.
            sqlx::Error::Io(cause) if cause.kind() == std::io::ErrorKind::InvalidData => {
                Self::Refused(cause.to_string())
            }
            sqlx::Error::Database(answer) => Self::Away(answer.message().to_owned()),
            sqlx::Error::Io(cause) => Self::Away(cause.to_string()),
            // Its text can quote any part of the URL.
            sqlx::Error::Configuration(_) => Self::Refused(
                "its URL has a port, sslmode or other option that cannot be read".into(),
            ),
            sqlx::Error::Tls(_) => Self::Refused(error.to_string()),
            _ => Self::Away(error.to_string()),
        }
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
