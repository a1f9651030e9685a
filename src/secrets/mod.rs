//! Which parts of a command's environment are secrets, and how they are kept out of its output.

mod forms;
mod mask;
mod wrapping;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use percent_encoding::percent_decode;

pub use mask::SecretMasker;

/// A shorter one would be found in all sorts of innocent output.
const SHORTEST: usize = 6;
const NAME_PARTS: &[&str] = &["PASSWORD", "PASSWD", "PASSPHRASE", "SECRET", "TOKEN"];
const NAME_ENDINGS: &[&str] =
    &["_PASS", "_PWD", "API_KEY", "APIKEY", "ACCESS_KEY", "PRIVATE_KEY", "ENCRYPTION_KEY"];
const NAMES: &[&str] = &["PASS", "DBPASS", "SSHPASS"];
const PASSWORD_KEYS: [&str; 5] = ["password", "passwd", "pwd", "accountkey", "sharedaccesskey"];

/// What a job says besides the usual rules.
#[derive(Clone, Copy)]
pub struct SecretRules<'a> {
    pub secrets: &'a [String],
    pub not_secret: &'a [String],
    /// Where a relative path starts.
    pub dir: &'a Path,
}

impl SecretRules<'_> {
    /// The secrets that a variable holds. It may look at the disk.
    pub fn find(self, name: &[u8], value: &[u8]) -> Vec<Vec<u8>> {
        let is_in = |names: &[String]| names.iter().any(|listed| listed.as_bytes() == name);
        if is_in(self.secrets)
            || (has_secret_name(name) && !is_in(self.not_secret) && !self.is_path(value))
        {
            all_in(value)
        } else if is_in(self.not_secret) {
            Vec::new()
        } else {
            passwords(value)
        }
    }

    /// A bare word that happens to name a folder is no reason to show it.
    fn is_path(self, value: &[u8]) -> bool {
        let found = self.dir.join(OsStr::from_bytes(value)).metadata();
        found.is_ok_and(|found| !found.is_dir() || value.contains(&b'/'))
    }
}

/// False if the variable can hold a secret only by a job's `secrets`.
pub fn may_be_in(name: &[u8], value: &[u8]) -> bool {
    has_secret_name(name) || !passwords(value).is_empty()
}

/// The secrets in a value that is one as a whole.
pub fn all_in(value: &[u8]) -> Vec<Vec<u8>> {
    let mut secrets = passwords(value);
    secrets.extend((value.len() >= SHORTEST).then(|| value.to_vec()));
    secrets
}

pub fn has_secret_name(name: &[u8]) -> bool {
    let name = String::from_utf8_lossy(name).to_ascii_uppercase();
    NAME_PARTS.iter().any(|part| name.contains(part))
        || NAME_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || NAMES.contains(&&*name)
}

/// Those in a URL or connection string, each as written and as meant.
fn passwords(value: &[u8]) -> Vec<Vec<u8>> {
    if memchr::memchr2(b'@', b'=', value).is_none() {
        return Vec::new();
    }
    let text = String::from_utf8_lossy(value);
    let urls = text.match_indices("://").filter_map(|(at, _)| text[at..].split_whitespace().next());
    let written = urls.filter_map(in_url).chain(text.split_whitespace().filter_map(in_login));
    let written = written.map(str::to_owned);
    let mut found: Vec<_> = written.chain(after_keys(&text)).map(String::into_bytes).collect();
    found.extend(found.clone().iter().map(|written| percent_decode(written).collect::<Vec<_>>()));
    found.retain(|password| password.len() >= SHORTEST);
    found
}

/// As in `://user:password@host`.
fn in_url(url: &str) -> Option<&str> {
    let (user, rest) =
        url["://".len()..].split_once(':').filter(|(user, _)| !user.contains(['/', '[']))?;
    // People leave `/`, `?` and `@` in a password unescaped, so only a port ends the search.
    let port = rest.split(['/', '?', ';', ',']).next()?;
    let is_port = !user.is_empty() && port.parse::<u16>().is_ok();
    let first = rest.find('@').filter(|_| !is_port)?;
    let end = rest[first..].find(['/', '?']).map_or(rest.len(), |end| first + end);
    Some(rest[..end].rsplit_once('@')?.0)
}

/// As in Go's `user:password@tcp(host)` and Oracle's `user/password@//host`.
fn in_login(word: &str) -> Option<&str> {
    let (login, place) = word.rsplit_once('@')?;
    if place.starts_with("tcp(") || place.starts_with("unix(") {
        Some(login.split_once(':')?.1)
    } else if place.starts_with("//") || login.starts_with("jdbc:oracle:") {
        Some(login.split_once('/')?.1)
    } else {
        None
    }
}

