//! The commands that go through `lancio_commands`.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{CliError, GlobalOptions, Result, print};
use crate::model::{CommandText, InstanceId, Instruction};
use crate::report::has_daemon;
use crate::settings::Settings;
use crate::store::{AcceptedCommand, CommandAnswer, Store};
use crate::{host, runtime};

/// A daemon answers in milliseconds, unless it is frozen or reloads a huge file.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Subcommand)]
pub(super) enum ControlSubcommand {
    /// End a job's run, or drop those that wait
    Cancel {
        /// The job's name
        job: String,
        /// Drop the rest of its backfill instead, and let the run go on
        #[arg(long)]
        backfill: bool,
    },
    /// Have a job export everything, until such a run succeeds
    ExportAll(JobNameArg),
    /// Keep a job from running, until `enable` or `reset`
    Disable(JobNameArg),
    /// Let a job run, even if the file disables it
    Enable(JobNameArg),
    /// Override a job's `every` or `cooldown`
    SetInterval {
        /// The job's name
        job: String,
        /// Such as 15m
        duration: String,
    },
    /// Drop a job's overrides, and follow the file again
    Reset(JobNameArg),
    /// Declare that a job's run on a lost host is over
    Release(JobNameArg),
    /// Turn the master switch off: nothing more starts
    Off,
    /// Turn the master switch on
    On,
    /// Have the daemon reread its configuration
    Reload {
        /// Even if it has no jobs left
        #[arg(long)]
        force: bool,
    },
    /// Stop an instance once its running jobs end; with none named, the daemon
    Stop {
        /// Its number, from 0 to 99
        instance: Option<InstanceId>,
    },
    /// Start an instance that was stopped
    Start {
        /// Its number, from 0 to 99
        instance: InstanceId,
    },
    /// Change the heartbeat; with no duration, go back to the file's
    Heartbeat {
        /// From 1s to 1h
        duration: Option<String>,
    },
}

#[derive(clap::Args)]
pub(super) struct JobNameArg {
    /// The job's name
    job: String,
}

impl ControlSubcommand {
    fn into_text(self) -> CommandText {
        let (command, target, argument) = match self {
            Self::Cancel { job, backfill } => {
                ("cancel", Some(job), backfill.then(|| "backfill".into()))
            }
            Self::ExportAll(JobNameArg { job }) => ("export-all", Some(job), None),
            Self::Disable(JobNameArg { job }) => ("disable", Some(job), None),
            Self::Enable(JobNameArg { job }) => ("enable", Some(job), None),
            Self::SetInterval { job, duration } => ("set-interval", Some(job), Some(duration)),
            Self::Reset(JobNameArg { job }) => ("reset", Some(job), None),
            Self::Release(JobNameArg { job }) => ("release", Some(job), None),
            Self::Off => ("off", None, None),
            Self::On => ("on", None, None),
            Self::Reload { force } => ("reload", None, force.then(|| "force".into())),
            Self::Stop { instance } => ("stop", instance.map(|id| id.to_string()), None),
            Self::Start { instance } => ("start", Some(instance.to_string()), None),
            Self::Heartbeat { duration } => ("heartbeat", None, duration),
        };
        CommandText::new(command, target, argument)
    }
}

pub(super) fn run(context: &GlobalOptions, command: ControlSubcommand) -> Result {
    send(context, &command.into_text())
}

/// Prints the answer.
pub(super) fn send(context: &GlobalOptions, text: &CommandText) -> Result {
    send_and_follow(context, text, false, async |_, _, _| Ok(()))
}

