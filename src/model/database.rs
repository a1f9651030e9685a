use std::fmt;
use std::path::{Path, PathBuf};

use super::{PgUrl, PgVariables};

/// Where the store lives. It prints without its password, in `Debug` too.
#[derive(Clone, PartialEq, Eq)]
pub enum Database {
    Sqlite(PathBuf),
    /// With a daemon's variables, for a command that connects with those in place of its own.
    Postgres(PgUrl, Option<PgVariables>),
}

impl Database {
    /// Reads a PostgreSQL URL, or a SQLite file whose path starts at `folder`.
    /// An error never repeats the text, which may hold a password.
    pub fn parse(text: &str, folder: &Path) -> Result<Self, String> {
        if let Some(url) = PgUrl::parse(text) {
            return Ok(Self::Postgres(url?, None));
        }
        if text.starts_with('$') {
            return Err(r#"no variable is expanded here: write database = { env = "NAME" }"#.into());
        }
        let path = text.strip_prefix("sqlite://").or(text.strip_prefix("sqlite:")).unwrap_or(text);
        if path.is_empty() || path.contains([':', '?', '=']) {
            return Err(
                "the database must be a postgres:// URL or the path of a SQLite file".into()
            );
        }
        Ok(Self::Sqlite(folder.join(path).components().collect()))
    }
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            Self::Postgres(url, _) => url.fmt(f),
        }
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_way_of_giving_a_password_gets_it_printed() {
        for text in [
            "postgres://erp:hunter2@db/erp",
            "postgresql://db/erp?password=hunter2",
            "postgres://erp:12/hunter2@db/erp",
            "postgres://erp:12?hunter2@db/erp",
            "postgres://erp:12?hunter2=1@db/erp",
            "postgres://erp:12#hunter2@db/erp",
            "postgres://erp:hunter2@db:port/erp",
            "mysql://erp:hunter2@db/erp",
            "host=db password=hunter2",
        ] {
            let printed = format!("{:?}", Database::parse(text, Path::new("/")));
            assert!(!printed.contains("hunter2"), "{printed}");
        }
    }

    #[test]
    fn a_sqlite_path_starts_at_the_folder() {
        for text in
            ["data/jobs.db", "./data/jobs.db", "sqlite:data/jobs.db", "sqlite:///srv/data/jobs.db"]
        {
            assert_eq!(
                Database::parse(text, Path::new("/srv")).unwrap().to_string(),
                "/srv/data/jobs.db"
            );
        }
    }
}
