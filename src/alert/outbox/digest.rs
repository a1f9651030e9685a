//! One alert that stands for many of the same kind. A stored format.

use std::collections::BTreeSet;

use chrono::SecondsFormat;
use serde::{Deserialize, Serialize};

use super::PendingAlert;
use crate::alert::AlertContent;
use crate::settings::AlertKind;
use crate::time::Time;

const MOST_EXAMPLES: usize = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertDigest {
    pub count: usize,
    /// The summaries of the first few.
    pub examples: Vec<String>,
    /// The jobs of all its alerts, so that it stays in order with their other alerts.
    pub(super) jobs: BTreeSet<Option<String>>,
    /// When its newest alert was raised.
    pub(super) last_raised: Time,
}

/// An `output` alert is sent for its text, which a digest leaves out.
pub(super) fn most_sent_singly(kind: AlertKind) -> usize {
    if kind == AlertKind::Output { 100 } else { 10 }
}

/// Makes `first` stand for `others` too. Any of them may be a digest already.
/// `in_burst` also counts the alerts of their burst that were sent before.
pub(super) fn merge(first: &mut PendingAlert, others: &[PendingAlert], in_burst: usize) {
    let all = || std::iter::once(&*first).chain(others);
    let count = all().map(PendingAlert::count).sum();
    let examples = all().flat_map(examples_of).take(MOST_EXAMPLES).cloned().collect();
    let failures = all().map(|alert| alert.notice.failures).sum();
    let since = all().map(|alert| alert.notice.since).fold(first.notice.since, Time::min);
    let jobs = all().flat_map(PendingAlert::jobs).cloned().collect();
    let last_raised = all().map(PendingAlert::last_raised).fold(first.raised, Time::max);

    let kind = first.notice.kind;
    let (plural, next) = words(kind, since);
    let summary = if in_burst > count {
        format!("{in_burst} {plural} in all, {count} of them in this alert")
    } else {
        format!("{count} {plural}")
    };
    first.notice = AlertContent { failures, ..AlertContent::new(kind, summary, since, &next) };
    first.digest = Some(AlertDigest { count, examples, jobs, last_raised });
}

fn examples_of(alert: &PendingAlert) -> &[String] {
    let own = std::slice::from_ref(&alert.notice.summary);
    alert.digest.as_ref().map_or(own, |digest| &digest.examples)
}

/// What many of that kind are called, and the command that lists them.
fn words(kind: AlertKind, since: Time) -> (&'static str, String) {
    let history = format!("history --since {}", since.to_rfc3339_opts(SecondsFormat::Secs, true));
    match kind {
        AlertKind::Failed => ("failures", history + " --failed"),
        AlertKind::Unavailable => ("unavailable jobs", history + " --failed"),
        AlertKind::Output => ("runs with output", history),
        AlertKind::Recovered => ("recoveries", "status".into()),
        AlertKind::Stuck => ("stuck runs", "status".into()),
        AlertKind::Overdue => ("overdue jobs", "status".into()),
        AlertKind::Forgotten => ("stops and pauses that have lasted over a day", "status".into()),
        AlertKind::Critical => ("critical events", "health".into()),
        AlertKind::Test => ("tests", "status".into()),
    }
}
