use std::fmt;
use std::path::{Path, PathBuf};

use url::Url;

/// Where the store lives. It prints without its password, in `Debug` too.
#[derive(Clone, PartialEq, Eq)]
pub enum Database {
    Sqlite(PathBuf),
    Postgres(Url),
}

impl Database {
    /// Reads a PostgreSQL URL, or a SQLite file whose path starts at `folder`.
    /// An error never repeats the text, which may hold a password.
    pub fn parse(text: &str, folder: &Path) -> Result<Self, String> {
        if text.starts_with("postgres://") || text.starts_with("postgresql://") {
            // An unescaped `/`, `?` or `#` in a password can move the rest of it into the path.
            let whole = |url: &Url| !url.path().contains('@') && url.fragment().is_none();
            let keys_only = |url: &Url| url.query_pairs().all(|(key, _)| !key.contains('@'));
            return Url::parse(text)
                .ok()
                .filter(whole)
                .filter(keys_only)
                .map(Self::Postgres)
                .ok_or(
                "this is not a URL like postgres://user:password@host:5432/name; in a password, \
                 write / as %2F, ? as %3F and # as %23"
                    .into(),
            );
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
        let url = match self {
            Self::Sqlite(path) => return path.display().fmt(f),
            Self::Postgres(url) => url,
        };
        let part = |key: &str, otherwise: &str| {
            let given = url.query_pairs().find(|(name, _)| name == key);
            given.map_or(otherwise.to_owned(), |(_, value)| value.into_owned())
        };
        let host = part("host", url.host_str().unwrap_or_default());
        let port = part("port", &url.port().unwrap_or(5432).to_string());
        let name = part("dbname", url.path().trim_start_matches('/'));
        write!(f, "postgres://{host}:{port}/{name}")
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
