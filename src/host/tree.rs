//! Finds the processes that descend from another.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::ProcStat;

/// On a busy host, every listing has something new.
const MOST_LISTINGS: usize = 20;

/// Fails if a list of processes would lack some, as when no descriptor is free.
pub fn check_listing() -> std::io::Result<()> {
    let _folder = fs::read_dir("/proc")?;
    ProcStat::own().map(drop)
}

/// The live processes below this one, parents first. To lose none, it must be a subreaper.
pub fn descendants() -> Vec<ProcStat> {
    let Ok(own) = ProcStat::own() else { return Vec::new() };
    // Not every kernel lists a process's children.
    if !Path::new("/proc/thread-self/children").exists() {
        return with_descendants(|stat| stat.parent == own.number);
    }
    walk(children(&own, &own), |parent| children(parent, &own))
}

/// Looks at every process of the host. Returns the live ones that are chosen, and those below them.
pub fn with_descendants(is_chosen: impl Fn(&ProcStat) -> bool) -> Vec<ProcStat> {
    let (mut seen, mut chosen) = (HashSet::new(), Vec::new());
    let mut by_parent = HashMap::<_, Vec<_>>::new();
    // One that forks and exits slips past a single listing, but not past one with nothing new in it.
    for _ in 0..MOST_LISTINGS {
        let known = seen.len();
        for stat in ProcStat::numbers()
            .filter(|it| seen.insert(*it))
            .filter_map(|it| ProcStat::read(it).ok())
        {
            if is_chosen(&stat) {
                chosen.push(stat);
            } else {
                by_parent.entry(stat.parent).or_default().push(stat);
            }
        }
        if seen.len() == known {
            break;
        }
    }
    walk(chosen, |parent| by_parent.remove(&parent.number).unwrap_or_default())
}

fn walk(
    mut found: Vec<ProcStat>,
    mut children: impl FnMut(&ProcStat) -> Vec<ProcStat>,
) -> Vec<ProcStat> {
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children(parent));
        next += 1;
    }
    found.retain(|stat| !stat.is_dead());
    found
}

fn children(parent: &ProcStat, subreaper: &ProcStat) -> Vec<ProcStat> {
    let threads = fs::read_dir(parent.path("task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    let list: String = lists.collect();
    let listed = list.split(' ').filter_map(|number| ProcStat::read(number.parse().ok()?).ok());
    // A number may have gone to a stranger since it was listed.
    listed.filter(|child| [parent.number, subreaper.number].contains(&child.parent)).collect()
}

/// A number that a process hands down to all that descend from it, whatever their parent, session,
/// user or environment. It is the soft limit on file locks, which Linux shows and does not enforce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProcessTag(u64);

impl ProcessTag {
    /// So large that no limit which a person sets is taken for one.
    pub fn new(bits: u64) -> Self {
        Self(bits >> 2 | 1 << 61)
    }

    pub fn of(process: &ProcStat) -> Option<Self> {
        let limits = fs::read_to_string(process.path("limits")).ok()?;
        let values = limits.lines().find_map(|line| line.strip_prefix("Max file locks"))?;
        values.split_whitespace().next()?.parse().ok().map(Self)
    }

    /// Tags this process, unless it has a hard limit on file locks.
    pub fn apply(self) {
        let limit = Rlimit { current: Some(self.0), ..getrlimit(Resource::Locks) };
        let _ = setrlimit(Resource::Locks, limit);
    }
}
