//! Sorts pending commands into what can be stored together.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use super::RoutedCommand;
use super::triggers::PreparedTrigger;
use crate::model::{AnsweredCommand, InstanceId, Instruction, JobDefinition, PendingCommand};
use crate::settings::Settings;
use crate::store::ControlChange;
use crate::time::exact_duration;

/// Looking for a similar name takes as long as reading every job.
const MOST_SUGGESTIONS: usize = 10;

/// The oldest pending commands. Obeying these fields in order keeps the order of the commands' ids,
/// except among commands that cannot affect each other.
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
                        let routed = RoutedCommand {
                            command,
                            job,
                            instruction,
                            is_configured: own.is_some(),
                            prepared: PreparedTrigger::default(),
                        };
                        batch.jobs.entry(id).or_default().push(routed);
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
                Ok(instruction) => apply_control(&mut batch.controls, &instruction, settings, only),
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

/// Adds a command for the whole company to `change`. Returns its answer, or the reason for refusing.
fn apply_control(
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
            "stopping: no new jobs will start, and lancio exits when the running ones finish".into()
        }
        Instruction::StopInstance(id) => {
            change.stopped.insert(settings.instance(id)?.id, true);
            format!("stopping instance {id}: no new jobs will start, and its running ones finish")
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
            format!("the heartbeat is {}", exact_duration(every.unwrap_or(settings.heartbeat)))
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
