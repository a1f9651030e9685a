use std::io::{self, Write};

use super::context::read_store;
use super::follow::{POLL, TimeWithoutDaemon, to_its_end};
use super::selection::JobSelectionArgs;
use super::sending::send_all;
use super::{CliError, GlobalOptions, Result, print};
use crate::host;
use crate::model::{
    CommandText, NamedValues, Outcome, RunId, SkipReason, Trigger, WindowTime, validate,
};
use crate::report::history::{HistoryRun, rows};
use crate::report::pipeline::{StepReport, StepState, later_steps};
use crate::report::{has_daemon, may_be_run};
use crate::schedule::listing;
use crate::settings::Settings;
use crate::store::{AcceptedCommand, HistoryFilter, RunRow, Store};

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
    /// Do not wait out standby or the switch; a free slot is still needed
    #[arg(long)]
    now: bool,
    /// Show the run's output, and exit 1 if it fails
    #[arg(long)]
    wait: bool,
    /// As --wait, and then wait for its later steps too
    #[arg(long)]
    wait_all: bool,
}

#[derive(clap::Args)]
pub(super) struct ParameterArgs {
    /// Values for its parameters
    #[arg(value_name = "NAME=VALUE")]
    pairs: Vec<String>,
}

impl ParameterArgs {
    pub fn values(&self) -> Result<NamedValues> {
        let mut values = NamedValues::new();
        for pair in &self.pairs {
            let (name, value) =
                pair.split_once('=').ok_or_else(|| format!("{pair:?} is not NAME=VALUE"))?;
            if values.insert(name.into(), value.into()).is_some() {
                return Err(format!("the parameter {name:?} is given twice").into());
            }
        }
        Ok(values)
    }
}

pub(super) fn run(context: &GlobalOptions, args: &TriggerArgs) -> Result {
    // A job's name may have a `=` too.
    let (first, rest) = args.words.split_at(args.tag.is_empty().into());
    let (pairs, names): (Vec<_>, Vec<_>) =
        rest.iter().cloned().partition(|word| word.contains('='));
    let jobs = JobSelectionArgs { jobs: [first, &names].concat(), tag: args.tag.clone() };
    let (params, settings) = (ParameterArgs { pairs }.values()?, context.in_force()?.settings);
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
    if args.wait_all {
        read_store(&settings, async |store| match store {
            Some(store) => store.require_windows().await,
            None => Ok(()),
        })?;
    }
    send_all(
        context,
        &settings,
        (&jobs.commands(&settings, &text)?, jobs.is_list()),
        args.wait || args.wait_all,
        &async |settings, store, text, AcceptedCommand { id: command, last_run }| {
            let job = text.target.as_deref().unwrap_or_default();
            let declared = settings.job(job)?;
            let (_, variant) = validate(declared, settings.pipelines.params_of(declared), &params)?;
            // A plain trigger may merge with another.
            let is_its_own = |row: &RunRow| {
                if variant != 0
                    || args.window.is_some()
                    || settings.pipelines.watch_of(declared).is_some()
                {
                    row.task.command == Some(command)
                } else {
                    row.task.is_regular()
                        && (row.trigger == Trigger::Manual || row.attempt.is_none())
                }
            };
            let run = triggered_run(context, settings, store, (job, last_run), is_its_own).await?;
            let (words, has_succeeded) = (
                format!("run {} of {job} {}", run.id, run.words()),
                run.outcome == Outcome::Succeeded,
            );
            context.show(&HistoryRun::new(run.clone(), settings), |_| Ok(()))?;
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
        },
    )
}

