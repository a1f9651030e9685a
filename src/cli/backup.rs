//! `lancio backup` and `lancio restore`

use std::path::Path;

use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use super::context::read_store;
use super::{CliError, GlobalOptions, Result, print};
use crate::report::counted;
use crate::store::{BackupReader, BackupWriter, Store};
use crate::{host, runtime};

pub(super) fn backup(context: &GlobalOptions, path: &Path) -> Result {
    let (settings, name) = (context.in_force_here()?, path.display());
    let unwritable = |error| format!("cannot write {name}: {error}");
    let mut file = BackupWriter::create(path).map_err(unwritable)?;
    let header = read_store(&settings, async |store| match store {
        Some(store) => store.save_backup(&mut file, host::now(), progress_bar()).await.map(Some),
        None => Ok(None),
    })?;
    // An empty backup must not take the place of a good one.
    let header = header.filter(|header| header.rows > 0).ok_or_else(|| {
        let (database, company) = (&settings.database, &settings.company);
        CliError::Failed(format!("the database {database} has nothing of the company {company:?}"))
    })?;
    let (rows, bytes) = (header.rows, file.finish().map_err(unwritable).map_err(CliError::Failed)?);
    context.show(&json!({ "company": header.company, "rows": rows, "bytes": bytes }), |_| {
        print::line(format_args!("Saved {} to {name} ({}).", count(rows, "row"), ByteSize(bytes)))
    })
}

pub(super) fn restore(context: &GlobalOptions, path: &Path) -> Result {
    let (settings, name) = (context.file_settings()?, path.display());
    let folder = settings.folder();
    if folder.has_live_node() {
        return Err(format!(
            "a daemon is running in {}: stop it first",
            settings.state_dir.display()
        )
        .into());
    }
    settings.check_chosen_database()?;
    let mut file =
        BackupReader::open(path).map_err(|error| format!("cannot restore {name}: {error}"))?;
    if file.header.company != settings.company {
        let (theirs, ours) = (&file.header.company, &settings.company);
        return Err(format!(
            "{name} is of the company {theirs:?}, and this configuration of {ours:?}"
        )
        .into());
    }
    settings.prepare_folder()?;
    let open_runs = runtime::block_on(Store::load_backup(
        settings.database.clone(),
        &mut file,
        progress_bar(),
    ))?;
    folder.set_database_marker(&settings.database_marker())?;

    let (rows, taken) = (file.header.rows, file.header.taken);
    let report = json!({ "company": settings.company, "rows": rows, "taken": taken, "open_runs": open_runs });
    context.show(&report, |_| {
        if open_runs > 0 {
            print::note(format_args!(
                "It has {}. If their state folder is lost, `lancio status` shows their jobs as node_lost \
                 until you give `lancio release JOB`.",
                count(open_runs, "open run")
            ));
        }
        let taken = taken.format("%F %T UTC");
        print::line(format_args!("Restored {} of {taken} to {}.", count(rows, "row"), settings.database))
    })
}

/// It shows only on a terminal.
fn progress_bar() -> impl Fn(u64, u64) {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} rows, {eta} left");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    move |done, total| {
        if bar.length().is_none() {
            bar.set_length(total);
        }
        bar.set_position(done);
    }
}

fn count(number: u64, noun: &str) -> String {
    counted(number.try_into().unwrap_or(usize::MAX), noun)
}
