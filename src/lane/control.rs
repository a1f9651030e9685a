//! An operator's instructions for one job, and the overrides that they leave.

use super::Lane;
use super::arrival::MOST_OWED;
use super::entry::JobEntry;
use crate::model::{
    Attempt, ExportState, IntervalOverride, JobInstruction, JobKey, Origin, Request, RequestQueue,
    Skip, SkipReason, Task, Trigger, WatermarkChange,
};
use crate::schedule::Schedule;
use crate::time::{Interval, Time, Zone, exact_duration};

impl Lane {
    /// Asks for a run. Returns the answer for the operator, or the reason for refusing.
    pub fn trigger(
        &mut self,
        job: JobKey,
        task: Task,
        urgent: bool,
        now: Time,
    ) -> Result<String, String> {
        let position = self.positions[&job];
        let awaited = self.gate.awaited(&self.instance.standby, now);
        let entry = &mut self.entries[position];
        let awaited = awaited.or(entry.is_paused().then_some("its pause is over"));
        let request =
            Request { urgent, ..Request::new(Attempt::first(now, Trigger::Manual, task)) };
        let answer = entry.trigger(request, awaited);
        let name = entry.job.name.clone();
        self.mark_for_judging(position);
        self.touch(position);
        answer.map(|it| format!("{name} {it}")).map_err(|why| format!("{name} {why}"))
    }

    pub fn note_disabled_by(&mut self, job: JobKey, by: Option<String>, reason: Option<String>) {
        let position = self.positions[&job];
        self.entries[position].state.disabled_by =
            by.map(|by| Box::new(crate::model::Attribution { by, reason }));
        self.touch(position);
    }

    /// For any instruction but `trigger` and `pause`. For `release` it only checks; the caller then ends the run.
    pub fn obey(
        &mut self,
        job: JobKey,
        instruction: &JobInstruction,
        now: Time,
    ) -> Result<String, String> {
        let position = self.positions[&job];
        if *instruction == JobInstruction::Cancel && self.entries[position].running.is_none() {
            // So that an occurrence which has just come due is dropped too.
            self.arrive(position, now);
        }
        let (entry, zone) = (&mut self.entries[position], &self.instance.standby.zone);
        let answer = match *instruction {
            JobInstruction::Trigger(_) | JobInstruction::Pause(_) => {
                unreachable!("each has a method of its own")
            }
            JobInstruction::Resume => {
                Ok(if entry.resume(now) { "is resumed" } else { "was not paused" }.into())
            }
            JobInstruction::Watermark(change) => entry.move_watermark(change, zone, now),
            JobInstruction::ExportAll => {
                entry.state.export = Some(ExportState::Asked);
                Ok("will export everything in its next run".into())
            }
            JobInstruction::Cancel => entry.cancel(now, &mut self.skips).map(Into::into),
            JobInstruction::Release if entry.running.is_some() => {
                Ok("is released, and its run recorded as lost".into())
            }
            JobInstruction::Release => Err("has no run to release".into()),
            JobInstruction::Enable(enabled) => Ok(entry.override_enabled(enabled).into()),
            JobInstruction::SetInterval(interval) => entry.override_interval(interval),
            JobInstruction::Reset => {
                (entry.state.enabled_override, entry.state.interval_override) = (None, None);
                entry.resume(now);
                Ok("follows the file again".into())
            }
        };
        let name = entry.job.name.clone();
        let answer = answer.map_err(|why| format!("{name} {why}"))?;
        entry.follow_configuration(now, &mut self.skips);
        self.mark_for_judging(position);
        self.touch(position);
        Ok(format!("{name} {answer}"))
    }
}

