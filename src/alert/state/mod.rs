//! What is wrong, since when, and who has been told. A stored format.
//!
//! An alert is a change in this state, so hearing the same thing twice sends nothing.

mod file;
mod transitions;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::AlertContent;
use super::outbox::Outbox;
use crate::model::{Job, RunId};
use crate::settings::{AlertKind, AlertRule, DestinationId};
use crate::time::{Duration, Time};
pub(super) use file::AlertStateFile;

/// An operator may leave things off for this long without being asked about it.
const FORGOTTEN_AFTER: Duration = Duration::days(1);
/// A daemon that was killed hands a run's end over again when it is back, if at all.
const ENDS_KEPT: Duration = Duration::days(7);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct AlertState {
    /// What lasts until something ends it, by [`topic`].
    conditions: BTreeMap<String, OpenAlert>,
    /// Critical events whose end nobody reports. They are kept only to hold back their repeats.
    events: BTreeMap<String, OpenAlert>,
    /// By job, the last run whose end mattered. An end may be handed over more than once.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    last_ends: BTreeMap<String, AlertedRunEnd>,
    pub outbox: Outbox,
    /// New each time that the state is written whole. Stored changes name the one that they follow.
    snapshot_id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct AlertedRunEnd {
    run: RunId,
    /// Tells it from a later run in another database, whose ids begin again.
    started: Time,
    seen: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct OpenAlert {
    notice: AlertContent,
    /// When each destination last heard of it.
    told: BTreeMap<DestinationId, Time>,
    /// Its job is disabled, so somebody knows.
    is_muted: bool,
    /// Finds its job again after a rename.
    job_id: Option<u32>,
    /// It is told only if it lasts until then, as a failure that is being retried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    not_before: Option<Time>,
}

/// The configuration and the time, as one round of changes sees them.
pub(super) struct AlertContext<'a> {
    pub rules: &'a [AlertRule],
    pub jobs: &'a HashMap<String, Arc<Job>>,
    pub now: Time,
}

fn topic(kind: AlertKind, subject: &str) -> String {
    format!("{kind} {subject}")
}

impl AlertContext<'_> {
    fn rules_for(&self, notice: &AlertContent) -> impl Iterator<Item = &AlertRule> {
        let names = notice.job.iter().chain(&notice.held_up);
        let jobs: Vec<_> = names.filter_map(|name| self.jobs.get(name)).collect();
        let covers = move |rule: &&AlertRule| {
            rule.covers(None) || jobs.iter().any(|job| rule.covers(Some(job)))
        };
        self.rules.iter().filter(covers)
    }

    /// Also true of a time so far ahead that the clock must have been wrong.
    fn is_past(&self, length: Duration, from: Time) -> bool {
        (self.now - from).abs() >= length
    }
}

impl OpenAlert {
    fn is_due(&self, context: &AlertContext) -> bool {
        let is_fresh = self.notice.kind == AlertKind::Forgotten
            && context.now - self.notice.since < FORGOTTEN_AFTER;
        !is_fresh && self.not_before.is_none_or(|time| context.now >= time)
    }

    /// Its job, if that has left the file. A node's trouble lasts until the node says otherwise.
    fn vanished_job(&self, context: &AlertContext) -> Option<&String> {
        let job = self.notice.job.as_ref().filter(|_| self.notice.kind != AlertKind::Critical);
        job.filter(|job| !context.jobs.contains_key(*job))
    }

    /// Tells whoever has not heard of it, or not for their `remind`.
    fn post_if_due(&mut self, outbox: &mut Outbox, context: &AlertContext) {
        if self.is_muted || !self.is_due(context) {
            return;
        }
        for rule in context.rules_for(&self.notice).filter(|rule| rule.wants(self.notice.kind)) {
            let told = self.told.get(&rule.destination_id);
            if told.is_none_or(|told| context.is_past(rule.remind, *told)) {
                outbox.post(&rule.destination_id, self.notice.clone(), told.is_some(), context.now);
                self.told.insert(rule.destination_id.clone(), context.now);
            }
        }
    }
}

/// An entry that is there already keeps its `since`, adds up the failures, and takes the new text.
fn upsert<'a>(
    entries: &'a mut BTreeMap<String, OpenAlert>,
    topic: String,
    new: &AlertContent,
) -> &'a mut OpenAlert {
    let fresh = || OpenAlert {
        notice: new.clone(),
        told: BTreeMap::new(),
        is_muted: false,
        job_id: None,
        not_before: None,
    };
    let entry = entries.entry(topic).or_insert_with(fresh);
    let old = &entry.notice;
    let failures = old.failures + if old.run == new.run { 0 } else { new.failures };
    entry.notice = AlertContent { since: old.since, failures, ..new.clone() };
    entry
}

