//! What opens and what closes each kind of condition.

use std::collections::BTreeMap;

use super::{AlertContext, AlertState, AlertedRunEnd, FORGOTTEN_AFTER, topic, upsert};
use crate::alert::job_health::StoredJobHealth;
use crate::alert::{AlertContent, AlertEvent, RunEnded};
use crate::log::some_of;
use crate::model::{InstanceId, Outcome, RunId};
use crate::settings::AlertKind::{
    self, Critical, Failed, Forgotten, Output, Overdue, Recovered, Stuck, Unavailable,
};
use crate::store::ControlState;
use crate::time::{Time, exact_duration};

const MOST_EVENTS: usize = 1_000;
const DATABASE: &str = "database";
/// Begins the subject of an instance that lacks a daemon.
const DAEMON: &str = "daemon of instance ";
/// Begins the subject of a health problem, which goes on with `NODE] NAME`.
const TROUBLE: &str = "trouble [";

impl AlertState {
    pub fn apply_event(&mut self, event: AlertEvent, context: &AlertContext) {
        match event {
            AlertEvent::Ended(ended) => self.run_ended_once(&ended, context),
            AlertEvent::Stuck(notice) => {
                self.open(notice.job.as_deref().unwrap_or(""), &notice, context)
            }
            AlertEvent::DatabaseLost(notice) => self.open(DATABASE, &notice, context),
            AlertEvent::DatabaseAnswers => {
                self.clear(DATABASE, Critical, "the database answers again".into(), context);
            }
            AlertEvent::Troubles { node, standing } => self.see_troubles(&node, &standing, context),
            AlertEvent::Critical { topic, notice } => {
                if self.events.len() >= MOST_EVENTS && !self.events.contains_key(&topic) {
                    self.events.pop_first();
                }
                upsert(&mut self.events, topic, &notice).post_if_due(&mut self.outbox, context);
            }
        }
    }

    /// A node speaks for any earlier one with which it shares an instance.
    fn see_troubles(
        &mut self,
        node: &str,
        standing: &BTreeMap<String, AlertContent>,
        context: &AlertContext,
    ) {
        let subject = |name: &str| format!("{TROUBLE}{node}] {name}");
        let prefix = topic(Critical, TROUBLE);
        let is_ours = |topic: &str| {
            let theirs = topic.strip_prefix(&prefix).and_then(|rest| rest.split_once(']'));
            theirs.is_some_and(|(theirs, _)| share_an_instance(node, theirs))
        };
        let lasting: Vec<_> = standing.keys().map(|name| topic(Critical, &subject(name))).collect();
        let is_over = |topic: &String, _: &mut _| is_ours(topic) && !lasting.contains(topic);
        let over: Vec<_> = self.conditions.extract_if(.., is_over).collect();
        for (_, entry) in over {
            let AlertContent { job, held_up, summary, .. } = entry.notice.clone();
            let notice = all_clear(format!("this is over: {summary}"), context);
            self.recover(vec![entry], AlertContent { job, held_up, ..notice }, context);
        }
        for (name, notice) in standing {
            self.open(&subject(name), notice, context);
        }
    }

    /// A job's runs end in order, so one mark for each job tells every repeat. A success that
    /// changes nothing leaves none, or each run would be a write.
    fn run_ended_once(&mut self, ended: &RunEnded, context: &AlertContext) {
        let (run, started) = (ended.run, ended.ending.started);
        let last = self.last_ends.get(&ended.job);
        if last.is_some_and(|last| run <= last.run && started <= last.started) {
            return;
        }
        let before = (self.conditions.len(), self.outbox.posted);
        self.run_ended(ended, context);
        if ended.ending.outcome != Outcome::Succeeded
            || before != (self.conditions.len(), self.outbox.posted)
        {
            self.last_ends
                .insert(ended.job.clone(), AlertedRunEnd { run, started, seen: context.now });
        }
    }

