use std::io::{self, BufWriter, Write};

use super::context::{read_store, stored_job};
use serde_json::json;

use super::{CliError, GlobalOptions, Result, follow, print};
use crate::folder::Folder;
use crate::keeper::{StoredOutput, ledger};
use crate::model::{Outcome, PastRun, RunId};
use crate::recovery::LocalEvidence;
use crate::report::history::rows;
use crate::runtime;
use crate::settings::Settings;
use crate::store::{HistoryFilter, RunRow, Store};

#[derive(clap::Args)]
pub(super) struct LogsArgs {
    /// The job whose output to print
    #[arg(required_unless_present = "run")]
    job: Option<String>,
    /// The run, as `history` numbers them [default: the job's latest]
    #[arg(long, value_name = "ID")]
    run: Option<i64>,
    /// Go on printing until the run ends
    #[arg(long, short)]
    follow: bool,
}

pub(super) fn run(context: &GlobalOptions, args: &LogsArgs) -> Result {
    let settings = context.in_force_offline()?;
    let run = match find_run(&settings, args) {
        Err(CliError::NoDatabase(cause)) => {
            return without_database(context, &settings.folder(), args, &cause);
        }
        found => found?,
    };
    let (id, folder) = (run.id, settings.folder());
    if folder.host_id().as_ref() != Some(&run.host) {
        return Err(CliError::Failed(format!(
            "the output of run {id} is in another state folder, on {}",
            run.node
        )));
    }
    let has_output = || folder.output(id).exists();
    if let Some(fate) = run.fate_of_output().filter(|_| !has_output()) {
        return Err(CliError::Failed(format!("the output of run {id} {fate}")));
    }
    let copy = |mut to: &mut dyn Write| -> Result<RunRow> {
        if args.follow {
            let store = Store::new(settings.database.clone(), &settings.company);
            return runtime::block_on(
                store.closing(follow::to_its_end(&settings, &store, run, &mut to)),
            );
        }
        StoredOutput::open(&folder, id)?
            .map(|output| output.copy(0..u64::MAX, &mut to))
            .transpose()?;
        to.flush()?;
        Ok(run)
    };
    if context.json {
        let mut bytes = Vec::new();
        let RunRow { job, outcome, .. } = copy(&mut bytes)?;
        return print_json(id, &job, outcome, &bytes);
    }
    let run = copy(&mut BufWriter::new(io::stdout().lock()))?;
    if !has_output() {
        print::note(format_args!(
            "There is no output from run {id} of {}, which {}.",
            run.job,
            run.words()
        ));
    }
    Ok(())
}

/// Goes by the runs that the state folder knows.
fn without_database(
    context: &GlobalOptions,
    folder: &Folder,
    args: &LogsArgs,
    cause: &str,
) -> Result {
    let is_meant = |past: &PastRun| {
        args.run.is_none_or(|id| past.run.id == RunId(id))
            && args.job.as_ref().is_none_or(|job| *job == past.job)
    };
    let parts = ledger::parts(folder);
    let found = parts.iter().rev().find_map(|part| part.runs(folder).into_iter().rfind(is_meant));
    let Some(PastRun { run, job, .. }) = found else {
        return Err(CliError::NoDatabase(format!(
            "{cause}; and this host's state folder has no such run"
        )));
    };
    print::note(format_args!(
        "warning: {cause}; this is run {} of {job}, from this host's state folder",
        run.id
    ));

    let (mut bytes, mut stdout, mut position) = (Vec::new(), io::stdout().lock(), 0);
    let mut to: &mut dyn Write = if context.json { &mut bytes } else { &mut stdout };
    let outcome = loop {
        let outcome = match ledger::evidence(folder, &run) {
            LocalEvidence::Ended(ending) => ending.outcome,
            LocalEvidence::Journal => Outcome::Running,
            _ => Outcome::Lost,
        };
        if let Some(output) = StoredOutput::open(folder, run.id)? {
            position = output.copy(position..u64::MAX, &mut to)?;
            to.flush()?;
        }
        if !(args.follow && outcome.is_open()) {
            break outcome;
        }
        std::thread::sleep(follow::POLL);
    };
    if context.json { print_json(run.id, &job, outcome, &bytes) } else { Ok(()) }
}

fn print_json(run: RunId, job: &str, outcome: Outcome, output: &[u8]) -> Result {
    print::json(
        &json!({ "run": run, "job": job, "outcome": outcome, "output": String::from_utf8_lossy(output) }),
    )
}

fn find_run(settings: &Settings, args: &LogsArgs) -> Result<RunRow> {
    let job = args.job.as_ref().map(|name| stored_job(settings, name)).transpose()?;
    let run = args.run.map(RunId);
    let filter = HistoryFilter {
        job: job.flatten(),
        run,
        only_started: run.is_none(),
        limit: 1,
        ..HistoryFilter::default()
    };
    let found = read_store(settings, async |store| match store {
        Some(store) if job != Some(None) => Ok(rows(settings, store, &filter).await?.pop()),
        _ => Ok(None),
    })?;
    let name = args.job.as_deref().unwrap_or("the history");
    found.ok_or_else(|| {
        CliError::Failed(
            run.map_or(format!("{name} has not run yet"), |run| format!("{name} has no run {run}")),
        )
    })
}
