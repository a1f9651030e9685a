//! Warnings: what is wrong on this host today, and may be right on another or tomorrow.

use std::collections::HashMap;
use std::path::Path;

use nix::unistd::User;

use super::jobs::Entry;
use super::layers::Layered;
use super::problem::Findings;
use super::source::Place;
use crate::host;
use crate::model::{Database, Job};
use crate::schedule::Schedule;
use crate::time::Time;

/// Returns what makes each job unavailable, by its name, where that is sure before any run.
pub(super) fn warn(entries: &[Entry], now: Time, findings: &Findings) -> HashMap<String, String> {
    let mut lacks = HashMap::new();
    let default_path = std::env::var("PATH").unwrap_or_default();
    // Thousands of jobs tend to share a few programs and users.
    let (mut programs, mut users, mut paths) = (HashMap::new(), HashMap::new(), HashMap::new());

    for Entry { job, places } in entries.iter().filter(|entry| entry.job.enabled) {
        let name = &job.name;
        let mut cannot_run = |place: &Place, lack: String, is_sure: bool| {
            findings.warn(place.clone(), format!("{name:?} cannot run: {lack}"));
            lacks.extend(is_sure.then(|| (name.clone(), lack)));
        };
        if matches!(job.schedule, Schedule::Once(time) if time < now) {
            findings.warn(places.schedule.clone(), format!("the time of {name:?} is past"));
        }
        let (program, search_path) = (job.program(), own_search_path(job).unwrap_or(&default_path));
        let found = programs.entry((program, &job.dir, search_path));
        // Only a run looks up the home folder, and so what lies in it.
        let dir = Some(&*job.dir).filter(|_| !job.starts_at_home());
        let is_at_home = dir.is_none() && program.contains('/') && !program.starts_with('/');
        if !is_at_home && !*found.or_insert_with(|| is_installed(program, &job.dir, search_path)) {
            let has_other_path = job.env_file.is_some() || job.user.is_some();
            let lack = format!("its program {program:?} is missing or not executable");
            cannot_run(&places.command, lack, program.contains('/') || !has_other_path);
        }
        if let Some(user) = &job.user
            && !*users.entry(user).or_insert_with(|| matches!(User::from_name(user), Ok(Some(_))))
        {
            cannot_run(&places.name, format!("there is no user {user:?}"), true);
        }
        let needed = job.requires.iter().chain(&job.env_file).map(AsRef::as_ref).chain(dir);
        for path in
            needed.filter(|path: &&Path| !*paths.entry(*path).or_insert_with(|| path.exists()))
        {
            let is_required = job.requires.iter().any(|required| required == path);
            cannot_run(&places.name, format!("{} does not exist", path.display()), is_required);
        }
    }
    lacks
}

/// The daemon makes the state folder, but no other.
pub(super) fn warn_of_database(layered: &Layered, place: Place, findings: &Findings) {
    if let Database::Sqlite(path) = &layered.database
        && let Some(folder) = path.parent()
        && !folder.exists()
        && !layered.state_dir.starts_with(folder)
    {
        findings.warn(place, format!("the database's folder {} does not exist", folder.display()));
    }
}

fn own_search_path(job: &Job) -> Option<&str> {
    job.env.iter().find(|(name, _)| name == "PATH").map(|(_, value)| value.as_str())
}

fn is_installed(program: &str, dir: &Path, search_path: &str) -> bool {
    host::find_program(program, dir, search_path.as_ref())
        .is_ok_and(|path| host::is_executable(&path))
}