    fn run_ended(&mut self, ended: &RunEnded, context: &AlertContext) {
        let job = &ended.job;
        if ended.ending.outcome != Outcome::Succeeded {
            self.forget_failures_before(job, ended.last_success);
        }
        match ended.ending.outcome {
            Outcome::Succeeded => {
                let kinds: &[_] = match (ended.is_extra, ended.has_regular_setback) {
                    (false, _) => &[Failed, Unavailable, Stuck, Overdue],
                    (true, false) => &[Failed, Unavailable, Stuck],
                    (true, true) => &[Unavailable, Stuck],
                };
                let over = self.close(job, kinds);
                self.recover(over, recovery(job, Some(ended.run), context), context);
            }
            Outcome::Unavailable => {
                self.close(job, &[Failed]);
                self.open(job, &ended.notice(Unavailable), context);
            }
            outcome if outcome.is_failure() && !ended.will_retry => {
                self.close(job, &[Unavailable, Stuck]);
                self.open(job, &ended.notice(Failed), context);
            }
            outcome if outcome.is_failure() => {
                self.close(job, &[Stuck]);
                let stuck_after =
                    context.jobs.get(job).map(|job| job.stuck_after).unwrap_or_default();
                let mut notice = AlertContent { failures: 0, ..ended.notice(Failed) };
                notice.summary += ", and is still being retried";
                self.open_from(Some(ended.ending.ended + stuck_after), job, &notice, context);
            }
            _ => {
                self.close(job, &[Stuck]);
                self.forget_unsent_failure(job, context);
            }
        }
        if ended.ending.output_bytes > 0 {
            self.post_once(&ended.notice(Output), |rule| rule.wants(Output), context);
        }
    }

    /// The job has succeeded on another host since, so whatever is wrong now is news.
    fn forget_failures_before(&mut self, job: &str, success: Option<Time>) {
        for kind in [Failed, Unavailable] {
            if self
                .conditions
                .get(&topic(kind, job))
                .is_some_and(|it| Some(it.notice.since) < success)
            {
                self.close(job, &[kind]);
            }
        }
    }

    /// Follows the switch and the stopped instances.
    pub fn see_control_state(&mut self, control_state: &ControlState, context: &AlertContext) {
        let switch = (!control_state.switch_on, "the switch".into(), "off", "on".into());
        let instances = control_state.instances.iter().map(|(id, control)| {
            (control.stopped, format!("instance {id}"), "stopped", format!("start {id}"))
        });
        self.see_pauses(&control_state.endless_pauses, context);
        for (is_off, subject, state, remedy) in instances.chain([switch]) {
            if is_off {
                let summary = format!("{subject} has been {state} for over a day");
                let notice = AlertContent::new(Forgotten, summary, context.now, &remedy);
                self.open(&subject, &notice, context);
            } else {
                self.clear(&subject, Forgotten, format!("{subject} is no longer {state}"), context);
            }
        }
    }

    /// All the pauses that have lasted a day make one alert.
    fn see_pauses(&mut self, pauses: &[(Time, String)], context: &AlertContext) {
        const SUBJECT: &str = "paused jobs";
        let forgotten = pauses.iter().filter(|(since, job)| {
            context.now - *since >= FORGOTTEN_AFTER && context.jobs.contains_key(job)
        });
        let (beginnings, jobs): (Vec<_>, Vec<_>) = forgotten.cloned().unzip();
        if let Some(since) = beginnings.into_iter().min() {
            let verb = if jobs.len() == 1 { "has" } else { "have" };
            let summary = format!("{} {verb} been paused for over a day", some_of(&jobs, 10));
            self.open(SUBJECT, &AlertContent::new(Forgotten, summary, since, "status"), context);
        } else {
            let summary = "the jobs that were paused for over a day are no longer paused";
            self.clear(SUBJECT, Forgotten, summary.into(), context);
        }
    }

    /// An instance may lack a daemon until `not_before`, as during a restart.
    pub fn see_instance(
        &mut self,
        id: InstanceId,
        lacks_daemon: bool,
        not_before: Time,
        context: &AlertContext,
    ) {
        let subject = format!("{DAEMON}{id}");
        if lacks_daemon {
            let summary = format!("no daemon runs instance {id}, so none of its jobs can start");
            let notice = AlertContent::new(Critical, summary, context.now, "health");
            self.open_from(Some(not_before), &subject, &notice, context);
        } else {
            let summary = format!("this is over: no daemon runs instance {id}");
            self.clear(&subject, Critical, summary, context);
        }
    }

    /// A node's last round may have seen its own instances let go as it stopped, which is no news to the next.
    pub fn forget_untold_missing_daemons(&mut self) {
        let prefix = topic(Critical, DAEMON);
        self.conditions
            .retain(|topic, entry| !(topic.starts_with(&prefix) && entry.told.is_empty()));
    }

