//! `lancio_stored_files`: which version of each watched file has been handled. Pruning does not touch it.

use std::collections::HashMap;

use super::transaction::{Transaction, given};
use super::values::{Row, params};
use super::{Result, Store};
use crate::model::{FileName, FileVersion, JobKey, OpenRun, Trigger, WatchedFile};
use crate::time::Time;

/// Other readers get their turn between two lookups.
const FILES_PER_LOOKUP: usize = 2_000;
const OF_JOB: &str = "lancio_stored_files where company = $1 and job = $2";

#[derive(Clone, Debug)]
pub enum HandledFileChange {
    /// A start or a skip has it.
    Taken(JobKey, HandledFile),
    /// Its run did not begin, so it is to be offered again.
    Left(JobKey, FileName),
    /// An operator runs a job for it again, after which it may have to be moved.
    Reopened(HandledFile),
}

#[derive(Clone, Debug)]
pub struct HandledFile {
    pub file: WatchedFile,
    /// The end of its window.
    pub to: Time,
}

impl HandledFileChange {
    /// For a run that is put back into a database.
    pub(super) fn of_past(run: &OpenRun) -> Option<Self> {
        let task = Some(&run.attempt.task).filter(|_| run.attempt.trigger == Trigger::File)?;
        Some(Self::Taken(run.job, HandledFile { file: task.file.clone()?, to: task.window.to }))
    }
}

impl Store {
    /// Those of the files that are handled, each with whether its run is still open, and so may yet leave it.
    pub async fn handled_files(
        &self,
        job: JobKey,
        files: &[WatchedFile],
    ) -> Result<HashMap<WatchedFile, bool>> {
        let mut handled = HashMap::new();
        for part in files.chunks(FILES_PER_LOOKUP) {
            let rows = self.read(async |session| {
                let select = format!(
                    "{} select files.*, case when files.window_to in (
                         select window_to from lancio_stored_runs {} where company = $1 and job = given.job and outcome = 'running'
                     ) then 1 else 0 end as is_open from given {}",
                    given("job, name"),
                    session.dialect.indexed_by("lancio_one_open_run_per_job"),
                    session.dialect.join_by_index(
                        "lancio_stored_files",
                        "files",
                        "files.company = $1 and files.job = given.job and files.name = given.name"
                    )
                );
                session.query_rows(&select, part.iter().map(|file| params![job, &*file.name.0])).await
            });
            for row in rows.await? {
                handled.insert(read(&row)?.file, row.get("is_open")?);
            }
        }
        Ok(handled)
    }

    /// A page of those that have been neither moved nor found to stay.
    pub async fn files_to_move(
        &self,
        job: JobKey,
        after: Time,
        most: u32,
    ) -> Result<Vec<HandledFile>> {
        let rows = self.read(async |session| {
            let select = format!(
                "select * from lancio_stored_files {} where company = $1 and job = $2 and stays = 0
                     and window_to > $4 order by window_to limit $3",
                session.dialect.indexed_by("lancio_files_to_move")
            );
            session.query(&select, params![job, most, after]).await
        });
        rows.await?.iter().map(read).collect()
    }

    /// One that has gone is forgotten, so that it runs again if it is put back.
    pub async fn note_moves(
        &self,
        job: JobKey,
        gone: &[HandledFile],
        staying: &[HandledFile],
    ) -> Result<()> {
        let mut transaction = self.transaction();
        for (change, files) in [
            ("delete from lancio_stored_files", gone),
            ("update lancio_stored_files set stays = 1", staying),
        ] {
            let sql = format!(
                "{} {change} where (company, job, name, window_to) in (select company, job, name, window_to from given)",
                given("job, name, window_to")
            );
            transaction.push_rows(
                &sql,
                &[],
                files.iter().map(|it| params![job, &*it.file.name.0, it.to]),
            );
        }
        self.submit(&transaction).await.map(drop)
    }

    /// A page of those that have not been seen since then, by name.
    pub async fn files_unseen_since(
        &self,
        job: JobKey,
        time: Time,
        after: &FileName,
    ) -> Result<Vec<FileName>> {
        let select = format!(
            "select name from {OF_JOB} and name > $4 and seen < $3 order by name limit {FILES_PER_LOOKUP}"
        );
        let rows =
            self.read(async |session| session.query(&select, params![job, time, &*after.0]).await);
        rows.await?.iter().map(|row| row.get("name").map(FileName)).collect()
    }

    /// Of the `absent` ones, those that have not been seen since `cutoff` are forgotten.
    pub async fn note_seen(
        &self,
        job: JobKey,
        present: &[FileName],
        now: Time,
        absent: &[FileName],
        cutoff: Time,
    ) -> Result<()> {
        let mut transaction = self.transaction();
        let changes = [
            ("update lancio_stored_files set seen = $3 where", present, now),
            ("delete from lancio_stored_files where seen < $3 and", absent, cutoff),
        ];
        for (change, names, time) in changes {
            let sql = format!("{} {change} {IS_GIVEN}", given("job, name"));
            transaction.push_rows(
                &sql,
                &params![time],
                names.iter().map(|name| params![job, &*name.0]),
            );
        }
        self.submit(&transaction).await.map(drop)
    }
}

const IS_GIVEN: &str = "(company, job, name) in (select company, job, name from given)";

/// Of two changes for one file, the later counts.
pub(super) fn write_files<'a>(
    transaction: &mut Transaction,
    changes: impl Iterator<Item = &'a HandledFileChange>,
) {
    let mut last = HashMap::new();
    for change in changes {
        match change {
            HandledFileChange::Taken(job, handled) => drop(last.insert((*job, &handled.file.name), Some(handled))),
            HandledFileChange::Left(job, name) => drop(last.insert((*job, name), None)),
            HandledFileChange::Reopened(HandledFile { file, to }) => transaction.push(
                "update lancio_stored_files set stays = 0 where company = $1 and name = $2 and window_to = $3",
                params![&*file.name.0, *to],
            ),
        }
    }
    let left = last
        .iter()
        .filter(|(_, handled)| handled.is_none())
        .map(|((job, name), _)| params![*job, &*name.0]);
    let delete = format!("{} delete from lancio_stored_files where {IS_GIVEN}", given("job, name"));
    transaction.push_rows(&delete, &[], left);
    let taken = last.iter().filter_map(|((job, name), handled)| {
        let HandledFile { file: WatchedFile { version, .. }, to } = (*handled)?;
        Some(params![*job, &*name.0, version.size, version.modified, *to, *to])
    });
    let upsert = "insert into lancio_stored_files (company, job, name, size, modified, window_to, seen) {rows}
         on conflict (company, job, name) do update
         set size = excluded.size, modified = excluded.modified, window_to = excluded.window_to,
             seen = excluded.seen, stays = 0";
    transaction.push_rows(upsert, &[], taken);
}

fn read(row: &Row) -> Result<HandledFile> {
    let version = FileVersion { modified: row.get("modified")?, size: row.get("size")? };
    Ok(HandledFile {
        file: WatchedFile { version, name: FileName(row.get("name")?) },
        to: row.get("window_to")?,
    })
}