/// As in `Password=x;`, `?password=x&` and libpq's `password='x y'`.
fn after_keys(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    for (sign, _) in text.match_indices('=') {
        let (before, value) = (text[..sign].trim_end().as_bytes(), text[sign + 1..].trim_start());
        let ends_with = |key: &&str| {
            let start = before.len().checked_sub(key.len());
            start.is_some_and(|start| before[start..].eq_ignore_ascii_case(key.as_bytes()))
        };
        let Some(key) = PASSWORD_KEYS.into_iter().find(ends_with) else { continue };
        let is_in_query = matches!(before[..before.len() - key.len()].last(), Some(b'?' | b'&'));
        let until =
            |is_end: fn(char) -> bool| value.split(is_end).next().unwrap_or_default().trim_end();
        match value.chars().next() {
            Some(quote @ ('\'' | '"')) => found.extend(quoted(&value[1..], quote)),
            Some('{') => found.extend(quoted(&value[1..], '}')),
            _ if is_in_query => found.push(until(|c| c == '&' || c.is_whitespace()).into()),
            // A connection string's value may hold spaces, and a list of options may hold a `;`.
            _ if text.contains(';') => found.extend(
                [until(|c| c == ';'), until(|c| c == ';' || c.is_whitespace())].map(String::from),
            ),
            _ => found.push(until(char::is_whitespace).into()),
        }
    }
    found
}

/// Up to the closing quote, as written and as meant. Within it a quote is doubled, or follows a backslash.
fn quoted(text: &str, quote: char) -> [String; 2] {
    let (mut meant, mut rest) = (String::new(), text.char_indices().peekable());
    while let Some((index, c)) = rest.next() {
        let escaped = rest.next_if(|(_, next)| *next == quote && (c == quote || c == '\\'));
        if escaped.is_none() && c == quote {
            return [text[..index].to_owned(), meant];
        }
        meant.push(escaped.map_or(c, |(_, quote)| quote));
    }
    [text.to_owned(), meant]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(rules: SecretRules, variable: &str) -> Vec<String> {
        let (name, value) = variable.split_once('=').unwrap();
        let found = rules.find(name.as_bytes(), value.as_bytes());
        found.into_iter().map(|secret| String::from_utf8(secret).unwrap()).collect()
    }

    fn usual() -> SecretRules<'static> {
        SecretRules { secrets: &[], not_secret: &[], dir: Path::new(env!("CARGO_MANIFEST_DIR")) }
    }

    #[test]
    fn secrets_are_found_by_name_and_in_urls_and_connection_strings() {
        for (variable, secret) in [
            ("PGPASSWORD=hunter22", "hunter22"),
            ("my_Secret_thing=hunter22", "hunter22"),
            ("db_pass=hunter22", "hunter22"),
            ("MYSQL_PWD=hunter22", "hunter22"),
            ("AWS_ACCESS_KEY=hunter22", "hunter22"),
            ("TOKEN=config", "config"),
            ("URL=postgres://erp:hunter22@db:5432/erp", "hunter22"),
            ("URL=redis://:123456@db", "123456"),
            ("URL=amqp://erp:hun%2Fter22@db", "hun/ter22"),
            ("URL=ftp://erp:hu/n@ter22@db/a@b", "hu/n@ter22"),
            ("URL=jdbc:postgresql://db/erp?user=a&password=hunter22&ssl=true", "hunter22"),
            ("CS=Server=db;User Id=a;Password=hunter 22;", "hunter 22"),
            ("CS=DSN=a;PWD={hun;ter}}22};", "hun;ter}22"),
            ("CS=host=db password = 'hun\\'ter 22' user=a", "hun'ter 22"),
            ("CS=host=db password=hunter22 user=a", "hunter22"),
            ("URLS=amqp://a:first-one@h1,amqp://a:hunter22@h2", "hunter22"),
            ("JAVA_OPTS=-Ddb.password=hunter22 -Dpath=a;b", "hunter22"),
            ("BORG_PASSPHRASE=hunter22", "hunter22"),
            ("SSHPASS=hunter22", "hunter22"),
            ("CS=AccountName=a;AccountKey=hunter22==;", "hunter22=="),
            ("CS=erp:hunter22@tcp(db:3306)/erp", "hunter22"),
            ("CS=jdbc:oracle:thin:erp/hunter22@db:1521:erp", "hunter22"),
            ("JAVA_OPTS=-Xmx1g -Ddb.password=hunter22 -ea", "hunter22"),
        ] {
            let found = found(usual(), variable);
            assert!(found.iter().any(|found| found == secret), "{variable}: {found:?}");
        }
    }

    #[test]
    fn paths_short_values_and_ordinary_variables_are_none() {
        for variable in [
            "PWD=/srv/somewhere",
            "COMPASS=northwest",
            "PASSWORD=short",
            "TOKEN=",
            "PASSWORD_FILE=Cargo.toml",
            "SECRETS_DIR=./config",
            "URL=https://registry.example:8443/@scope/package",
            "URL=https://registry.example/a:package@latest",
            "REMOTE=git@example.com:team/project.git",
        ] {
            assert_eq!(found(usual(), variable), [""; 0], "{variable}");
        }
    }

    #[test]
    fn a_job_adds_and_exempts_variables() {
        let rules =
            SecretRules { secrets: &["PIN".into()], not_secret: &["TOKEN_URL".into()], ..usual() };
        assert_eq!(found(rules, "PIN=Cargo.toml"), ["Cargo.toml"]);
        assert_eq!(found(rules, "TOKEN_URL=https://a:hunter22@example.com/"), [""; 0]);
    }
}
