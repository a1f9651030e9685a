//! An alert as a mail, through an SMTP server or the host's sendmail.

use std::process::Command;

use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::{SmtpTransport, Transport};

use super::message::AlertMessage;
use super::{AlertSender, TIMEOUT};
use crate::host;
use crate::settings::{MailSettings, mailbox};

pub(super) fn send(
    message: &AlertMessage,
    to: &[String],
    sender: &AlertSender,
) -> Result<(), String> {
    let settings = &sender.settings.alerts.mail;
    let mail = compose(message, to, settings)?;
    if let Some(server) = &settings.url {
        let sent = SmtpTransport::from_url(server.secret_url().as_str())
            .and_then(|smtp| smtp.timeout(Some(TIMEOUT)).build().send(&mail));
        return sent.map(drop).map_err(|error| format!("{server}: {error}"));
    }
    // lettre's own transport would wait for sendmail, whose exit status the daemon takes first.
    let mut sendmail = Command::new(host::sendmail());
    sendmail.arg("-i");
    if let Some(from) = settings.from.as_ref().and(mail.envelope().from()) {
        sendmail.arg("-f").arg(from);
    }
    // A user's name stays bare, for the host's aliases to apply.
    let recipients = to.iter().zip(mail.envelope().to()).map(|(written, address)| {
        if written.contains('@') { address.to_string() } else { written.clone() }
    });
    sendmail.arg("--").args(recipients);
    let text = String::from_utf8_lossy(&mail.formatted()).replace("\r\n", "\n");
    sender.runner.run(sendmail, &text)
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
        // A mail reader would decode `=?…?=`, to a line break for one.
        .subject(message.subject.replace("=?", "= ?"))
        .raw_header(HeaderValue::new(no_replies, "auto-generated".into()))
        .header(ContentType::TEXT_PLAIN);
    for recipient in to {
        mail = mail.to(mailbox(recipient, &host)?);
    }
    mail.body(message.full_text()).map_err(|error| error.to_string())
}
