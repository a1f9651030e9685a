//! Which commands a token may give, and what a narrowed one is told of them and of runs.

use super::HttpError;
use crate::model::{
    CommandState, Grant, Instruction, Job, JobDefinition, Outcome, Role, SkipReason,
};
use crate::pipeline::GraphJob;
use crate::report::audit::AuditEntry;
use crate::report::history::awaited_run;
use crate::settings::Settings;
use crate::store::{AuditRow, RunRow};

/// A token's grant, with the jobs as they are.
#[derive(Clone, Copy)]
pub(super) struct Permission<'a> {
    pub grant: &'a Grant,
    pub settings: &'a Settings,
}

impl Permission<'_> {
    pub fn covers(self, name: &str) -> bool {
        self.grant.covers_name(name)
            || self.settings.jobs.iter().any(|job| job.name == name && self.grant.covers(job))
    }

    /// What is said of a step often names the others.
    pub fn covers_pipeline_of(self, name: &str) -> bool {
        let is_covered =
            |job: GraphJob| job.pipeline().into_iter().all(|it| self.grant.covers(it.job()));
        !self.grant.is_narrowed()
            || (self.covers(name) && self.settings.pipelines.get(name).is_none_or(is_covered))
    }

    pub fn require_role(self, least: Role) -> Result<(), HttpError> {
        let cause = match self.grant.role {
            role if role >= least => return Ok(()),
            Role::Viewer => "a viewer's token changes nothing",
            _ => "that takes an admin's token; an operator triggers, cancels, pauses and resumes",
        };
        Err(HttpError::forbidden(cause))
    }

    /// A job that does not exist is refused as one of somebody else's is.
    pub fn require(self, instruction: &Instruction) -> Result<(), HttpError> {
        self.require_role(instruction.least_role())?;
        let is_allowed = match instruction {
            _ if !self.grant.is_narrowed() => true,
            Instruction::Job(name, _) | Instruction::Define(name, None) => self.covers(name),
            Instruction::Define(name, Some(definition)) => {
                self.covers(name) && self.may_put(name, definition)
            }
            Instruction::CancelBackfill(name) => self.covers_pipeline_of(name),
            Instruction::Backfill(order) => order.jobs.iter().all(|it| self.covers_pipeline_of(it)),
            _ => return Err(HttpError::not_for_the_site()),
        };
        is_allowed.then_some(()).ok_or_else(|| {
            HttpError::forbidden(
                "this token is not for that job, or not for all that the command concerns",
            )
        })
    }

    /// An `id` is the whole site's, and a refusal would tell whose it is.
    fn may_put(self, name: &str, definition: &JobDefinition) -> bool {
        let stored = self.settings.definitions.jobs.get(name);
        let template = definition.template();
        let may_use = template.is_some() && template == stored.and_then(JobDefinition::template)
            || template
                .and_then(|it| self.settings.template(it))
                .is_some_and(|it| self.grant.covers(it));
        may_use && definition.0.get("id") == stored.and_then(|it| it.0.get("id"))
    }

    /// None if it is about anything that the token does not cover.
    pub fn audit_entry(self, mut row: AuditRow) -> Option<AuditEntry> {
        if self.grant.is_narrowed() {
            let jobs = match row.text.parse().ok()? {
                Instruction::Define(_, Some(_)) if row.state == CommandState::Refused => {
                    return None;
                }
                Instruction::Job(name, _)
                | Instruction::Define(name, _)
                | Instruction::CancelBackfill(name) => vec![name],
                Instruction::Backfill(order) => order.jobs,
                _ => return None,
            };
            jobs.iter().all(|name| self.covers(name)).then_some(())?;
            // The refusal of a name that no job has suggests one that some job has.
            let is_own = |name: &String| {
                self.covers_pipeline_of(name)
                    && (row.state == CommandState::Done
                        || self.settings.jobs.iter().any(|it| it.name == *name))
            };
            if !jobs.iter().all(is_own) {
                row.answer = row.answer.map(|_| format!("the command is {}", row.state));
            }
        }
        Some(AuditEntry::new(row, &self.settings.zone))
    }

    /// The words for a job's schedule, unless they name a job that the token does not cover.
    pub fn schedule(self, job: &Job, words: String) -> String {
        let is_open = job.schedule.parents().iter().all(|name| self.covers(name));
        if is_open { words } else { "after other jobs".into() }
    }

    /// For a run of a job that it covers.
    pub fn run(self, mut run: RunRow) -> RunRow {
        let awaited = run.waited_for.as_deref().and_then(awaited_run);
        if awaited.is_some_and(|(_, job)| !self.covers(job)) {
            run.waited_for = Some("another job".into());
        }
        let names_a_parent = |reason: &String| reason.parse::<SkipReason>().is_err();
        if run.outcome == Outcome::Skipped
            && run.reason.as_ref().is_some_and(names_a_parent)
            && !self.covers_pipeline_of(&run.job)
        {
            run.reason = Some(SkipReason::Parent.to_string());
        }
        run
    }
}
