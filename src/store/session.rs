//! One connection. Every statement has a deadline, and the company as its `$1`.

use std::fmt::Write;

use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor, SqlSafeStr};

use super::connect::Role;
use super::values::{Param, Row};
use super::{Result, in_time};

/// Large enough to hide the round trips, and small enough to prepare quickly.
const ROWS_PER_STATEMENT: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Sqlite,
    Postgres,
}

pub(super) struct Session {
    connection: AnyConnection,
    pub dialect: Dialect,
    company: String,
}

impl Session {
    pub fn new(connection: AnyConnection, dialect: Dialect, company: &str) -> Self {
        Self { connection, dialect, company: company.to_owned() }
    }

    pub async fn close(self) {
        let _ = in_time(self.connection.close()).await;
    }

    pub async fn begin(&mut self, role: Role) -> Result<()> {
        self.run(match (self.dialect, role) {
            (Dialect::Sqlite, Role::Writer) => "begin immediate",
            (Dialect::Sqlite, Role::Reader) => "begin",
            (Dialect::Postgres, Role::Writer) => "begin isolation level read committed",
            (Dialect::Postgres, Role::Reader) => "begin isolation level repeatable read, read only",
        })
        .await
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
        in_time(self.connection.execute(sql.into_sql_str())).await.map(drop)
    }

    /// `params` begin at `$2`. `sql` is built from literals alone: values go in `params`.
    pub async fn query(
        &mut self,
        sql: &str,
        params: impl IntoIterator<Item = Param>,
    ) -> Result<Vec<Row>> {
        self.read_each(sql, params, |row| row).await
    }

    /// As [`Self::query`], but each row is converted as it arrives: a row takes a kilobyte.
    pub async fn read_each<T: Send + Unpin>(
        &mut self,
        sql: &str,
        params: impl IntoIterator<Item = Param>,
        read: impl FnMut(Row) -> T + Send,
    ) -> Result<Vec<T>> {
        let company = Param::from(self.company.as_str());
        self.fetch(sql, std::iter::once(company).chain(params), read).await
    }

    pub async fn query_one(
        &mut self,
        sql: &str,
        params: impl IntoIterator<Item = Param>,
    ) -> Result<Option<Row>> {
        Ok(self.query(sql, params).await?.pop())
    }

    /// Runs `sql` for batches of `values`, each batch in place of its `{list}`.
    pub async fn query_each(&mut self, sql: &str, values: Vec<Param>) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for batch in values.chunks(ROWS_PER_STATEMENT) {
            let list: Vec<_> = (2..batch.len() + 2).map(|number| format!("${number}")).collect();
            rows.extend(
                self.query(&sql.replace("{list}", &list.join(", ")), batch.to_vec()).await?,
            );
        }
        Ok(rows)
    }

    /// Runs `sql` for batches of rows, in place of its `{rows}`. The company comes first in each.
    pub async fn insert<const N: usize>(
        &mut self,
        sql: &str,
        rows: impl IntoIterator<Item = [Param; N]>,
    ) -> Result<Vec<Row>> {
        let (mut rows, mut returned) = (rows.into_iter().peekable(), Vec::new());
        while rows.peek().is_some() {
            let (mut marks, mut params) = (String::new(), Vec::new());
            for row in rows.by_ref().take(ROWS_PER_STATEMENT) {
                let mut separator = if marks.is_empty() { "(" } else { ", (" };
                for param in std::iter::once(self.company.as_str().into()).chain(row) {
                    params.push(param);
                    // SQLite looks numbered parameters up one by one.
                    let _ = match self.dialect {
                        Dialect::Sqlite => write!(marks, "{separator}?"),
                        Dialect::Postgres => write!(marks, "{separator}${}", params.len()),
                    };
                    separator = ", ";
                }
                marks.push(')');
            }
            returned.extend(self.fetch(&sql.replace("{rows}", &marks), params, |row| row).await?);
        }
        Ok(returned)
    }

    async fn fetch<T: Send + Unpin>(
        &mut self,
        sql: &str,
        params: impl IntoIterator<Item = Param>,
        mut read: impl FnMut(Row) -> T + Send,
    ) -> Result<Vec<T>> {
        let query =
            params.into_iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, param| match param {
                Param::Integer(number) => query.bind(number),
                Param::Text(text) => query.bind(text),
            });
        in_time(query.map(|row| read(Row(row))).fetch_all(&mut self.connection)).await
    }
}
