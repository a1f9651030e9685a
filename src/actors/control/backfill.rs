//! Works out the change that starts a backfill, or cancels one.

use crate::actors::node::Node;
use crate::host;
use crate::model::{AnsweredCommand, Instruction, PendingCommand};
use crate::step::{cancel_backfill, plan_backfill, start_backfill};
use crate::store::{BackfillChange, ControlChange, Result};

pub(super) async fn change(
    node: &Node,
    command: PendingCommand,
    instruction: &Instruction,
) -> Result<ControlChange> {
    let (settings, store, now) = (node.settings(), &node.store, host::now());
    let outcome = match instruction {
        Instruction::CancelBackfill(name) => {
            let graph = settings.graph_with(std::slice::from_ref(name));
            let spans = store.pending_backfills().await?;
            let job = graph.get(name).ok_or_else(|| settings.no_such_job(name, true));
            job.and_then(|job| cancel_backfill(job, &spans))
        }
        Instruction::Backfill(order) if !store.may_have_first_release().await? => {
            let graph = settings.graph_with(&order.jobs);
            let plan = plan_backfill(store, &settings, &graph, order, now).await?;
            plan.map(|plan| start_backfill(&plan, command.id, now))
        }
        _ => Err("a backfill needs every node upgraded, and a node of release 0.1 may still be \
                  running; if it was killed, wait an hour"
            .into()),
    };
    let (backfill, answer) = match outcome {
        Ok((change, answer)) => (change, Ok(answer)),
        Err(refusal) => (BackfillChange::default(), Err(refusal)),
    };
    Ok(ControlChange {
        backfill,
        answers: vec![AnsweredCommand { command, answer }],
        ..ControlChange::default()
    })
}