/// If it `waits`, a command that is obeyed goes on to `follow`, with its id and the highest run id by then.
pub(super) fn send_and_follow(
    context: &GlobalOptions,
    text: &CommandText,
    waits: bool,
    follow: impl AsyncFnOnce(&Settings, &Store, AcceptedCommand) -> Result,
) -> Result {
    let instruction = text.parse()?;
    let settings = context.in_force()?.settings;
    settings.check_values(&instruction)?;
    settings.wait_for_database()?;

    let store = Store::new(settings.database.clone(), &settings.company);
    runtime::block_on(store.closing(async {
        // Stored, it would stop the daemon that the operator starts next.
        if instruction == Instruction::StopNodes
            && !has_daemon(&settings.folder(), &store, None).await?
        {
            let folder = settings.state_dir.display();
            let answer = format!("no daemon is running in {folder}, so there is nothing to stop");
            return report(context, None, Some(Ok(answer)), String::new());
        }
        let (id, answer) = give(&settings, &store, text, &instruction).await?;
        match answer {
            Some(CommandAnswer { verdict: Ok(answer), last_run }) if waits => {
                print::note(answer);
                follow(&settings, &store, AcceptedCommand { id, last_run }).await
            }
            None if waits => Err(CliError::Failed(pending(&settings, &instruction))),
            answer => {
                let verdict = answer.map(|answer| answer.verdict);
                let reported = report(context, Some(id), verdict, pending(&settings, &instruction));
                // A name that the file lacks is wrong usage, with a daemon as without.
                reported.map_err(|refusal| {
                    check_target(&settings, &instruction).map_or_else(CliError::Usage, |()| refusal)
                })
            }
        }
    }))
}

/// Stores the command, and returns its id with the answer; with none if no daemon runs.
async fn give(
    settings: &Settings,
    store: &Store,
    text: &CommandText,
    instruction: &Instruction,
) -> Result<(i64, Option<CommandAnswer>)> {
    let folder = settings.folder();
    let is_daemon_down = !has_daemon(&folder, store, None).await?;
    if is_daemon_down {
        // Nobody would be there to hear of a slip.
        check_target(settings, instruction)?;
        settings.prepare_folder()?;
    }
    let id = store.issue(text, &issuer()).await?;
    if is_daemon_down && folder.database_marker().is_none() {
        folder.set_database_marker(&settings.database_marker())?;
    }
    folder.wake_nodes(None);

    let start = Instant::now();
    loop {
        // In this order, since a daemon may answer and then exit.
        let is_daemon_up = has_daemon(&folder, store, None).await?;
        let answer = store.answer_to(id).await?;
        if answer.is_some() || !is_daemon_up {
            return Ok((id, answer));
        } else if start.elapsed() > PATIENCE {
            return Err(CliError::Failed(format!(
                "the daemon has not answered; command {id} stays pending"
            )));
        }
        tokio::time::sleep((start.elapsed() / 4).min(Duration::from_millis(200))).await;
    }
}

fn check_target(settings: &Settings, instruction: &Instruction) -> std::result::Result<(), String> {
    match instruction {
        Instruction::Job(name, _) | Instruction::CancelBackfill(name) => {
            settings.job(name).map(drop)
        }
        Instruction::Backfill(order) => {
            order.jobs.iter().try_for_each(|name| settings.job(name).map(drop))
        }
        Instruction::StopInstance(id) | Instruction::StartInstance(id) => {
            settings.instance(*id).map(drop)
        }
        _ => Ok(()),
    }
}

fn issuer() -> String {
    let uid = nix::unistd::geteuid();
    let user =
        nix::unistd::User::from_uid(uid).ok().flatten().map_or(uid.to_string(), |user| user.name);
    format!("{user}@{}", host::name())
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

fn report(
    context: &GlobalOptions,
    id: Option<i64>,
    verdict: Option<std::result::Result<String, String>>,
    if_pending: String,
) -> Result {
    let (state, text) = match &verdict {
        None => ("pending", if_pending),
        Some(Ok(text)) => ("done", text.clone()),
        Some(Err(text)) => ("refused", text.clone()),
    };
    context.show(&json!({ "id": id, "state": state, "answer": text }), |_| match verdict {
        Some(Ok(_)) => print::line(&text),
        _ => Ok(()),
    })?;
    match verdict {
        Some(Err(why)) => return Err(CliError::Failed(format!("refused: {why}"))),
        None => print::note(text),
        Some(Ok(_)) => {}
    }
    Ok(())
}
