mod waiting;

use super::context::read_store;
use super::failure::unless_reader_left;
use super::selection::{JobSelectionArgs, ParameterArgs};
use super::sending::{CommandList, send_all, send_and_follow};
use super::{CliError, GlobalOptions, Result, print};
use crate::model::{CommandText, NamedValues, Outcome, Trigger, WindowTime, resolve_params};
use crate::report::history::HistoryRun;
use crate::schedule::listing;
use crate::settings::Settings;
use crate::store::{AcceptedCommand, RunRow, Store};
use waiting::{follow_later_steps, triggered_run};

#[derive(clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(super) struct TriggerArgs {
    /// The jobs' names, and values for their parameters
    #[arg(value_name = "JOB|NAME=VALUE", required_unless_present = "tag")]
    words: Vec<String>,
    /// Each job with this tag too
    #[arg(long, value_name = "TAG")]
    tag: Vec<String>,
    /// Run it for the latest occurrence at or before this time; a date means its end
    #[arg(long = "for", value_name = "TIME")]
    window: Option<WindowTime>,
    /// Start none of its later steps
    #[arg(long)]
    only: bool,
    /// Start even in a pause, in standby or with the switch off; a free slot is still needed
    #[arg(long)]
    now: bool,
    /// Show the run's output, and exit 1 if it fails
    #[arg(long)]
    wait: bool,
    /// As --wait, and then wait for its later steps too
    #[arg(long)]
    wait_all: bool,
}

pub(super) fn run(context: &GlobalOptions, args: &TriggerArgs) -> Result {
    // Without --tag, the first word is a job's name even if it has a `=`.
    let (first, rest) = args.words.split_at(args.tag.is_empty().into());
    let (pairs, names): (Vec<_>, Vec<_>) =
        rest.iter().cloned().partition(|word| word.contains('='));
    let jobs = JobSelectionArgs { jobs: [first, &names].concat(), tag: args.tag.clone() };
    let (params, settings) = (ParameterArgs { pairs }.values()?, context.in_force_for_runs()?);
    let clauses = [
        args.now.then(|| "now".into()),
        args.only.then(|| "only".into()),
        args.window.map(|time| format!("for {time}")),
    ];
    let argument = clauses.into_iter().flatten().reduce(|text, clause| format!("{text}, {clause}"));
    let text = CommandText {
        params: (!params.is_empty()).then(|| serde_json::json!(params).to_string()),
        ..CommandText::new("trigger", None, argument)
    };
    let batch = CommandList { texts: &jobs.commands(&settings, &text)?, is_list: jobs.is_list() };
    if !(args.wait || args.wait_all) {
        return send_all(context, &settings, batch);
    }
    if args.wait_all {
        read_store(&settings, async |store| match store {
            Some(store) => store.require_windows().await,
            None => Ok(()),
        })?;
    }
    send_and_follow(context, &settings, batch, &async |store, text, command| {
        let job = text.target.as_deref().unwrap_or_default();
        wait_for(context, (&settings, store), (job, &params), args, command).await
    })
}

/// Follows the run that the command brings, and with `--wait-all` its later steps.
async fn wait_for(
    context: &GlobalOptions,
    (settings, store): (&Settings, &Store),
    (job, params): (&str, &NamedValues),
    args: &TriggerArgs,
    AcceptedCommand { id: command, last_run }: AcceptedCommand,
) -> Result {
    let declared = settings.job(job)?;
    let (_, variant) = resolve_params(declared, settings.pipelines.params_of(declared), params)?;
    let may_merge =
        variant == 0 && args.window.is_none() && settings.pipelines.watch_of(declared).is_none();
    let is_its_own = |row: &RunRow| {
        if may_merge {
            row.task.is_regular() && (row.trigger == Trigger::Manual || row.attempt.is_none())
        } else {
            row.task.command == Some(command)
        }
    };
    let run = triggered_run(context, settings, store, job, last_run, is_its_own).await?;
    let words = format!("run {} of {job} {}", run.id, run.words());
    let has_succeeded = run.outcome == Outcome::Succeeded;
    unless_reader_left(context.show(&HistoryRun::new(run.clone(), settings), |_| Ok(())))?;
    let follows = args.wait_all && !run.task.only;
    if has_succeeded || follows {
        print::note(&words);
    }
    let failed =
        if follows { follow_later_steps(settings, store, &run).await? } else { Vec::new() };
    match (has_succeeded, &failed[..]) {
        (true, []) => Ok(()),
        (true, _) => Err(CliError::Failed(format!("{} did not succeed", listing(&failed)))),
        (false, _) => Err(CliError::Failed(words)),
    }
}
