//! Puts and removes stored jobs, and brings those that any node has changed into force.

use std::sync::Arc;

use crate::actors::messages::SupervisorMessage;
use crate::actors::node::Node;
use crate::host;
use crate::model::{AnsweredCommand, JobDefinition, PendingCommand};
use crate::runtime::on_a_thread;
use crate::settings::{DefinitionEditor, Settings};
use crate::store::{ControlChange, DefinitionChange, Result, StoreError};

type DefinitionCommands = Vec<(PendingCommand, String, Option<JobDefinition>)>;

/// On a thread, since checking a thousand jobs would delay the others.
pub(super) async fn change(settings: Arc<Settings>, commands: DefinitionCommands) -> ControlChange {
    on_a_thread(move || edit(&settings, commands)).await.expect("checking the jobs has panicked")
}

fn edit(settings: &Settings, commands: DefinitionCommands) -> ControlChange {
    let mut editor = DefinitionEditor::new(settings);
    let answer = |(command, name, definition): (_, String, _)| {
        let answer = match definition {
            Some(definition) => editor.put(&name, definition),
            None => editor.remove(&name),
        };
        AnsweredCommand { command, answer }
    };
    let answers = commands.into_iter().map(answer).collect();
    let definitions = editor.finish(host::now()).map(|(definitions, changed)| {
        let Settings { definitions, jobs, zone, lease, .. } =
            settings.with_definitions(Arc::new(definitions));
        DefinitionChange {
            replaces: settings.definitions.revision,
            definitions,
            changed,
            jobs,
            zone,
            in_cluster: lease.is_some(),
        }
    });
    ControlChange { definitions, answers, ..ControlChange::default() }
}

/// `revision` is the store's.
pub(super) async fn follow(node: &Node, revision: u64) -> Result<()> {
    if revision == node.settings().definitions.revision {
        return Ok(());
    }
    let definitions = Arc::new(node.store.definitions().await?);
    let revision = definitions.revision;
    if revision < node.settings().definitions.revision {
        return Err(StoreError::Unregistered);
    }
    node.tell_supervisor(SupervisorMessage::DefinitionsRead(definitions));
    let _ = node.watch_settings().wait_for(|it| it.definitions.revision >= revision).await;
    Ok(())
}
