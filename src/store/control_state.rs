//! What a node reads at each heartbeat, and whenever it is woken: all that others can change.

use std::collections::BTreeMap;

use super::commands::refuse_to_wait_for_commands;
use super::session::Session;
use super::values::{Row, params};
use super::{Result, Store, StoreError, controls};
use crate::model::{Controls, InstanceId};
use crate::schedule::StandbyOverride;
use crate::time::{Duration, Time};

#[derive(Clone, Debug, Default)]
pub struct ControlState {
    pub switch_on: bool,
    pub counts: CommandCounts,
    /// The jobs whose pauses have no end, each with its beginning.
    pub endless_pauses: Vec<(Time, String)>,
    /// Only if they have changed since the last reading.
    pub controls: Option<Controls>,
    /// An operator's, in place of the file's.
    pub heartbeat: Option<Duration>,
    pub instances: BTreeMap<InstanceId, InstanceControl>,
    /// As [`ControlChange::mark`](super::ControlChange::mark) has it for the latest change.
    pub last_answer: Option<String>,
    /// The id of the newest command that has no answer.
    pub newest_pending: Option<i64>,
}

/// What operators have set that holds back whole instances.
#[derive(Clone, Debug, Default)]
pub struct GateState {
    pub switch_off: bool,
    pub standby: Option<StandbyOverride>,
}

/// How many `reload` and bare `stop` commands have been obeyed so far, and when the stored jobs last changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CommandCounts {
    pub reloads: u64,
    pub forced_reloads: u64,
    pub stops: u64,
    pub definitions_revision: u64,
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

impl GateState {
    pub(super) fn read(company: &Row) -> Result<Self> {
        let standby = company.added::<String>("standby")?.and_then(|text| text.parse().ok());
        Ok(Self { switch_off: !company.get::<bool>("switch_on")?, standby })
    }
}

impl CommandCounts {
    pub(super) fn read(company: &Row) -> Result<Self> {
        let (reloads, forced_reloads) = (company.get("reloads")?, company.get("forced_reloads")?);
        Ok(Self {
            reloads,
            forced_reloads,
            stops: company.get("stops")?,
            definitions_revision: company.get("definitions_revision")?,
        })
    }
}

impl Store {
    pub async fn gate_state(&self) -> Result<GateState> {
        let company = self.read(Session::company_row).await?;
        company.as_ref().map_or(Ok(GateState::default()), GateState::read)
    }

    pub async fn control_state(&self, host: &str) -> Result<ControlState> {
        let seen = self.seen_revision();
        self.read(async |session| {
            refuse_to_wait_for_commands(session).await?;
            let select = "select *, (
                     select id from lancio_commands where company = $1 and state = 'pending' order by id desc limit 1
                 ) as newest_pending
                 from lancio_stored_companies where company = $1 and controls_revision >= $2";
            let company =
                session.query_one(select, params![seen]).await?.ok_or(StoreError::Unregistered)?;
            let has_changed = company.get::<u64>("controls_revision")? > seen;
            let controls = if has_changed { Some(controls::read(session).await?) } else { None };
            let endless_pauses = controls.as_ref().map_or_else(|| self.seen_controls().endless_pauses(), Controls::endless_pauses);
            Ok(ControlState {
                switch_on: company.get("switch_on")?,
                counts: CommandCounts::read(&company)?,
                endless_pauses,
                controls,
                heartbeat: company.maybe("heartbeat")?,
                instances: instance_controls(session, host).await?,
                last_answer: company.maybe("last_answer")?,
                newest_pending: company.maybe("newest_pending")?,
            })
        })
        .await
        .inspect(|control_state| {
            control_state.controls.iter().for_each(|it| self.note_controls(it))
        })
    }
}

async fn instance_controls(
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
        let control = InstanceControl {
            epoch,
            stopped,
            has_runs_here: row.get("here")?,
            has_reports: row.get("reports")?,
            alive_until: row.maybe("alive_until")?,
            leased_until: row.maybe("leased_until")?,
        };
        Ok((row.get("id")?, control))
    };
    session.query(&select, params![host]).await?.iter().map(read).collect()
}
