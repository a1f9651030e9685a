//! One connection. Every statement has a deadline, and the company as its `$1`.

use std::collections::HashMap;
use std::fmt::Write;

use futures_util::TryStreamExt;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor, SqlSafeStr};

use super::connect::ConnectionRole;
use super::deadline::{DEADLINE, in_time, within};
use super::dialect::Dialect;
use super::script::{RowBatch, Script, batches};
use super::sqlite_files::OpenFiles;
use super::transaction::{Statement, Transaction};
use super::values::{Param, Row};
use super::{Result, StoreError};
use crate::time::Time;

/// A transaction gets one more deadline for each so many statements. Only one with very many rows does.
const STATEMENTS_PER_DEADLINE: usize = 20;
/// How many sqlx keeps prepared for a connection.
const CACHED_STATEMENTS: usize = 100;

pub(super) struct Session {
    connection: AnyConnection,
    pub dialect: Dialect,
    /// On SQLite, what it has open.
    pub files: Option<OpenFiles>,
    /// Whether the schema is known to be the latest.
    pub is_current: bool,
    company: String,
    deferred: Script,
    /// On PostgreSQL, the number under which each statement of a [`Transaction`] is prepared.
    prepared: HashMap<String, usize>,
}

impl Session {
    pub fn new(connection: AnyConnection, dialect: Dialect, company: &str) -> Self {
        Self {
            connection,
            dialect,
            files: None,
            is_current: false,
            company: company.to_owned(),
            deferred: Script::new(dialect),
            prepared: HashMap::new(),
        }
    }

    pub async fn close(self) {
        let _ = in_time(self.connection.close()).await;
    }

    /// Drops SQLite's prepared statements and cached pages, which are most of its memory.
    pub async fn release_memory(&mut self) -> Result<()> {
        // sqlx's `Any` ignores `clear_cached_statements`, so empty statements push the others out.
        for number in 0..CACHED_STATEMENTS {
            self.query(&format!("-- {number}"), []).await?;
        }
        self.run("pragma shrink_memory").await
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

    /// For a transaction so large that the usual deadline could pass.
    pub async fn commit_within(&mut self, limit: std::time::Duration) -> Result<()> {
        self.send().await?;
        within(limit, self.connection.execute("commit")).await.map(drop)
    }

    async fn delimit(&mut self, sql: &'static str) -> Result<()> {
        match self.dialect {
            Dialect::Sqlite => self.defer(sql, []).await,
            Dialect::Postgres => self.run(sql).await,
        }
    }

    /// Returns the rows of its query. A large one gets longer for its answer.
    pub async fn submit(&mut self, transaction: &Transaction) -> Result<Vec<Row>> {
        let Transaction { statements, query, .. } = transaction;
        let limit =
            DEADLINE * (1 + statements.len() / STATEMENTS_PER_DEADLINE).try_into().unwrap_or(1);
        if self.dialect == Dialect::Sqlite {
            self.deferred.push("begin immediate", []);
            for it in statements {
                self.deferred.push(&it.sql, it.params.clone());
                // What is sent is copied twice, so a large write goes in parts.
                if it.is_full {
                    self.send_within(limit).await?;
                }
            }
            self.deferred.push("commit", []);
            if let Some(it) = query {
                self.deferred.push(&it.sql, it.params.clone());
            }
            return self.send_within(limit).await;
        }
        self.prepare(statements.iter().chain(query)).await?;
        // sqlx waits for the answer to each statement that has parameters, so they go as literals.
        let mut message = String::from("begin isolation level read committed;");
        for statement in statements {
            self.write_call(&mut message, statement);
        }
        message += "commit;";
        if let Some(statement) = query {
            self.write_call(&mut message, statement);
        }
        let rows = within(limit, self.connection.fetch_all(AssertSqlSafe(message))).await?;
        Ok(rows.into_iter().map(Row).collect())
    }

    async fn prepare(&mut self, statements: impl Iterator<Item = &Statement>) -> Result<()> {
        let (mut message, mut prepared) = (String::new(), Vec::new());
        for Statement { sql, params, .. } in statements {
            if !self.prepared.contains_key(sql) && !prepared.contains(&sql) {
                let number = self.prepared.len() + prepared.len();
                let types: String = params.iter().flat_map(|it| [", ", it.sql_type()]).collect();
                let _ = write!(message, "prepare lancio_{number} (text{types}) as {sql};");
                prepared.push(sql);
            }
        }
        if !prepared.is_empty() {
            self.run(AssertSqlSafe(message)).await?;
            self.prepared.extend(prepared.into_iter().cloned().zip(self.prepared.len()..));
        }
        Ok(())
    }

    fn write_call(&self, message: &mut String, Statement { sql, params, .. }: &Statement) {
        let _ = write!(message, "execute lancio_{} (", self.prepared[sql]);
        Param::from(&*self.company).write_literal(message);
        for param in params {
            message.push(',');
            param.write_literal(message);
        }
        message.push_str(");");
    }

    pub fn clock(&self) -> &'static str {
        self.dialect.clock()
    }

