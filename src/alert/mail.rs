//! An alert as a mail, through an SMTP server or the host's sendmail.

use std::process::Command;

use lettre::message::header::{ContentType, HeaderName, HeaderValue};

use super::message::AlertMessage;
use super::{AlertSender, DeliveryFailure, smtp};
use crate::host;
use crate::settings::{MailSettings, mailbox};

/// Returns the recipients that it did not reach, if it reached others.
pub(super) fn send(
    message: &AlertMessage,
    to: &[String],
    sender: &AlertSender,
) -> Result<Vec<(String, DeliveryFailure)>, DeliveryFailure> {
    let settings = &sender.settings.alerts.mail;
    let mail = compose(message, to, settings)?;
    let Some(server) = &settings.url else {
        return Ok(by_sendmail(&mail, to, sender).map(|()| Vec::new())?);
    };
    let server = sender.settings.mail_server(server)?;
    let at_server =
        |it: DeliveryFailure| DeliveryFailure { cause: format!("{server}: {it}"), ..it };
    let refusals = smtp::send(server.secret_url(), &mail).map_err(at_server)?;
    let refused: Vec<_> =
        to.iter().zip(refusals).filter_map(|(to, it)| Some((to.clone(), at_server(it?)))).collect();
    match refused.iter().map(|(_, failure)| failure).min_by_key(|failure| failure.is_permanent) {
        Some(mildest) if refused.len() == to.len() => Err(mildest.clone()),
        _ => Ok(refused),
    }
}

fn by_sendmail(mail: &lettre::Message, to: &[String], sender: &AlertSender) -> Result<(), String> {
    // lettre's own transport would wait for sendmail, whose exit status the daemon takes first.
    let mut sendmail = Command::new(host::sendmail());
    sendmail.arg("-i");
    if let Some(from) = sender.settings.alerts.mail.from.as_ref().and(mail.envelope().from()) {
        sendmail.arg("-f").arg(from);
    }
    // A user's name stays bare, for the host's aliases to apply.
    let recipients = to.iter().zip(mail.envelope().to()).map(|(written, address)| {
        if written.contains('@') { address.to_string() } else { written.clone() }
    });
    sendmail.arg("--").args(recipients);
    let text = String::from_utf8_lossy(&mail.formatted()).replace("\r\n", "\n");
    sender.run(sendmail, &text)
}

fn compose(
    message: &AlertMessage,
    to: &[String],
    settings: &MailSettings,
) -> Result<lettre::Message, String> {
    let host = host::name();
    let from = mailbox(settings.from.as_deref().unwrap_or("lancio"), &host)?;
    let no_replies = HeaderName::new_from_ascii_str("Auto-Submitted");
    let mut mail = lettre::Message::builder()
        .message_id(Some(format!("<{}@{}>", message.id, from.email.domain())))
        .from(from)
        // A mail reader would decode `=?…?=`, even to a line break.
        .subject(message.subject.replace("=?", "= ?"))
        .raw_header(HeaderValue::new(no_replies, "auto-generated".into()))
        .header(ContentType::TEXT_PLAIN);
    for recipient in to {
        mail = mail.to(mailbox(recipient, &host)?);
    }
    mail.body(message.full_text()).map_err(|error| error.to_string())
}
