//! Builds the graph of steps, and checks each job's parameters, inherited ones included.

use std::collections::HashMap;

use super::jobs::{DeclaredJob, injection_in};
use super::problem::Diagnostics;
use super::templates::Templates;
use crate::model::{Injection, Job, Parameter, WatchedFile, parameter_variable};
use crate::pipeline::{GraphJob, PipelineGraph};
use crate::schedule::Schedule;

/// The entries include the templates, and so does the graph.
pub(super) fn read(
    entries: &[DeclaredJob],
    templates: &Templates,
    diagnostics: &Diagnostics,
) -> PipelineGraph {
    let graph = PipelineGraph::new(entries.iter().map(|entry| &entry.job), &[]);
    for DeclaredJob { job, places } in entries {
        let (params, step) = (graph.params_of(job), graph.get(&job.name));
        if let Some(step) = step.filter(|_| graph.watch_of(job).is_some()) {
            for message in clashes_with_files(step, params) {
                diagnostics.error(places.schedule.clone(), message);
            }
            if let Some(message) = injection(job, "{file}", WatchedFile::VARIABLE) {
                diagnostics.error(places.command.clone(), message);
            }
        }
        if params.is_empty() {
            continue;
        }
        let lacking = lacking_defaults(job).filter(|_| !templates.jobs.contains_key(&job.name));
        for message in clashes(job, params, step.and_then(GraphJob::leader)).chain(lacking) {
            diagnostics.error(places.params.clone(), message);
        }
        for parameter in params {
            if job.process.env.iter().any(|(name, _)| *name == variable(parameter)) {
                let message = format!(
                    "the parameter `{}` would replace ${}, which `each` or `env` sets",
                    parameter.name,
                    variable(parameter)
                );
                diagnostics.error(places.params.clone(), message);
            }
            if let Some(message) = injection(job, &parameter.placeholder(), &variable(parameter)) {
                diagnostics.error(places.command.clone(), message);
            }
        }
    }
    graph
}

/// For a job whose root has `watch`.
fn clashes_with_files(job: GraphJob, params: &[Parameter]) -> impl Iterator<Item = String> {
    let mut roots = job.parents().map(|(parent, _)| parent.root());
    let other = roots.find(|root| *root != job.root() && root.job().schedule.watch().is_some());
    let clashes = [
        other.map(|other| {
            format!(
                "a step runs for one file, so it cannot come after both {:?} and {:?}",
                job.root().name(),
                other.name()
            )
        }),
        job.job().on_start.then(|| {
            format!("{:?} runs for a file, and `on_start` would give it none", job.name())
        }),
        params
            .iter()
            .any(|it| it.name == WatchedFile::PLACEHOLDER)
            .then(|| "{file} is the watched file, so no parameter can have that name".into()),
    ];
    clashes.into_iter().flatten()
}

fn variable(parameter: &Parameter) -> String {
    parameter_variable(&parameter.name)
}

fn clashes(
    job: &Job,
    params: &[Parameter],
    leader: Option<GraphJob>,
) -> impl Iterator<Item = String> {
    let mut seen = HashMap::new();
    params.iter().filter(|_| !job.params.is_empty()).filter_map(move |parameter| {
        let (name, variable) = (&parameter.name, variable(parameter));
        let other = seen.insert(variable.clone(), name)?;
        Some(match leader.filter(|_| other == name) {
            Some(leader) => format!(
                "{:?} already inherits the parameter `{name}` from {:?} or another parent",
                job.name,
                leader.name()
            ),
            None => format!("the parameters `{other}` and `{name}` would both be ${variable}"),
        })
    })
}

fn lacking_defaults(job: &Job) -> impl Iterator<Item = String> {
    let starts_by_itself = job.schedule != Schedule::Manual || job.on_start;
    let lacking =
        job.params.iter().filter(move |parameter| starts_by_itself && parameter.default.is_none());
    lacking.map(|Parameter { name, .. }| {
        format!("the parameter `{name}` needs a `default`, since {:?} also runs when nobody gives it one", job.name)
    })
}

fn injection(job: &Job, mark: &str, variable: &str) -> Option<String> {
    injection_in(&job.command, mark).map(|injection| match injection {
        Injection::Program => format!("{mark} cannot be the program, since a value must not choose what is executed"),
        Injection::Variable => format!("{mark} cannot be the name of a variable, which could then be PATH"),
        Injection::Script => {
            format!("{mark} cannot go into a shell's text, where it would run as code: write \"${variable}\" there")
        }
    })
}
