use crate::model::Database;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Unreachable, frozen, locked or full: worth trying again.
    #[error("{0}")]
    Away(String),
    /// It will not work until a person changes something.
    #[error("{0}")]
    Refused(String),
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
            Self::Refused(cause) => Self::Refused(format!("database {database}: {cause}")),
            other => other,
        }
    }

    /// By SQLite's own words for a file that it cannot make sense of.
    pub(super) fn is_damage(&self) -> bool {
        let words = [
            "file is not a database",
            "database disk image is malformed",
            "malformed database schema",
        ];
        matches!(self, Self::Refused(cause) if words.iter().any(|words| cause.starts_with(words)))
    }

    pub(super) fn unreadable(what: impl std::fmt::Display) -> Self {
        Self::Refused(format!("it holds a value that lancio cannot read: {what}"))
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match &error {
            sqlx::Error::Database(answer)
                if answer.code().is_some_and(|code| needs_a_person(&code)) =>
            {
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
    // PostgreSQL's codes have five characters: bad login, no such database or schema, no right.
    if code.len() == 5 {
        return code.starts_with("28") || ["3D000", "3F000", "42501"].contains(&code);
    }
    // SQLite's: read-only, corrupt, cannot open, not a database.
    code.parse::<u32>().is_ok_and(|extended| [8, 11, 14, 26].contains(&(extended & 0xff)))
}
