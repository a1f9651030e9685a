//! `[mail]`, and addresses.

use lettre::message::Mailbox;

use crate::model::{Endpoint, SecretUrl};
use crate::settings::table::{TableReader, TomlValue};
use crate::settings::{external, values};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MailSettings {
    /// None for the host's sendmail.
    pub url: Option<Endpoint>,
    pub from: Option<String>,
}

pub(super) fn read(main: &mut TableReader) -> MailSettings {
    let Some(mut table) = main.table("mail") else { return MailSettings::default() };
    let url = table.get("url", |value| external::value(value, read_mail_server));
    let mail = MailSettings { url, from: table.get("from", address) };
    table.finish();
    mail
}

pub(in crate::settings) fn read_mail_server(text: &str) -> Result<SecretUrl, String> {
    let is_whole = |url: &url::Url| {
        url.fragment().is_none()
            && url.query().is_none_or(|it| ["tls=required", "tls=opportunistic"].contains(&it))
    };
    let server = SecretUrl::parse(text, &["smtp", "smtps"])
        .filter(|server| is_whole(server.secret_url()))
        .ok_or(
            "expected a URL that begins with smtps, or with smtp and may end in ?tls=required; \
             in a password, write / as %2F, ? as %3F and # as %23",
        )?;
    let url = server.secret_url();
    let is_encrypted = url.scheme() == "smtps" || url.query() == Some("tls=required");
    let is_local = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    if url.password().is_some() && !is_encrypted && !is_local {
        return Err("the password could travel unencrypted: use smtps, or add ?tls=required".into());
    }
    Ok(server)
}

pub(super) fn address(value: &TomlValue) -> Result<String, String> {
    let address = values::name(value)?;
    mailbox(&address, "localhost").map(|_| address)
}

/// A name without a domain is a user of `host`.
pub fn mailbox(address: &str, host: &str) -> Result<Mailbox, String> {
    let whole = if address.contains('@') { address.into() } else { format!("{address}@{host}") };
    let mailbox = whole.parse().ok().filter(|_| !address.contains(char::is_control));
    mailbox.ok_or_else(|| format!("{address:?} is not one mail address or user name"))
}
