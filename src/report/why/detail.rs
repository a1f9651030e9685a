//! Each of a lane's reasons in words.

use super::WhyContext;
use crate::lane::Reason;
use crate::log::{counted, some_of};
use crate::model::{
    Pause, PoolHolder, PoolUse, Setback, StepCondition, Task, Timeline, UnreadyFiles, Window,
};
use crate::pipeline::Timelines;
use crate::report::LocalTime;
use crate::schedule::listing;
use crate::time::{Time, exact_duration, rounded_duration, whole_second};

impl WhyContext<'_> {
    pub(super) fn detail(&self, reason: &Reason, name: &str) -> String {
        let (id, state) = (self.lane.instance().id, self.lane.job_state(self.key));
        match reason {
            Reason::Running => {
                let run = &self.snapshot.open_runs[&self.key];
                let giver = run.attempt.task.command.and_then(|id| self.snapshot.givers.get(&id));
                let giver = giver.map(|name| format!(", as {name} asked")).unwrap_or_default();
                match self.snapshot.waiting.get(&self.key) {
                    None => format!(
                        "it is running: run {} started {}{giver}",
                        run.id,
                        self.moment(run.started)
                    ),
                    Some(None) => format!("run {} is about to begin", run.id),
                    Some(Some(cause)) => format!("run {} has not begun yet: {cause}", run.id),
                }
            }
            Reason::InstanceBusy => self.slot_wait(),
            Reason::PoolBusy { holders, ahead } => self.pools(holders, ahead.as_deref()),
            Reason::Paused => {
                state.pause.as_ref().map(|pause| self.pause(pause, name)).unwrap_or_default()
            }
            Reason::WaitingForFiles => self.files(),
            Reason::SwitchedOff => "the switch is off; `lancio on` turns it on".into(),
            Reason::Standby { until: Some(end) } => {
                format!("instance {id} is in standby, which ends {}", self.moment(*end))
            }
            Reason::Standby { until: None } => {
                format!("instance {id} is in a standby that never ends")
            }
            Reason::RetryDelay { attempt, until } => {
                let what = match state.setback.as_deref() {
                    Some(Setback::Failed { what, .. }) => what,
                    _ => "failed",
                };
                format!(
                    "its last attempt {what}, and attempt {attempt} is due {}",
                    self.moment(*until)
                )
            }
            Reason::Disabled if state.enabled_override.is_some() => {
                let given = state.disabled_by.as_deref();
                let by = given.map_or("an operator", |it| &it.by);
                let reason = given
                    .and_then(|it| it.reason.as_ref())
                    .map(|it| format!(": {it}"))
                    .unwrap_or_default();
                format!("{by} disabled it{reason}; `lancio enable {name}` undoes that")
            }
            Reason::Disabled if self.lane.job(self.key).is_stored => {
                "its stored definition has `enabled = false`".into()
            }
            Reason::Disabled => "the file has `enabled = false` for it".into(),
            Reason::Unavailable { lacks } => format!("{lacks}; {}", self.when_available()),
            Reason::NotDue { next } => {
                format!("it is not due until {}", self.moment(*next).trim_start_matches("at "))
            }
            Reason::WaitingForParents { parents, window } => {
                let blocker = self.blocker(parents.clone(), window.is_some()).unwrap_or_default();
                let window =
                    window.map(|window| format!(", for the window of {}", self.clock(window.to)));
                let named =
                    if parents.len() > 3 { some_of(parents, 3) } else { parents.join(" and of ") };
                let event = if self.lane.job(self.key).when == StepCondition::Success {
                    "success"
                } else {
                    "run"
                };
                format!(
                    "it waits for a new {event} of {named}{}{blocker}",
                    window.unwrap_or_default()
                )
            }
            Reason::ParentFailed => {
                let Some(Setback::Skipped { task, cause }) = state.setback.as_deref() else {
                    return String::new();
                };
                let (window, words) = (self.clock(task.window.to), cause.words());
                let parents = self.lane.job(self.key).schedule.parents().to_vec();
                let next =
                    self.blocker(parents, false).unwrap_or_else(|| self.remedy(task, &cause.job));
                let what = task
                    .file
                    .as_ref()
                    .map_or(format!("the window of {window}"), |it| it.name.to_string());
                format!("it was skipped for {what}, since {words}{next}")
            }
            Reason::Manual => {
                let params = self.settings.pipelines.params_of(self.lane.job(self.key));
                let required = params.iter().filter(|it| it.default.is_none());
                let values: Vec<_> = required.map(|it| format!(" {}=VALUE", it.name)).collect();
                format!("it has no schedule; `lancio trigger {name}{}` runs it", values.concat())
            }
            Reason::Finished => "its schedule has no more occurrences".into(),
        }
    }

    /// What makes up for a window in which `job` failed.
    fn remedy(&self, task: &Task, job: &str) -> String {
        let Window { first, to, .. } = task.window;
        let root = self.settings.pipelines.root_of(self.lane.job(self.key));
        let timeline = self.snapshot.timeline(root).filter(Timeline::is_periodic);
        let [first, to] =
            [first, to].map(|time| root.zone.rfc3339(self.paired(job, time).unwrap_or(time)));
        let values = task.params.iter().filter(|_| task.variant != 0);
        let values = values.map(|(name, value)| {
            format!(" {name}={}", shlex::try_quote(value).unwrap_or_default())
        });
        match timeline {
            Some(timeline) if !timeline.has(task.window) => {
                "; the schedule has changed since, so it takes a `backfill` of that time".into()
            }
            Some(_) if task.window.is_merged() => {
                format!("; `lancio backfill {job} --from {first} --to {to}` makes up for it")
            }
            _ if task.is_regular() => format!("; triggering {job} resumes from there"),
            _ => format!(
                "; `lancio trigger {job}{} --for {to}` makes up for it",
                values.collect::<String>()
            ),
        }
    }

    /// The occurrence of a job before this step that goes with the step's window.
    fn paired(&self, job: &str, to: Time) -> Option<Time> {
        let graph = &self.settings.pipelines;
        let (step, other) = (graph.get(&self.lane.job(self.key).name)?, graph.get(job)?);
        let jobs = Some(step).filter(|step| step.root() != other.root())?.pipeline();
        let timelines = Timelines::from_roots(&jobs, |root| self.snapshot.timeline(root.job()))?;
        let own = timelines.own_range(step, to, 0);
        timelines.ranges_around((step, own), &jobs).get(&other)?.occurrence()
    }

    fn pools(&self, holders: &[PoolHolder], ahead: Option<&str>) -> String {
        let need = |PoolUse { pool, places, size }: &PoolUse| {
            let held = holders.iter().filter(|holder| holder.places.contains_key(pool));
            let held: Vec<_> = held.map(|holder| self.holder(holder)).collect();
            let held = if held.is_empty() {
                "which is free".into()
            } else {
                format!("which is held by {}", some_of(&held, 10))
            };
            match size {
                1 => format!("the one place of pool {pool}, {held}"),
                _ => format!("{places} of the {size} places of pool {pool}, {held}"),
            }
        };
        let needs: Vec<_> = self.lane.job(self.key).uses.iter().map(need).collect();
        let due = self.lane.next_due(self.key).map(|time| self.moment(time)).unwrap_or_default();
        let ahead = ahead.map(|job| format!("; {job} has waited longer")).unwrap_or_default();
        format!("it came due {due}, and needs {}{ahead}", needs.join(", and "))
    }

    fn holder(&self, PoolHolder { run, job, name, .. }: &PoolHolder) -> String {
        let open = self.snapshot.open_runs.get(job);
        if open.is_some_and(|run| self.snapshot.is_on_silent_host(run)) {
            format!("{name} (run {run}, on a silent host; see `lancio why {name}`)")
        } else {
            format!("{name} (run {run})")
        }
    }

    fn pause(&self, Pause { since, until, by, reason }: &Pause, name: &str) -> String {
        let (by, since) = (by.as_deref().unwrap_or("an operator"), self.moment(*since));
        let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let end = until.map_or(format!("`lancio resume {name}` ends that"), |end| {
            format!("that ends {}", self.moment(end))
        });
        format!("{by} paused it {since}{reason}; {end}")
    }

    fn files(&self) -> String {
        let Some(rule) = self.lane.job(self.key).schedule.watch() else { return String::new() };
        let Some(UnreadyFiles { oldest, count }) =
            self.lane.job_state(self.key).unready_files.as_deref()
        else {
            return format!("no new file matches {}", rule.pattern);
        };
        let more = (*count > oldest.len()).then(|| format!("{} more", count - oldest.len()));
        let names =
            listing(&oldest.iter().map(ToString::to_string).chain(more).collect::<Vec<_>>());
        match &rule.marker_suffix {
            Some(suffix) => format!(
                "it waits for the marker {suffix} of {names}, or for a file that changed after its marker to settle"
            ),
            None => format!(
                "still settling: {names}; a file is ready once it has not changed for {}, and nobody is writing it",
                exact_duration(rule.settle)
            ),
        }
    }

    fn when_available(&self) -> &'static str {
        match self.lane.job(self.key) {
            job if job.defect.is_some() => "mend the file, or put the job again",
            job if job.schedule.watch().is_some() => {
                "its files wait, and that is looked for again each minute"
            }
            _ => "that is looked for again at each occurrence",
        }
    }

    fn slot_wait(&self) -> String {
        let id = self.lane.instance().id;
        let due = self.lane.next_due(self.key).map(|time| self.moment(time)).unwrap_or_default();
        let running = self.snapshot.running_on(id);
        let ahead = match self.lane.waiting_ahead_of(self.key) {
            0 => "it is next in turn".into(),
            count => format!("it has {} ahead of it", counted(count, "job")),
        };
        let busy_with = match running.len() {
            0 => return format!("it came due {due}; {ahead}"),
            1..=5 => running.join(", "),
            many => counted(many, "job"),
        };
        format!("it came due {due}, and instance {id} is busy with {busy_with}; {ahead}")
    }

    fn clock(&self, time: Time) -> String {
        let [time, now] = [time, self.now].map(|it| LocalTime::new(&self.settings.zone, it));
        time.clock(now)
    }

    /// "at 05:01:00 (in 2h)"
    pub(super) fn moment(&self, time: Time) -> String {
        let clock = self.clock(time);
        let distance = rounded_duration((whole_second(time) - whole_second(self.now)).abs());
        if time > self.now {
            format!("at {clock} (in {distance})")
        } else {
            format!("at {clock} ({distance} ago)")
        }
    }
}
