//! `after = "close-*"`: a pattern stands for each job of the file that it matches.

use std::collections::BTreeSet;
use std::sync::Arc;

use glob::Pattern;

use super::jobs::DeclaredJob;
use super::problem::Diagnostics;
use crate::schedule::Schedule;

const WILDCARDS: [char; 3] = ['*', '?', '['];
/// Every job might have a pattern that is tried against every name.
const MOST_COMPARISONS: usize = 5_000_000;

/// A name that a job has is not a valid pattern. No step matches itself, and nothing matches a template.
pub(super) fn expand_parents(
    jobs: &mut [DeclaredJob],
    templates: &mut [DeclaredJob],
    diagnostics: &Diagnostics,
) {
    let has_wildcards =
        |entry: &DeclaredJob| entry.job.schedule.parents().iter().any(|it| it.contains(WILDCARDS));
    if !jobs.iter().chain(&*templates).any(has_wildcards) {
        return;
    }
    let names: BTreeSet<_> = jobs.iter().map(|entry| entry.job.name.clone()).collect();
    let mut comparisons = 0;
    for DeclaredJob { job, places } in
        jobs.iter_mut().chain(templates).filter(|it| has_wildcards(it))
    {
        let mut parents = Vec::new();
        for written in job.schedule.parents() {
            match matches(written, &job.name, &names, &mut comparisons) {
                Ok(found) => parents.extend(found),
                Err(error) => {
                    diagnostics.error(places.schedule.clone(), format!("`after`: {error}"))
                }
            }
            if comparisons > MOST_COMPARISONS {
                let error =
                    "the patterns in `after` can be tried against five million names at most";
                return diagnostics.error(places.schedule.clone(), error);
            }
        }
        let mut seen = BTreeSet::new();
        parents.retain(|parent| seen.insert(*parent));
        let parents: Vec<_> = parents.into_iter().map(str::to_owned).collect();
        Arc::make_mut(job).schedule =
            if parents.is_empty() { Schedule::Manual } else { Schedule::After(parents) };
    }
}

fn matches<'a>(
    written: &'a str,
    own: &str,
    names: &'a BTreeSet<String>,
    comparisons: &mut usize,
) -> Result<Vec<&'a str>, String> {
    let Some((beginning, _)) = written.split_once(WILDCARDS).filter(|_| !names.contains(written))
    else {
        return Ok(vec![written]);
    };
    let pattern = Pattern::new(written)
        .map_err(|error| format!("{written:?} is not a valid pattern: {}", error.msg))?;
    let near = names.range(beginning.to_owned()..).take_while(|name| name.starts_with(beginning));
    let found =
        near.inspect(|_| *comparisons += 1).filter(|name| *name != own && pattern.matches(name));
    let found: Vec<_> = found.map(String::as_str).collect();
    Some(found)
        .filter(|found| !found.is_empty())
        .ok_or_else(|| format!("no job of the file matches {written:?}"))
}
