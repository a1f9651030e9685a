//! One mail to an SMTP server. lettre's own transport would not say which recipients it refused.

use std::net::ToSocketAddrs;
use std::time::Duration;

use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{SmtpConnection, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::{ClientId, Extension, MailBodyParameter, MailParameter};
use percent_encoding::percent_decode_str;
use url::Url;

use super::proxy::Proxy;
use super::{DeliveryFailure, TIMEOUT};

const LOGIN_REQUIRED: &str = "530";

struct SmtpConnectFailure {
    cause: String,
    /// False if the server answered, so that a proxy would do no better.
    is_unreachable: bool,
}

/// Returns, for each recipient in order, why it was refused if it was. With all refused, nothing is sent.
pub(super) fn send(
    server: &Url,
    mail: &lettre::Message,
) -> Result<Vec<Option<DeliveryFailure>>, DeliveryFailure> {
    let mut connection = connect(server)?;
    let result = converse(&mut connection, mail);
    // Saying goodbye is a courtesy, and not worth a wait.
    let _ = connection.set_timeout(Some(Duration::from_secs(1)));
    connection.abort();
    result
}

fn converse(
    connection: &mut SmtpConnection,
    mail: &lettre::Message,
) -> Result<Vec<Option<DeliveryFailure>>, DeliveryFailure> {
    let (envelope, text, info) = (mail.envelope(), mail.formatted(), connection.server_info());
    let is_international =
        envelope.to().iter().chain(envelope.from()).any(|it| !it.to_string().is_ascii());
    let options = [
        (is_international && info.supports_feature(Extension::SmtpUtfEight))
            .then_some(MailParameter::SmtpUtfEight),
        (!text.is_ascii() && info.supports_feature(Extension::EightBitMime))
            .then_some(MailParameter::Body(MailBodyParameter::EightBitMime)),
    ];
    // Never permanent: once `from` is corrected, the same alert can go.
    let sender = Mail::new(envelope.from().cloned(), options.into_iter().flatten().collect());
    connection.command(sender).map_err(|error| error.to_string())?;
    let mut refusals = Vec::new();
    for recipient in envelope.to() {
        match connection.command(Rcpt::new(recipient.clone(), Vec::new())) {
            Err(error) if error.status().is_none() => return Err(failure(&error)),
            result => refusals.push(result.err().as_ref().map(failure)),
        }
    }
    if refusals.iter().any(Option::is_none) {
        connection
            .command(Data)
            .and_then(|_| connection.message(&text))
            .map_err(|error| failure(&error))?;
    }
    Ok(refusals)
}

fn failure(error: &Error) -> DeliveryFailure {
    let is_permanent = error.is_permanent()
        && error.status().is_some_and(|code| code.to_string() != LOGIN_REQUIRED);
    DeliveryFailure { is_permanent, ..error.to_string().into() }
}

/// Returns a connection that is encrypted and logged in, as far as the URL asks for that.
fn connect(server: &Url) -> Result<SmtpConnection, String> {
    let (host, tls) = (server.host_str().unwrap_or_default(), server.query());
    let is_implicit_tls = server.scheme() == "smtps";
    let port = server.port().unwrap_or(match (is_implicit_tls, tls) {
        (true, _) => 465,
        (false, Some(_)) => 587,
        (false, None) => 25,
    });
    let parameters = (is_implicit_tls || tls.is_some()).then(|| {
        // lettre would go on without them, and blame the server's certificate.
        crate::host::trusted_authorities()?;
        TlsParameters::new(host.trim_matches(['[', ']']).into()).map_err(|error| error.to_string())
    });
    let parameters = parameters.transpose()?;
    let name = Some(server.path().trim_matches('/')).filter(|name| !name.is_empty());
    let name = name.map_or_else(ClientId::default, |name| ClientId::Domain(name.into()));

    let implicit_tls = parameters.as_ref().filter(|_| is_implicit_tls);
    let mut connection = open_with_fallback(&format!("{host}:{port}"), &name, implicit_tls)?;
    let wants_upgrade =
        !is_implicit_tls && (tls == Some("tls=required") || connection.can_starttls());
    if let Some(parameters) = parameters.filter(|_| wants_upgrade) {
        connection.starttls(&parameters, &name).map_err(|error| error.to_string())?;
    }
    if let Some(password) = server.password() {
        log_in(&mut connection, server.username(), password)?;
    }
    Ok(connection)
}

/// A proxy is only the second choice: most carry no mail, and a relay may go by the sender's address.
fn open_with_fallback(
    address: &str,
    name: &ClientId,
    tls: Option<&TlsParameters>,
) -> Result<SmtpConnection, String> {
    let cause = match open(address, name, tls) {
        Ok(connection) => return Ok(connection),
        Err(SmtpConnectFailure { cause, is_unreachable: false }) => return Err(cause),
        Err(SmtpConnectFailure { cause, is_unreachable: true }) => cause,
    };
    let proxy = match Proxy::for_url(&format!("https://{address}")) {
        Ok(Some(proxy)) => proxy,
        Ok(None) => return Err(cause),
        Err(fault) => return Err(format!("{cause}; and {fault}")),
    };
    let tunnel = proxy.tunnel_to(address).map_err(|error| error.to_string());
    tunnel
        .and_then(|local| open(&local.to_string(), name, tls).map_err(|failure| failure.cause))
        .map_err(|second| format!("{cause}; and through the proxy {}: {second}", proxy.name()))
}

fn open(
    address: &str,
    name: &ClientId,
    tls: Option<&TlsParameters>,
) -> Result<SmtpConnection, SmtpConnectFailure> {
    let addresses: Vec<_> = address
        .to_socket_addrs()
        .map_err(|error| SmtpConnectFailure { cause: error.to_string(), is_unreachable: true })?
        .collect();
    SmtpConnection::connect(&addresses[..], Some(TIMEOUT), name, tls, None).map_err(|error| {
        let cause = error.to_string();
        let is_unreachable = error.status().is_none() && !cause.contains("certificate");
        SmtpConnectFailure { cause, is_unreachable }
    })
}

/// `user` and `password` are as the URL has them.
fn log_in(connection: &mut SmtpConnection, user: &str, password: &str) -> Result<(), String> {
    let [user, password] =
        [user, password].map(|it| percent_decode_str(it).decode_utf8_lossy().into());
    match connection.auth(DEFAULT_MECHANISMS, &Credentials::new(user, password)) {
        Ok(_) => Ok(()),
        Err(error) if error.is_client() && !connection.is_encrypted() => {
            Err(format!("{error}: most servers take a login only with ?tls=required"))
        }
        Err(error) => Err(error.to_string()),
    }
}
