//! Reads a URL as libpq does, which is not as a browser does: it may have several hosts or none,
//! and `+` is no space.

use std::fmt;

use percent_encoding::percent_decode_str;

use super::PgKeywords;

/// It does not repeat the text, of which any part may be a piece of the password.
const MALFORMED: &str = "this is not a URL like postgres://user:password@host:5432/name; in a \
                         password or a name, write / as %2F, @ as %40 and % as %25";

/// It prints as its servers and database alone.
#[derive(Clone, PartialEq, Eq)]
pub struct PgUrl {
    pub keywords: PgKeywords,
    /// How it prints. State folders store this, so its form must not change.
    address: String,
}

impl PgUrl {
    /// None for a text with another scheme.
    pub fn parse(text: &str) -> Option<Result<Self, String>> {
        let rest = text.strip_prefix("postgres://").or(text.strip_prefix("postgresql://"))?;
        Some(Self::parse_after_scheme(rest))
    }

    fn parse_after_scheme(text: &str) -> Result<Self, String> {
        let (login, text) = split_login(text);
        let (text, query) = text.split_once('?').unwrap_or((text, ""));
        let (servers, name) = text.split_once('/').unwrap_or((text, ""));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        if name.contains('@') {
            return Err(MALFORMED.into());
        }
        let (hosts, ports): (Vec<_>, Vec<_>) =
            servers.split(',').map(split_port).collect::<Option<_>>().ok_or(MALFORMED)?;
        let (host, port) = (hosts.join(","), ports.join(","));

        let mut keywords = PgKeywords::default();
        let parts = [
            ("user", user),
            ("password", password),
            ("host", &host.replace(['[', ']'], "")),
            ("port", &port),
            ("dbname", name),
        ];
        for (keyword, value) in parts.into_iter().filter(|(_, value)| !value.is_empty()) {
            keywords.set(keyword, &decoded(value)?)?;
        }
        let mut shown = [("host", host), ("port", port), ("dbname", name.to_owned())];
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (keyword, value) = pair.split_once('=').ok_or(MALFORMED)?;
            match (&*decoded(keyword)?, &*decoded(value)?) {
                ("ssl", "true") => keywords.set("sslmode", "require")?,
                (keyword, value) => {
                    // Before an `@`, it may be a piece of the password.
                    let hidden = |cause| if query.contains('@') { MALFORMED.into() } else { cause };
                    keywords.set(keyword, value).map_err(hidden)?;
                    shown
                        .iter_mut()
                        .filter(|(it, _)| *it == keyword)
                        .for_each(|(_, it)| *it = value.into());
                }
            }
        }
        let [host, port, name] = shown.map(|(_, value)| value);
        let servers = pair_up(&host, &port).map(|(host, port)| format!("{host}:{port}"));
        let service =
            keywords.get("service").map(|name| format!("?service={name}")).unwrap_or_default();
        let address =
            format!("postgres://{}/{name}{service}", servers.collect::<Vec<_>>().join(","));
        Ok(Self { keywords, address })
    }

    /// Whether another URL printed so, and has the same database on one of the same servers.
    pub fn overlaps(&self, address: &str) -> bool {
        let parts = |address: &str| {
            let (servers, name) = address.strip_prefix("postgres://")?.rsplit_once('/')?;
            Some((servers.split(',').map(str::to_owned).collect::<Vec<_>>(), name.to_owned()))
        };
        parts(&self.address).zip(parts(address)).is_some_and(|((ours, name), (theirs, other))| {
            name == other && ours.iter().any(|server| theirs.contains(server))
        })
    }
}

impl fmt::Display for PgUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.address)
    }
}

/// The login may hold a `?`, and an `@` of its own.
fn split_login(text: &str) -> (&str, &str) {
    let before_path = text.split('/').next().unwrap_or_default();
    let is_in_query = |first: &usize| {
        before_path[..*first].split_once('?').is_some_and(|(_, query)| query.contains('='))
    };
    let Some(first) = before_path.find('@').filter(|first| !is_in_query(first)) else {
        return ("", text);
    };
    let rest = before_path[first..].split('?').next().unwrap_or_default();
    let last = first + rest.rfind('@').unwrap_or(0);
    (&text[..last], &text[last + 1..])
}

fn split_port(server: &str) -> Option<(&str, &str)> {
    let end = if server.starts_with('[') {
        server.find(']')? + 1
    } else {
        server.find(':').unwrap_or(server.len())
    };
    let (host, rest) = server.split_at(end);
    let port = if rest.is_empty() { rest } else { rest.strip_prefix(':')? };
    (port.is_empty() || port.parse::<u16>().is_ok()).then_some((host, port))
}

/// One port serves for all hosts.
fn pair_up<'a>(hosts: &'a str, ports: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    hosts
        .split(',')
        .zip(ports.split(',').cycle().map(|port| if port.is_empty() { "5432" } else { port }))
}

fn decoded(text: &str) -> Result<String, &'static str> {
    let text = percent_decode_str(text).decode_utf8().ok().filter(|text| !text.contains('\0'));
    text.map(Into::into).ok_or(MALFORMED)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> PgUrl {
        PgUrl::parse(text).unwrap().unwrap()
    }

    #[test]
    fn the_address_is_as_state_folders_have_stored_it() {
        for (text, address) in [
            ("postgres://erp:p@ss@db/erp?sslmode=require", "postgres://db:5432/erp"),
            ("postgresql://[::1]:5433/a%20b", "postgres://[::1]:5433/a%20b"),
            ("postgres://%2Frun%2Fpg/erp", "postgres://%2Frun%2Fpg:5432/erp"),
            ("postgres:///?host=/run/pg&port=1&dbname=erp", "postgres:///run/pg:1/erp"),
            ("postgres://db?user=erp@site", "postgres://db:5432/"),
            ("postgres://a,b:1/erp", "postgres://a:5432,b:1/erp"),
        ] {
            assert_eq!(parse(text).to_string(), address);
        }
    }

    #[test]
    fn a_url_with_one_more_host_leads_to_the_same_database() {
        let both = parse("postgres://a,b/erp");
        let others =
            ["postgres://b:5432/erp", "postgres://b:1/erp", "postgres://b:5432/crm", "lancio.db"];
        assert_eq!(others.map(|other| both.overlaps(other)), [true, false, false, false]);
    }
}
