//! Writes a backup from one snapshot, so that it holds up no daemon.

use std::io;

use super::file::{FORMAT, IdCounters, TableHeading};
use super::tables::{COMMANDS, Column, ITEMS, TABLES};
use super::{BackupHeader, BackupWriter};
use crate::store::dialect::Dialect;
use crate::store::run_ids::highest_run_id;
use crate::store::session::Session;
use crate::store::{Result, Store, schema};
use crate::time::Time;

type Table = (&'static str, Vec<Column>);

impl Store {
    /// `progress` gets the rows so far and in all. The inner error is the file's.
    pub async fn save_backup(
        &self,
        file: &mut BackupWriter,
        now: Time,
        progress: impl Fn(u64, u64),
    ) -> Result<io::Result<BackupHeader>> {
        self.read(async |session| {
            session.lift_time_limits().await?;
            let (header, tables) = session.header_and_tables(&self.company, now).await?;
            let (mut written, mut done) = (file.write_header(&header), 0);
            for (table, columns) in tables {
                let select = select_as_json(session.dialect, table, &columns);
                let columns = columns.into_iter().map(|column| column.name).collect();
                let heading = TableHeading { table: table.into(), columns };
                written = written.and_then(|()| file.write_json(&heading));
                if written.is_err() {
                    break;
                }
                let rows = session.take_rows_while(select, |row| {
                    done += 1;
                    progress(done, header.rows);
                    written = file.write_line(&row.foreign_text("line")?.unwrap_or_default());
                    Ok(written.is_ok())
                });
                rows.await?;
            }
            Ok(written.map(|()| header))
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
    async fn header_and_tables(
        &mut self,
        company: &str,
        taken: Time,
    ) -> Result<(BackupHeader, Vec<Table>)> {
        let (schema, mut tables, mut rows) = (schema::version(self).await?, Vec::new(), 0);
        for table in TABLES {
            let columns = self.columns(table).await?;
            if !columns.is_empty() {
                let count = format!("(select count(*) from {table} where company = $1)");
                rows += self.number(&count).await?.cast_unsigned();
                tables.push((table, columns));
            }
        }
        let select =
            "select distinct host from lancio_stored_runs where company = $1 and host <> ''";
        let hosts = self.query(select, []).await?;
        let hosts = hosts.iter().map(|row| row.get("host")).collect::<Result<_>>()?;
        let (company, counters) = (company.into(), self.id_counters(schema).await?);
        let header =
            BackupHeader { lancio_backup: FORMAT, schema, company, taken, rows, hosts, counters };
        Ok((header, tables))
    }

    async fn id_counters(&mut self, version: usize) -> Result<IdCounters> {
        let dialect = self.dialect;
        let last_id = |table| match dialect {
            Dialect::Sqlite => format!("(select seq from sqlite_sequence where name = '{table}')"),
            Dialect::Postgres => {
                format!("pg_sequence_last_value(pg_get_serial_sequence('{table}', 'id'))")
            }
        };
        Ok(IdCounters {
            // Version 1 counts in the company's row, on either database.
            run: self
                .number(&highest_run_id(if version > 1 { dialect } else { Dialect::Sqlite }))
                .await?,
            command: self.number(&last_id(COMMANDS)).await?,
            item: self.number(&last_id(ITEMS)).await?,
        })
    }
}
