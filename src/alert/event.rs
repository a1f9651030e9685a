//! What a node has to report, and how each piece is put into words. A stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Ending, FileName, HealthProblem, HeldUp, Outcome, RunId};
use crate::settings::AlertKind;
use crate::time::Time;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertEvent {
    Ended(RunEnded),
    Stuck(AlertContent),
    DatabaseLost(AlertContent),
    DatabaseAnswers,
    /// All that holds up the jobs of a node now, each under a name that stays while it lasts.
    Troubles {
        /// The instances that the node was told to run; empty for all.
        node: String,
        standing: BTreeMap<String, AlertContent>,
    },
    /// Any other critical event. Those with one `topic` are repeats of each other.
    Critical {
        topic: String,
        notice: AlertContent,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunEnded {
    pub job: String,
    pub run: RunId,
    pub ending: Ending,
    pub will_retry: bool,
    /// The watched file that it was for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<FileName>,
    /// It was a one-off, or a backfill's, and so says nothing of how fresh the job is.
    #[serde(default)]
    pub is_extra: bool,
    /// When the job's last regular success ended, on whichever host.
    #[serde(default)]
    pub last_success: Option<Time>,
    /// Its latest regular window stands failed or skipped, which no extra run's success mends.
    #[serde(default)]
    pub has_regular_setback: bool,
}

/// What an alert says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertContent {
    pub kind: AlertKind,
    pub job: Option<String>,
    /// Those that one problem holds up, for an alert that covers only some jobs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held_up: Vec<String>,
    pub summary: String,
    pub since: Time,
    /// The run whose output goes with it.
    pub run: Option<RunId>,
    /// How many runs have failed for good since then.
    pub failures: u64,
    /// The arguments of the lancio command to run next, as a shell reads them.
    pub next: String,
}

impl AlertEvent {
    pub fn of_problems(
        node: String,
        problems: &BTreeMap<String, HealthProblem>,
        now: Time,
    ) -> Self {
        let notice = |HealthProblem { holds_up, text }: &HealthProblem| {
            let held_up = if let HeldUp::Jobs(jobs) = holds_up { jobs.clone() } else { Vec::new() };
            let job = held_up.first().filter(|_| held_up.len() == 1).cloned();
            AlertContent {
                job,
                held_up,
                ..AlertContent::new(AlertKind::Critical, text.clone(), now, "health")
            }
        };
        let standing = problems.iter().map(|(name, problem)| (name.clone(), notice(problem)));
        Self::Troubles { node, standing: standing.collect() }
    }

    /// Whether it can wait for the next heartbeat of the node on duty.
    pub fn is_routine(&self) -> bool {
        matches!(self, Self::Ended(ended) if ended.ending.outcome == Outcome::Succeeded)
    }
}

impl RunEnded {
    pub(super) fn notice(&self, kind: AlertKind) -> AlertContent {
        AlertContent::of_ending(kind, &self.job, self.run, &self.ending, self.file.as_ref())
    }
}

impl AlertContent {
    pub fn new(kind: AlertKind, summary: String, since: Time, next: &str) -> Self {
        let (held_up, next) = (Vec::new(), next.into());
        Self { kind, job: None, held_up, summary, since, run: None, failures: 0, next }
    }

    /// The job's name goes before `what`, and after `next`.
    pub(super) fn of_job(kind: AlertKind, job: &str, what: &str, since: Time, next: &str) -> Self {
        let next = format!("{next} {}", as_operand(job));
        Self { job: Some(job.into()), ..Self::new(kind, format!("{job} {what}"), since, &next) }
    }

    pub(super) fn of_ending(
        kind: AlertKind,
        job: &str,
        run: RunId,
        ending: &Ending,
        file: Option<&FileName>,
    ) -> Self {
        let mut what = match kind {
            AlertKind::Output => format!("printed something and {}", ending.words()),
            _ => ending.words(),
        };
        what.extend(file.map(|file| format!(", for {file}")));
        let next = match kind {
            AlertKind::Unavailable => "why".into(),
            _ => format!("logs --run {run}"),
        };
        let failures = (kind == AlertKind::Failed).into();
        Self { run: Some(run), failures, ..Self::of_job(kind, job, &what, ending.ended, &next) }
    }
}

/// A name as the last word of a command: quoted for the shell, and never taken for an option.
pub(super) fn as_operand(name: &str) -> String {
    let dashes = if name.starts_with('-') { "-- " } else { "" };
    format!("{dashes}{}", shlex::try_quote(name).unwrap_or_default())
}