    /// On the database's clock, which is the one that all hosts share.
    pub async fn now(&mut self) -> Result<Time> {
        let micros = self.number(self.clock()).await?;
        Time::from_timestamp_micros(micros).ok_or_else(|| StoreError::unreadable("its clock"))
    }

    /// The value of an SQL expression. Null counts as 0.
    pub async fn number(&mut self, expression: &str) -> Result<i64> {
        let row = self.query_one(&format!("select {expression} as number"), []).await?;
        Ok(row.map_or(Ok(None), |row| row.maybe("number"))?.unwrap_or(0))
    }

    /// None until a daemon has registered the company.
    pub async fn company_row(&mut self) -> Result<Option<Row>> {
        self.query_one("select * from lancio_stored_companies where company = $1", []).await
    }

    /// The pid of the PostgreSQL process that answers. Nothing is prepared for this.
    pub async fn backend(&mut self) -> Result<i64> {
        let select = "select cast(pg_backend_pid() as bigint) as pid";
        Row(in_time(self.connection.fetch_one(select)).await?).get("pid")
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

    /// For more rows than fit in memory. The deadline is for each.
    pub async fn take_rows_while(
        &mut self,
        sql: String,
        mut take: impl FnMut(Row) -> Result<bool>,
    ) -> Result<()> {
        self.send().await?;
        let query = sqlx::query(AssertSqlSafe(sql)).bind(self.company.clone());
        let mut rows = query.fetch(&mut self.connection);
        while let Some(row) = in_time(rows.try_next()).await?
            && take(Row(row))?
        {}
        Ok(())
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

    /// Runs `sql` with a query of the rows in place of its `{rows}`. The company comes first in each.
    pub async fn query_rows<const N: usize>(
        &mut self,
        sql: &str,
        rows: impl IntoIterator<Item = [Param; N]>,
    ) -> Result<Vec<Row>> {
        let mut found = Vec::new();
        for RowBatch { sql, rows, .. } in batches(self.dialect, sql, rows) {
            found.extend(self.query(&sql, [rows]).await?);
        }
        Ok(found)
    }

    /// Defers `sql` with the rows in place of its `{rows}`. The company comes first in each.
    pub async fn insert<const N: usize>(
        &mut self,
        sql: &str,
        rows: impl IntoIterator<Item = [Param; N]>,
    ) -> Result<()> {
        let mut batches = batches(self.dialect, sql, rows);
        let mut next = batches.next();
        while let Some(RowBatch { sql, rows, is_last }) = next {
            if is_last {
                return self.defer(&sql, [rows]).await;
            }
            // The database works on one while the next is made.
            let making = async { Ok(batches.next()) };
            (_, next) = tokio::try_join!(biased; self.query(&sql, [rows]), making)?;
        }
        Ok(())
    }

    async fn send(&mut self) -> Result<Vec<Row>> {
        self.send_within(DEADLINE).await
    }

    async fn send_within(&mut self, limit: std::time::Duration) -> Result<Vec<Row>> {
        let empty = Script::new(self.dialect);
        let Script { sql, params, .. } = std::mem::replace(&mut self.deferred, empty);
        if sql.is_empty() {
            return Ok(Vec::new());
        }
        let query = sqlx::query(AssertSqlSafe(sql)).bind(self.company.clone());
        let query = params.into_iter().fold(query, |query, param| match param {
            Param::Integer(number) => query.bind(number),
            Param::Text(text) => query.bind(text),
        });
        within(limit, query.map(Row).fetch_all(&mut self.connection)).await
    }
}
