//! What an operator can tell a running lancio. None of it can say what is executed.

use serde::{Deserialize, Serialize};

use super::order::after_keyword;
use super::{BackfillArguments, InstanceId, JobDefinition, TriggerArguments, WatermarkChange};
use crate::schedule::StandbyOverride;
use crate::time::{Duration, Interval, parse_duration};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Instruction {
    Switch {
        on: bool,
    },
    Reload {
        /// Even if that removes every job.
        force: bool,
    },
    StopNodes,
    StopInstance(InstanceId),
    StartInstance(InstanceId),
    /// None goes back to the file's.
    Heartbeat(Option<Duration>),
    /// None goes back to the file's.
    Standby(Option<StandbyOverride>),
    /// Puts a job into the database, or with none removes it from there.
    Define(String, Option<JobDefinition>),
    Backfill(BackfillArguments),
    /// Drops what is left of the backfills in which the job has a part.
    CancelBackfill(String),
    Job(String, JobInstruction),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobInstruction {
    Trigger(TriggerArguments),
    Watermark(WatermarkChange),
    ExportAll,
    Cancel,
    Enable(bool),
    SetInterval(Interval),
    /// For so long, or until it is resumed.
    Pause(Option<Duration>),
    Resume,
    Reset,
    Release,
}

/// A row of `lancio_commands`, as anyone may have written it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandText {
    pub command: String,
    pub target: Option<String>,
    pub argument: Option<String>,
    /// A JSON object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub params: Option<String>,
    /// Why it was given, for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    serde::Serialize,
    schemars::JsonSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CommandState {
    Pending,
    Done,
    Refused,
}

/// Who gives a command.
pub struct Issuer {
    /// The token, the caller or the control file. The database overrules a client that is not lancio.
    pub name: String,
    /// For `issued_by`, in which a client may claim anything.
    pub origin: String,
}

/// A row of `lancio_commands` that has no answer yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingCommand {
    pub id: i64,
    pub text: CommandText,
    pub issued_by: Option<String>,
    /// As [`Issuer::name`].
    #[serde(default)]
    pub given_by: Option<String>,
    /// By the database's clock, which also stamped it.
    #[serde(skip)]
    pub is_an_hour_old: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AnsweredCommand {
    pub command: PendingCommand,
    /// What was done, or why it was refused.
    pub answer: Result<String, String>,
}

impl PendingCommand {
    /// A mere claim stands in brackets.
    pub fn giver(&self) -> Option<String> {
        self.given_by.clone().or_else(|| Some(format!("unknown ({})", self.issued_by.as_ref()?)))
    }
}

const COMMANDS: &str = "off, on, reload, trigger, backfill, watermark, export-all, cancel, disable, enable, \
                        pause, resume, set-interval, reset, stop, start, heartbeat, standby, put-job, remove-job or release";

impl CommandText {
    pub const LONGEST_JSON: usize = 64 << 10;

    pub fn new(command: &str, target: Option<String>, argument: Option<String>) -> Self {
        Self { command: command.into(), target, argument, params: None, reason: None }
    }

    /// Letter case and padding are forgiven, as an ERP's fixed-width columns bring both.
    pub fn parse(&self) -> Result<Instruction, String> {
        let command = self.command.trim().to_lowercase().replace('_', "-");
        let mut parts = CommandParts {
            command: &command,
            target: given(self.target.as_ref()),
            argument: given(self.argument.as_ref()),
            params: given(self.params.as_ref()).filter(|json| *json != "{}"),
        };
        let instruction = match command.as_str() {
            "on" | "off" => Instruction::Switch { on: command == "on" },
            "reload" => {
                let force = parts.argument.take_if(|word| word.eq_ignore_ascii_case("force"));
                Instruction::Reload { force: force.is_some() }
            }
            "stop" if parts.target.is_none() => Instruction::StopNodes,
            "stop" => Instruction::StopInstance(parts.target("an instance")?.parse()?),
            "start" => Instruction::StartInstance(parts.target("an instance")?.parse()?),
            "heartbeat" => {
                let every = parts.argument.take().or_else(|| parts.target.take());
                Instruction::Heartbeat(every.map(parse_heartbeat).transpose()?)
            }
            "standby" => {
                let text = parts.argument.take().or_else(|| parts.target.take());
                Instruction::Standby(text.map(str::parse).transpose()?)
            }
            "put-job" => Instruction::Define(
                parts.target("a job's name")?.to_owned(),
                Some(JobDefinition::parse(parts.argument.take(), parts.params.take())?),
            ),
            "remove-job" => Instruction::Define(parts.target("a job")?.to_owned(), None),
            "backfill" => Instruction::Backfill(BackfillArguments::parse(
                parts.target("a job")?,
                parts.argument.take(),
            )?),
            "cancel"
                if parts.argument.take_if(|it| it.eq_ignore_ascii_case("backfill")).is_some() =>
            {
                Instruction::CancelBackfill(parts.target("a job")?.to_owned())
            }
            _ => {
                let instruction = parts.job_instruction()?;
                Instruction::Job(parts.target("a job")?.to_owned(), instruction)
            }
        };
        match parts.target.or(parts.argument).or(parts.params) {
            Some(extra) => Err(format!("{command} does not take {extra:?}")),
            None => Ok(instruction),
        }
    }
}

fn given(text: Option<&String>) -> Option<&str> {
    text.map(|text| text.trim()).filter(|text| !text.is_empty())
}

/// The columns of a row that have not been read yet. Any that is left over is an error.
struct CommandParts<'a> {
    command: &'a str,
    target: Option<&'a str>,
    argument: Option<&'a str>,
    params: Option<&'a str>,
}

