//! What a node reads at each heartbeat, and whenever it is woken: all that others can change.

use std::collections::BTreeMap;

use super::session::{Dialect, Session};
use super::values::{Row, params};
use super::{Result, Store, controls};
use crate::model::{CommandText, Controls, InstanceId};
use crate::time::{Duration, Time};

const COMMANDS_PER_BULLETIN: i64 = 64;

#[derive(Clone, Debug, Default)]
pub struct ControlState {
    pub switch_on: bool,
    pub counts: CommandCounts,
    /// Only if they have changed since the last bulletin.
    pub controls: Option<Controls>,
    /// An operator's, in place of the file's.
    pub heartbeat: Option<Duration>,
    pub instances: BTreeMap<InstanceId, InstanceControl>,
    /// The oldest ones.
    pub pending: Vec<PendingCommand>,
}

/// How many `reload` and bare `stop` commands have been obeyed so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct CommandCounts {
    pub reloads: u64,
    pub forced_reloads: u64,
    pub stops: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct InstanceControl {
    pub epoch: i64,
    pub stopped: bool,
    /// Its jobs have open runs on this host, whose ends have not been reported.
    pub has_runs_here: bool,
    /// An end has been reported, and waits to be recorded.
    pub has_reports: bool,
    /// By its holder's heartbeats.
    pub alive_until: Option<Time>,
    /// In a cluster, the end of its holder's lease, unless that has passed.
    pub leased_until: Option<Time>,
}

#[derive(Clone, Debug)]
pub struct PendingCommand {
    pub id: i64,
    pub text: CommandText,
    pub issued_by: Option<String>,
    /// By the database's clock, which also stamped it.
    pub is_an_hour_old: bool,
}

impl Store {
    pub async fn switch_is_on(&self) -> Result<bool> {
        self.read(switch_is_on).await
    }

    pub async fn control_state(&self, host: &str) -> Result<ControlState> {
        let seen = self.seen_revision();
        self.read(async |session| {
            let company = session
                .query_one("select * from lancio_stored_companies where company = $1", [])
                .await?;
            let pending = pending_commands(session).await?;
            let Some(company) = company else {
                return Ok(ControlState { switch_on: true, pending, ..ControlState::default() });
            };
            let has_changed = controls::revision_since(session, seen).await? > seen;
            Ok(ControlState {
                switch_on: company.get("switch_on")?,
                counts: CommandCounts {
                    reloads: company.get("reloads")?,
                    forced_reloads: company.get("forced_reloads")?,
                    stops: company.get("stops")?,
                },
                controls: if has_changed { Some(controls::read(session).await?) } else { None },
                heartbeat: company.maybe("heartbeat")?,
                instances: instance_news(session, host).await?,
                pending,
            })
        })
        .await
        .inspect(|control_state| {
            control_state.controls.iter().for_each(|it| self.note_controls(it))
        })
    }
}

pub(super) async fn switch_is_on(session: &mut Session) -> Result<bool> {
    let select = "select 1 from lancio_stored_companies where company = $1 and switch_on = 0";
    Ok(session.query_one(select, []).await?.is_none())
}

async fn instance_news(
    session: &mut Session,
    host: &str,
) -> Result<BTreeMap<InstanceId, InstanceControl>> {
    let select = format!("select id, epoch, stopped, alive_until, coalesce(here, 0) as here, coalesce(reports, 0) as reports,
             (select lease_until from lancio_stored_nodes as nodes
              where company = $1 and nodes.id = holder and lease_until > {}) as leased_until
         from lancio_stored_instances left join (
             select (select instance from lancio_stored_jobs where company = $1 and job = runs.job) as watcher,
                 max(case when host = $2 and reported is null then 1 else 0 end) as here,
                 max(case when reported is null then 0 else 1 end) as reports
             from lancio_stored_runs as runs where company = $1 and ended is null group by 1
         ) as open on watcher = id
         where company = $1", session.clock());
    let read = |row: &Row| {
        let (epoch, stopped) = (row.get("epoch")?, row.get("stopped")?);
        let news = InstanceControl {
            epoch,
            stopped,
            has_runs_here: row.get("here")?,
            has_reports: row.get("reports")?,
            alive_until: row.maybe("alive_until")?,
            leased_until: row.maybe("leased_until")?,
        };
        Ok((row.get("id")?, news))
    };
    session.query(&select, params![host]).await?.iter().map(read).collect()
}

/// No row, whatever is in it, can make this fail and so block those behind it.
async fn pending_commands(session: &mut Session) -> Result<Vec<PendingCommand>> {
    let (bytes, is_old) = match session.dialect {
        Dialect::Sqlite => (
            "cast(substr({}, 1, 500) as blob)",
            "julianday('now') - julianday(issued_at) >= 1.0 / 24",
        ),
        Dialect::Postgres => {
            ("convert_to(substr({}, 1, 500), 'UTF8')", "issued_at <= now() - interval '1 hour'")
        }
    };
    let texts = ["command", "target", "argument", "issued_by"];
    let texts = texts.map(|name| format!("{} as {name}", bytes.replace("{}", name))).join(", ");
    let select = format!(
        "select id, {texts}, case when {is_old} then 1 else 0 end as is_old from lancio_commands
         where company = $1 and state = 'pending' order by id limit $2"
    );
    let read = |row: &Row| {
        let command = row.foreign_text("command")?.unwrap_or_default();
        Ok(PendingCommand {
            id: row.get("id")?,
            text: CommandText::new(
                &command,
                row.foreign_text("target")?,
                row.foreign_text("argument")?,
            ),
            issued_by: row.foreign_text("issued_by")?,
            is_an_hour_old: row.get("is_old")?,
        })
    };
    session.query(&select, params![COMMANDS_PER_BULLETIN]).await?.iter().map(read).collect()
}