impl JobEntry {
    fn trigger(&mut self, mut request: Request, awaited: Option<&str>) -> Result<String, String> {
        let queue = match request.attempt.task.origin {
            Origin::OneOff if self.requests.len() as u64 >= MOST_OWED => {
                return Err("already has 10,000 runs waiting".into());
            }
            Origin::OneOff if request.urgent => RequestQueue::Urgent,
            Origin::OneOff => RequestQueue::OneOff,
            _ => RequestQueue::Trigger,
        };
        let earlier = self.requests.queue(queue).next().map(|(_, head)| &head.request);
        let is_behind_others = earlier.is_some() && queue != RequestQueue::Trigger;
        if let Some(Request { attempt, urgent, .. }) = earlier.filter(|_| !is_behind_others) {
            let task = request.attempt.task_mut();
            task.only &= attempt.task.only;
            // Without a schedule, the window is the moment at which it was first asked for.
            if task.window.from.is_none() && !self.job.is_step() {
                task.window = attempt.task.window;
            }
            (request.attempt.scheduled, request.due) = (attempt.scheduled, attempt.scheduled);
            request.urgent |= urgent;
        }
        let answer = match awaited.filter(|_| !request.urgent) {
            Some(awaited) => format!("will run once {awaited}; `trigger --now` would not wait"),
            None if is_behind_others => "will run after those that were triggered before".into(),
            None if self.state.retry.is_some() => {
                "will run after its retries; `cancel` drops both".into()
            }
            None if self.running.is_some() => "will run again after its present run".into(),
            None => "will run in its next turn".into(),
        };
        self.enqueue(queue, request);
        Ok(answer)
    }

    fn cancel(&mut self, now: Time, skips: &mut Vec<Skip>) -> Result<&'static str, String> {
        if self.running.is_some() {
            self.state.cancelling = true;
            return Ok("is being stopped");
        }
        self.merge_unseen(now);
        let (earlier, was_owed) = (skips.len(), self.state.owed.is_some());
        self.cancel_retry(skips);
        self.drop_requests(
            |queue, it| queue != RequestQueue::Backfill || it.attempt.number > 1,
            SkipReason::Cancelled,
            skips,
        );
        self.drop_owed(SkipReason::Cancelled, skips);
        if was_owed && matches!(self.job.schedule, Schedule::Cooldown(_)) {
            // Or it would be due again at once.
            (self.state.last_end, self.state.resting_since) = (Some(now), None);
        }
        if skips.len() > earlier {
            Ok("no longer waits to run")
        } else if self.requests.is_empty() {
            Err("is neither running nor waiting to run".into())
        } else {
            Err("waits only for a backfill, which `cancel --backfill` drops".into())
        }
    }

    fn move_watermark(
        &mut self,
        change: WatermarkChange,
        zone: &Zone,
        now: Time,
    ) -> Result<String, String> {
        let watermark = match change {
            WatermarkChange::Set(time) => Some(time.instant(&self.job.zone)),
            WatermarkChange::Back(length) => {
                Some(self.state.watermark.ok_or("has no watermark to move back")? - length)
            }
            WatermarkChange::Clear => None,
        };
        if watermark > Some(now) {
            return Err(
                "cannot have a watermark in the future, which would hide changes from it".into()
            );
        }
        (self.state.watermark, self.state.keeps_watermark) = (watermark, self.running.is_some());
        Ok(watermark.map_or(
            "has no watermark now: its next run gets an empty LANCIO_LAST_SUCCESS".into(),
            |time| format!("has the watermark {}", zone.rfc3339(time)),
        ))
    }

    fn override_enabled(&mut self, enabled: bool) -> &'static str {
        self.state.enabled_override = (enabled != self.configured.enabled).then_some(enabled);
        self.state.disabled_by = None;
        if enabled { "is enabled" } else { "is disabled" }
    }

    fn override_interval(&mut self, interval: Interval) -> Result<String, String> {
        let configured = &self.configured.schedule;
        let Some(schedule) = self.configured.schedule_with(interval) else {
            return Err(format!("has no interval to set: its schedule is `{}`", configured.kind()));
        };
        let spread = self.configured.spread.filter(|_| schedule.is_timed());
        if let Some(spread) = spread.filter(|spread| *spread >= interval.length()) {
            return Err(format!(
                "has a `spread` of {}, so its interval must be longer",
                exact_duration(spread)
            ));
        }
        let replaces = self.configured.interval().filter(|_| schedule != *configured);
        self.state.interval_override =
            replaces.map(|replaces| IntervalOverride { interval: interval.to_string(), replaces });
        Ok(format!("now runs {}", schedule.words(&self.configured.zone)))
    }
}
