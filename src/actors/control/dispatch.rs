//! Gets commands for jobs answered: by the instance's own actor if it runs here, by its holder
//! elsewhere, or else by borrowing the instance.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tracing::Instrument;

use crate::actors::driver::InstanceDriver;
use crate::actors::messages::InstanceMessage;
use crate::actors::node::Node;
use crate::model::InstanceId;
use crate::step::{RoutedCommand, StepInput};
use crate::store::{ControlState, Result, StoreError};
use crate::{log, report};

/// A live holder answers well within this. Borrowing makes it read its instance again.
const HOLDER_PATIENCE: Duration = Duration::from_millis(500);
const ACTOR_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct CommandDispatcher {
    waiting: BTreeMap<InstanceId, (HolderWait, Instant)>,
}

/// How an instance's commands have stood since some moment.
enum HolderWait {
    /// The oldest has this id, and waits for the holder.
    For(Option<i64>),
    /// The holder has let its time pass.
    Over,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum DispatchResult {
    Answered,
    LeftToAnotherNode,
    /// Something changed in the meantime, or one of the commands is locked.
    TurnedDown,
}

impl CommandDispatcher {
    /// Returns what became of each instance's commands.
    pub async fn dispatch(
        &mut self,
        node: &Node,
        state: &ControlState,
        by_instance: BTreeMap<InstanceId, Vec<RoutedCommand>>,
    ) -> Result<Vec<DispatchResult>> {
        // All are sent first, so that they share a commit.
        let send = |(id, commands): (InstanceId, Vec<RoutedCommand>)| {
            let (reply, answer) = oneshot::channel();
            let message = InstanceMessage::Commands(commands.clone(), reply);
            let is_sent = node.has_control_state()
                && !node.view().has_failed(id)
                && node.tell_instance(id, message);
            (id, commands, is_sent.then_some(answer))
        };
        let sent: Vec<_> = by_instance.into_iter().map(send).collect();
        let give_up = Instant::now() + ACTOR_PATIENCE;
        let mut results = Vec::new();
        for (id, commands, answer) in sent {
            let is_here = answer.is_some();
            if let Some(answer) = answer
                && let Ok(Ok(true)) = tokio::time::timeout_at(give_up.into(), answer).await
            {
                self.waiting.remove(&id);
                results.push(DispatchResult::Answered);
            } else if (is_here || has_other_holder(node, state, id))
                && self.waits_for_holder(node, id, &commands)
            {
                results.push(if is_here {
                    DispatchResult::TurnedDown
                } else {
                    DispatchResult::LeftToAnotherNode
                });
            } else {
                let borrowed = borrow(node, id, commands).instrument(log::instance_span(id)).await;
                results.push(match borrowed {
                    Ok(()) => DispatchResult::Answered,
                    Err(StoreError::Superseded | StoreError::Conflict(_)) => {
                        DispatchResult::TurnedDown
                    }
                    Err(error) => return Err(error),
                });
            }
        }
        Ok(results)
    }

    /// Whether the holder is to have more time.
    fn waits_for_holder(
        &mut self,
        node: &Node,
        id: InstanceId,
        commands: &[RoutedCommand],
    ) -> bool {
        let oldest = commands.first().map(|routed| routed.command.id);
        match self.waiting.get_mut(&id) {
            Some((HolderWait::Over, since)) if since.elapsed() < HOLDER_PATIENCE => {
                *since = Instant::now()
            }
            Some((HolderWait::For(command), since)) if *command == oldest => {
                if since.elapsed() < HOLDER_PATIENCE {
                    return true;
                }
                self.waiting.insert(id, (HolderWait::Over, Instant::now()));
            }
            _ => {
                self.waiting.insert(id, (HolderWait::For(oldest), Instant::now()));
                node.wake_other_nodes();
                return true;
            }
        }
        false
    }
}

fn has_other_holder(node: &Node, state: &ControlState, id: InstanceId) -> bool {
    let is_leased = state.instances.get(&id).is_some_and(|it| it.leased_until.is_some());
    is_leased || node.folder.owner(id).is_some_and(|pid| pid.cast_unsigned() != std::process::id())
}

/// Takes the instance for one step, without becoming its holder.
async fn borrow(node: &Node, id: InstanceId, commands: Vec<RoutedCommand>) -> Result<()> {
    // Any node sees to the runs of an instance that has left the file.
    let has_daemon = node.may_hold(id)
        || !node.settings().instances.contains_key(&id)
        || report::instances_with_daemon(&node.folder, &node.store).await?.contains(&id);
    let mut driver = InstanceDriver::take(node, id, true, &BTreeSet::new()).await?;
    driver.step(node, StepInput { commands, ..StepInput::default() }, has_daemon).await?;
    driver.archive(node);
    node.store.forget_events(id, node.folder.announced(id)).await
}
