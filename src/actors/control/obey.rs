//! One command, from its row to its answer.

use std::cell::Cell;
use std::ops::ControlFlow;

use tracing::{info, warn};

use super::job;
use crate::actors::node::Node;
use crate::model::{CommandText, InstanceId, Instruction};
use crate::store::{CommandCounts, CommandEffect, PendingCommand, Result};
use crate::time::spell;

type Verdict = std::result::Result<String, String>;

/// Breaks if the commands behind this one must not be judged by what the node knew before it.
pub(super) async fn obey(
    node: &Node,
    command: PendingCommand,
    acted_on: &Cell<Option<CommandCounts>>,
) -> Result<ControlFlow<()>> {
    let instruction = command.text.parse().and_then(|instruction| {
        let is_expired = instruction.expires() && command.is_an_hour_old;
        if is_expired {
            Err("it expired after waiting an hour for a daemon".into())
        } else {
            Ok(instruction)
        }
    });
    let answered = match &instruction {
        Ok(Instruction::Job(name, instruction)) => {
            job::obey(node, command.id, name, *instruction).await
        }
        other => {
            let (effect, verdict) = match other {
                Ok(instruction) => work_out(node, instruction).await,
                Err(refusal) => (CommandEffect::None, Err(refusal.clone())),
            };
            node.store
                .answer(
                    command.id,
                    if verdict.is_ok() { effect } else { CommandEffect::None },
                    verdict,
                )
                .await
        }
    };
    let Some(verdict) = node.note_write(answered)? else { return Ok(ControlFlow::Break(())) };

    log(&command, &verdict);
    node.wake_other_nodes();
    if let (Ok(Instruction::Reload { force }), Ok(_)) = (instruction, verdict) {
        // This node has just made the reload that the count now asks of every node.
        let count = |counts: CommandCounts| CommandCounts {
            reloads: counts.reloads + 1,
            forced_reloads: counts.forced_reloads + u64::from(force),
            ..counts
        };
        acted_on.update(|counts| counts.map(count));
        return Ok(ControlFlow::Break(()));
    }
    Ok(ControlFlow::Continue(()))
}

async fn work_out(node: &Node, instruction: &Instruction) -> (CommandEffect, Verdict) {
    let settings = node.settings();
    let of_instance =
        |id: InstanceId, answer| settings.instance(id).map(|_| format!("instance {id} {answer}"));
    match *instruction {
        Instruction::Switch { on: true } => {
            (CommandEffect::Switch { on: true }, Ok("the switch is on".into()))
        }
        Instruction::Switch { on: false } => (
            CommandEffect::Switch { on: false },
            Ok("the switch is off: running jobs finish, and nothing starts".into()),
        ),
        Instruction::Reload { force } => {
            (CommandEffect::Reloaded { force }, node.reload(force).await)
        }
        Instruction::StopNodes => {
            (CommandEffect::StopNodes, Ok("every node exits once its running jobs end".into()))
        }
        Instruction::StopInstance(id) => {
            (CommandEffect::Stopped(id, true), of_instance(id, "stops once its running jobs end"))
        }
        Instruction::StartInstance(id) => {
            let answer = if node.only.is_empty() || node.only.contains(&id) {
                "is started"
            } else {
                "may run again, in a node that names it or runs every instance"
            };
            (CommandEffect::Stopped(id, false), of_instance(id, answer))
        }
        Instruction::Heartbeat(every) => {
            let answer = format!("the heartbeat is {}", spell(every.unwrap_or(settings.heartbeat)));
            (CommandEffect::Heartbeat(every), Ok(answer))
        }
        Instruction::Job(..) => {
            unreachable!("a job's command is worked out inside its transaction")
        }
    }
}

fn log(PendingCommand { id, text, issued_by, .. }: &PendingCommand, verdict: &Verdict) {
    let CommandText { command, target, argument } = text;
    match verdict {
        Ok(answer) => {
            info!(event = "command.done", id, command, target, argument, issued_by, "{answer}")
        }
        Err(why) => warn!(
            event = "command.refused",
            id, command, target, argument, issued_by, "refused: {why}"
        ),
    }
}
