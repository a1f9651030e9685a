//! Problems that show only when the jobs are read together. None depends on the clock or the host.

use std::collections::HashMap;
use std::sync::Arc;

use super::instances::InstanceSettings;
use super::jobs::DeclaredJob;
use super::problem::Diagnostics;
use super::routes::RoutingRule;
use super::templates::Templates;
use crate::model::{Database, InstanceId, Job, MissedPolicy};
use crate::schedule::{IntervalSchedule, Schedule, Standby};
use crate::time::{Duration, TICK, Time, Zone};

pub(super) const NEVER_OUTSIDE_STANDBY: &str =
    "can never fire: standby holds at all of its times, and it has missed = \"skip\"";

/// Moves each job to the instance that its route gives, which must exist and let it fire.
pub(super) fn place_jobs(
    entries: &mut [DeclaredJob],
    routes: &[RoutingRule],
    instances: &mut InstanceSettings,
    diagnostics: &Diagnostics,
) {
    let mut can_fire = HashMap::new();
    for DeclaredJob { job, places } in entries {
        let route = routes.iter().find(|route| route.matches(job));
        Arc::make_mut(job).instance = route.map_or(job.instance, |route| route.to);
        let (name, id) = (&job.name, job.instance);
        if id == InstanceId::default() {
            instances.add_implicit();
        }
        let Some(instance) = instances.declared.get(&id) else {
            let (place, how) =
                route.map_or((&places.instance, "is on"), |r| (&r.place, "is routed to"));
            let advice = format!("add an [[instance]] with id = {id}");
            diagnostics.error(
                place.clone(),
                format!("{name:?} {how} instance {id}, which is not declared: {advice}"),
            );
            continue;
        };
        let is_at_risk = job.missed == MissedPolicy::Skip && !instance.standby.is_never();
        let key = || (id, job.schedule.words(&Zone::UTC), job.delay);
        if is_at_risk
            && !*can_fire.entry(key()).or_insert_with(|| can_fire_outside(&instance.standby, job))
        {
            diagnostics.error(places.schedule.clone(), format!("{name:?} {NEVER_OUTSIDE_STANDBY}"));
        }
    }
}

/// False only if standby surely makes the job skip every occurrence.
pub(super) fn can_fire_outside(standby: &Standby, job: &Job) -> bool {
    const MOST_LINES_TRIED: usize = 100_000;
    if job.missed != MissedPolicy::Skip || !job.schedule.is_timed() {
        return true;
    }
    // Any fixed 28 years will do for a calendar; the others have a beginning of their own.
    let from = match &job.schedule {
        Schedule::Every(IntervalSchedule { start: None, .. }) => return !standby.never_ends(),
        Schedule::Every(IntervalSchedule { start: Some(start), zone, .. }) => start.instant(zone),
        Schedule::Once(time) => *time,
        _ => Time::UNIX_EPOCH + Duration::days(20_819),
    };
    let lines = match &job.schedule {
        Schedule::At(it) | Schedule::Cron(it) => it.lines.len(),
        _ => 1,
    };
    let mut after = from - TICK;
    for _ in 0..MOST_LINES_TRIED / lines {
        let next = job.schedule.next(from, after);
        let Some(time) = next.filter(|t| *t - from < Duration::days(28 * 366)) else {
            return false;
        };
        if !standby.holds(time + job.delay) {
            return true;
        }
        let Some(end) = standby.next_change(time + job.delay) else { return false };
        after = end - job.delay - TICK;
    }
    true
}

/// The entries include the templates.
pub(super) fn check_identities(
    entries: &[DeclaredJob],
    templates: &Templates,
    diagnostics: &Diagnostics,
) {
    let mut names = HashMap::with_capacity(entries.len());
    let mut ids = HashMap::new();
    for (index, DeclaredJob { job, places }) in entries.iter().enumerate() {
        if names.insert(job.name.as_str(), index).is_some() {
            diagnostics.error(places.name.clone(), format!("two jobs are named {:?}", job.name));
        }
        if let Some((id, other)) = job.id.and_then(|id| Some((id, ids.insert(id, &job.name)?))) {
            diagnostics.error(places.id.clone(), format!("id {id} already belongs to {other:?}"));
        }
    }
    let mut renamed = HashMap::new();
    for DeclaredJob { job, places } in entries {
        for old in &job.renamed_from {
            let duplicate =
                renamed.insert(old, &job.name).map(|other| format!("and so is {other:?}"));
            let alive = names.contains_key(old.as_str()).then(|| "which is still a job".to_owned());
            if let Some(conflict) = duplicate.or(alive) {
                let message = format!("{:?} is renamed from {old:?}, {conflict}", job.name);
                diagnostics.error(places.name.clone(), message);
            }
        }
    }
    for DeclaredJob { job, places } in entries {
        for template in job.schedule.parents().iter().filter(|it| templates.jobs.contains_key(*it))
        {
            diagnostics.error(
                places.schedule.clone(),
                format!("`after`: {template:?} is a template, which never runs"),
            );
        }
    }
    check_parents(entries, &names, diagnostics);
}

fn check_parents(entries: &[DeclaredJob], names: &HashMap<&str, usize>, diagnostics: &Diagnostics) {
    let parents_of = |entry: &DeclaredJob| -> Vec<usize> {
        let known = entry.job.schedule.parents().iter().filter_map(|parent| {
            let index = names.get(parent.as_str()).copied();
            if index.is_none() {
                let nearest = diagnostics.suggestion(parent, names.keys().copied());
                let message = format!("`after`: there is no job named {parent:?}{nearest}");
                diagnostics.error(entry.places.schedule.clone(), message);
            }
            index
        });
        known.collect()
    };
    for cycle in cycles(entries.iter().map(parents_of).collect()) {
        let names: Vec<_> =
            cycle.iter().chain(&cycle[..1]).map(|&i| entries[i].job.name.as_str()).collect();
        let message = format!("`after` forms a cycle: {}", names.join(" waits for "));
        diagnostics.error(entries[cycle[0]].places.schedule.clone(), message);
    }
}

/// At most one cycle for each search. Without recursion, since a chain may be 100,000 long.
fn cycles(mut edges: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
    let mut found = Vec::new();
    let mut on_path = vec![false; edges.len()];
    for root in 0..edges.len() {
        let mut path = vec![root];
        let mut cycle = None;
        while let Some(&node) = path.last() {
            on_path[node] = true;
            match edges[node].pop() {
                Some(next) if on_path[next] => {
                    cycle.get_or_insert_with(|| {
                        path.iter().copied().skip_while(|n| *n != next).collect()
                    });
                }
                Some(next) => path.push(next),
                None => {
                    on_path[node] = false;
                    path.pop();
                }
            }
        }
        found.extend(cycle);
    }
    found
}

pub(super) fn warn_of_shared_files(entries: &[DeclaredJob], diagnostics: &Diagnostics) {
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

/// Opening the file to look for writers would drop the daemon's locks on it.
pub(super) fn refuse_watching_database(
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
