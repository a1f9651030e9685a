//! Stores commands in `lancio_commands`, and waits for their answers.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::{CliError, GlobalOptions, Result, print};
use crate::model::{CommandText, Instruction, Issuer};
use crate::report::{counted, has_daemon};
use crate::settings::{DefinitionEditor, Settings};
use crate::store::{AcceptedCommand, CommandAnswer, Store};
use crate::{host, runtime};

/// A daemon answers in milliseconds, unless it is frozen or reloads a huge file.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Serialize)]
struct CommandReport {
    id: Option<i64>,
    state: &'static str,
    answer: String,
}

/// Prints the answer.
pub(super) fn send(context: &GlobalOptions, text: &CommandText) -> Result {
    send_and_follow(context, text, false, &async |_, _, _| Ok(()))
}

/// If it `waits`, a command that is obeyed goes on to `follow`, with its id and the highest run id by then.
pub(super) fn send_and_follow(
    context: &GlobalOptions,
    text: &CommandText,
    waits: bool,
    follow: &impl AsyncFn(&Settings, &Store, AcceptedCommand) -> Result,
) -> Result {
    text.parse()?;
    let follow =
        async |settings: &_, store: &_, _: &_, command| follow(settings, store, command).await;
    send_all(
        context,
        &context.in_force()?.settings,
        (std::slice::from_ref(text), false),
        waits,
        &follow,
    )
}

/// Stores all or none. With `is_list`, the JSON is a list however many there are.
pub(super) fn send_all(
    context: &GlobalOptions,
    settings: &Settings,
    (texts, is_list): (&[CommandText], bool),
    waits: bool,
    follow: &impl AsyncFn(&Settings, &Store, &CommandText, AcceptedCommand) -> Result,
) -> Result {
    let with_reason =
        |text: &CommandText| CommandText { reason: context.reason.clone(), ..text.clone() };
    let texts = &texts.iter().map(with_reason).collect::<Vec<_>>();
    let instructions =
        texts.iter().map(CommandText::parse).collect::<std::result::Result<Vec<_>, _>>()?;
    settings.check_values(&instructions)?;
    settings.wait_for_database()?;

    let store = Store::new(settings.database.clone(), &settings.company);
    runtime::block_on(store.closing(async {
        let is_daemon_down = !has_daemon(&settings.folder(), &store, None).await?;
        // Stored, it would stop the daemon that the operator starts next.
        if is_daemon_down && instructions == [Instruction::StopNodes] {
            let answer = format!(
                "no daemon is running in {}, so there is nothing to stop",
                settings.state_dir.display()
            );
            return show(context, &[CommandReport { id: None, state: "done", answer }], false);
        } else if is_daemon_down || is_list {
            // Nobody would be there to hear of a slip, or the others would be done by then.
            check_targets(settings, &instructions)?;
        }
        let (mut reports, mut accepted) = (Vec::new(), Vec::new());
        for (id, (text, instruction)) in issue(settings, &store, texts, is_daemon_down)
            .await?
            .into_iter()
            .zip(texts.iter().zip(&instructions))
        {
            let (state, answer) = match await_answer(settings, &store, id).await? {
                Some(CommandAnswer { verdict: Ok(answer), last_run }) if waits => {
                    print::note(answer);
                    accepted.push((text, AcceptedCommand { id, last_run }));
                    continue;
                }
                Some(CommandAnswer { verdict: Ok(answer), .. }) => ("done", answer),
                Some(CommandAnswer { verdict: Err(why), .. }) => ("refused", why),
                None if waits => return Err(CliError::Failed(pending(settings, instruction))),
                None => ("pending", pending(settings, instruction)),
            };
            reports.push(CommandReport { id: Some(id), state, answer });
        }
        // A name that the file lacks is wrong usage, with a daemon as without.
        let as_usage = |refusal| {
            check_targets(settings, &instructions).map_or_else(CliError::Usage, |()| refusal)
        };
        let mut result = if waits && reports.is_empty() {
            Ok(())
        } else {
            show(context, &reports, is_list).map_err(as_usage)
        };
        for (text, command) in accepted {
            if let Err(later) = follow(settings, &store, text, command).await {
                std::mem::replace(&mut result, Err(later)).err().map(CliError::report);
            }
        }
        result
    }))
}

