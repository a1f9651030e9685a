//! `lancio_commands`. A command's effect and its answer are one transaction, which requires that it
//! is still pending. So it is obeyed exactly once, by whichever node gets there first.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::controls::raise_revision;
use super::dialect::Dialect;
use super::requests::{BackfillChange, change_backfill};
use super::run_ids::highest_run_id;
use super::session::Session;
use super::transaction::{Transaction, given};
use super::values::{Row, escape_nul, params};
use super::{CommandCounts, DefinitionChange, Result, Store, StoreError};
use crate::model::{AnsweredCommand, CommandText, InstanceId, JobKey, PendingCommand, RunId};
use crate::schedule::StandbyOverride;
use crate::time::Duration;

const COMMANDS_AT_A_TIME: i64 = 1_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandAnswer {
    /// What was done, or why it was refused.
    pub result: std::result::Result<String, String>,
    /// Any run that the command brings about has a higher id.
    pub last_run: RunId,
}

/// What some commands for the whole company come to, with their answers.
#[derive(Clone, Debug, Default)]
pub struct ControlChange {
    pub switch_on: Option<bool>,
    pub stopped: BTreeMap<InstanceId, bool>,
    /// The inner none goes back to the file's.
    #[expect(clippy::option_option, reason = "unchanged, unset or set")]
    pub heartbeat: Option<Option<Duration>>,
    #[expect(clippy::option_option, reason = "unchanged, unset or set")]
    pub standby: Option<Option<StandbyOverride>>,
    pub definitions: Option<DefinitionChange>,
    pub counts: CommandCounts,
    pub backfill: BackfillChange,
    pub answers: Vec<AnsweredCommand>,
}

impl ControlChange {
    pub fn of_reload(
        command: PendingCommand,
        force: bool,
        answer: std::result::Result<String, String>,
    ) -> Self {
        let (reloads, forced_reloads) = (answer.is_ok().into(), (answer.is_ok() && force).into());
        let counts = CommandCounts { reloads, forced_reloads, ..CommandCounts::default() };
        Self { counts, answers: vec![AnsweredCommand { command, answer }], ..Self::default() }
    }

    /// By which the node can tell later that this was stored, if the database's answer is lost.
    pub fn mark(&self, node: &str) -> String {
        format!("{node} {}", self.answers.last().map_or(0, |it| it.command.id))
    }
}

#[derive(Clone, Copy)]
pub struct AcceptedCommand {
    pub id: i64,
    /// Whatever it starts has a higher id.
    pub last_run: RunId,
}

impl Store {
    /// False too while another client has the table locked.
    pub async fn has_pending_commands(&self) -> Result<bool> {
        let select =
            "select 1 from lancio_commands where company = $1 and state = 'pending' limit 1";
        let read = self.read(async |session| {
            refuse_to_wait_for_commands(session).await?;
            Ok(session.query_one(select, []).await?.is_some())
        });
        read.await
            .or_else(|error| matches!(error, StoreError::Busy(_)).then_some(false).ok_or(error))
    }