    /// Closes a condition that is no job's, and sends the all-clear if it was open.
    fn clear(&mut self, subject: &str, kind: AlertKind, summary: String, context: &AlertContext) {
        let over = self.close(subject, &[kind]);
        self.recover(over, all_clear(summary, context), context);
    }

    /// Follows the store, which knows what no event tells: that time has passed without a success,
    /// or that a run ended on another host or just before a crash. The event of a run that ended
    /// after `settled` may still be on its way, so such a run is left to that.
    pub fn see_job_health(
        &mut self,
        health: &StoredJobHealth,
        settled: Time,
        context: &AlertContext,
    ) {
        let StoredJobHealth { job, state, open_run, .. } = health;
        let success = state.successes.last();
        let fresh_at = success.unwrap_or(state.seen);
        let limit = job.fresh_within.filter(|limit| context.now - fresh_at > *limit);
        let name = &job.name;

        if state.last_end.is_none_or(|end| end < settled) {
            let has_succeeded = success.is_some() && success == state.last_end;
            let entry = |kind| self.conditions.get(&topic(kind, name)).map(|entry| &entry.notice);
            let is_fresh_again =
                entry(Overdue).is_some_and(|overdue| success > Some(overdue.since));
            let is_unstuck = entry(Stuck).is_some_and(|stuck| stuck.run != *open_run);
            // Each kind, whether it is over, and whether that is worth an all-clear.
            let endings = [
                (Failed, has_succeeded, true),
                (Unavailable, has_succeeded, true),
                (Stuck, is_unstuck, has_succeeded),
                (Overdue, limit.is_none(), is_fresh_again),
            ];
            let mut over = Vec::new();
            for (kind, _, is_recovery) in endings.into_iter().filter(|(_, is_over, _)| *is_over) {
                over.extend(self.close(name, &[kind]).into_iter().filter(|_| is_recovery));
            }
            self.recover(over, recovery(name, None, context), context);
            self.forget_failures_before(name, success);
            if state.retry.is_none() && open_run.is_none() {
                self.forget_unsent_failure(name, context);
            }
            health.last_failure.iter().for_each(|notice| self.open(name, notice, context));
        }

        let is_muted = state.disabled || !health.is_ours;
        if let Some(limit) = limit.filter(|_| !is_muted) {
            let what = format!("is overdue: no success within {}", exact_duration(limit));
            self.open(name, &AlertContent::of_job(Overdue, name, &what, fresh_at, "why"), context);
        }
        for kind in [Failed, Unavailable, Overdue] {
            self.conditions.entry(topic(kind, name)).and_modify(|entry| entry.is_muted = is_muted);
        }
    }
}

/// Each is a list of instances, which is empty for all.
fn share_an_instance(one: &str, other: &str) -> bool {
    one.is_empty()
        || other.is_empty()
        || one.split(' ').any(|id| other.split(' ').any(|it| it == id))
}

fn recovery(job: &str, run: Option<RunId>, context: &AlertContext) -> AlertContent {
    AlertContent {
        run,
        ..AlertContent::of_job(Recovered, job, "has recovered", context.now, "history")
    }
}

fn all_clear(summary: String, context: &AlertContext) -> AlertContent {
    AlertContent::new(Recovered, summary, context.now, "status")
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn a_missing_daemon_that_nobody_was_told_of_is_forgotten_and_nothing_else() {
        let context = AlertContext { rules: &[], jobs: &HashMap::new(), now: Time::UNIX_EPOCH };
        let mut state = AlertState::default();
        state.see_instance(InstanceId::default(), true, Time::MAX_UTC, &context);
        state.open(
            DATABASE,
            &AlertContent::new(Critical, "lost".into(), context.now, "health"),
            &context,
        );
        let told = format!("{DAEMON}7");
        state.see_instance("7".parse().unwrap(), true, Time::MAX_UTC, &context);
        let entry = state.conditions.get_mut(&topic(Critical, &told)).unwrap();
        entry.told.insert(serde_json::from_str("\"ops\"").unwrap(), context.now);
        assert_eq!(state.conditions.len(), 3);
        state.forget_untold_missing_daemons();
        let left = [topic(Critical, &told), topic(Critical, DATABASE)];
        assert_eq!(state.conditions.into_keys().collect::<Vec<_>>(), left);
    }
}
