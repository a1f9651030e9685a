//! The tables of a backup, and their columns as the database has them.

use crate::store::Result;
use crate::store::dialect::Dialect;
use crate::store::session::Session;
use crate::store::values::params;

pub(super) const COMMANDS: &str = "lancio_commands";
pub(super) const ITEMS: &str = "lancio_queue_items";

/// Every table with a company, except those that list live processes: daemons, nodes and workers.
pub(super) const TABLES: [&str; 17] = [
    "lancio_stored_companies",
    "lancio_stored_instances",
    "lancio_stored_definitions",
    "lancio_stored_jobs",
    "lancio_stored_places",
    "lancio_stored_requests",
    "lancio_stored_files",
    "lancio_stored_runs",
    "lancio_stored_job_days",
    "lancio_stored_instance_days",
    "lancio_stored_tokens",
    COMMANDS,
    "lancio_stored_queues",
    "lancio_stored_queue_terms",
    "lancio_stored_queue_delays",
    "lancio_stored_queue_results",
    ITEMS,
];

pub(super) struct Column {
    pub name: String,
    pub kind: ColumnKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ColumnKind {
    Integer,
    Text,
    /// A backup has it in UTC, as `2027-01-04 09:00:02.123456`.
    Timestamp,
}

impl Column {
    /// An expression for its value in a backup.
    pub fn saved(&self, dialect: Dialect) -> String {
        let name = &self.name;
        match (self.kind, dialect) {
            (ColumnKind::Timestamp, Dialect::Postgres) => {
                format!("to_char({name} at time zone 'UTC', 'YYYY-MM-DD HH24:MI:SS.US')")
            }
            // A client may have stored anything in these.
            (ColumnKind::Timestamp, Dialect::Sqlite) => format!(
                "coalesce(strftime('%Y-%m-%d %H:%M:%f', {name}, 'auto'), iif({name} is null, null, '1970-01-01'))"
            ),
            (ColumnKind::Text, Dialect::Sqlite) => format!("cast({name} as text)"),
            _ => name.clone(),
        }
    }

    /// An expression that turns its value in a backup into the one to store.
    pub fn loaded(&self, dialect: Dialect) -> String {
        let name = &self.name;
        match (self.kind, dialect) {
            (ColumnKind::Timestamp, Dialect::Postgres) => {
                format!("{name}::timestamp at time zone 'UTC'")
            }
            (ColumnKind::Timestamp, Dialect::Sqlite) => format!("substr({name}, 1, 23)"),
            _ => name.clone(),
        }
    }
}

impl Session {
    /// All but `company`. A table that this version of the schema lacks has none.
    pub(super) async fn columns(&mut self, table: &str) -> Result<Vec<Column>> {
        let select = match self.dialect {
            Dialect::Sqlite => "select name, lower(type) as type from pragma_table_info($2) order by cid",
            Dialect::Postgres => {
                "select attname::text as name, format_type(atttypid, null) as type from pg_attribute
                 where attrelid = to_regclass($2) and attnum > 0 and not attisdropped order by attnum"
            }
        };
        let mut columns = Vec::new();
        for row in self.query(select, params![table]).await? {
            let name: String = row.get("name")?;
            let kind = match &*row.get::<String>("type")? {
                _ if name == "company" => continue,
                _ if ["issued_at", "answered_at"].contains(&&*name) => ColumnKind::Timestamp,
                "text" => ColumnKind::Text,
                _ => ColumnKind::Integer,
            };
            columns.push(Column { name, kind });
        }
        Ok(columns)
    }

    /// For the rest of this transaction, which may wait for a slow disk and read a whole table.
    pub(super) async fn lift_time_limits(&mut self) -> Result<()> {
        match self.dialect {
            Dialect::Sqlite => Ok(()),
            Dialect::Postgres => {
                self.run("set local statement_timeout = 0; set local idle_in_transaction_session_timeout = '10min'").await
            }
        }
    }
}
