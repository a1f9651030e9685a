//! Writes a backup from one snapshot, so that it holds up no daemon.

use super::file::{IdCounters, TableHeading};
use super::tables::{COMMANDS, Column, ITEMS, TABLES};
use super::{BackupHeader, BackupWriter};
use crate::store::dialect::Dialect;
use crate::store::run_ids::highest_run_id;
use crate::store::session::Session;
use crate::store::{Result, Store, StoreError, schema};
use crate::time::Time;

impl Store {
    /// `progress` gets the rows so far and in all.
    pub async fn save_backup(
        &self,
        file: &mut BackupWriter,
        now: Time,
        progress: impl Fn(u64, u64),
    ) -> Result<BackupHeader> {
        let unwritten =
            |error| StoreError::Unavailable(format!("cannot write its backup: {error}"));
        self.read(async |session| {
            session.lift_time_limits().await?;
            let (version, mut tables, mut rows) = (schema::version(session).await?, Vec::new(), 0);
            for table in TABLES {
                let columns = session.columns(table).await?;
                if !columns.is_empty() {
                    rows += session
                        .number(&format!("(select count(*) from {table} where company = $1)"))
                        .await?;
                    tables.push((table, columns));
                }
            }
            let counters = session.id_counters(version).await?;
            let header =
                BackupHeader::new(version, &self.company, now, rows.cast_unsigned(), counters);
            file.write_json(&header).map_err(unwritten)?;

            let mut done = 0;
            for (table, columns) in tables {
                let select = select_as_json(session.dialect, table, &columns);
                let columns = columns.into_iter().map(|column| column.name).collect();
                file.write_json(&TableHeading { table: table.into(), columns })
                    .map_err(unwritten)?;
                let each = session.for_each_row(select, |row| {
                    done += 1;
                    progress(done, header.rows);
                    file.write_line(&row.foreign_text("line")?.unwrap_or_default())
                        .map_err(unwritten)
                });
                each.await?;
            }
            Ok(header)
        })
        .await
    }
}

fn select_as_json(dialect: Dialect, table: &str, columns: &[Column]) -> String {
    let values = columns.iter().map(|column| column.saved(dialect)).collect::<Vec<_>>().join(", ");
    let line = match dialect {
        Dialect::Sqlite => format!("cast(json_array({values}) as blob)"),
        Dialect::Postgres => format!("convert_to(json_build_array({values})::text, 'UTF8')"),
    };
    format!("select {line} as line from {table} where company = $1")
}

impl Session {
    async fn id_counters(&mut self, version: usize) -> Result<IdCounters> {
        let dialect = self.dialect;
        let last_id = |table| match dialect {
            Dialect::Sqlite => format!("(select seq from sqlite_sequence where name = '{table}')"),
            Dialect::Postgres => {
                format!("pg_sequence_last_value(pg_get_serial_sequence('{table}', 'id'))")
            }
        };
        Ok(IdCounters {
            // Version 1 counts in the company's row alone.
            run: if version > 1 { self.number(&highest_run_id(dialect)).await? } else { 0 },
            command: self.number(&last_id(COMMANDS)).await?,
            item: self.number(&last_id(ITEMS)).await?,
        })
    }

    /// Null counts as 0.
    pub(super) async fn number(&mut self, expression: &str) -> Result<i64> {
        let row = self.query_one(&format!("select {expression} as number"), []).await?;
        Ok(row.map_or(Ok(None), |row| row.maybe("number"))?.unwrap_or(0))
    }
}
