//! Applies the commands for jobs to their instance's lane.

use std::collections::HashMap;

use super::triggers::{PreparedTrigger, task_of};
use super::{InstanceState, RemoteRun, StepContext};
use crate::model::{
    AnsweredCommand, Ending, InstanceEvent, JobInstruction, JobKey, Outcome, Pause, PendingCommand,
    Task, Timeline, TriggerArguments,
};
use crate::store::EndedRun;
use crate::time::Time;

/// A command for one job, on its way to that job's instance.
#[derive(Clone, Debug)]
pub struct RoutedCommand {
    pub command: PendingCommand,
    pub(super) job: String,
    pub(super) instruction: JobInstruction,
    pub(super) prepared: PreparedTrigger,
    /// False for a job that has left the file, and can only have its run ended.
    pub(super) is_configured: bool,
}

impl InstanceState {
    /// Adds the answers to `events`, and released runs to `ended`. Returns whether any sets an override.
    pub(super) fn obey(
        &mut self,
        commands: Vec<RoutedCommand>,
        node: &StepContext,
        ended: &mut Vec<EndedRun>,
        events: &mut Vec<InstanceEvent>,
    ) -> bool {
        if commands.is_empty() {
            return false;
        }
        let mut keys: HashMap<_, _> =
            commands.iter().map(|routed| (routed.job.clone(), None)).collect();
        for (key, name) in self.lane.names() {
            // A job of the file comes before one that had its name, and is still running.
            if let Some(found) = keys.get_mut(name) {
                found.get_or_insert(key);
            }
        }
        let mut sets_overrides = false;
        for routed in commands {
            let key = keys[&routed.job]
                .filter(|key| self.lane.is_configured(*key) || !routed.is_configured);
            let job = &routed.job;
            let answer = match key {
                Some(key)
                    if self.unreadable.contains_key(&key)
                        && routed.instruction != JobInstruction::Cancel =>
                {
                    Err(format!("the database's record of {job} cannot be read: see `lancio why`"))
                }
                Some(key) => self.obey_one(key, &routed, node, ended, events),
                None if routed.is_configured => {
                    Err(format!("this node's file disagrees with the store about {job}"))
                }
                None => Err(format!("there is no job named {job:?}")),
            };
            sets_overrides |= answer.is_ok() && routed.instruction.sets_an_override();
            events.push(InstanceEvent::CommandAnswered(AnsweredCommand {
                command: routed.command,
                answer,
            }));
        }
        sets_overrides
    }

    fn trigger(
        &mut self,
        key: JobKey,
        RoutedCommand { command, job, prepared, .. }: &RoutedCommand,
        order: &TriggerArguments,
        node: &StepContext,
    ) -> Result<String, String> {
        let (id, own) = (self.id(), self.lane.job(key));
        let timeline = Timeline { job: own.clone(), seen: self.lane.job_state(key).seen };
        let task = match prepared.task.clone() {
            Some(task) => task?,
            None => task_of(order, own, &self.graph, &timeline, node.now)?,
        };
        let window =
            order.window.map(|_| format!("it is for {}", self.zone.rfc3339(task.window.to)));
        let window =
            task.file.as_ref().map(|file| format!("it is for the file {}", file.name)).or(window);
        let task = Task { command: Some(command.id), ..task };
        let answer = match self.lane.trigger(key, task, order.now, node.now)? {
            _ if self.is_stopped => {
                format!("{job} waits for `lancio start {id}`: its instance is stopped")
            }
            _ if !node.has_daemon => {
                format!("no daemon runs instance {id}: {job} will run once one does")
            }
            answer => answer,
        };
        let parts = [answer].into_iter().chain(window).chain(prepared.remarks.clone());
        Ok(parts.collect::<Vec<_>>().join("; "))
    }

    fn obey_one(
        &mut self,
        key: JobKey,
        routed @ RoutedCommand { command, job, instruction, .. }: &RoutedCommand,
        node: &StepContext,
        ended: &mut Vec<EndedRun>,
        events: &mut Vec<InstanceEvent>,
    ) -> Result<String, String> {
        if let JobInstruction::Trigger(order) = instruction {
            return self.trigger(key, routed, order, node);
        }
        if let JobInstruction::Pause(length) = *instruction {
            let (by, reason) = (command.giver(), command.text.reason.clone());
            let until = length.map(|length| node.now + length);
            return Ok(self.lane.pause(key, Pause { since: node.now, until, by, reason }));
        }
        let (id, answer) = (self.id(), self.lane.obey(key, instruction, node.now)?);
        Ok(match instruction {
            JobInstruction::Enable(false) => {
                self.lane.note_disabled_by(key, command.giver(), command.text.reason.clone());
                answer
            }
            JobInstruction::Cancel if !node.has_daemon && self.lane.job_state(key).cancelling => {
                format!("no daemon runs instance {id}: {job} will be stopped once one does")
            }
            JobInstruction::Cancel if !node.has_daemon => {
                format!("{answer}; no daemon runs instance {id}")
            }
            JobInstruction::Release => {
                let run = self.release(key, node.now)?;
                events.push(self.record_end(&run, node.now));
                ended.push(run);
                answer
            }
            _ => answer,
        })
    }

    /// Gives up the job's run on another host as lost.
    fn release(&mut self, job: JobKey, now: Time) -> Result<EndedRun, &'static str> {
        let (_, RemoteRun { run, .. }) = self
            .remote_runs
            .extract_if(.., |_, remote| remote.run.job == job)
            .next()
            .ok_or("its run is on this host, and `release` is for runs on a lost one: use `cancel` to stop it")?;
        let lost = Ending::new(Outcome::Lost, run.started, now).because("an operator released it");
        Ok(EndedRun::new(run, lost, &self.zone))
    }
}