async fn issue(
    settings: &Settings,
    store: &Store,
    texts: &[CommandText],
    is_daemon_down: bool,
) -> Result<Vec<i64>> {
    let folder = settings.folder();
    if is_daemon_down {
        settings.prepare_folder()?;
    }
    let ids = store.issue_all(texts, &issuer()).await?;
    if is_daemon_down && folder.database_marker().is_none() {
        folder.set_database_marker(&settings.database_marker())?;
    }
    folder.wake_nodes(None);
    Ok(ids)
}

/// None if no daemon runs.
async fn await_answer(
    settings: &Settings,
    store: &Store,
    id: i64,
) -> Result<Option<CommandAnswer>> {
    let (folder, start) = (settings.folder(), Instant::now());
    loop {
        // In this order, since a daemon may answer and then exit.
        let is_daemon_up = has_daemon(&folder, store, None).await?;
        let answer = store.answer_to(id).await?;
        if answer.is_some() || !is_daemon_up {
            return Ok(answer);
        } else if start.elapsed() > PATIENCE {
            return Err(CliError::Failed(format!(
                "the daemon has not answered; command {id} stays pending"
            )));
        }
        tokio::time::sleep((start.elapsed() / 4).min(Duration::from_millis(200))).await;
    }
}

fn check_targets(
    settings: &Settings,
    instructions: &[Instruction],
) -> std::result::Result<(), String> {
    let (names, mut editor): (HashSet<_>, _) =
        (settings.jobs.iter().map(|job| &job.name).collect(), DefinitionEditor::new(settings));
    let known = |name: &String| {
        names.contains(name).then_some(()).ok_or_else(|| settings.no_such_job(name, true))
    };
    instructions.iter().try_for_each(|instruction| match instruction {
        Instruction::Job(name, _) | Instruction::CancelBackfill(name) => known(name),
        Instruction::Backfill(order) => order.jobs.iter().try_for_each(known),
        Instruction::Define(name, None) => editor.remove(name).map(drop),
        Instruction::StopInstance(id) | Instruction::StartInstance(id) => {
            settings.instance(*id).map(drop)
        }
        _ => Ok(()),
    })
}

pub(super) fn issuer() -> Issuer {
    let uid = nix::unistd::geteuid();
    let user =
        nix::unistd::User::from_uid(uid).ok().flatten().map_or(uid.to_string(), |user| user.name);
    let origin = format!("{user}@{}", host::name());
    let caller = std::env::var("SUDO_USER").ok().filter(|name| *name != user && !name.is_empty());
    let name = caller.map_or(origin.clone(), |caller| format!("{caller} as {origin}"));
    Issuer { name, origin }
}

/// It names the state folder, since a daemon may well be running with another.
fn pending(settings: &Settings, instruction: &Instruction) -> String {
    let how_long = if instruction.expires() { " up to an hour" } else { "" };
    format!(
        "no daemon is running in {}: the command waits{how_long} for one, \
         which applies it before it starts anything",
        settings.state_dir.display()
    )
}

fn show(context: &GlobalOptions, reports: &[CommandReport], is_list: bool) -> Result {
    let with =
        |state| reports.iter().filter(move |it| it.state == state).map(|it| it.answer.as_str());
    let for_people = || with("done").try_for_each(print::line);
    match reports {
        [report] if !is_list => context.show(report, |_| for_people())?,
        _ => context.show(&reports, |_| for_people())?,
    }
    with("pending").take(1).for_each(print::note);
    match with("refused").collect::<Vec<_>>()[..] {
        [] => Ok(()),
        [why] => Err(CliError::Failed(format!("refused: {why}"))),
        ref all => {
            for why in all {
                print::note(format_args!("refused: {why}"));
            }
            Err(CliError::Failed(format!("{} were refused", counted(all.len(), "command"))))
        }
    }
}
