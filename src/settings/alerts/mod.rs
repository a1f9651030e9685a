//! `[[alert]]` and `ping`

mod format;
mod mail;
mod rule;

use std::collections::HashSet;

pub use format::WebhookFormat;
pub(super) use mail::read_mail_server;
pub use mail::{MailSettings, mailbox};
pub use rule::{AlertDestination, AlertKind, AlertRule, DestinationId};

use super::jobs::{DeclaredJob, command};
use super::problem::Diagnostics;
use super::source::SourceSpan;
use super::table::{TableReader, TomlValue};
use super::{external, values};
use crate::model::{Endpoint, SecretUrl};
use crate::time::Duration;

pub const MOST_ALERTS: usize = 1_000;
const DESTINATION_KEYS: [&str; 3] = ["mail", "webhook", "command"];
const NOTHING_SENT: &str = "nothing would be sent";
const USUAL_KINDS: [AlertKind; 7] = {
    use AlertKind::{Critical, Failed, Forgotten, Overdue, Recovered, Stuck, Unavailable};
    [Failed, Recovered, Stuck, Overdue, Unavailable, Critical, Forgotten]
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AlertSettings {
    pub rules: Vec<AlertRule>,
    pub mail: MailSettings,
    /// The daemon's ping, as against a job's.
    pub ping: Option<Endpoint>,
    some_job_pings: bool,
}

impl AlertSettings {
    /// Whether nothing would ever be sent.
    pub fn is_silent(&self) -> bool {
        self.rules.is_empty() && self.ping.is_none() && !self.some_job_pings
    }

    /// Each recipient of a mail counts as a destination too, since a server may defer just that one.
    pub fn destination(&self, id: &DestinationId) -> Option<AlertDestination> {
        let whole = self.rules.iter().find(|rule| rule.destination_id == *id);
        let mut recipients = self.rules.iter().flat_map(|rule| rule.destination.recipients());
        whole
            .map(|rule| rule.destination.clone())
            .or_else(|| recipients.find(|one| one.id() == *id))
    }
}

pub(super) struct AlertSettingsReader {
    settings: AlertSettings,
    /// One for each rule.
    places: Vec<AlertSpans>,
    mail_table: Option<SourceSpan>,
}

struct AlertSpans {
    jobs: SourceSpan,
    tags: SourceSpan,
    mail: SourceSpan,
}

impl AlertSettingsReader {
    pub fn new(main: &mut TableReader) -> Self {
        let (mail, ping) = (mail::read(main), main.get("ping", web_address));
        Self {
            settings: AlertSettings { mail, ping, ..Default::default() },
            places: Vec::new(),
            mail_table: main.has("mail").then(|| main.place_of("mail")),
        }
    }

    pub fn read_all(&mut self, file: &mut TableReader) {
        let tables = file.tables("alert");
        let too_many = self.places.len() + tables.len() > MOST_ALERTS;
        for mut table in tables.take_while(|_| !too_many).flatten() {
            if let Some(rule) = read_rule(&mut table) {
                self.settings.rules.push(rule);
                let [jobs, tags, mail] = ["jobs", "tags", "mail"].map(|key| table.place_of(key));
                self.places.push(AlertSpans { jobs, tags, mail });
            }
            table.finish();
        }
        if too_many {
            file.error("alert", "a configuration can have 1,000 alerts at most");
        }
    }

    pub fn first_by_sendmail(&self) -> Option<SourceSpan> {
        self.first_mail().filter(|_| self.settings.mail.url.is_none()).cloned()
    }

    fn first_mail(&self) -> Option<&SourceSpan> {
        let mut rules = self.settings.rules.iter().zip(&self.places);
        let (_, places) =
            rules.find(|(rule, _)| matches!(rule.destination, AlertDestination::Mail(_)))?;
        Some(&places.mail)
    }

    /// A misspelt name would silence an alert, so each is looked for among the jobs.
    pub fn finish(self, entries: &[DeclaredJob], diagnostics: &Diagnostics) -> AlertSettings {
        let jobs = || entries.iter().map(|entry| &entry.job);
        // Without rules, nothing is looked up in these.
        let searched = || jobs().take_while(|_| !self.places.is_empty());
        let names: HashSet<_> = searched().map(|job| job.name.as_str()).collect();
        let tags: HashSet<_> = searched().flat_map(|job| &job.tags).map(String::as_str).collect();
        let nearest =
            |word: &str, known: &HashSet<&str>| diagnostics.suggestion(word, known.iter().copied());
        for (rule, places) in self.settings.rules.iter().zip(&self.places) {
            for name in rule.jobs.iter().filter(|name| !names.contains(name.as_str())) {
                let message = format!("there is no job named {name:?}{}", nearest(name, &names));
                diagnostics.error(places.jobs.clone(), format!("`jobs`: {message}"));
            }
            for tag in rule.tags.iter().filter(|tag| !tags.contains(tag.as_str())) {
                let message = format!("no job has the tag {tag:?}{}", nearest(tag, &tags));
                diagnostics.warn(places.tags.clone(), message);
            }
        }
        if let Some(place) = self.mail_table.clone().filter(|_| self.first_mail().is_none()) {
            diagnostics.warn(place, "[mail] has no effect without an [[alert]] that has `mail`");
        }
        AlertSettings { some_job_pings: jobs().any(|job| job.ping.is_some()), ..self.settings }
    }
}

fn read_rule(table: &mut TableReader) -> Option<AlertRule> {
    let on = table.filled_list("on", kind, NOTHING_SENT).unwrap_or_else(|| USUAL_KINDS.into());
    let jobs =
        table.filled_list("jobs", values::name, NOTHING_SENT).into_iter().flatten().collect();
    let tags = table.filled_list("tags", values::name, NOTHING_SENT).unwrap_or_default();
    let remind = table.get("remind", values::second_or_longer).unwrap_or(Duration::days(1));
    let destination = read_destination(table)?;
    Some(AlertRule { on, jobs, tags, remind, destination_id: destination.id(), destination })
}

fn kind(value: &TomlValue) -> Result<AlertKind, String> {
    let text = values::text(value)?;
    let kinds = || USUAL_KINDS.into_iter().chain([AlertKind::Output]);
    kinds().find(|kind| text.eq_ignore_ascii_case(&kind.to_string())).ok_or_else(|| {
        let names: Vec<_> = kinds().map(|kind| kind.to_string()).collect();
        format!("{text:?} is not one of {}", names.join(", "))
    })
}

fn read_destination(table: &mut TableReader) -> Option<AlertDestination> {
    let given: Vec<_> = DESTINATION_KEYS.into_iter().filter(|key| table.has(key)).collect();
    match given[..] {
        [] => table.error("mail", "an alert needs one of `mail`, `webhook` and `command`"),
        [first, second, ..] => table.error(
            second,
            format!(
                "an alert has one destination: give `{first}` and `{second}` an [[alert]] each"
            ),
        ),
        [_] => {}
    }
    let mail = table.filled_list("mail", mail::address, NOTHING_SENT).map(AlertDestination::Mail);
    let (url, format) = (table.get("webhook", web_address), table.get("format", values::choice));
    if !table.has("webhook") {
        table.forbid(
            &["format"],
            "is the form of a webhook's body, and this alert has no `webhook`",
        );
    }
    if let Some(url) = url.as_ref().and_then(Endpoint::written).map(SecretUrl::secret_url)
        && let Err(fault) = format.unwrap_or_else(|| WebhookFormat::usual_for(url)).check(url)
    {
        table.error("webhook", format!("`webhook`: {fault}"));
    }
    let webhook = url.map(|url| AlertDestination::Webhook(url, format));
    let command = table.get("command", command).map(AlertDestination::Command);
    mail.or(webhook).or(command)
}

pub(super) fn web_address(value: &TomlValue) -> Result<Endpoint, String> {
    external::value(value, read_web_address)
}

/// The error never repeats the text.
pub(super) fn read_web_address(text: &str) -> Result<SecretUrl, String> {
    SecretUrl::parse(text, &["https", "http"])
        .ok_or_else(|| "expected a whole https or http URL".into())
}
