//! Adds rows to `lancio_commands`.

use super::cluster::NOTIFY;
use super::dialect::Dialect;
use super::session::Session;
use super::values::{Param, params};
use super::{Result, Store, StoreError, schema};
use crate::model::{CommandText, Issuer};

/// For how long a request's key stands for its command.
const KEY_HOURS: u32 = 7 * 24;

impl Store {
    /// Returns its id.
    pub async fn issue(&self, text: &CommandText, issuer: &Issuer) -> Result<i64> {
        let ids = self.issue_all(std::slice::from_ref(text), issuer).await?;
        ids.first().copied().ok_or(StoreError::Unregistered)
    }

    /// All or none. Returns their ids.
    pub async fn issue_all(&self, texts: &[CommandText], issuer: &Issuer) -> Result<Vec<i64>> {
        self.write(async |session| {
            session.notify_of_commands().await?;
            let mut ids = Vec::new();
            for text in texts {
                ids.push(session.insert_command(text, issuer, &[]).await?);
            }
            Ok(ids)
        })
        .await
    }

    /// Returns the id of the first command with that key, which may be another than `text`.
    pub async fn issue_once(&self, text: &CommandText, issuer: &Issuer, key: &str) -> Result<i64> {
        self.write(async |session| {
            if session.dialect == Dialect::Postgres {
                let lock =
                    "select 1 from pg_advisory_xact_lock(hashtext('lancio_request'), hashtext($2))";
                session.query(lock, params![key]).await?;
            }
            let with_key = "company = $1 and request_key = $2";
            let is_old = session.dialect.is_older_than_hours("issued_at", KEY_HOURS);
            let forget = format!(
                "update lancio_commands set request_key = null where {with_key} and {is_old}"
            );
            session.query(&forget, params![key]).await?;
            let select = format!("select id from lancio_commands where {with_key}");
            if let Some(first) = session.query_one(&select, params![key]).await? {
                return first.get("id");
            }
            session.notify_of_commands().await?;
            session.insert_command(text, issuer, &[("request_key", key)]).await
        })
        .await
    }

    /// The command that the key still stands for.
    pub async fn issued_with(&self, key: &str) -> Result<Option<i64>> {
        self.read(async |session| {
            let is_old = session.dialect.is_older_than_hours("issued_at", KEY_HOURS);
            let select = format!(
                "select id from lancio_commands where company = $1 and request_key = $2 and not ({is_old})"
            );
            session.query_one(&select, params![key]).await?.map(|row| row.get("id")).transpose()
        })
        .await
    }

    /// For the audit, of something that took no daemon. Returns its id.
    pub async fn note_done(
        &self,
        text: &CommandText,
        issuer: &Issuer,
        answer: &str,
    ) -> Result<i64> {
        self.write(async |session| session.note_done(text, issuer, answer).await).await
    }
}

impl Session {
    pub(super) async fn note_done(
        &mut self,
        text: &CommandText,
        issuer: &Issuer,
        answer: &str,
    ) -> Result<i64> {
        let id =
            self.insert_command(text, issuer, &[("state", "done"), ("answer", answer)]).await?;
        let update =
            "update lancio_commands set answered_at = issued_at where company = $1 and id = $2";
        self.defer(update, params![id]).await.map(|()| id)
    }

    async fn notify_of_commands(&mut self) -> Result<()> {
        if self.dialect == Dialect::Postgres {
            self.query(&format!("select 1 from {NOTIFY}"), params!["command"]).await?;
        }
        Ok(())
    }

    async fn insert_command(
        &mut self,
        CommandText { command, target, argument, params, reason }: &CommandText,
        Issuer { name, origin }: &Issuer,
        more: &[(&str, &str)],
    ) -> Result<i64> {
        // A role, or a database, from the first release has only the first four columns. So only those with a value are named.
        let given = [
            ("command", Some(command)),
            ("target", target.as_ref()),
            ("argument", argument.as_ref()),
            ("issued_by", Some(origin)),
            ("params", params.as_ref()),
            ("reason", reason.as_ref()),
            ("given_by", self.may_name_the_giver().await?.then_some(name)),
        ];
        let given = given.into_iter().filter_map(|(column, text)| Some((column, text?.as_str())));
        let (columns, values): (Vec<_>, Vec<_>) = given
            .chain(more.iter().copied())
            .map(|(column, text)| (column, Param::from(text)))
            .unzip();
        let numbers: Vec<_> = (2..).zip(&values).map(|(number, _)| format!("${number}")).collect();
        let insert = format!(
            "insert into lancio_commands (company, {}) values ($1, {}) returning id",
            columns.join(", "),
            numbers.join(", ")
        );
        self.query_one(&insert, values).await?.ok_or(StoreError::Unregistered)?.get("id")
    }

    async fn may_name_the_giver(&mut self) -> Result<bool> {
        let may = "select 1 where has_column_privilege('lancio_commands', 'given_by', 'insert')";
        Ok(schema::is_current(self).await?
            && (self.dialect == Dialect::Sqlite || self.query_one(may, []).await?.is_some()))
    }
}
