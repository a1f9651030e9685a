//! Puts the jobs of all files together, once each table has been read.

use std::collections::HashMap;
use std::sync::Arc;

use super::instances::InstanceSettings;
use super::jobs::{DeclaredJob, DeclaredJobs, JobSpans};
use super::problem::Diagnostics;
use super::routes::RoutingRule;
use super::templates::Templates;
use super::{checks, families, pipelines};
use crate::model::Database;
use crate::pipeline::PipelineGraph;

pub(super) struct AssembledJobs {
    /// In the order of the files, the templates among them.
    pub entries: Vec<DeclaredJob>,
    pub templates: Templates,
    /// Without the templates.
    pub graph: PipelineGraph,
}

pub(super) fn assemble(
    DeclaredJobs { mut jobs, templates: mut declared, from_templates, .. }: DeclaredJobs,
    (company, routes): (&str, Vec<RoutingRule>),
    instances: &mut InstanceSettings,
    diagnostics: &Diagnostics,
) -> AssembledJobs {
    let by_name =
        |all: &[DeclaredJob]| all.iter().map(|it| (it.job.name.clone(), it.job.clone())).collect();
    let mut templates = Templates { jobs: by_name(&declared), routes, company: company.to_owned() };
    for (name, definition, place) in from_templates {
        match templates.job(&name, &definition) {
            Ok(job) => {
                jobs.push(DeclaredJob { job: Arc::new(job), places: JobSpans::all_at(&place) })
            }
            Err(error) => diagnostics.error(place, format!("{name}: {error}")),
        }
    }
    families::expand_parents(&mut jobs, &mut declared, diagnostics);
    templates.jobs = by_name(&declared);
    let mut entries = jobs;
    entries.append(&mut declared);
    entries.sort_by_key(|entry| (entry.places.name.file, entry.places.name.span.start));

    checks::place_jobs(&mut entries, &templates.routes, instances, diagnostics);
    checks::check_identities(&entries, &templates, diagnostics);
    let mut graph = pipelines::read(&entries, &templates, diagnostics);
    if !templates.jobs.is_empty() {
        let jobs = entries
            .iter()
            .map(|entry| &entry.job)
            .filter(|job| !templates.jobs.contains_key(&job.name));
        graph = PipelineGraph::new(jobs, &[]);
    }
    warn_of_shared_files(&entries, diagnostics);
    AssembledJobs { entries, templates, graph }
}

fn warn_of_shared_files(entries: &[DeclaredJob], diagnostics: &Diagnostics) {
    let mut watchers = HashMap::new();
    for DeclaredJob { job, places } in entries {
        let Some(rule) = job.schedule.watch() else { continue };
        let moves = rule.move_to.is_some() || rule.move_failed_to.is_some();
        let other = watchers.insert((&rule.folder, &rule.parts), (&job.name, moves));
        if let Some((other, _)) = other.filter(|(_, it_moves)| moves || *it_moves) {
            let message = format!(
                "{other:?} watches these files too, and one job may move a file before the other has run: use `after`"
            );
            diagnostics.warn(places.schedule.clone(), message);
        }
    }
}

/// Opening it to look for writers would drop the daemon's locks on it.
pub(super) fn refuse_watching(
    database: &Database,
    entries: &[DeclaredJob],
    diagnostics: &Diagnostics,
) {
    let Database::Sqlite(file) = database else { return };
    let files = ["", "-wal", "-shm"].map(|ending| format!("{}{ending}", file.display()));
    for DeclaredJob { job, places } in entries {
        if job
            .schedule
            .watch()
            .is_some_and(|rule| files.iter().any(|file| rule.matches(file.as_ref())))
        {
            diagnostics.error(places.schedule.clone(), "`watch` matches lancio's own database");
        }
    }
}
