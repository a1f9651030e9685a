//! `lancio backup` and `lancio restore`

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressFinish};
use serde_json::json;

use super::context::read_store;
use super::{CliError, GlobalOptions, Result, print};
use crate::folder::Folder;
use crate::log::counted;
use crate::model::Database;
use crate::settings::Settings;
use crate::store::{BackupHeader, BackupReader, BackupWriter, Store};
use crate::{host, reconcile, runtime};

pub(super) fn file_name(text: &str) -> std::result::Result<PathBuf, &'static str> {
    if text == "-" { Err("a backup must be a file, and not a pipe") } else { Ok(text.into()) }
}

pub(super) fn backup(context: &GlobalOptions, path: &Path) -> Result {
    let (settings, name) = (context.in_force_offline()?, path.display());
    if path
        .extension()
        .is_some_and(|it| ["gz", "bz2", "xz", "zst", "zip"].map(AsRef::as_ref).contains(&it))
    {
        return Err(format!(
            "cannot write {name}: lancio does not compress a backup; do that afterwards"
        )
        .into());
    }
    let unwritable = |error: io::Error| format!("cannot write {name}: {error}");
    let mut file = BackupWriter::create(path).map_err(unwritable)?;
    let saved = read_store(&settings, async |store| match store {
        Some(store) => store.save_backup(&mut file, host::now(), progress_bar()).await.map(Some),
        None => Ok(None),
    })?;
    let header = saved.transpose().map_err(unwritable).map_err(CliError::Failed)?;
    // An empty backup must not take the place of a good one.
    let header = header.filter(|header| header.rows > 0).ok_or_else(|| {
        let (database, company) = (&settings.database, &settings.company);
        CliError::Failed(format!("the database {database} has no data for the company {company:?}"))
    })?;
    let (rows, bytes) = (header.rows, file.finish().map_err(unwritable).map_err(CliError::Failed)?);
    context.show(&json!({ "company": header.company, "rows": rows, "bytes": bytes }), |_| {
        print::line(format_args!("Saved {} to {name} ({}).", counted(rows, "row"), ByteSize(bytes)))
    })
}

pub(super) fn restore(context: &GlobalOptions, path: &Path) -> Result {
    let settings = context.file_settings()?;
    let refusal = |cause: String| format!("cannot restore {}: {cause}", path.display());
    let mut file = BackupReader::open(path).map_err(|error| refusal(error.to_string()))?;
    check_place(&settings, &file.header).map_err(refusal)?;

    let (folder, database) = (settings.folder(), settings.database.clone());
    let was_used_after_backup = reconcile::was_used_after_backup(&folder, &file.header);
    reconcile::prepare_folder(&settings)?;
    if let Some(past) = reconcile::unfinished_fresh_run(&folder, &file.header) {
        return Err(refusal(format!(
            "{} is running, and the backup has another run with its id: wait for its end, or move {} away if its process is gone",
            past.job,
            settings.state_dir.display()
        ))
        .into());
    }
    let open = runtime::block_on(Store::load_backup(
        database,
        &mut file,
        was_used_after_backup,
        progress_bar(),
    ))?;
    reconcile::follow_backup(&folder, &file.header)
        .and_then(|()| folder.set_database_marker(&settings.database_marker()))
        .map_err(|error| CliError::Failed(settings.folder_error(&error)))?;

    let BackupHeader { company, rows, taken, .. } = file.header;
    context.show(&json!({ "company": company, "rows": rows, "taken": taken, "running": open }), |_| {
        if !open.is_empty() {
            print::note(format_args!(
                "Running at that moment: {}. If such a run's state folder is lost, its job waits for `lancio release JOB`.",
                open.join(", ")
            ));
        }
        let taken = taken.format("%F %T UTC");
        print::line(format_args!("Restored {} of {taken} to {}.", counted(rows, "row"), settings.database))
    })
}

fn check_place(settings: &Settings, backup: &BackupHeader) -> std::result::Result<(), String> {
    let Settings { company, state_dir, database, .. } = settings;
    let (folder, place) = (settings.folder(), state_dir.display());
    // Another company's daemon may be about to write the file anew.
    let lacks_its_file = matches!(database, Database::Sqlite(file) if !file.exists());
    let is_in_use = folder.has_live_node()
        || (lacks_its_file && Folder::all_in(state_dir).any(|it| it.has_live_node()));
    let user = rustix::process::geteuid().as_raw();
    Err(if let Some(cause) = settings.unread_database() {
        cause.into()
    } else if backup.company != *company {
        format!(
            "it is for the company {:?}, but this configuration is for {company:?}",
            backup.company
        )
    } else if is_in_use {
        format!("a daemon is running in {place}: stop it first")
    } else if folder.path().metadata().is_ok_and(|it| it.uid() != user) {
        format!(
            "{place} is another user's, who could not read the result: give the command as that user"
        )
    } else {
        return Ok(());
    })
}

/// It shows only on a terminal.
fn progress_bar() -> impl Fn(u64, u64) {
    let style = print::bar_style("{wide_bar} {human_pos}/{human_len} rows, {eta} left");
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    move |done, total| {
        if bar.length().is_none() {
            bar.set_length(total);
        }
        bar.set_position(done);
    }
}
