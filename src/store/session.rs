//! One connection. Every statement has a deadline, and the company as its `$1`.

use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor, SqlSafeStr};

use super::connect::ConnectionRole;
use super::script::{Batch, Script, batches};
use super::sqlite_files::OpenFiles;
use super::values::{Param, Row};
use super::{Error, Result, in_time};

/// Large enough to hide the round trips, and small enough to prepare quickly.
const VALUES_PER_LIST: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Sqlite,
    Postgres,
}

pub(super) struct Session {
    connection: AnyConnection,
    pub dialect: Dialect,
    /// On SQLite, what it has open.
    pub files: Option<OpenFiles>,
    /// Whether the schema is known to be the latest.
    pub is_current: bool,
    company: String,
    deferred: Script,
}

impl Session {
    pub fn new(connection: AnyConnection, dialect: Dialect, company: &str) -> Self {
        Self {
            connection,
            dialect,
            files: None,
            is_current: false,
            company: company.to_owned(),
            deferred: Script::default(),
        }
    }

    pub async fn close(self) {
        let _ = in_time(self.connection.close()).await;
    }

    pub async fn begin(&mut self, role: ConnectionRole) -> Result<()> {
        self.delimit(match (self.dialect, role) {
            (Dialect::Sqlite, ConnectionRole::Writer) => "begin immediate",
            (Dialect::Sqlite, ConnectionRole::Reader) => "begin",
            (Dialect::Postgres, ConnectionRole::Writer) => "begin isolation level read committed",
            (Dialect::Postgres, ConnectionRole::Reader) => {
                "begin isolation level repeatable read, read only"
            }
        })
        .await
    }

    pub async fn commit(&mut self) -> Result<()> {
        self.delimit("commit").await?;
        self.send().await.map(drop)
    }

    async fn delimit(&mut self, sql: &'static str) -> Result<()> {
        match self.dialect {
            Dialect::Sqlite => self.defer(sql, []).await,
            Dialect::Postgres => self.run(sql).await,
        }
    }

    /// An expression for the database's clock, in microseconds.
    pub fn clock(&self) -> &'static str {
        match self.dialect {
            Dialect::Sqlite => "cast((julianday('now') - 2440587.5) * 86400e6 as bigint)",
            Dialect::Postgres => "cast(extract(epoch from clock_timestamp()) * 1000000 as bigint)",
        }
    }

    /// The pid of the PostgreSQL process that answers. Nothing is prepared for this.
    pub async fn backend(&mut self) -> Result<i64> {
        Row(in_time(self.connection.fetch_one("select cast(pg_backend_pid() as bigint) as pid"))
            .await?)
        .get("pid")
    }

    /// Statements without parameters.
    pub async fn run(&mut self, sql: impl SqlSafeStr) -> Result<()> {
        self.send().await?;
        in_time(self.connection.execute(sql.into_sql_str())).await.map(drop)
    }

    /// `params` begin at `$2`. `sql` is built from literals alone: values go in `params`.
    pub async fn query(
        &mut self,
        sql: &str,
        params: impl IntoIterator<Item = Param>,
    ) -> Result<Vec<Row>> {
        self.deferred.push(sql, params);
        self.send().await
    }

    pub async fn query_one(
        &mut self,
        sql: &str,
        params: impl IntoIterator<Item = Param>,
    ) -> Result<Option<Row>> {
        Ok(self.query(sql, params).await?.pop())
    }

    /// For a statement that returns nothing. SQLite gets it along with the next query, which
    /// then reports its errors: waking SQLite's thread takes longer than most statements do.
    pub async fn defer(
        &mut self,
        sql: &str,
        params: impl IntoIterator<Item = Param>,
    ) -> Result<()> {
        self.deferred.push(sql, params);
        match self.dialect {
            Dialect::Sqlite => Ok(()),
            Dialect::Postgres => self.send().await.map(drop),
        }
    }

    /// Runs `sql` for batches of `values`, each batch in place of its `{list}`.
    pub async fn query_each(&mut self, sql: &str, values: Vec<Param>) -> Result<Vec<Row>> {
        self.query_each_with(sql, &[], values).await
    }

    /// As [`Self::query_each`], with `params` from `$2` on.
    pub async fn query_each_with(
        &mut self,
        sql: &str,
        params: &[Param],
        values: Vec<Param>,
    ) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for batch in values.chunks(VALUES_PER_LIST) {
            // Padded with repeats, since each length is another statement to prepare and keep.
            let length = batch.len().next_power_of_two();
            let list: Vec<_> =
                (params.len() + 2..).take(length).map(|number| format!("${number}")).collect();
            let values = params.iter().chain(batch.iter().cycle().take(length)).cloned();
            rows.extend(self.query(&sql.replace("{list}", &list.join(", ")), values).await?);
        }
        Ok(rows)
    }

    /// Defers `sql` with the rows in place of its `{rows}`. The company comes first in each.
    pub async fn insert<const N: usize>(
        &mut self,
        sql: &str,
        rows: impl IntoIterator<Item = [Param; N]>,
    ) -> Result<()> {
        let mut batches = batches(self.dialect, sql, rows);
        let mut next = batches.next();
        while let Some(Batch { sql, rows, is_last }) = next {
            if is_last {
                return self.defer(&sql, [rows]).await;
            }
            // The database works on one while the next is made.
            let making = async { Ok(batches.next()) };
            (_, next) = tokio::try_join!(biased; self.query(&sql, [rows]), making)?;
        }
        Ok(())
    }

    /// As [`Self::insert`], but at once. Returns whether every row was inserted or updated.
    pub async fn insert_all<const N: usize>(
        &mut self,
        sql: &str,
        rows: impl ExactSizeIterator<Item = [Param; N]>,
    ) -> Result<bool> {
        // SQLite's `returning` would set up a temporary table each time.
        let counting = match self.dialect {
            Dialect::Sqlite => format!("{sql}; select changes() as count"),
            Dialect::Postgres => {
                format!("with done as ({sql} returning 1) select count(*) from done")
            }
        };
        let mut left = rows.len() as u64;
        for Batch { sql, rows, .. } in batches(self.dialect, &counting, rows) {
            let row = self.query_one(&sql, [rows]).await?;
            left -= row.ok_or(Error::unreadable("no count"))?.get::<u64>("count")?;
        }
        Ok(left == 0)
    }

    async fn send(&mut self) -> Result<Vec<Row>> {
        let Script { sql, params } = std::mem::take(&mut self.deferred);
        if sql.is_empty() {
            return Ok(Vec::new());
        }
        let query = sqlx::query(AssertSqlSafe(sql)).bind(self.company.clone());
        let query = params.into_iter().fold(query, |query, param| match param {
            Param::Integer(number) => query.bind(number),
            Param::Text(text) => query.bind(text),
        });
        in_time(query.map(Row).fetch_all(&mut self.connection)).await
    }
}