/// Waits until no later step has anything more to do for the run's window, and tells of each as it ends.
/// Returns those that were needed, and did not succeed.
async fn follow_later_steps(
    settings: &Settings,
    store: &Store,
    run: &RunRow,
) -> Result<Vec<String>> {
    let Some(job) = settings.pipelines.get(&run.job) else { return Ok(Vec::new()) };
    let (mut told, mut without_daemon) = (Vec::new(), TimeWithoutDaemon::default());
    loop {
        let is_daemon_up = has_daemon(&settings.folder(), store, None).await?;
        let steps =
            later_steps(store, (job, &run.task.params), run.task.window, host::now()).await?;
        let (pending, over): (Vec<_>, Vec<_>) =
            steps.into_iter().skip(1).partition(StepReport::is_pending);
        let new: Vec<_> = over.into_iter().filter(|step| step.run > Some(run.id)).collect();
        for step in new.iter().filter(|step| !told.contains(&step.run)).collect::<Vec<_>>() {
            let (reason, id) =
                (step.reason.as_ref().map(|it| format!(": {it}")), print::maybe(step.run));
            print::note(format_args!(
                "run {id} of {} {}{}",
                step.job,
                step.outcome.words().replace('_', " "),
                reason.unwrap_or_default()
            ));
            told.push(step.run);
        }
        let Some(next) = pending.first() else {
            return Ok(new
                .into_iter()
                .filter(|step| {
                    !step.is_unneeded && step.outcome != StepState::Ran(Outcome::Succeeded)
                })
                .map(|step| step.job)
                .collect());
        };
        if without_daemon.has_lasted(!is_daemon_up) {
            return Err(CliError::Failed(format!(
                "the daemon has stopped; {} waits for the next",
                next.job
            )));
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Follows the job's first run after `last_run` that `is_its_own` through its retries. Returns the last.
async fn triggered_run(
    context: &GlobalOptions,
    settings: &Settings,
    store: &Store,
    (job, last_run): (&str, RunId),
    is_its_own: impl Fn(&RunRow) -> bool,
) -> Result<RunRow> {
    let key = store.job_key(job).await?.ok_or_else(|| format!("{job} has been renamed"))?;
    let mut filter = HistoryFilter {
        job: Some(key),
        after: Some(last_run),
        limit: 1,
        ..HistoryFilter::default()
    };
    let (folder, mut attempt, mut without_daemon) =
        (settings.folder(), 1, TimeWithoutDaemon::default());
    loop {
        let is_daemon_up = has_daemon(&folder, store, None).await?;
        let is_loaded = store.is_loaded(key).await?;
        let Some(run) = rows(settings, store, &filter).await?.pop() else {
            if !is_daemon_up {
                return Err(CliError::Failed(format!(
                    "the daemon has stopped; {job} waits for the next"
                )));
            }
            if !is_loaded {
                return Err(CliError::Failed(format!("{job} has left the configuration")));
            }
            let instance = store.instance_of(key).await?;
            if without_daemon.has_lasted(!may_be_run(&folder, store, instance).await?) {
                return Err(CliError::Failed(format!(
                    "no daemon runs instance {instance}; {job} stays triggered, and `lancio cancel` drops that"
                )));
            }
            tokio::time::sleep(POLL).await;
            continue;
        };
        (filter.after, without_daemon) = (Some(run.id), TimeWithoutDaemon::default());
        if !is_its_own(&run) {
            continue;
        }
        if run.outcome == Outcome::Skipped && run.reason == Some(SkipReason::Cancelled.to_string())
        {
            return Err(CliError::Failed(format!("{job} was cancelled while it waited")));
        } else if run.attempt != Some(attempt) {
            continue;
        }
        // With --json, stdout is for the run itself.
        let mut to: Box<dyn Write> =
            if context.json { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
        let run = to_its_end(settings, store, run, &mut to).await?;
        if matches!(run.outcome, Outcome::Failed | Outcome::TimedOut)
            && attempt <= settings.job(job)?.retries
        {
            print::note(format_args!(
                "run {} of {job} {}; it will be tried again",
                run.id,
                run.words()
            ));
            attempt += 1;
            continue;
        }
        return Ok(run);
    }
}
