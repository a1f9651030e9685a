use std::io::{self, BufWriter, Write};

use super::context::{read_store, stored_job};
use super::{Context, Failure, Result, print};
use crate::keeper::Output;
use crate::model::RunId;
use crate::report::history::rows;
use crate::settings::Settings;
use crate::store::{HistoryFilter, RunRow};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The job whose output to print
    #[arg(required_unless_present = "run")]
    job: Option<String>,
    /// The run, as `history` numbers them [default: the job's latest]
    #[arg(long, value_name = "ID")]
    run: Option<i64>,
}

pub(super) fn run(context: &Context, args: &Args) -> Result {
    let settings = context.settings()?;
    let run = find_run(&settings, args)?;
    let (id, job, folder) = (run.id, &run.job, settings.folder());
    if folder.host_id().as_ref() != Some(&run.host) {
        return Err(Failure::Failed(format!(
            "the output of run {id} is in another state folder, on {}",
            run.node
        )));
    }
    let output = Output::open(&folder, id)?;
    if output.is_none() && run.output_is_pruned {
        return Err(Failure::Failed(format!(
            "the output of run {id} was removed to stay within `output_total`"
        )));
    }
    if context.json {
        let mut bytes = Vec::new();
        output.map(|output| output.copy(0..u64::MAX, &mut bytes)).transpose()?;
        let output = String::from_utf8_lossy(&bytes);
        return print::json(
            &serde_json::json!({ "run": id, "job": job, "outcome": run.outcome, "output": output }),
        );
    }
    let Some(output) = output else {
        let reason = run.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        print::note(format_args!("Run {id} of {job} has no output ({}{reason}).", run.outcome));
        return Ok(());
    };
    let mut stdout = BufWriter::new(io::stdout().lock());
    output.copy(0..u64::MAX, &mut stdout)?;
    Ok(stdout.flush()?)
}

fn find_run(settings: &Settings, args: &Args) -> Result<RunRow> {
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
        Failure::Failed(
            run.map_or(format!("{name} has not run yet"), |run| format!("{name} has no run {run}")),
        )
    })
}
