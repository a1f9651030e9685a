//! Builds the graph of steps, and checks each job's parameters, inherited ones included.

use std::collections::HashMap;

use super::jobs::DeclaredJob;
use super::problem::Diagnostics;
use crate::model::{Injection, Job, JobCommand, Parameter, find_injection, parameter_variable};
use crate::pipeline::{GraphJob, PipelineGraph};
use crate::schedule::Schedule;

pub(super) fn read(entries: &[DeclaredJob], diagnostics: &Diagnostics) -> PipelineGraph {
    let graph = PipelineGraph::new(entries.iter().map(|entry| &entry.job), &[]);
    for DeclaredJob { job, places } in entries {
        let params = graph.params_of(job);
        if params.is_empty() {
            continue;
        }
        let leader = graph.get(&job.name).and_then(GraphJob::leader);
        for message in clashes(job, params, leader).chain(lacking_defaults(job)) {
            diagnostics.error(places.params.clone(), message);
        }
        for message in params.iter().filter_map(|parameter| injection(job, parameter)) {
            diagnostics.error(places.command.clone(), message);
        }
    }
    graph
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

fn injection(job: &Job, parameter: &Parameter) -> Option<String> {
    let (mark, variable) = (parameter.placeholder(), variable(parameter));
    let injection = match &job.command {
        // `${name}` is the shell's own.
        JobCommand::Shell(text) => {
            text.replace(&format!("${mark}"), "").contains(&mark).then_some(Injection::Script)
        }
        JobCommand::Direct(words) => find_injection(words, &mark),
    };
    injection.map(|injection| match injection {
        Injection::Program => format!("{mark} cannot be the program, since a value must not choose what is executed"),
        Injection::Variable => format!("{mark} cannot be the name of a variable, which could then be PATH"),
        Injection::Script => {
            format!("{mark} cannot go into a shell's text, where it would run as code: write \"${variable}\" there")
        }
    })
}
