//! Data-Coupler's schedules, from JSON.

mod record;
mod timing;

use std::collections::HashSet;

use toml_edit::{InlineTable, Table, value};

use super::draft::ConfigDraft;
use super::input::quoted;
use super::names::{distinct, slug};
use super::{ImportCommandTemplate, ImportFile, ImportOptions, ImportedConfig, Result};
use crate::settings::host_zone;
use record::DataCouplerRecord;

const KNOWN_KEYS: [&str; 14] = [
    "Name",
    "Description",
    "ProfileId",
    "IsEnabled",
    "IsActive",
    "ScheduleType",
    "IntervalValue",
    "IntervalUnit",
    "DailyTime",
    "DayOfWeek",
    "DayOfMonth",
    "ScheduledDateTime",
    "NextExecutionTime",
    "LastExecutionTime",
];

/// What runs a profile.
#[derive(Clone, Copy)]
pub enum ProfileRunner<'a> {
    Command(&'a ImportCommandTemplate),
    /// Its name.
    Template(&'a str),
}

/// The jobs get no `id`, since the routes of a file that includes them would move them by it.
pub fn import(
    input: &ImportFile,
    runner: ProfileRunner,
    options: &ImportOptions,
) -> Result<ImportedConfig> {
    // A stored job has its template's zone, and `job put` takes nothing but jobs.
    let is_for_a_file = matches!(runner, ProfileRunner::Command(_));
    let mut draft = ConfigDraft::new(
        "Data-Coupler",
        if is_for_a_file { options } else { &ImportOptions { zone: None, instance: None } },
    );
    let zone = options.zone.clone().map_or_else(host_zone, Ok)?;
    let records = record::records(input)?;
    for (record, name) in records.iter().zip(names(&records)?) {
        let mut job = Table::from_iter([("name", name)]);
        job.extend(description(record)?.map(|text| ("description", text)));
        let profile = record.require("ProfileId")?;
        match runner {
            ProfileRunner::Command(command) => {
                job["command"] = value(
                    command
                        .fill(&[profile.identifier()])
                        .map_err(|cause| profile.place.error(cause))?,
                );
            }
            ProfileRunner::Template(name) => {
                job["template"] = value(name);
                job["params"] = value(InlineTable::from_iter([("profile", profile.identifier())]));
            }
        }
        if !is_enabled(record, &mut draft)? {
            job["enabled"] = value(false);
        }
        timing::write(record, &zone, &mut job, &mut draft)?;
        draft.add_job(record.place, job)?;
    }
    note_other_keys(&records, &mut draft);
    Ok(draft.finish())
}

/// Schedules that share a name get their profile added.
fn names(records: &[DataCouplerRecord]) -> Result<Vec<String>> {
    let wanted = records.iter().map(|record| {
        let name = record.get("Name")?.map(|name| slug(&name.text)).filter(|name| !name.is_empty());
        let profile = slug(record.require("ProfileId")?.identifier());
        Ok((name.unwrap_or_else(|| format!("profile-{profile}")), profile))
    });
    Ok(distinct(&wanted.collect::<Result<Vec<_>>>()?))
}

fn description(record: &DataCouplerRecord) -> Result<Option<String>> {
    let parts = [record.get("Name")?, record.get("Description")?].into_iter().flatten();
    Ok(parts.map(|part| part.text.clone()).reduce(|name, more| format!("{name}: {more}")))
}

fn is_enabled(record: &DataCouplerRecord, draft: &mut ConfigDraft) -> Result<bool> {
    let mut enabled = true;
    for key in ["IsEnabled", "IsActive"] {
        match record.get(key)? {
            Some(field) => enabled &= field.flag()?,
            None => draft.note(record.place, format!("{key} is missing, and taken as true")),
        }
    }
    Ok(enabled)
}

/// Each is named once, where it first has a value.
fn note_other_keys(records: &[DataCouplerRecord], draft: &mut ConfigDraft) {
    let mut noted = HashSet::new();
    for field in records.iter().flat_map(DataCouplerRecord::fields) {
        if !KNOWN_KEYS.iter().any(|key| field.is(key)) && noted.insert(&field.key) {
            draft
                .note(field.place, format!("the field {} is not carried over", quoted(&field.key)));
        }
    }
}
