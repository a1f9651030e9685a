//! Puts the jobs of all files together, once each table has been read.

use std::sync::Arc;

use super::instances::InstanceSettings;
use super::jobs::{DeclaredJob, DeclaredJobs, JobSpans};
use super::problem::Diagnostics;
use super::routes::RoutingRule;
use super::templates::Templates;
use super::{checks, parent_patterns, pipelines};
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
    parent_patterns::expand_parents(&mut jobs, &mut declared, diagnostics);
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
    checks::warn_of_shared_files(&entries, diagnostics);
    AssembledJobs { entries, templates, graph }
}
