//! A task's parameters and its parents' outputs, as a run's variables.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{
    Job, OUTPUT_PREFIX, Task, is_value_name, parameter_variable, resolve_params, variable_part,
};
use crate::pipeline::PipelineGraph;

/// The values come from the database, so the file's rules are applied once more.
/// The error says why the run cannot begin.
pub fn task_variables(
    task: &Task,
    job: &Arc<Job>,
    graph: &PipelineGraph,
) -> Result<Vec<(String, String)>, String> {
    if let Some(defect) = &job.defect {
        return Err(defect.clone());
    } else if graph.watch_of(job).is_some() != task.file.is_some() {
        return Err("`watch` was added or removed after it came due".into());
    }
    let (params, _) = resolve_params(job, graph.params_of(job), &task.params)?;
    let mut variables: Vec<_> =
        params.into_iter().map(|(name, value)| (parameter_variable(&name), value)).collect();
    let mut sources = BTreeMap::new();
    for (parent, outputs) in &task.upstream.outputs {
        for (name, value) in outputs.iter().filter(|(name, _)| is_value_name(name)) {
            let variable =
                format!("{OUTPUT_PREFIX}{}_{}", variable_part(parent), variable_part(name));
            if let Some(other) = sources.insert(variable.clone(), parent) {
                return Err(format!(
                    "outputs of {other} and of {parent} would both be ${variable}"
                ));
            }
            variables.push((variable, value.clone()));
        }
    }
    Ok(variables)
}
