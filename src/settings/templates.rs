//! `template = true`, and the jobs that are made from one. Only these keys can come from outside the file.

use std::collections::HashMap;
use std::sync::Arc;

use toml::de::DeTable;

use super::definitions::definition_table;
use super::jobs::digest;
use super::jobs::family::FamilyMember;
use super::jobs::schedule::ScheduleReader;
use super::problem::{Diagnostics, suggestion};
use super::routes::RoutingRule;
use super::source::SourceSpan;
use super::table::{TableReader, TomlValue};
use super::values;
use crate::model::{Job, JobDefinition, NamedValues, resolve_params};
use crate::schedule::listing;

const KEYS: [&str; 15] = [
    "template",
    "params",
    "every",
    "start",
    "cooldown",
    "at",
    "cron",
    "once",
    "id",
    "instance",
    "enabled",
    "description",
    "tags",
    "operation",
    "direction",
];

/// What a job from a template needs of the file.
#[derive(Debug, Default)]
pub(super) struct Templates {
    pub jobs: HashMap<String, Arc<Job>>,
    pub routes: Vec<RoutingRule>,
    pub company: String,
}

impl Templates {
    /// On the instance that it asks for, before any route.
    pub fn job(&self, name: &str, definition: &JobDefinition) -> Result<Job, String> {
        if let Some(key) = definition.0.keys().find(|key| !KEYS.contains(&key.as_str())) {
            let allowed: Vec<_> = KEYS[1..].iter().map(|key| format!("`{key}`")).collect();
            return Err(format!(
                "a job from a template cannot set {key:?}, but only {}",
                listing(&allowed)
            ));
        }
        let wanted = definition.template().ok_or("it must name its `template`")?;
        let Some(template) = self.jobs.get(wanted) else {
            let nearest = suggestion(wanted, self.jobs.keys().map(String::as_str));
            return Err(format!("the file has no template named {wanted:?}{nearest}"));
        };
        let (job, errors) = self.fill(template, name, definition);
        if errors.is_empty() { Ok(job) } else { Err(errors.join("; ")) }
    }

    /// The job as far as its keys are right, and what is wrong with the others.
    pub fn fill(
        &self,
        template: &Job,
        name: &str,
        definition: &JobDefinition,
    ) -> (Job, Vec<String>) {
        let digest = digest::with_definition(template.digest, definition);
        let mut job = Job { name: name.to_owned(), digest, ..template.clone() };
        let text = match definition_table(definition) {
            Ok(table) => table.to_string(),
            Err(error) => return (job, vec![error]),
        };
        let (parsed, diagnostics) = (DeTable::parse_recoverable(&text).0, Diagnostics::default());
        let mut table = TableReader::root(parsed.get_ref(), SourceSpan::default(), &diagnostics);
        if let Err(error) = check_word(name) {
            table.header_error(format!("the name {error}"));
        }
        job.id = table.get("id", values::count);
        table.set(&mut job.instance, "instance", values::instance);
        table.set(&mut job.enabled, "enabled", values::flag);
        table.set(&mut job.description, "description", |value| values::text(value).map(Some));
        for (key, field) in [("operation", &mut job.operation), ("direction", &mut job.direction)] {
            table.set(field, key, |value| {
                values::written(value).and_then(|it| check_word(&it).map(|()| Some(it)))
            });
        }
        job.tags = table.list("tags", values::name).unwrap_or(job.tags);

        let mut schedules = ScheduleReader::default();
        match schedules.read(&mut table, &job, &FamilyMember::default()) {
            Some(_) if job.is_step() || job.schedule.watch().is_some() => {
                table.header_error(format!(
                    "its template has `{}`, so it can have no schedule of its own",
                    job.schedule.kind()
                ));
            }
            schedule => job.schedule = schedule.unwrap_or(job.schedule),
        }
        schedules.complete(&table, &mut job, &self.company);

        let given: NamedValues =
            table.table("params").into_iter().flat_map(|it| it.pairs(parameter)).collect();
        job.subject = Some(digest::of_subject(definition.template(), &given));
        match resolve_params(&job, &job.params, &given) {
            Ok((mut values, _)) => {
                job.params.iter_mut().for_each(|it| it.default = values.remove(&it.name))
            }
            Err(error) => table.error("params", error),
        }
        (job, diagnostics.messages())
    }
}

fn parameter(name: &str, value: &TomlValue) -> Result<(String, String), String> {
    let value = values::parameter_value(value)
        .map_err(|error| format!("the parameter {name:?}: {error}"))?;
    Ok((name.to_owned(), value))
}

/// Such text reaches a command as a variable, and nothing in the file has vouched for it.
fn check_word(text: &str) -> Result<(), String> {
    let is_word = (1..=200).contains(&text.len())
        && !text.starts_with('-')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    is_word.then_some(()).ok_or_else(|| {
        format!(
            "{text:?} must be 1 to 200 ASCII letters, digits, `_`, `.` and `-`, and not begin with `-`"
        )
    })
}
