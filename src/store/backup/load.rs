//! Puts a backup into a database that has nothing of its company, in one transaction.

use std::time::Duration;

use super::BackupReader;
use super::file::{IdCounters, TableHeading};
use super::reader::BackupLine;
use super::tables::{COMMANDS, ColumnKind, ITEMS, TABLES};
use crate::model::Database;
use crate::store::connect::ConnectionRole;
use crate::store::dialect::Dialect;
use crate::store::script::{BYTES_PER_STATEMENT, query_of_rows};
use crate::store::session::Session;
use crate::store::transaction::given;
use crate::store::values::{Param, params};
use crate::store::{Result, Store, StoreError, schema};

const LONGEST_COMMIT: Duration = Duration::from_hours(1);

impl Store {
    /// A new database gets the backup's version of the schema, which its daemon then upgrades as any other.
    /// `progress` gets the rows so far and in all. Returns the jobs that have an open run.
    pub async fn load_backup(
        database: Database,
        file: &mut BackupReader,
        commands_were_obeyed: bool,
        progress: impl Fn(u64, u64),
    ) -> Result<Vec<String>> {
        let store =
            Self { new_schema: file.header.schema, ..Self::new(database, &file.header.company) };
        let load = store.write(async |session| {
            session.lift_time_limits().await?;
            session.require_empty(file).await?;
            schema::add_queue_tables(session).await?;
            session.insert_rows(file, progress).await.map_err(|error| match error {
                StoreError::Conflict(_) => StoreError::Refused(
                    "another company in it has commands or items with the same ids: restore into a database of its own".into(),
                ),
                other => other,
            })?;
            session.forget_processes().await?;
            session.skip_past(&file.header.counters).await?;
            if commands_were_obeyed {
                session.refuse_pending_commands().await?;
            }
            let open = "select name from lancio_stored_runs join lancio_stored_jobs using (company, job)
                 where company = $1 and ended is null order by name";
            let open = session.query(open, []).await?;
            let open = open.iter().map(|row| row.get("name")).collect::<Result<_>>()?;
            session.commit_within(LONGEST_COMMIT).await?;
            // An empty transaction, for `write` to commit.
            session.begin(ConnectionRole::Reader).await.map(|()| open)
        });
        store.closing(load).await
    }
}

impl Session {
    async fn require_empty(&mut self, BackupReader { header, .. }: &BackupReader) -> Result<()> {
        for table in TABLES {
            let any = format!("(select cast(1 as bigint) from {table} where company = $1 limit 1)");
            if !self.columns(table).await?.is_empty() && self.number(&any).await? > 0 {
                return Err(StoreError::Refused(format!(
                    "it is not empty: it has rows of the company {:?}. Stop every daemon, \
                     and name a new database or move this one away",
                    header.company
                )));
            }
        }
        match schema::version(self).await? {
            version if version == header.schema => Ok(()),
            version => Err(StoreError::Refused(format!(
                "its tables are of version {version}, and the backup's of version {}. Restore into a new database",
                header.schema
            ))),
        }
    }

    async fn insert_rows(
        &mut self,
        file: &mut BackupReader,
        progress: impl Fn(u64, u64),
    ) -> Result<()> {
        if self.dialect == Dialect::Sqlite {
            // In KiB. The runs have many indexes.
            self.run("pragma cache_size = -16384").await?;
        }
        let (mut insert, mut batch) = (String::new(), String::new());
        let (mut done, total) = (0, file.header.rows);
        loop {
            let line = file.next_line();
            let line = line
                .map_err(|error| StoreError::Refused(format!("cannot read the backup: {error}")))?;
            let is_row = matches!(line, BackupLine::Row(_));
            if !batch.is_empty() && (!is_row || batch.len() > BYTES_PER_STATEMENT) {
                self.query(&insert, params![std::mem::take(&mut batch) + "]"]).await?;
                progress(done, total);
            }
            match line {
                BackupLine::Heading(heading) => insert = self.insert_for(&heading).await?,
                BackupLine::Row(row) => {
                    batch.push(if batch.is_empty() { '[' } else { ',' });
                    batch += &storable(row, self.dialect);
                    done += 1;
                }
                BackupLine::End => return Ok(()),
            }
        }
    }

