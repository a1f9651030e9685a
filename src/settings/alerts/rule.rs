//! Who is told of what.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::WebhookFormat;
use crate::model::{Endpoint, Job, JobCommand};
use crate::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AlertKind {
    Failed,
    Recovered,
    Stuck,
    Overdue,
    Unavailable,
    Critical,
    Forgotten,
    Output,
    /// From `lancio alert test`. `on` can name all the others.
    Test,
}

/// One `[[alert]]`.
#[derive(Clone, Debug, PartialEq)]
pub struct AlertRule {
    pub on: Vec<AlertKind>,
    pub jobs: BTreeSet<String>,
    pub tags: Vec<String>,
    pub remind: Duration,
    pub destination: AlertDestination,
    pub destination_id: DestinationId,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AlertDestination {
    /// Addresses, or the names of local users.
    Mail(Vec<String>),
    /// Without a format, it has the usual one for its URL.
    Webhook(Endpoint, Option<WebhookFormat>),
    Command(JobCommand),
}

/// A digest, by which the state folder can name a destination but never introduce one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DestinationId(String);

impl AlertRule {
    /// An alert about no job goes only to the rules without `jobs` and `tags`.
    pub fn covers(&self, job: Option<&Job>) -> bool {
        let is_chosen = |job: &Job| {
            self.jobs.contains(&job.name) || self.tags.iter().any(|tag| job.tags.contains(tag))
        };
        (self.jobs.is_empty() && self.tags.is_empty()) || job.is_some_and(is_chosen)
    }

    /// A stuck run is logged as critical, and so is both.
    pub fn wants(&self, kind: AlertKind) -> bool {
        self.on.contains(&kind)
            || (kind == AlertKind::Stuck && self.on.contains(&AlertKind::Critical))
    }

    /// A recovery goes to the rules that want that kind of problem, and to those that want no kind.
    pub fn wants_end_of(&self, kind: AlertKind) -> bool {
        let is_no_problem = |on: &_| matches!(on, AlertKind::Recovered | AlertKind::Output);
        self.wants(AlertKind::Recovered) && (self.wants(kind) || self.on.iter().all(is_no_problem))
    }
}

impl AlertDestination {
    /// Those of a mail, each as a destination of its own.
    pub(super) fn recipients(&self) -> impl Iterator<Item = Self> {
        let all = if let Self::Mail(recipients) = self { &recipients[..] } else { &[] };
        all.iter().map(|one| Self::Mail(vec![one.clone()]))
    }

    pub fn id(&self) -> DestinationId {
        let identity = match self {
            Self::Mail(recipients) => serde_json::json!({ "mail": recipients }),
            Self::Webhook(url, None) => serde_json::json!({ "webhook": url.identity() }),
            Self::Webhook(url, Some(format)) => {
                serde_json::json!({ format.to_string(): url.identity() })
            }
            Self::Command(command) => serde_json::json!({ "command": command }),
        };
        let digest = Sha256::digest(identity.to_string());
        let number = digest[..16].iter().fold(0, |number, byte| number << 8 | u128::from(*byte));
        DestinationId(format!("{number:032x}"))
    }
}

/// Without a URL's path or a command's arguments, which may be secrets.
impl fmt::Display for AlertDestination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mail(recipients) => write!(f, "mail to {}", recipients.join(", ")),
            Self::Webhook(url, _) => write!(f, "webhook at {url}"),
            Self::Command(JobCommand::Direct(argv)) => write!(f, "command {}", argv[0]),
            Self::Command(JobCommand::Shell(_)) => f.write_str("shell command"),
        }
    }
}