    /// A reload may move a job while a command for it waits.
    pub async fn instance_of(&self, job: JobKey) -> Result<InstanceId> {
        let select = "select instance from lancio_stored_jobs where company = $1 and job = $2";
        self.read(async |session| {
            session
                .query_one(select, params![job])
                .await?
                .ok_or(StoreError::Unregistered)?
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
        let result = if row.get::<String>("state")? == "done" { Ok(text) } else { Err(text) };
        Ok(Some(CommandAnswer { result, last_run: row.maybe("last_run")?.unwrap_or(RunId(0)) }))
    }

    /// The oldest. No row, whatever is in it, can make this fail and so block those behind it.
    /// Leaving out those that another client has locked takes a write.
    /// They come with the counts of that same moment.
    pub async fn pending_commands(
        &self,
        avoids_locked: bool,
    ) -> Result<(VecDeque<PendingCommand>, CommandCounts)> {
        let mut transaction = self.transaction();
        let dialect = transaction.dialect;
        let mut unlocked = None;
        if avoids_locked && dialect == Dialect::Postgres {
            // Only the ids, since the locks are held until the client has taken them all.
            let select = "select id from lancio_commands where company = $1 and state = 'pending'
                 order by id limit $2 for share skip locked";
            transaction.then_ask(select, params![COMMANDS_AT_A_TIME]);
            let rows = self.submit(&transaction).await?;
            unlocked =
                Some(rows.iter().map(|row| row.get("id")).collect::<Result<BTreeSet<i64>>>()?);
        }
        let first =
            unlocked.as_ref().map_or(i64::MIN, |ids| ids.first().copied().unwrap_or(i64::MAX));
        let is_old = dialect.is_older_than_hours("issued_at", 1);
        let longest = CommandText::LONGEST_JSON + 1;
        let texts = [
            ("command", 500),
            ("target", longest),
            ("argument", longest),
            ("issued_by", 500),
            ("given_by", 500),
            ("params", longest),
            ("reason", 500),
        ];
        let texts = texts.map(|(name, length)| dialect.foreign_text(name, length)).join(", ");
        let select = format!(
            "select id, {texts}, case when {is_old} then 1 else 0 end as is_old from lancio_commands
             where company = $1 and state = 'pending' and id >= $2 order by id limit $3"
        );
        self.read(async |session| {
            let company = session.company_row().await?.ok_or(StoreError::Unregistered)?;
            let rows = session.query(&select, params![first, COMMANDS_AT_A_TIME]).await?;
            let mut pending = rows.iter().map(read_pending).collect::<Result<VecDeque<_>>>()?;
            pending.retain(|command| unlocked.as_ref().is_none_or(|ids| ids.contains(&command.id)));
            Ok((pending, CommandCounts::read(&company)?))
        })
        .await
    }

    /// It is superseded if another node has answered one of them first.
    pub async fn change_controls(&self, change: &ControlChange, node: &str) -> Result<()> {
        let ControlChange {
            switch_on,
            stopped,
            heartbeat,
            standby,
            definitions,
            counts,
            backfill,
            answers,
        } = change;
        let mut transaction = self.transaction();
        if let Some(definitions) = definitions {
            self.redefine(&mut transaction, definitions).await?;
        }
        let update = "update lancio_stored_companies
             set last_answer = $2, switch_on = coalesce($3, switch_on),
                 heartbeat = case when $4 = 1 then $5 else heartbeat end,
                 reloads = reloads + $6, forced_reloads = forced_reloads + $7, stops = stops + $8
             where company = $1";
        let (mark, sets_heartbeat, heartbeat) =
            (change.mark(node), heartbeat.is_some(), heartbeat.flatten());
        let CommandCounts { reloads, forced_reloads, stops, .. } = *counts;
        transaction.push(
            update,
            params![mark, *switch_on, sets_heartbeat, heartbeat, reloads, forced_reloads, stops],
        );
        if let Some(standby) = standby {
            let update = "update lancio_stored_companies set standby = $2 where company = $1";
            transaction.push(update, params![standby.as_ref().map(ToString::to_string)]);
        }
        if switch_on.is_some() || standby.is_some() || !stopped.is_empty() {
            raise_revision(&mut transaction);
        }
        if switch_on.is_some() || standby.is_some() {
            transaction.raise_every_epoch();
        }
        for (&id, &stopped) in stopped {
            transaction.update_instances(
                "epoch = epoch + 1, stopped = $3",
                "id = $2",
                params![id, stopped],
            );
        }
        change_backfill(&mut transaction, backfill);
        answer(&mut transaction, answers.iter());
        self.submit(&transaction).await.map(drop)
    }
}

/// Clients use that table, and may lock the whole of it. A read that waited would hold up the steps' reads behind it.
pub(super) async fn refuse_to_wait_for_commands(session: &mut Session) -> Result<()> {
    match session.dialect {
        Dialect::Postgres => {
            session.run("lock table lancio_commands in access share mode nowait").await
        }
        Dialect::Sqlite => Ok(()),
    }
}

/// Requires that each is still pending, and that nobody has it locked.
pub(super) fn answer<'a>(
    transaction: &mut Transaction,
    answers: impl Iterator<Item = &'a AnsweredCommand> + Clone,
) {
    let dialect = transaction.dialect;
    let is_pending = format!(
        "exists (select 1 from lancio_commands as commands
             where commands.id = given.id and commands.company = $1 and state = 'pending' {})",
        dialect.skip_locked()
    );
    transaction.require_of_each(
        "id",
        &is_pending,
        &[],
        answers.clone().map(|it| params![it.command.id]),
    );
    let now = dialect.timestamp_now();
    let update = format!(
        "{} update lancio_commands as commands
         set state = given.state, answer = given.answer, answered_at = {now}, last_run = {}
         from given where commands.id = given.id",
        given("id, state, answer"),
        highest_run_id(dialect)
    );
    let rows = answers.map(|AnsweredCommand { command, answer }| {
        let (Ok(text) | Err(text)) = answer;
        params![command.id, if answer.is_ok() { "done" } else { "refused" }, escape_nul(text)]
    });
    transaction.push_rows(&update, &[], rows);
}

fn read_pending(row: &Row) -> Result<PendingCommand> {
    Ok(PendingCommand {
        id: row.get("id")?,
        text: read_text(row)?,
        issued_by: row.foreign_text("issued_by")?,
        given_by: row.foreign_text("given_by")?,
        is_an_hour_old: row.get("is_old")?,
    })
}

pub(super) fn read_text(row: &Row) -> Result<CommandText> {
    Ok(CommandText {
        command: row.foreign_text("command")?.unwrap_or_default(),
        target: row.foreign_text("target")?,
        argument: row.foreign_text("argument")?,
        params: row.foreign_text("params")?,
        reason: row.foreign_text("reason")?,
    })
}
