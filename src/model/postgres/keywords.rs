//! libpq's connection keywords and variables: each is honoured, or refused by name.

use std::collections::BTreeMap;

use Support::{Any, Number, OneOf, Only};

/// Which of a keyword's values lancio honours.
#[derive(Clone, Copy)]
enum Support {
    Any,
    Number,
    OneOf(&'static [&'static str]),
    /// psql takes others too, which lancio cannot honour for this reason.
    Only(&'static [&'static str], &'static str),
}

const NO_KERBEROS: &str = "lancio has no Kerberos";
const NO_OAUTH: Support = Only(&[], "lancio has no OAuth");
const NO_SCRAM_KEYS: Support = Only(&[], "lancio logs in with a password or a certificate");
const NO_REVOCATION: Support = Only(&[], "lancio reads no revocation list");
const OWN_DEADLINES: &str = "lancio gives up on a silent server after 10 seconds";
const TLS_VERSIONS: &str = "lancio offers TLS 1.2 and 1.3";
const PROTOCOL: &str = "lancio speaks protocol 3.0";

/// psql refuses these when empty, rather than using the default.
const NEVER_EMPTY: [&str; 4] = ["sslmode", "channel_binding", "gssencmode", "target_session_attrs"];

/// Each keyword of PostgreSQL 18, with its variable if it has one.
const KEYWORDS: [(&str, &str, Support); 50] = [
    ("host", "PGHOST", Any),
    ("hostaddr", "PGHOSTADDR", Any),
    ("port", "PGPORT", Any),
    ("dbname", "PGDATABASE", Any),
    ("user", "PGUSER", Any),
    ("password", "PGPASSWORD", Any),
    ("passfile", "PGPASSFILE", Any),
    ("service", "PGSERVICE", Any),
    ("options", "PGOPTIONS", Any),
    ("application_name", "PGAPPNAME", Any),
    ("fallback_application_name", "", Any),
    ("connect_timeout", "PGCONNECT_TIMEOUT", Number),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS", OneOf(&["disable", "random"])),
    (
        "target_session_attrs",
        "PGTARGETSESSIONATTRS",
        Only(&["any", "read-write", "primary"], "lancio must be able to write"),
    ),
    (
        "sslmode",
        "PGSSLMODE",
        OneOf(&["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]),
    ),
    ("sslrootcert", "PGSSLROOTCERT", Any),
    ("sslcert", "PGSSLCERT", Any),
    ("sslkey", "PGSSLKEY", Any),
    ("sslpassword", "", Only(&[], "lancio reads only a key that is not encrypted")),
    (
        "sslcertmode",
        "PGSSLCERTMODE",
        Only(&["allow"], "lancio sends its certificate if it is asked to"),
    ),
    ("sslcrl", "PGSSLCRL", NO_REVOCATION),
    ("sslcrldir", "PGSSLCRLDIR", NO_REVOCATION),
    ("sslsni", "PGSSLSNI", Only(&["1"], "lancio always names the host")),
    ("sslnegotiation", "PGSSLNEGOTIATION", Only(&["postgres"], "lancio asks before it begins TLS")),
    ("sslcompression", "PGSSLCOMPRESSION", Only(&["0"], "lancio does not compress")),
    ("sslkeylogfile", "", Only(&[], "lancio logs no keys")),
    (
        "ssl_min_protocol_version",
        "PGSSLMINPROTOCOLVERSION",
        Only(&["TLSv1", "TLSv1.1", "TLSv1.2"], TLS_VERSIONS),
    ),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", Only(&["TLSv1.3"], TLS_VERSIONS)),
    (
        "channel_binding",
        "PGCHANNELBINDING",
        Only(
            &["prefer", "disable"],
            "lancio has no channel binding; sslmode=verify-full proves the server too",
        ),
    ),
    ("require_auth", "PGREQUIREAUTH", Only(&[], "lancio logs in as the server asks")),
    ("requirepeer", "PGREQUIREPEER", Only(&[], "lancio does not ask who owns the socket")),
    (
        "client_encoding",
        "PGCLIENTENCODING",
        Only(
            &["UTF8", "utf8", "UTF-8", "utf-8", "UNICODE", "unicode", "auto"],
            "lancio's text is UTF-8",
        ),
    ),
    ("replication", "", Only(&["0", "false", "off", "no"], "lancio needs an ordinary connection")),
    ("keepalives", "", Only(&["0", "1"], OWN_DEADLINES)),
    ("keepalives_idle", "", Only(&["0"], OWN_DEADLINES)),
    ("keepalives_interval", "", Only(&["0"], OWN_DEADLINES)),
    ("keepalives_count", "", Only(&["0"], OWN_DEADLINES)),
    ("tcp_user_timeout", "", Only(&["0"], OWN_DEADLINES)),
    ("min_protocol_version", "PGMINPROTOCOLVERSION", Only(&["3.0"], PROTOCOL)),
    ("max_protocol_version", "PGMAXPROTOCOLVERSION", Only(&["3.0", "3.2", "latest"], PROTOCOL)),
    ("gssencmode", "PGGSSENCMODE", Only(&["prefer", "disable"], NO_KERBEROS)),
    ("gssdelegation", "PGGSSDELEGATION", Only(&["0"], NO_KERBEROS)),
    ("gsslib", "PGGSSLIB", Only(&[], NO_KERBEROS)),
    ("krbsrvname", "PGKRBSRVNAME", Only(&["postgres"], NO_KERBEROS)),
    ("scram_client_key", "", NO_SCRAM_KEYS),
    ("scram_server_key", "", NO_SCRAM_KEYS),
    ("oauth_issuer", "", NO_OAUTH),
    ("oauth_client_id", "", NO_OAUTH),
    ("oauth_client_secret", "", NO_OAUTH),
    ("oauth_scope", "", NO_OAUTH),
];

/// Values that have been checked. An empty one stands for the default, and hides a variable.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct PgKeywords(BTreeMap<&'static str, String>);

/// The variables of a process that bear on its connections.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct PgVariables(BTreeMap<String, String>);

impl PgKeywords {
    pub fn get(&self, keyword: &str) -> Option<&str> {
        self.as_written(keyword).filter(|value| !value.is_empty())
    }

    pub fn as_written(&self, keyword: &str) -> Option<&str> {
        self.0.get(keyword).map(String::as_str)
    }

    /// The items of a value with commas. Any of them may be empty.
    pub fn list(&self, keyword: &str) -> Vec<&str> {
        self.get(keyword).map_or(Vec::new(), |list| list.split(',').collect())
    }

    /// No error repeats the value.
    pub fn set(&mut self, keyword: &str, value: &str) -> Result<(), String> {
        if keyword == "requiressl" {
            return self.set("sslmode", if value.starts_with('1') { "require" } else { "prefer" });
        }
        let Some(&(keyword, _, support)) = KEYWORDS.iter().find(|(known, ..)| *known == keyword)
        else {
            let bare = |name: &str| name.to_lowercase().replace(['_', '-'], "");
            let meant = KEYWORDS.iter().find(|(known, ..)| bare(known) == bare(keyword));
            let advice = meant.map(|(known, ..)| format!("; did you mean `{known}`?"));
            return Err(format!(
                "`{keyword}` is not a setting that psql knows{}",
                advice.unwrap_or_default()
            ));
        };
        support.check(keyword, value).map_err(|fault| format!("`{keyword}` {fault}"))?;
        self.0.insert(keyword, value.to_owned());
        Ok(())
    }

    /// Takes what it lacks from `defaults`.
    pub fn complete(&mut self, mut defaults: Self) {
        defaults.0.append(&mut self.0);
        *self = defaults;
    }

    /// Takes what it lacks from the variables. One that is not needed may be wrong.
    pub fn complete_from(&mut self, variables: &PgVariables) -> Result<(), String> {
        for (keyword, variable, _) in
            KEYWORDS.into_iter().chain([("requiressl", "PGREQUIRESSL", Any)])
        {
            let is_given =
                self.0.contains_key(if keyword == "requiressl" { "sslmode" } else { keyword });
            if let Some(value) = variables.0.get(variable).filter(|_| !is_given) {
                self.set(keyword, value)
                    .map_err(|cause| format!("the variable {variable}: {cause}"))?;
            }
        }
        Ok(())
    }
}

impl Support {
    fn check(self, keyword: &str, value: &str) -> Result<(), String> {
        match self {
            _ if value.is_empty() && !NEVER_EMPTY.contains(&keyword) => Ok(()),
            Any => Ok(()),
            Number => {
                value.trim().parse::<i32>().map(drop).map_err(|_| "must be a whole number".into())
            }
            OneOf(values) | Only(values, _) if values.contains(&value) => Ok(()),
            OneOf(values) => Err(format!("must be one of {}", values.join(", "))),
            Only([], why) => Err(format!("cannot be honoured, since {why}: leave it out")),
            Only(values, why) => Err(format!("can only be {}, since {why}", values.join(" or "))),
        }
    }
}

impl PgVariables {
    pub fn among(all: impl IntoIterator<Item = (String, String)>) -> Self {
        Self(all.into_iter().filter(|(name, _)| name.starts_with("PG") || name == "HOME").collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }
}
