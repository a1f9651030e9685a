//! Sorts pending commands into what can be stored together, and applies those for jobs to a lane.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use super::triggers::{PreparedTrigger, task_of};
use super::{InstanceState, StepContext};
use crate::model::{
    AnsweredCommand, Ending, InstanceEvent, InstanceId, Instruction, JobDefinition, JobInstruction,
    JobKey, Outcome, Pause, PendingCommand, Task, Timeline, TriggerOrder,
};
use crate::settings::Settings;
use crate::store::{ControlChange, EndedRun};
use crate::time::spell;

/// Looking for a similar name takes as long as reading every job.
const MOST_SUGGESTIONS: usize = 10;

/// A command for one job, on its way to that job's instance.
#[derive(Clone, Debug)]
pub struct RoutedCommand {
    pub command: PendingCommand,
    pub(super) job: String,
    pub(super) instruction: JobInstruction,
    pub(super) prepared: PreparedTrigger,
    /// False for a job that has left the file, and can only have its run ended.
    is_configured: bool,
}

/// The oldest pending commands. Taken in the order of these fields, they are taken in order of id,
/// but for commands that cannot affect each other.
#[derive(Default)]
pub struct CommandBatch {
    /// The commands for the whole company, and every refusal that needs no lane.
    pub controls: ControlChange,
    /// A reload, or a backfill or the cancelling of one. It ends a batch, since those behind it go by what it leaves.
    pub last: Option<(PendingCommand, Instruction)>,
    /// Jobs to put or remove. They end a batch too.
    pub definitions: Vec<(PendingCommand, String, Option<JobDefinition>)>,
    pub jobs: BTreeMap<InstanceId, Vec<RoutedCommand>>,
}

impl CommandBatch {
    /// `running` has the instance of each job with an open run, and `only` those that the node was told to run.
    pub fn take_from(
        pending: &mut VecDeque<PendingCommand>,
        settings: &Settings,
        running: &HashMap<String, InstanceId>,
        only: &BTreeSet<InstanceId>,
    ) -> Self {
        let (mut batch, mut unknown) = (Self::default(), 0);
        // The jobs with a command that must take effect before they are put again.
        let mut unsettled = HashSet::new();
        let configured: HashMap<_, _> =
            settings.jobs.iter().map(|job| (&job.name, job.instance)).collect();
        while let Some(command) = pending.pop_front() {
            let instruction = instruction_of(&command);
            let ends_a_run = instruction.as_ref().is_ok_and(Instruction::ends_a_run);
            let answer = match instruction {
                Err(refusal) => Err(refusal),
                Ok(Instruction::Define(name, definition))
                    if batch.jobs.is_empty() && !unsettled.contains(&name) =>
                {
                    unsettled.extend(definition.is_none().then(|| name.clone()));
                    batch.definitions.push((command, name, definition));
                    continue;
                }
                // It stays pending for the next batch, so that a change of many jobs is stored at once.
                Ok(Instruction::Job(name, _)) if !batch.definitions.is_empty() => {
                    unsettled.insert(name);
                    continue;
                }
                Ok(_) if !batch.definitions.is_empty() => {
                    pending.push_front(command);
                    break;
                }
                Ok(Instruction::Job(job, instruction)) => {
                    let own = configured.get(&job);
                    if let Some(&id) = own.or(running.get(&job).filter(|_| ends_a_run)) {
                        let order = RoutedCommand {
                            command,
                            job,
                            instruction,
                            is_configured: own.is_some(),
                            prepared: PreparedTrigger::default(),
                        };
                        batch.jobs.entry(id).or_default().push(order);
                        continue;
                    }
                    unknown += 1;
                    Err(settings.no_such_job(&job, unknown <= MOST_SUGGESTIONS))
                }
                Ok(instruction) if batch.must_come_before(&instruction) => {
                    pending.push_front(command);
                    break;
                }
                Ok(
                    last @ (Instruction::Reload { .. }
                    | Instruction::Backfill(_)
                    | Instruction::CancelBackfill(_)),
                ) => {
                    batch.last = Some((command, last));
                    break;
                }
                Ok(instruction) => fold(&mut batch.controls, &instruction, settings, only),
            };
            batch.controls.answers.push(AnsweredCommand { command, answer });
            if batch.controls.counts.stops > 0 {
                break;
            }
        }
        batch
    }

    /// Whether the node must act on it before it obeys anything more.
    pub fn changes_the_node(&self) -> bool {
        self.last.is_some() || !self.definitions.is_empty() || self.controls.counts.stops > 0
    }

    /// Whether its commands for jobs must be answered before this one for the company.
    fn must_come_before(&self, instruction: &Instruction) -> bool {
        match instruction {
            Instruction::Heartbeat(_) => false,
            Instruction::StopInstance(id) | Instruction::StartInstance(id) => {
                self.jobs.contains_key(id)
            }
            _ => !self.jobs.is_empty(),
        }
    }
}

fn instruction_of(command: &PendingCommand) -> Result<Instruction, String> {
    let instruction = command.text.parse()?;
    if instruction.expires() && command.is_an_hour_old {
        return Err("it expired after waiting an hour for a daemon".into());
    }
    Ok(instruction)
}

