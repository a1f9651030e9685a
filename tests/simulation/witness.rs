//! The promises that hold at every instant, judged by the processes that really exist.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{JobKey, OpenRun, PoolUse, RunId, Trigger};
use crate::settings::Settings;
use crate::step::LEAD;
use crate::time::Time;

use super::host::Host;
use super::store::Store;

#[derive(Default)]
pub struct Witness {
    /// Each run that got a process, with its job and the true time.
    pub begun: BTreeMap<RunId, (JobKey, Time)>,
    attempts: BTreeSet<(JobKey, Time, u32)>,
    /// An occurrence that came due on a fast clock stays due on the next host's.
    latest_clock: Time,
}

impl Witness {
    pub fn look(&mut self, hosts: &[&Host], file: &Settings, store: &Store) {
        self.latest_clock = hosts.iter().map(|host| host.clock).fold(self.latest_clock, Time::max);
        let processes = hosts.iter().flat_map(|host| &host.processes);
        let live: Vec<_> = processes.filter(|it| !it.is_unguarded).map(|it| &it.run).collect();
        for host in hosts {
            for process in host.processes.iter().filter(|process| process.began == host.uptime) {
                self.note_beginning(&process.run, store.now);
                assert_has_room(&process.run, &live, file);
                assert_has_places(&process.run, &live, store);
            }
        }
    }

    fn note_beginning(&mut self, run: &OpenRun, now: Time) {
        let OpenRun { id, job, ref attempt, .. } = *run;
        assert!(self.begun.insert(id, (job, now)).is_none(), "{} began twice", words(run));
        assert!(
            attempt.trigger != Trigger::Schedule
                || self.attempts.insert((job, attempt.scheduled, attempt.number)),
            "{} repeats the occurrence of {}",
            words(run),
            attempt.scheduled
        );
        // One that was committed ahead has had a whole tick, even if the clock has gone back.
        assert!(attempt.scheduled <= self.latest_clock + LEAD, "{} began early", words(run));
    }
}

fn assert_has_room(run: &OpenRun, live: &[&OpenRun], file: &Settings) {
    let others = live.iter().filter(|other| other.id != run.id);
    if let Some(twin) = others.clone().find(|other| other.job == run.job) {
        panic!("a job runs twice at once: {} beside {}", words(run), words(twin));
    }
    let beside: Vec<_> =
        others.filter(|other| other.instance == run.instance).map(|other| words(other)).collect();
    assert!(
        file.instances[&run.instance].concurrency.slots().is_none_or(|slots| beside.len() < slots),
        "instance {} exceeds its concurrency: {} beside {}",
        run.instance,
        words(run),
        beside.join(" and ")
    );
}

/// By the sizes with which it was decided. A later run may have had a larger pool.
fn assert_has_places(run: &OpenRun, live: &[&OpenRun], store: &Store) {
    for PoolUse { pool, size, .. } in store.uses[&run.id].iter() {
        let others = live.iter().filter(|other| other.id < run.id).copied().chain([run]);
        let taken: u32 = others
            .filter_map(|it| store.uses[&it.id].iter().find(|it| it.pool == *pool))
            .map(|it| it.places)
            .sum();
        assert!(taken <= *size, "the pool {pool} is exceeded by {}", words(run));
    }
}

pub fn words(run: &OpenRun) -> String {
    format!("run {} of job-{} on {}", run.id, run.job.0, run.host)
}
