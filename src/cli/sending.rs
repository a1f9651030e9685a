//! Stores commands in `lancio_commands`, and waits for their answers.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::failure::unless_reader_left;
use super::{CliError, GlobalOptions, Result, print};
use crate::log::counted;
use crate::model::{CommandState, CommandText, Instruction, Issuer};
use crate::report::has_daemon;
use crate::settings::{DefinitionEditor, Settings};
use crate::store::{AcceptedCommand, CommandAnswer, Store};
use crate::{host, reconcile, runtime};
use CommandState::{Done, Pending, Refused};

/// A daemon answers in milliseconds, unless it is frozen or reloads a huge file.
const PATIENCE: Duration = Duration::from_secs(30);
/// A script may have started the daemon a moment ago.
pub(super) const DAEMON_START: Duration = Duration::from_secs(1);

#[derive(Serialize)]
pub(super) struct CommandReport {
    pub id: Option<i64>,
    pub state: CommandState,
    pub answer: String,
}

/// Commands that are stored all or none.
#[derive(Clone, Copy)]
pub(super) struct CommandList<'a> {
    pub texts: &'a [CommandText],
    /// The JSON is then a list, however many there are.
    pub is_list: bool,
}

impl<'a> CommandList<'a> {
    pub fn of(text: &'a CommandText) -> Self {
        Self { texts: std::slice::from_ref(text), is_list: false }
    }
}

/// Prints the answer.
pub(super) fn send(context: &GlobalOptions, text: &CommandText) -> Result {
    text.parse()?;
    send_all(context, &context.in_force()?.settings, CommandList::of(text))
}

/// Prints the answers.
pub(super) fn send_all(context: &GlobalOptions, settings: &Settings, batch: CommandList) -> Result {
    let (texts, instructions, store) = prepare(context, settings, batch)?;
    runtime::block_on(store.closing(async {
        // Stored, it would stop the daemon that the operator starts next.
        if instructions == [Instruction::StopNodes]
            && !has_daemon(&settings.folder(), &store, None).await?
        {
            let answer = format!(
                "no daemon is running in {}, so there is nothing to stop",
                settings.state_dir.display()
            );
            return show(context, &[CommandReport { id: None, state: Done, answer }], false);
        }
        let ids = issue(settings, &store, &texts, &instructions, batch.is_list).await?;
        let mut reports = Vec::new();
        for (id, instruction) in ids.into_iter().zip(&instructions) {
            let (state, answer) = match await_answer(settings, &store, id).await? {
                Some(CommandAnswer { result: Ok(answer), .. }) => (Done, answer),
                Some(CommandAnswer { result: Err(why), .. }) => (Refused, why),
                None => (Pending, pending(settings, instruction)),
            };
            reports.push(CommandReport { id: Some(id), state, answer });
        }
        show(context, &reports, batch.is_list).map_err(|it| blame(it, settings, &instructions))
    }))
}

/// Prints the refusals. Each command that is obeyed goes on to `follow`.
pub(super) fn send_and_follow(
    context: &GlobalOptions,
    settings: &Settings,
    batch: CommandList,
    follow: &impl AsyncFn(&Store, &CommandText, AcceptedCommand) -> Result,
) -> Result {
    let (texts, instructions, store) = prepare(context, settings, batch)?;
    runtime::block_on(store.closing(async {
        let ids = issue(settings, &store, &texts, &instructions, batch.is_list).await?;
        let (mut refused, mut accepted) = (Vec::new(), Vec::new());
        for (id, (text, instruction)) in ids.into_iter().zip(texts.iter().zip(&instructions)) {
            if await_answer(settings, &store, id).await?.is_none() {
                tokio::time::sleep(DAEMON_START).await;
            }
            match await_answer(settings, &store, id).await? {
                Some(CommandAnswer { result: Ok(answer), last_run }) => {
                    print::note(answer);
                    accepted.push((text, AcceptedCommand { id, last_run }));
                }
                Some(CommandAnswer { result: Err(answer), .. }) => {
                    refused.push(CommandReport { id: Some(id), state: Refused, answer });
                }
                None => return Err(CliError::Failed(pending(settings, instruction))),
            }
        }
        let mut result = match &refused[..] {
            [] => Ok(()),
            all => {
                show(context, all, batch.is_list).map_err(|it| blame(it, settings, &instructions))
            }
        };
        for (text, command) in accepted {
            if let Err(later) = follow(&store, text, command).await
                && let Err(earlier) = std::mem::replace(&mut result, Err(later))
            {
                earlier.report();
            }
        }
        result
    }))
}

/// Adds the `--reason`, and refuses what could not be obeyed.
fn prepare(
    context: &GlobalOptions,
    settings: &Settings,
    batch: CommandList,
) -> Result<(Vec<CommandText>, Vec<Instruction>, Store)> {
    let with_reason =
        |text: &CommandText| CommandText { reason: context.reason.clone(), ..text.clone() };
    let texts: Vec<_> = batch.texts.iter().map(with_reason).collect();
    let instructions =
        texts.iter().map(CommandText::parse).collect::<std::result::Result<Vec<_>, _>>()?;
    settings.check_values(&instructions)?;
    settings.wait_for_database()?;
    Ok((texts, instructions, Store::new(settings.database.clone(), &settings.company)))
}

/// A name that the file lacks is wrong usage, with a daemon as without.
fn blame(refusal: CliError, settings: &Settings, instructions: &[Instruction]) -> CliError {
    check_targets(settings, instructions).map_or_else(CliError::Usage, |()| refusal)
}

async fn issue(
    settings: &Settings,
    store: &Store,
    texts: &[CommandText],
    instructions: &[Instruction],
    is_list: bool,
) -> Result<Vec<i64>> {
    let folder = settings.folder();
    let is_daemon_down = !has_daemon(&folder, store, None).await?;
    // With no daemon nobody would refuse a typo, and a list must not be half applied.
    if is_daemon_down || is_list {
        check_targets(settings, instructions)?;
    }
    if is_daemon_down {
        reconcile::prepare_folder(settings)?;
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
    let when =
        if instruction.expires() { "if one starts within an hour" } else { "when one starts" };
    format!(
        "no daemon is running in {}: the command is stored, and takes effect {when}",
        settings.state_dir.display()
    )
}

fn show(context: &GlobalOptions, reports: &[CommandReport], is_list: bool) -> Result {
    let with =
        |state| reports.iter().filter(move |it| it.state == state).map(|it| it.answer.as_str());
    let for_people = || with(Done).try_for_each(print::line);
    unless_reader_left(match reports {
        [report] if !is_list => context.show(report, |_| for_people()),
        _ => context.show(&reports, |_| for_people()),
    })?;
    with(Pending).take(1).for_each(print::note);
    match with(Refused).collect::<Vec<_>>()[..] {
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
