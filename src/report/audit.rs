//! Who gave which command, and what came of it.

use schemars::JsonSchema;
use serde::Serialize;

use super::LocalTime;
use crate::model::{CommandState, CommandText};
use crate::store::AuditRow;
use crate::time::Zone;

#[derive(Serialize, JsonSchema)]
pub struct AuditEntry {
    pub id: i64,
    pub at: Option<LocalTime>,
    /// The token, the PostgreSQL role or the caller. None for a client of SQLite.
    pub by: Option<String>,
    /// What the giver has claimed.
    pub issued_by: Option<String>,
    pub command: String,
    pub target: Option<String>,
    pub argument: Option<String>,
    /// A JSON object, as it was given.
    pub params: Option<String>,
    pub reason: Option<String>,
    pub state: CommandState,
    pub answer: Option<String>,
}

impl AuditEntry {
    pub fn new(
        AuditRow { id, at, text, given_by, issued_by, state, answer }: AuditRow,
        zone: &Zone,
    ) -> Self {
        let CommandText { command, target, argument, params, reason } = text;
        let at = at.map(|time| LocalTime::new(zone, time));
        Self {
            id,
            at,
            by: given_by,
            issued_by,
            command,
            target,
            argument,
            params,
            reason,
            state,
            answer,
        }
    }

    /// A claim stands in brackets.
    pub fn giver(&self) -> String {
        let name = self.by.as_deref().unwrap_or("unknown");
        match self.issued_by.as_ref().filter(|claim| *claim != name) {
            Some(claim) => format!("{name} ({claim})"),
            None => name.into(),
        }
    }

    /// "trigger export now {…}"
    pub fn words(&self) -> String {
        let parts = [
            Some(&self.command),
            self.target.as_ref(),
            self.argument.as_ref(),
            self.params.as_ref(),
        ];
        parts.into_iter().flatten().map(|part| part.trim()).collect::<Vec<_>>().join(" ")
    }
}
