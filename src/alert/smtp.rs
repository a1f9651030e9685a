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
    // A sender that is refused can be changed, and the alert then goes.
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

fn connect(server: &Url) -> Result<SmtpConnection, String> {
    let (written_host, tls) = (server.host_str().unwrap_or_default(), server.query());
    let is_wrapped = server.scheme() == "smtps";
    let port = server.port().unwrap_or(if is_wrapped {
        465
    } else if tls.is_some() {
        587
    } else {
        25
    });
    let host = written_host.trim_matches(['[', ']']);
    let parameters = (is_wrapped || tls.is_some()).then(|| {
        // lettre would go on without them, and blame the server's certificate.
        crate::host::trusted_authorities()?;
        TlsParameters::new(host.into()).map_err(|error| error.to_string())
    });
    let parameters = parameters.transpose()?;
    let name = Some(server.path().trim_matches('/')).filter(|name| !name.is_empty());
    let name = name.map_or_else(ClientId::default, |name| ClientId::Domain(name.into()));

    // An error also says whether the server was out of reach.
    let open = |address: &str| {
        let addresses: Vec<_> =
            address.to_socket_addrs().map_err(|error| (error.to_string(), true))?.collect();
        let wrapping = parameters.as_ref().filter(|_| is_wrapped);
        SmtpConnection::connect(&addresses[..], Some(TIMEOUT), &name, wrapping, None).map_err(
            |error| {
                (
                    error.to_string(),
                    error.status().is_none() && !error.to_string().contains("certificate"),
                )
            },
        )
    };
    let address = format!("{written_host}:{port}");
    // Most proxies carry no mail, and a relay may go by the sender's address. So one is the second choice.
    let mut connection = open(&address).or_else(|(cause, is_out_of_reach)| {
        let proxy = Proxy::for_url(&format!("https://{address}")).transpose();
        let proxy = proxy.filter(|_| is_out_of_reach).ok_or_else(|| cause.clone())?;
        let proxy = proxy.map_err(|fault| format!("{cause}; and {fault}"))?;
        (proxy.tunnel_to(&address).map_err(|error| error.to_string()))
            .and_then(|local| open(&local.to_string()).map_err(|(cause, _)| cause))
            .map_err(|second| format!("{cause}; and through the proxy {}: {second}", proxy.name()))
    })?;

    let wants_upgrade = !is_wrapped && (tls == Some("tls=required") || connection.can_starttls());
    if let Some(parameters) = parameters.filter(|_| wants_upgrade) {
        connection.starttls(&parameters, &name).map_err(|error| error.to_string())?;
    }
    if let Some(password) = server.password() {
        let [user, password] = [server.username(), password]
            .map(|it| percent_decode_str(it).decode_utf8_lossy().into());
        connection.auth(DEFAULT_MECHANISMS, &Credentials::new(user, password)).map_err(
            |error| {
                if error.is_client() && !connection.is_encrypted() {
                    format!("{error}: most servers take a login only with ?tls=required")
                } else {
                    error.to_string()
                }
            },
        )?;
    }
    Ok(connection)
}
