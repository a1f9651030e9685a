//! A pause holds one job as the switch holds all.

use super::Lane;
use super::entry::JobEntry;
use crate::model::{JobKey, Pause};
use crate::time::Time;

impl Lane {
    /// In place of any earlier one. Returns the answer for the operator.
    pub fn pause(&mut self, job: JobKey, pause: Pause) -> String {
        let position = self.positions[&job];
        let (entry, zone) = (&mut self.entries[position], &self.instance.standby.zone);
        let end = pause
            .until
            .map_or("`lancio resume`".into(), |end| zone.wall(end).format("%F %T").to_string());
        let run = if entry.running.is_some() { "; its present run goes on" } else { "" };
        let answer = format!("{} is paused until {end}{run}", entry.job.name);
        entry.state.pause = Some(pause.into());
        self.touch(position);
        answer
    }
}

impl JobEntry {
    pub fn is_paused(&self) -> bool {
        self.state.pause.is_some()
    }

    pub fn pause_end(&self) -> Option<Time> {
        self.state.pause.as_ref()?.until
    }

    /// Returns whether it was paused.
    pub fn resume(&mut self, now: Time) -> bool {
        let was_paused = self.state.pause.take().is_some();
        self.resumed = was_paused.then_some(now).or(self.resumed);
        was_paused
    }
}
