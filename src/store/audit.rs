//! Reads `lancio_commands` as the record of who did what.

use std::collections::HashMap;

use super::dialect::Dialect;
use super::session::Session;
use super::values::{Row, params};
use super::{Result, Store, schema};
use crate::model::{CommandState, CommandText};
use crate::time::Time;

const LONGEST_NAME: usize = 500;

#[derive(Clone, Debug, Default)]
pub struct AuditFilter {
    pub id: Option<i64>,
    /// Only commands for one of these jobs.
    pub jobs: Option<Vec<String>>,
    pub since: Option<Time>,
    pub before: Option<i64>,
    pub limit: u32,
}

pub struct AuditRow {
    pub id: i64,
    pub at: Option<Time>,
    pub text: CommandText,
    /// None for a client of SQLite, and for a command of the first release.
    pub given_by: Option<String>,
    pub issued_by: Option<String>,
    pub state: CommandState,
    pub answer: Option<String>,
}

impl Store {
    /// Newest first.
    pub async fn audit(&self, filter: &AuditFilter) -> Result<Vec<AuditRow>> {
        let AuditFilter { id, jobs, since, before, limit } = filter;
        self.read(async |session| {
            let (dialect, is_current) = (session.dialect, schema::is_current(session).await?);
            let at = dialect.microseconds("issued_at");
            let conditions = [
                id.map(|_| "id = $3".into()),
                before.map(|_| "id < $4".into()),
                since.map(|_| format!("{at} >= $5")),
                jobs.as_ref().map(|_| is_for_a_listed_job(dialect)),
            ];
            let conditions = conditions.into_iter().flatten().map(|it| format!(" and {it}"));
            let first = ["command", "target", "argument", "issued_by", "state", "answer"];
            let read = |name| dialect.foreign_text(name, CommandText::LONGEST_JSON);
            let added = ["params", "reason", "given_by"].map(|name| match dialect {
                _ if is_current => read(name),
                Dialect::Sqlite => format!("null as {name}"),
                Dialect::Postgres => format!("null::bytea as {name}"),
            });
            let select = format!(
                "select id, {at} as at, {}, {} from lancio_commands where company = $1{} order by id desc limit $2",
                first.map(read).join(", "),
                added.join(", "),
                conditions.collect::<Vec<_>>().concat()
            );
            let jobs = serde_json::json!(jobs.as_deref().unwrap_or_default()).to_string();
            let values = params![*limit, *id, *before, *since, jobs];
            session.query(&select, values).await?.iter().map(AuditRow::read).collect()
        })
        .await
    }

    pub async fn givers(&self, commands: Vec<i64>) -> Result<HashMap<i64, String>> {
        self.read(async |session| session.givers(commands.clone()).await).await
    }

    pub async fn command(&self, id: i64) -> Result<Option<AuditRow>> {
        Ok(self
            .audit(&AuditFilter { id: Some(id), limit: 1, ..AuditFilter::default() })
            .await?
            .pop())
    }
}

/// Of those in `$6`. A backfill's target may be a JSON list, and the commands for the whole site have other targets than jobs.
fn is_for_a_listed_job(dialect: Dialect) -> String {
    let (names, is_listed) = match dialect {
        Dialect::Sqlite => ("json_each($6)", "instr(target, json_quote(value))"),
        Dialect::Postgres => {
            ("json_array_elements_text($6::json)", "strpos(target, to_json(value)::text)")
        }
    };
    format!(
        "lower(trim(command)) not in ('start', 'stop', 'heartbeat', 'standby', 'add-token', 'remove-token', 'retry-items')
         and (trim(target) in (select value from {names})
             or (lower(trim(command)) = 'backfill' and exists (select 1 from {names} where {is_listed} > 0)))"
    )
}

impl Session {
    /// Who gave each of these commands. A mere claim stands in brackets.
    pub(super) async fn givers(&mut self, commands: Vec<i64>) -> Result<HashMap<i64, String>> {
        if commands.is_empty() {
            return Ok(HashMap::new());
        }
        let dialect = self.dialect;
        let select = format!(
            "select id, {} from (select id, coalesce(given_by, 'unknown (' || issued_by || ')', 'unknown') as giver
                 from lancio_commands where company = $1 and {}) as named",
            dialect.foreign_text("giver", LONGEST_NAME),
            dialect.is_among_ids("id")
        );
        let read = |row: &Row| Ok((row.get("id")?, row.foreign_text("giver")?.unwrap_or_default()));
        self.query(&select, [dialect.ids(commands)]).await?.iter().map(read).collect()
    }
}

impl AuditRow {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            at: row.maybe("at").unwrap_or_default(),
            text: super::commands::read_text(row)?,
            given_by: row.foreign_text("given_by")?,
            issued_by: row.foreign_text("issued_by")?,
            state: row
                .foreign_text("state")?
                .and_then(|it| it.parse().ok())
                .unwrap_or(CommandState::Refused),
            answer: row.foreign_text("answer")?,
        })
    }
}