impl AlertState {
    /// Moves each job's conditions to its new name, if it has one.
    pub fn follow_renames(&mut self, context: &AlertContext) {
        let renamed_job = |entry: &OpenAlert| {
            let name = entry.vanished_job(context)?;
            let keeps_id = |job: &Job| job.id.is_some() && job.id == entry.job_id;
            let jobs = || context.jobs.values();
            jobs()
                .find(|job| job.renamed_from.contains(name))
                .or_else(|| jobs().find(|job| keeps_id(job)))
        };
        let moves = self
            .conditions
            .iter()
            .filter_map(|(old, entry)| Some((old.clone(), renamed_job(entry)?)));
        for (old, job) in moves.collect::<Vec<_>>() {
            let Some(mut entry) = self.conditions.remove(&old) else { continue };
            entry.notice.job = Some(job.name.clone());
            self.conditions.insert(topic(entry.notice.kind, &job.name), entry);
        }
    }

    /// Sends the reminders that are due, and forgets what no longer matters.
    pub fn review(&mut self, context: &AlertContext) {
        self.conditions.retain(|_, entry| entry.vanished_job(context).is_none());
        self.conditions.values_mut().for_each(|entry| entry.post_if_due(&mut self.outbox, context));
        self.last_ends.retain(|_, end| !context.is_past(ENDS_KEPT, end.seen));
        let longest = context.rules.iter().map(|rule| rule.remind).max().unwrap_or_default();
        self.events.retain(|_, event| event.told.values().any(|at| !context.is_past(longest, *at)));
    }

    pub fn has_troubled_jobs(&self) -> bool {
        self.conditions.values().any(|entry| entry.notice.job.is_some())
    }

    fn open(&mut self, subject: &str, notice: &AlertContent, context: &AlertContext) {
        self.open_from(None, subject, notice, context);
    }

    /// A condition that is open already is put off no further.
    fn open_from(
        &mut self,
        not_before: Option<Time>,
        subject: &str,
        notice: &AlertContent,
        context: &AlertContext,
    ) {
        let topic = topic(notice.kind, subject);
        let not_before = self
            .conditions
            .get(&topic)
            .map_or(not_before, |entry| entry.not_before.min(not_before));
        let entry = upsert(&mut self.conditions, topic, notice);
        entry.not_before = not_before;
        entry.job_id = context.jobs.get(subject).map_or(entry.job_id, |job| job.id);
        entry.post_if_due(&mut self.outbox, context);
    }

    fn close(&mut self, subject: &str, kinds: &[AlertKind]) -> Vec<OpenAlert> {
        kinds.iter().filter_map(|kind| self.conditions.remove(&topic(*kind, subject))).collect()
    }

    /// Forgets a failure that nobody has been told of, since its retries were called off.
    fn forget_unsent_failure(&mut self, job: &str, context: &AlertContext) {
        let topic = topic(AlertKind::Failed, job);
        if self.conditions.get(&topic).is_some_and(|entry| !entry.is_due(context)) {
            self.conditions.remove(&topic);
        }
    }

    /// One alert for all that has ended together.
    fn recover(
        &mut self,
        mut over: Vec<OpenAlert>,
        mut notice: AlertContent,
        context: &AlertContext,
    ) {
        over.retain(|entry| entry.is_due(context));
        let Some(since) = over.iter().map(|entry| entry.notice.since).min() else { return };
        (notice.since, notice.failures) = (since, over.iter().map(|e| e.notice.failures).sum());
        let cares =
            |rule: &AlertRule| over.iter().any(|entry| rule.wants_end_of(entry.notice.kind));
        self.post_once(&notice, cares, context);
    }

    fn post_once(
        &mut self,
        notice: &AlertContent,
        cares: impl Fn(&AlertRule) -> bool,
        context: &AlertContext,
    ) {
        let rules = context.rules_for(notice).filter(|rule| cares(rule));
        for destination in rules.map(|rule| &rule.destination_id).collect::<BTreeSet<_>>() {
            self.outbox.post(destination, notice.clone(), false, context.now);
        }
    }
}