impl<'a> CommandParts<'a> {
    fn target(&mut self, what: &str) -> Result<&'a str, String> {
        self.target.take().ok_or_else(|| format!("{} needs {what} as its target", self.command))
    }

    fn job_instruction(&mut self) -> Result<JobInstruction, String> {
        Ok(match self.command {
            "trigger" => JobInstruction::Trigger(TriggerArguments::parse(
                self.argument.take(),
                self.params.take(),
            )?),
            "watermark" => {
                let usage = "watermark needs a time, back DURATION or clear as its argument";
                JobInstruction::Watermark(self.argument.take().ok_or(usage)?.parse()?)
            }
            "export-all" => JobInstruction::ExportAll,
            "cancel" => JobInstruction::Cancel,
            "enable" | "disable" => JobInstruction::Enable(self.command == "enable"),
            "set-interval" => {
                let text =
                    self.argument.take().ok_or("set-interval needs a duration as its argument")?;
                JobInstruction::SetInterval(Interval::parse(text)?)
            }
            "pause" => JobInstruction::Pause(self.argument.take().map(parse_pause).transpose()?),
            "resume" => JobInstruction::Resume,
            "reset" => JobInstruction::Reset,
            "release" => JobInstruction::Release,
            other => return Err(format!("{other:?} is not a command: use {COMMANDS}")),
        })
    }
}

impl JobInstruction {
    pub fn sets_an_override(&self) -> bool {
        matches!(
            self,
            Self::Enable(_) | Self::SetInterval(_) | Self::Pause(_) | Self::Resume | Self::Reset
        )
    }
}

impl Instruction {
    /// Such a command also works for a job that has left the file.
    pub fn ends_a_run(&self) -> bool {
        matches!(self, Self::Job(_, JobInstruction::Cancel | JobInstruction::Release))
    }

    /// Whether it is meant for right now, and so would be a surprise if it were applied much later.
    pub fn expires(&self) -> bool {
        use JobInstruction::{Cancel, Release, Trigger};
        matches!(
            self,
            Self::StopNodes
                | Self::StopInstance(_)
                | Self::Backfill(_)
                | Self::Job(_, Trigger(_) | Cancel | Release)
        )
    }
}

/// "2h" or "for 2h"
fn parse_pause(text: &str) -> Result<Duration, String> {
    let length = parse_duration(after_keyword(text, "for").unwrap_or(text))?;
    if length < Duration::seconds(1) {
        return Err("a pause must last at least 1s".into());
    }
    Ok(length)
}

pub fn parse_heartbeat(text: &str) -> Result<Duration, String> {
    let allowed = Duration::seconds(1)..=Duration::hours(1);
    let every = Some(parse_duration(text)?).filter(|every| allowed.contains(every));
    every.ok_or("a heartbeat must be from 1s to 1h".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(command: &str, argument: &str) -> Result<Instruction, String> {
        CommandText::new(command, Some("sync".into()), Some(argument.into())).parse()
    }

    #[test]
    fn no_command_takes_a_capital_m_for_minutes() {
        for (command, argument) in
            [("pause", "3M"), ("pause", "for 3M"), ("watermark", "back 3M"), ("set-interval", "3M")]
        {
            let refusal = parse(command, argument).unwrap_err();
            assert!(refusal.contains("minutes or months"), "{command} {argument}: {refusal}");
        }
    }

    #[test]
    fn keywords_and_other_units_may_be_in_capitals() {
        for (command, argument) in [("pause", "FOR 2H"), ("watermark", "BACK 3MO")] {
            let in_lower_case = parse(command, &argument.to_lowercase()).unwrap();
            assert_eq!(parse(command, argument), Ok(in_lower_case));
        }
    }
}
