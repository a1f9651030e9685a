//! Why a job is not running now, what it waits for, and when it will start.

mod detail;

use std::collections::VecDeque;

use schemars::JsonSchema;
use serde::Serialize;

use super::check::schedule_words;
use super::presence::silence_cause;
use super::{AbsenceReason, LocalTime, Snapshot};
use crate::lane::{Lane, Reason};
use crate::model::{HealthProblem, HeldUp, JobKey, OpenRun, Setback};
use crate::plan::MeasuredDurations;
use crate::settings::{EffectiveSettings, Settings};
use crate::time::Time;
use WhyReason::{Blocked, InstanceStopped, NoDaemon, NodeLost, OfLane, Starting};

const MOST_JOBS_FOLLOWED: usize = 100;

#[derive(Serialize, JsonSchema)]
pub struct WhyReport {
    pub job: String,
    pub reason: &'static str,
    pub detail: String,
    /// When it will start, queueing and standby included; none if that is up to a person.
    pub next: Option<LocalTime>,
    /// The job that must end first, if its run is overdue. Nobody knows `next` then.
    pub next_after: Option<String>,
    pub schedule: String,
    /// Whether the file has changed since the daemon loaded it.
    pub file_differs: bool,
}

#[derive(PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum WhyReason {
    NodeLost,
    NoDaemon,
    InstanceStopped,
    Blocked,
    Starting,
    /// Nothing but its lane has a say.
    OfLane(Reason),
}

impl WhyReason {
    pub fn name(&self) -> &'static str {
        if let OfLane(reason) = self { reason.name() } else { self.into() }
    }
}

pub struct Explanation {
    pub reason: WhyReason,
    pub detail: String,
}

/// None if the file has no such job.
pub fn why(
    EffectiveSettings { settings, file_differs }: &EffectiveSettings,
    mut snapshot: Snapshot,
    measured: &MeasuredDurations,
    name: &str,
    now: Time,
) -> Option<WhyReport> {
    snapshot.observe(now);
    let (lane, key) = snapshot.find(name)?;
    let context = WhyContext { settings, snapshot: &snapshot, lane, key, now };
    let Explanation { reason, detail } = context.explain();
    let (schedule, due) = (schedule_words(lane.job(key), &settings.zone), lane.next_due(key));
    let is_held = snapshot.absences.contains_key(&lane.instance().id)
        || matches!(
            reason,
            OfLane(Reason::SwitchedOff | Reason::Standby { until: None }) | NodeLost | Blocked
        )
        || (reason == OfLane(Reason::Paused)
            && lane.job_state(key).pause.as_ref().is_some_and(|it| it.until.is_none()));
    let next_after = snapshot.overdue_run_ahead(lane, key, measured, now).filter(|_| !is_held);
    let next = if is_held || next_after.is_some() {
        None
    } else {
        next_start(snapshot, measured, key, now).or(due)
    };
    let next = next.map(|time| LocalTime::new(&settings.zone, time));
    Some(WhyReport {
        job: name.to_owned(),
        reason: reason.name(),
        detail,
        next,
        next_after,
        schedule,
        file_differs: *file_differs,
    })
}

/// The reason and its detail alone, which take no plan. The snapshot has observed `now`.
pub fn in_brief(
    settings: &Settings,
    snapshot: &Snapshot,
    lane: &Lane,
    key: JobKey,
    now: Time,
) -> Explanation {
    WhyContext { settings, snapshot, lane, key, now }.explain()
}

/// The same for someone who may learn nothing of other jobs.
pub fn in_brief_redacted(
    settings: &Settings,
    snapshot: &Snapshot,
    lane: &Lane,
    key: JobKey,
    now: Time,
) -> Explanation {
    let context = WhyContext { settings, snapshot, lane, key, now };
    let (reason, whole) = context.present_state();
    let detail = match (&reason, lane.reason(key)) {
        (NodeLost | NoDaemon | InstanceStopped, _) => whole,
        (Blocked, _) => "a problem of its host holds it up".into(),
        (_, Reason::InstanceBusy) => "it is due, and waits for a free slot".into(),
        (_, Reason::PoolBusy { .. }) => "it is due, and waits for its pool".into(),
        (_, Reason::WaitingForParents { .. }) => "it waits for the jobs before it".into(),
        (_, Reason::ParentFailed) => "it was skipped, since a job before it did not succeed".into(),
        (_, reason) => context.detail(&reason, &lane.job(key).name),
    };
    context.after_its_failure((reason, detail))
}

/// None if it lies too far ahead to work out quickly.
fn next_start(
    snapshot: Snapshot,
    measured: &MeasuredDurations,
    key: JobKey,
    now: Time,
) -> Option<Time> {
    let own = snapshot.lanes.iter().find(|lane| lane.has(key))?;
    // Other instances matter only through `after` and pools, and a parent on one that nothing runs will not succeed.
    let is_tied = own.keys().any(|key| own.job(key).is_step() || !own.job(key).uses.is_empty());
    let absences = snapshot.absences.clone();
    let is_played =
        |lane: &Lane| lane.has(key) || (is_tied && !absences.contains_key(&lane.instance().id));
    snapshot.into_plan(measured, is_played, now).first_start(key)
}

struct WhyContext<'a> {
    settings: &'a Settings,
    snapshot: &'a Snapshot,
    lane: &'a Lane,
    key: JobKey,
    now: Time,
}

