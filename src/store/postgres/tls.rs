//! What libpq's `sslmode` and certificate files come to in sqlx's terms.

use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use url::Url;

use super::parameters::{PgParameters, PgServer};
use crate::host;

const NO_TLS: &str = "disable";
/// PostgreSQL's answer when no line of `pg_hba.conf` admits the connection.
const NOT_ADMITTED: &str = "28000";

pub(super) struct TlsSettings {
    pub mode: &'static str,
    /// For when the first is turned down.
    pub second_mode: Option<&'static str>,
    files: Vec<(&'static str, PathBuf)>,
    /// Keeps open the one among `files` that exists only in memory.
    system_roots: Option<File>,
}

impl TlsSettings {
    pub fn gather(parameters: &PgParameters, server: &PgServer) -> Result<Self, String> {
        let keywords = &parameters.keywords;
        let wants_system = keywords.get("sslrootcert") == Some("system");
        let wanted =
            keywords.get("sslmode").unwrap_or(if wants_system { "verify-full" } else { "prefer" });
        let mut this =
            Self { mode: NO_TLS, second_mode: None, files: Vec::new(), system_roots: None };
        if wants_system && wanted != "verify-full" {
            return Err("`sslrootcert=system` needs `sslmode=verify-full`".into());
        } else if wanted == NO_TLS || server.host.starts_with('/') {
            return Ok(this);
        }

        let mut roots =
            if wants_system { None } else { find(parameters, "sslrootcert", "root.crt")? };
        if roots.is_none() && wanted.starts_with("verify") {
            let file = this.system_roots.insert(system_roots()?);
            roots = Some(format!("/proc/self/fd/{}", file.as_raw_fd()).into());
        } else if roots.is_some()
            && let Some(list) = find(parameters, "sslcrl", "root.crl")?
        {
            return Err(format!(
                "the `sslcrl` {} cannot be honoured: lancio reads no revocation list",
                list.display()
            ));
        }
        (this.mode, this.second_mode) = match (wanted, roots.is_some()) {
            ("verify-full", _) => ("verify-full", None),
            ("allow", true) => (NO_TLS, Some("verify-ca")),
            ("allow", false) => (NO_TLS, Some("require")),
            ("prefer", true) => ("verify-ca", Some(NO_TLS)),
            ("prefer", false) => ("prefer", Some(NO_TLS)),
            (_, true) => ("verify-ca", None),
            (_, false) => ("require", None),
        };
        this.files.extend(roots.map(|roots| ("sslrootcert", roots)));
        if let Some(certificate) = find(parameters, "sslcert", "postgresql.crt")? {
            this.files.extend([("sslcert", certificate), ("sslkey", private_key(parameters)?)]);
        } else if let Some(name) =
            ["PGSSLCERT", "PGSSLKEY"].into_iter().find(|it| std::env::var_os(it).is_some())
        {
            // sqlx would use it all the same.
            return Err(format!("the variable {name} is set, but no `sslcert` is: unset it"));
        }
        Ok(this)
    }

    pub fn complete(&self, plain_url: &Url, mode: &str) -> Url {
        let mut url = plain_url.clone();
        let files = self.files.iter().map(|(keyword, path)| (keyword, path.to_string_lossy()));
        url.query_pairs_mut().append_pair("sslmode", mode).extend_pairs(files);
        url
    }
}

/// Whether to try the second mode. Not after a certificate that only rustls refuses, or lancio
/// would go without TLS where psql uses it.
pub(super) fn may_work_otherwise(error: &sqlx::Error) -> bool {
    let says = |part| error.to_string().contains(part);
    match error {
        sqlx::Error::Database(answer) => answer.code().is_some_and(|code| code == NOT_ADMITTED),
        sqlx::Error::Io(cause) if cause.kind() == ErrorKind::InvalidData => says("UnknownIssuer"),
        _ => says("server does not support TLS"),
    }
}

/// A file that is named must be there. sqlx would take its lack for a server that is away.
fn find(parameters: &PgParameters, keyword: &str, usual: &str) -> Result<Option<PathBuf>, String> {
    let Some(named) = parameters.keywords.get(keyword) else {
        return Ok(
            Some(parameters.home.join(".postgresql").join(usual)).filter(|path| path.exists())
        );
    };
    if named.contains("-----BEGIN") {
        return Err(format!("its `{keyword}` must name a file, and not hold its contents"));
    }
    File::open(named).map_err(|error| format!("cannot read its {keyword} {named}: {error}"))?;
    Ok(Some(named.into()))
}

fn private_key(parameters: &PgParameters) -> Result<PathBuf, String> {
    let path =
        find(parameters, "sslkey", "postgresql.key")?.ok_or("its `sslcert` has no `sslkey`")?;
    // Root may share its own with a group.
    if path
        .metadata()
        .is_ok_and(|file| file.mode() & if file.uid() == 0 { 0o037 } else { 0o077 } != 0)
    {
        return Err(format!("others can read its sslkey {}: give it mode 600", path.display()));
    }
    Ok(path)
}

/// sqlx takes one file, and fails if it cannot use any certificate in it.
fn system_roots() -> Result<File, String> {
    let usable = host::trusted_authorities()?
        .into_iter()
        .filter(|it| rustls::RootCertStore::empty().add(it.clone()).is_ok());
    let blocks = usable.map(|it| {
        format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
            BASE64_STANDARD.encode(it)
        )
    });
    host::memory_file(&blocks.collect::<Vec<_>>().concat()).map_err(|error| error.to_string())
}