fn fold(
    change: &mut ControlChange,
    instruction: &Instruction,
    settings: &Settings,
    only: &BTreeSet<InstanceId>,
) -> Result<String, String> {
    Ok(match *instruction {
        Instruction::Switch { on } => {
            change.switch_on = Some(on);
            let state = if on { "on" } else { "off: running jobs finish, and nothing starts" };
            format!("the switch is {state}")
        }
        Instruction::StopNodes => {
            change.counts.stops += 1;
            "stopping: no new jobs will start, and every node exits when its running ones finish"
                .into()
        }
        Instruction::StopInstance(id) => {
            change.stopped.insert(settings.instance(id)?.id, true);
            format!("instance {id} stops once its running jobs end")
        }
        Instruction::StartInstance(id) => {
            change.stopped.insert(settings.instance(id)?.id, false);
            if only.is_empty() || only.contains(&id) {
                format!("instance {id} is started")
            } else {
                format!(
                    "instance {id} may run again, in a node that names it or runs every instance"
                )
            }
        }
        Instruction::Heartbeat(every) => {
            change.heartbeat = Some(every);
            format!("the heartbeat is {}", spell(every.unwrap_or(settings.heartbeat)))
        }
        Instruction::Standby(ref standby) => {
            change.standby = Some(standby.clone());
            let in_force = settings.standby.with(&standby.clone().unwrap_or_default());
            format!("the standby is now: {in_force}")
        }
        Instruction::Reload { .. }
        | Instruction::Define(..)
        | Instruction::Backfill(_)
        | Instruction::CancelBackfill(_)
        | Instruction::Job(..) => unreachable!("the caller takes these"),
    })
}

impl InstanceState {
    /// Adds the answers to `events`, and released runs to `ended`. Returns whether any sets an override.
    pub(super) fn obey(
        &mut self,
        orders: Vec<RoutedCommand>,
        node: &StepContext,
        ended: &mut Vec<EndedRun>,
        events: &mut Vec<InstanceEvent>,
    ) -> bool {
        if orders.is_empty() {
            return false;
        }
        let mut keys: HashMap<_, _> =
            orders.iter().map(|order| (order.job.clone(), None)).collect();
        for (key, name) in self.lane.names() {
            // A job of the file comes before one that had its name, and is still running.
            keys.get_mut(name).map(|found| found.get_or_insert(key));
        }
        let mut sets_overrides = false;
        for order in orders {
            let key = keys[&order.job]
                .filter(|key| self.lane.is_configured(*key) || !order.is_configured);
            let job = &order.job;
            let answer = match key {
                Some(key)
                    if self.unreadable.contains_key(&key)
                        && order.instruction != JobInstruction::Cancel =>
                {
                    Err(format!("the database's record of {job} cannot be read: see `lancio why`"))
                }
                Some(key) => self.obey_one(key, &order, node, ended, events),
                None if order.is_configured => {
                    Err(format!("this node's file disagrees with the store about {job}"))
                }
                None => Err(format!("there is no job named {job:?}")),
            };
            sets_overrides |= answer.is_ok() && order.instruction.sets_an_override();
            events.push(InstanceEvent::CommandAnswered(AnsweredCommand {
                command: order.command,
                answer,
            }));
        }
        sets_overrides
    }

    fn trigger(
        &mut self,
        key: JobKey,
        RoutedCommand { command, job, prepared, .. }: &RoutedCommand,
        order: &TriggerOrder,
        node: &StepContext,
    ) -> Result<String, String> {
        let (id, own) = (self.id(), self.lane.job(key));
        let timeline = Timeline { job: own.clone(), seen: self.lane.job_state(key).seen };
        let task = match prepared.task.clone() {
            Some(task) => task?,
            None => task_of(order, (own, &self.graph), &timeline, node.now)?,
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
        Ok([answer]
            .into_iter()
            .chain(window)
            .chain(prepared.remarks.clone())
            .collect::<Vec<_>>()
            .join("; "))
    }

    fn obey_one(
        &mut self,
        key: JobKey,
        order @ RoutedCommand { job, instruction, .. }: &RoutedCommand,
        node: &StepContext,
        ended: &mut Vec<EndedRun>,
        events: &mut Vec<InstanceEvent>,
    ) -> Result<String, String> {
        if let JobInstruction::Trigger(trigger) = instruction {
            return self.trigger(key, order, trigger, node);
        }
        if let JobInstruction::Pause(length) = *instruction {
            let (by, reason) = (order.command.giver(), order.command.text.reason.clone());
            let until = length.map(|length| node.now + length);
            return Ok(self.lane.pause(key, Pause { since: node.now, until, by, reason }));
        }
        let (id, answer) = (self.id(), self.lane.obey(key, instruction, node.now)?);
        Ok(match instruction {
            JobInstruction::Enable(false) => {
                self.lane.note_disabled_by(
                    key,
                    order.command.giver(),
                    order.command.text.reason.clone(),
                );
                answer
            }
            JobInstruction::Cancel if !node.has_daemon && self.lane.job_state(key).cancelling => {
                format!("no daemon runs instance {id}: {job} will be stopped once one does")
            }
            JobInstruction::Cancel if !node.has_daemon => {
                format!("{answer}; no daemon runs instance {id}")
            }
            JobInstruction::Release => {
                let mut released =
                    self.remote_runs.extract_if(.., |_, remote| remote.run.job == key);
                let (_, remote) = released.next().ok_or(
                    "its run is on this host, which can tell whether it lives: use `cancel`",
                )?;
                drop(released);
                let lost = Ending::new(Outcome::Lost, remote.run.started, node.now);
                let run =
                    EndedRun::new(remote.run, lost.because("an operator released it"), &self.zone);
                events.push(self.record_end(&run, node.now));
                ended.push(run);
                answer
            }
            _ => answer,
        })
    }
}
