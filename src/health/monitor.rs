//! Judges the node's progress, and gathers all that is to be alerted as a lasting problem.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tracing::info;

use super::outage::DatabaseOutage;
use super::problems::HealthProblems;
use super::stalls::Stalls;
use super::waits::{AwaitedStep, Wait, Waiter, Waits};
use crate::model::{HealthProblem, HeldUp, RunId};

/// A run that has not begun after so long is stored as waiting, for SQL and for other hosts.
const SLOW_BEGINNING: Duration = Duration::from_millis(500);
/// By then, a problem that has outlasted the last daemon has shown itself again.
const SETTLING: Duration = Duration::from_secs(14);

pub struct ProgressMonitor {
    problems: HealthProblems,
    waits: Waits,
    outage: Rc<DatabaseOutage>,
    started: Instant,
    /// As the alerts have them; none until they have been told.
    alerted: Option<BTreeMap<String, HealthProblem>>,
}

#[derive(Default)]
pub struct ProgressReport {
    /// The runs that are slow to begin, and why.
    pub waiting: BTreeMap<RunId, String>,
    /// When the next step will count as stalled.
    pub next_stall: Option<Instant>,
    /// All the lasting problems by name, if the alerts do not have them as they are.
    pub to_alert: Option<BTreeMap<String, HealthProblem>>,
}

impl ProgressMonitor {
    pub fn new(problems: HealthProblems, waits: Waits, outage: Rc<DatabaseOutage>) -> Self {
        Self { problems, waits, outage, started: Instant::now(), alerted: None }
    }

    /// `likely_cause` has words for a stall that has no known cause.
    pub fn judge(
        &mut self,
        now: Instant,
        likely_cause: impl Fn(AwaitedStep) -> String,
        is_enabled: impl Fn(&str) -> bool,
    ) -> ProgressReport {
        let raised = self.problems.raised();
        let (mut stalls, mut report) = (Stalls::default(), ProgressReport::default());
        self.waits.review(|wait, stalls_at| {
            if let (AwaitedStep::Begin, Waiter::Run { run, .. }) = (wait.step, &wait.waiter)
                && (wait.cause.is_some() || now >= wait.since + SLOW_BEGINNING)
            {
                let cause = wait.cause.clone().unwrap_or("it waits for the keeper".into());
                report.waiting.insert(*run, cause);
            }
            if is_explained(wait, &raised) {
                // It needs a moment to get on once that is over.
                wait.since = now;
            } else if now >= stalls_at {
                let cause = wait.cause.clone().unwrap_or_else(|| likely_cause(wait.step));
                stalls.add(wait, cause);
            } else {
                report.next_stall = Some(report.next_stall.unwrap_or(stalls_at).min(stalls_at));
            }
        });
        self.problems.set_stalls(stalls.problems().map(|(_, problem)| problem).collect());
        // Stalls that a timeout cut short hold up nothing now, but an all-clear would be false.
        for mut wait in self.waits.unresolved(is_enabled) {
            let cause = wait.cause.clone().or(wait.reported.clone()).unwrap_or_default();
            stalls.add(&mut wait, cause);
        }

        // The database has an alert of its own, and what holds up nothing is an incident.
        let outage = self.outage.problem();
        let is_lasting =
            |it: &HealthProblem| it.holds_up != HeldUp::Nothing && Some(it) != outage.as_ref();
        let raised = raised.into_iter().filter(is_lasting).map(|it| (it.text.clone(), it));
        let lasting = merged(raised.chain(stalls.problems()));
        ProgressReport { to_alert: self.if_changed(lasting, now), ..report }
    }

    fn if_changed(
        &mut self,
        lasting: BTreeMap<String, HealthProblem>,
        now: Instant,
    ) -> Option<BTreeMap<String, HealthProblem>> {
        let has_changed = match &self.alerted {
            Some(alerted) => *alerted != lasting,
            None => !lasting.is_empty() || now >= self.started + SETTLING,
        };
        if !has_changed {
            return None;
        }
        let earlier = self.alerted.replace(lasting.clone()).into_iter().flatten();
        for (_, problem) in earlier.filter(|(name, _)| !lasting.contains_key(name)) {
            info!(event = "trouble.cleared", "this is over: {}", problem.text);
        }
        Some(lasting)
    }
}

/// Those with one name make one alert, which concerns the jobs of them all.
fn merged(
    problems: impl Iterator<Item = (String, HealthProblem)>,
) -> BTreeMap<String, HealthProblem> {
    let mut merged = BTreeMap::<_, HealthProblem>::new();
    for (name, problem) in problems {
        match (merged.get_mut(&name).map(|first| &mut first.holds_up), &problem.holds_up) {
            (Some(HeldUp::Jobs(jobs)), HeldUp::Jobs(more)) => jobs.extend_from_slice(more),
            (Some(_), _) => {}
            (None, _) => drop(merged.insert(name, problem)),
        }
    }
    merged
}

/// Whether a problem that has been raised accounts for it.
fn is_explained(wait: &Wait, raised: &[HealthProblem]) -> bool {
    raised.iter().any(|HealthProblem { holds_up, .. }| match wait.waiter {
        Waiter::Node => *holds_up == HeldUp::Everything,
        Waiter::Instance(id) => holds_up.includes(id, None),
        Waiter::Run { .. } => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alert_for_one_cause_concerns_every_job_that_it_holds_up() {
        let holding = |jobs: &[&str]| HealthProblem {
            holds_up: HeldUp::Jobs(jobs.iter().map(ToString::to_string).collect()),
            text: "node a has gone silent".into(),
        };
        let parts = [holding(&[]), holding(&["x"]), holding(&["y"])];
        let whole = merged(parts.into_iter().map(|part| (part.text.clone(), part)));
        assert!(whole.into_values().eq([holding(&["x", "y"])]));
    }
}