impl WhyContext<'_> {
    fn explain(&self) -> Explanation {
        self.after_its_failure(self.present_state())
    }

    /// The job's own last failure comes first, since that is most often what somebody asks about.
    fn after_its_failure(&self, (reason, detail): (WhyReason, String)) -> Explanation {
        let is_retry =
            self.snapshot.open_runs.get(&self.key).is_some_and(|run| run.attempt.number > 1);
        let is_over =
            is_retry || !matches!(reason, OfLane(Reason::Running | Reason::RetryDelay { .. }));
        let detail = match self.lane.job_state(self.key).setback.as_deref() {
            Some(Setback::Failed { run, ended, what }) if is_over => {
                let run = run.map_or("its last run".into(), |run| format!("its last run, {run},"));
                format!("{run} {what}, {}; {detail}", self.moment(*ended))
            }
            _ => detail,
        };
        Explanation { reason, detail }
    }

    /// The nearest job before this step that is doing something other than wait for its own parents.
    fn blocker(&self, parents: Vec<String>, is_awaited: bool) -> Option<String> {
        let mut unvisited: VecDeque<_> =
            parents.into_iter().map(|name| (name, is_awaited)).collect();
        for _ in 0..MOST_JOBS_FOLLOWED {
            let (name, is_awaited) = unvisited.pop_front()?;
            let Some((lane, key)) = self.snapshot.find(&name) else { continue };
            match lane.reason(key) {
                Reason::WaitingForParents { parents, window } => {
                    unvisited.extend(
                        parents.into_iter().map(|name| (name, is_awaited || window.is_some())),
                    );
                }
                Reason::ParentFailed => unvisited.extend(
                    lane.job(key).schedule.parents().iter().map(|name| (name.clone(), is_awaited)),
                ),
                Reason::NotDue { .. } | Reason::Manual if !is_awaited => {}
                _ => {
                    return Some(format!(
                        "; {name}: {}",
                        WhyContext { lane, key, ..*self }.explain().detail
                    ));
                }
            }
        }
        None
    }

    fn present_state(&self) -> (WhyReason, String) {
        let reason = self.lane.reason(self.key);
        let (id, name) = (self.lane.instance().id, &self.lane.job(self.key).name);
        let row = self.snapshot.instances.get(&id);
        let node = row.and_then(|row| row.node.as_deref()).unwrap_or_default();
        let last_heartbeat = row.and_then(|row| row.heartbeat).map(|time| self.moment(time));
        let last_heartbeat = last_heartbeat
            .map_or("has stored no heartbeat yet".into(), |moment| {
                format!("stored its last heartbeat {moment}")
            });
        // These would be so with a daemon too.
        let is_its_own = matches!(
            reason,
            Reason::Running | Reason::Disabled | Reason::Manual | Reason::Finished
        );
        let foreign_run = self
            .snapshot
            .open_runs
            .get(&self.key)
            .filter(|run| self.snapshot.is_on_silent_host(run));

        match (foreign_run, self.snapshot.absences.get(&id).filter(|_| !is_its_own)) {
            (Some(OpenRun { id, node, .. }), _) => (
                NodeLost,
                format!(
                    "run {id} was started on {node}, which has gone silent, and may still be going; \
                     once you know that it is not, give `lancio release {name}`"
                ),
            ),
            (_, Some(AbsenceReason::Stopped)) => (
                InstanceStopped,
                format!("instance {id} is stopped; `lancio start {id}` starts it"),
            ),
            (_, Some(AbsenceReason::NodeLost)) => {
                (NodeLost, format!("instance {id} ran on {node}, which {last_heartbeat}"))
            }
            (_, Some(AbsenceReason::Silent))
                if self.snapshot.problem_of(self.lane, self.key).is_none() =>
            {
                let cause = silence_cause(&self.settings.folder(), id);
                (
                    NoDaemon,
                    format!("the daemon of instance {id} is silent: it {last_heartbeat}{cause}"),
                )
            }
            (_, Some(AbsenceReason::Draining)) => (
                NoDaemon,
                format!("the daemon of instance {id} is stopping, and starts nothing more"),
            ),
            (_, Some(AbsenceReason::NoDaemon)) => {
                let off = if self.snapshot.switch_on { "" } else { ", and the switch is off" };
                (NoDaemon, format!("no daemon runs instance {id}{off}; `lancio run` starts one"))
            }
            (None, None | Some(AbsenceReason::Silent)) => {
                self.with_problem(&reason, self.detail(&reason, name) + &self.unattended(&reason))
            }
        }
    }

    /// Says of an open run that nobody would record its end, or start the next. Often nothing.
    fn unattended(&self, reason: &Reason) -> String {
        let id = self.lane.instance().id;
        match self.snapshot.absences.get(&id).filter(|_| matches!(reason, Reason::Running)) {
            Some(AbsenceReason::NoDaemon) => format!(", but no daemon runs instance {id}"),
            Some(AbsenceReason::Silent) => {
                let cause = silence_cause(&self.settings.folder(), id);
                format!(", but the daemon of instance {id} is silent{cause}")
            }
            _ => String::new(),
        }
    }

    /// A job that is due or going is `blocked` by a problem. Of any other, it is only mentioned.
    fn with_problem(&self, reason: &Reason, detail: String) -> (WhyReason, String) {
        let waiting = self.snapshot.waiting.get(&self.key);
        let Some(HealthProblem { text, holds_up }) = self.snapshot.problem_of(self.lane, self.key)
        else {
            return (if waiting.is_some() { Starting } else { OfLane(reason.clone()) }, detail);
        };
        match reason {
            Reason::Running | Reason::Unavailable { .. } | Reason::WaitingForFiles
                if matches!(holds_up, HeldUp::Jobs(_)) =>
            {
                let own = text.strip_prefix(&format!("{} cannot", self.lane.job(self.key).name));
                (Blocked, own.map_or(text.clone(), |rest| format!("it cannot{rest}")))
            }
            Reason::InstanceBusy => (Blocked, format!("it is due, but {text}")),
            _ => (OfLane(reason.clone()), format!("{detail}; {text}")),
        }
    }
}
