//! `lancio_commands`. A command's effect and its answer are one transaction, so it is obeyed
//! exactly once, by whichever node gets there first. An instance that it concerns has its epoch
//! raised, and so reads the effect before it decides anything more.

use std::collections::HashMap;

use super::control_state::switch_is_on;
use super::controls::{raise_revision, stopped_instances};
use super::decisions::Writing;
use super::instances::{lock_company, raise_epochs, reserve_run_ids};
use super::jobs::{read_jobs, successes};
use super::listing::JobSelection;
use super::session::{Dialect, Session};
use super::values::params;
use super::{Changes, Error, NodeIdentity, Result, Store, StoredJob};
use crate::model::{CommandText, InstanceId, JobKey, RunId, Successes};
use crate::time::{Duration, Time};

/// What to tell the operator; an error is a refusal.
type Verdict = std::result::Result<String, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandAnswer {
    pub verdict: Verdict,
    /// Any run that the command brings about has a higher id.
    pub last_run: RunId,
}

#[derive(Clone, Copy, Debug)]
pub enum CommandEffect {
    None,
    Switch { on: bool },
    Reloaded { force: bool },
    StopNodes,
    Stopped(InstanceId, bool),
    Heartbeat(Option<Duration>),
}

/// All that a decision about one job starts from.
pub struct JobFacts {
    /// Every job that has had the name, oldest first.
    pub namesakes: Vec<StoredJob>,
    pub parents: HashMap<String, Successes>,
    pub switch_on: bool,
    pub stopped: Vec<InstanceId>,
}

pub struct JobEffect {
    pub answer: String,
    /// The job's own instance, then that of its open run.
    pub instances: [InstanceId; 2],
    pub changes: Changes,
    pub sets_overrides: bool,
}

impl Store {
    /// Returns its id.
    pub async fn issue(&self, text: &CommandText, issued_by: &str) -> Result<i64> {
        let insert = "insert into lancio_commands (company, command, target, argument, issued_by)
             values ($1, $2, $3, $4, $5) returning id";
        let CommandText { command, target, argument } = text.clone();
        let values = params![command, target, argument, issued_by];
        self.write(async |session| {
            super::cluster::hint(session, "command").await?;
            session.query_one(insert, values).await?.ok_or(Error::Unregistered)?.get("id")
        })
        .await
    }

    pub async fn has_pending_commands(&self) -> Result<bool> {
        let select =
            "select 1 from lancio_commands where company = $1 and state = 'pending' limit 1";
        self.read(async |session| Ok(session.query_one(select, []).await?.is_some())).await
    }

    pub async fn has_command(&self, command: i64) -> Result<bool> {
        let select = "select 1 from lancio_commands where company = $1 and id = $2";
        self.read(async |session| Ok(session.query_one(select, params![command]).await?.is_some()))
            .await
    }

    /// A reload may move a job while a command for it waits.
    pub async fn instance_of(&self, job: JobKey) -> Result<InstanceId> {
        let select = "select instance from lancio_stored_jobs where company = $1 and job = $2";
        self.read(async |session| {
            session
                .query_one(select, params![job])
                .await?
                .ok_or(Error::Unregistered)?
                .get("instance")
        })
        .await
    }

    /// None while it is pending.
    pub async fn answer_to(&self, command: i64) -> Result<Option<CommandAnswer>> {
        let select = "select state, answer, last_run from lancio_commands
             where company = $1 and id = $2 and state <> 'pending'";
        let Some(row) =
            self.read(async |session| session.query_one(select, params![command]).await).await?
        else {
            return Ok(None);
        };
        let text = row.maybe("answer")?.unwrap_or_default();
        let verdict = if row.get::<String>("state")? == "done" { Ok(text) } else { Err(text) };
        Ok(Some(CommandAnswer { verdict, last_run: row.maybe("last_run")?.unwrap_or(RunId(0)) }))
    }

    /// Returns the verdict, or none if another node has answered first.
    pub async fn answer(
        &self,
        command: i64,
        effect: CommandEffect,
        verdict: Verdict,
    ) -> Result<Option<Verdict>> {
        self.answering(command, async |session| {
            apply(session, effect).await?;
            Ok(verdict)
        })
        .await
    }

    /// As [`Self::answer`], with `decide` working out the effect on one job.
    pub async fn answer_for_job(
        &self,
        command: i64,
        (name, parents): (&str, &[String]),
        (identity, now): (&NodeIdentity, Time),
        decide: impl FnOnce(JobFacts) -> std::result::Result<JobEffect, String>,
    ) -> Result<Option<Verdict>> {
        self.answering(command, async |session| {
            let facts = JobFacts {
                namesakes: read_jobs(session, JobSelection::Named(name)).await?,
                parents: successes(session, parents).await?,
                switch_on: switch_is_on(session).await?,
                stopped: stopped_instances(session).await?,
            };
            let JobEffect { answer, instances, changes, sets_overrides } = match decide(facts) {
                Ok(effect) => effect,
                Err(refusal) => return Ok(Err(refusal)),
            };
            if sets_overrides {
                raise_revision(session).await?;
            }
            raise_epochs(session, instances).await?;
            let locked = reserve_run_ids(session, changes.new_rows()).await?;
            Writing::new(session, locked, instances[0], identity, now)?.write(&changes).await?;
            Ok(Ok(answer))
        })
        .await
    }

    async fn answering(
        &self,
        command: i64,
        obey: impl AsyncFnOnce(&mut Session) -> Result<Verdict>,
    ) -> Result<Option<Verdict>> {
        self.write(async |session| {
            lock_company(session).await?;
            let is_pending = "select 1 from lancio_commands where company = $1 and id = $2 and state = 'pending'";
            if session.query_one(is_pending, params![command]).await?.is_none() {
                return Ok(None);
            }
            let verdict = obey(session).await?;
            let now = match session.dialect {
                Dialect::Sqlite => "strftime('%Y-%m-%d %H:%M:%f', 'now')",
                Dialect::Postgres => "clock_timestamp()",
            };
            let update = format!(
                "update lancio_commands set state = $3, answer = $4, answered_at = {now},
                     last_run = (select last_run from lancio_stored_companies where company = $1)
                 where company = $1 and id = $2"
            );
            let (Ok(text) | Err(text)) = &verdict;
            let state = if verdict.is_ok() { "done" } else { "refused" };
            session.query(&update, params![command, state, text.replace('\0', "\\0")]).await?;
            Ok(Some(verdict))
        })
        .await
    }
}

async fn apply(session: &mut Session, effect: CommandEffect) -> Result<()> {
    let company =
        |change: &str| format!("update lancio_stored_companies set {change} where company = $1");
    let instances = "update lancio_stored_instances set epoch = epoch + 1";
    match effect {
        CommandEffect::None => return Ok(()),
        CommandEffect::Reloaded { force } => {
            let count = company("reloads = reloads + 1, forced_reloads = forced_reloads + $2");
            session.query(&count, params![force]).await
        }
        CommandEffect::StopNodes => session.query(&company("stops = stops + 1"), []).await,
        CommandEffect::Heartbeat(every) => {
            session.query(&company("heartbeat = $2"), params![every]).await
        }
        CommandEffect::Switch { on } => {
            raise_revision(session).await?;
            session.query(&company("switch_on = $2"), params![on]).await?;
            session.query(&format!("{instances} where company = $1"), []).await
        }
        CommandEffect::Stopped(id, stopped) => {
            raise_revision(session).await?;
            let update = format!("{instances}, stopped = $3 where company = $1 and id = $2");
            session.query(&update, params![id, stopped]).await
        }
    }
    .map(drop)
}