    /// Only the names that the database has go into the statement.
    async fn insert_for(
        &mut self,
        TableHeading { table, columns }: &TableHeading,
    ) -> Result<String> {
        let known =
            if TABLES.contains(&&**table) { self.columns(table).await? } else { Vec::new() };
        let column = |name: &String| {
            let lack =
                || StoreError::Refused(format!("it has no column {name:?} in a table {table:?}"));
            known.iter().find(|column| column.name == *name).ok_or_else(lack)
        };
        let found = columns.iter().map(column).collect::<Result<Vec<_>>>()?;
        if found.is_empty() {
            return Err(StoreError::Refused("the backup has a table without columns".into()));
        }
        let example = |kind| {
            if kind == ColumnKind::Integer { Param::Integer(None) } else { Param::Text(None) }
        };
        let example: Vec<_> = found.iter().map(|column| example(column.kind)).collect();
        let values: Vec<_> = found.iter().map(|column| column.loaded(self.dialect)).collect();
        let (names, values) = (columns.join(", "), values.join(", "));
        let given = given(&names).replace("{rows}", &query_of_rows(self.dialect, &example));
        let with_ids =
            if self.dialect == Dialect::Postgres { "overriding system value" } else { "" };
        Ok(format!(
            "{given} insert into {table} (company, {names}) {with_ids} select $1, {values} from given"
        ))
    }

    /// No daemon holds an instance here, and no worker an item.
    async fn forget_processes(&mut self) -> Result<()> {
        self.defer("update lancio_stored_instances set holder = null, alive_until = null where company = $1", []).await?;
        self.defer(
            "update lancio_queue_items set holder = null where company = $1 and holder <> 0",
            [],
        )
        .await
    }

    async fn refuse_pending_commands(&mut self) -> Result<()> {
        let update = "update lancio_commands set state = 'refused', answered_at = issued_at,
                 answer = 'it was pending when the backup was taken, and a restore does not repeat it'
             where company = $1 and state = 'pending'";
        self.defer(update, []).await
    }

    async fn skip_past(&mut self, &IdCounters { run, command, item }: &IdCounters) -> Result<()> {
        let update =
            "update lancio_stored_companies set last_run = $2 where company = $1 and last_run < $2";
        self.defer(update, params![run]).await?;
        if self.dialect == Dialect::Postgres && schema::is_current(self).await? {
            let skip =
                "select setval('lancio_run_ids', $2) from lancio_run_ids where last_value < $2";
            self.defer(skip, params![run]).await?;
        }
        let statements: &[_] = match self.dialect {
            Dialect::Sqlite => &[
                "insert into sqlite_sequence select $2, 0 where not exists (select 1 from sqlite_sequence where name = $2) and $3 > 0",
                "update sqlite_sequence set seq = $3 where name = $2 and seq < $3",
            ],
            Dialect::Postgres => {
                &["select setval(ids, $3) from pg_get_serial_sequence($2, 'id') as ids
                 where coalesce(pg_sequence_last_value(ids), 0) < $3"]
            }
        };
        for (table, last) in [(COMMANDS, command), (ITEMS, item)] {
            for statement in statements {
                self.defer(statement, params![table, last]).await?;
            }
        }
        Ok(())
    }
}

/// PostgreSQL can hold no NUL, which an SQL client may have put into an item on SQLite.
fn storable(row: &str, dialect: Dialect) -> std::borrow::Cow<'_, str> {
    if dialect == Dialect::Sqlite || !row.contains(r"\u0000") {
        return row.into();
    }
    let parts = row.split(r"\\").map(|part| part.replace(r"\u0000", r"\ufffd"));
    parts.collect::<Vec<_>>().join(r"\\").into()
}
