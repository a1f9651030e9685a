use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use url::Url;

/// Where the store lives. It prints without its password, in `Debug` too.
#[derive(Clone, PartialEq, Eq)]
pub enum Database {
    Sqlite(PathBuf),
    Postgres(Url, PgVariables),
}

/// Each of libpq's variables that a URL has a key for, with that key.
const PG_KEYS: [(&str, &str); 11] = [
    ("PGHOST", "host"),
    ("PGHOSTADDR", "hostaddr"),
    ("PGPORT", "port"),
    ("PGDATABASE", "dbname"),
    ("PGUSER", "user"),
    ("PGPASSWORD", "password"),
    ("PGOPTIONS", "options"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
];

const SSL_MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

/// A daemon's `PG*` variables, with which a command connects in place of its own.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct PgVariables(BTreeMap<&'static str, String>);

impl PgVariables {
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Self {
        // The daemon's own connections pass over what cannot be read, where a URL is refused.
        let is_read = |(key, value): &(&str, String)| match *key {
            "port" => value.parse::<u16>().is_ok(),
            "sslmode" => SSL_MODES.contains(&&*value.to_ascii_lowercase()),
            _ => !value.is_empty(),
        };
        let set = PG_KEYS.into_iter().filter_map(|(name, key)| Some((key, variable(name)?)));
        Self(set.filter(is_read).collect())
    }

    /// The URL with these for whatever it leaves out.
    pub fn complete(&self, url: &Url) -> Url {
        let is_given = |key: &str| match key {
            // Those of the variable and the URL add up.
            "options" => false,
            _ if url.query_pairs().any(|(given, _)| given == key) => true,
            "host" => url.host_str().is_some(),
            "port" => url.port().is_some(),
            "dbname" => url.path().len() > 1,
            "user" => !url.username().is_empty(),
            "password" => url.password().is_some(),
            _ => false,
        };
        let mut whole = url.clone();
        if !self.0.is_empty() {
            let missing = self.0.iter().filter(|(key, _)| !is_given(key));
            whole.query_pairs_mut().clear().extend_pairs(missing).extend_pairs(url.query_pairs());
        }
        whole
    }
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
                .map(|url| Self::Postgres(url, PgVariables::default()))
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
            Self::Postgres(url, _) => url,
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
    fn variables_fill_in_only_what_the_url_leaves_out() {
        let variables = PgVariables::read(|name| {
            ["PGHOST", "PGUSER", "PGPASSWORD", "PGSSLMODE"].contains(&name).then(|| "a&b".into())
        });
        let url = "postgres://erp@db/erp?sslmode=require".parse().unwrap();
        assert_eq!(
            variables.complete(&url).as_str(),
            "postgres://erp@db/erp?password=a%26b&sslmode=require"
        );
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
