//! An instance's lane with the right to store its decisions, as in `actors::instance::desk`.

use std::collections::BTreeMap;
use std::sync::Arc;

use lancio::lane::{Decision, Lane};
use lancio::model::{Ending, LaneState, OpenRun, Outcome, RunId};
use lancio::recovery::{self, Here, Verdict};
use lancio::roster;
use lancio::settings::Settings;
use lancio::store::{Changes, EndedRun, StoredRun, Taken, Tenure};

use crate::daemon::Node;
use crate::host::Host;
use crate::store::Writing;

pub struct Desk {
    pub lane: Lane,
    pub is_held: bool,
    pub open_runs: BTreeMap<RunId, OpenRun>,
    /// Those of the open runs that proved to be over when the store was read.
    found_over: BTreeMap<RunId, Ending>,
    awaits_another_host: bool,
    settings: Arc<Settings>,
    tenure: Tenure,
    stored_lane: LaneState,
}

impl Desk {
    pub fn new(taken: Taken, settings: Arc<Settings>, host: &Host) -> Self {
        let Taken { tenure, is_held, lane: stored_lane, jobs, neighbours, .. } = taken;
        let here = Here { host: &host.name, boot: &host.boot() };
        let (mut open_runs, mut found_over) = (BTreeMap::new(), BTreeMap::new());
        let mut awaits_another_host = false;
        for StoredRun { run, heard, .. } in jobs.iter().filter_map(|job| job.open.as_deref()) {
            let is_ours_to_report = run.host == host.name && heard.ending.is_none();
            if !is_held && !is_ours_to_report {
                continue;
            }
            match recovery::judge(run, heard, here, || host.trace(run.id), host.clock) {
                Verdict::Await { .. } => {
                    awaits_another_host = true;
                    continue;
                }
                Verdict::Over(ending) => drop(found_over.insert(run.id, ending)),
                Verdict::Attend | Verdict::Begin => {}
            }
            open_runs.insert(run.id, run.clone());
        }
        let instance = roster::instance(&settings, tenure.instance);
        let (members, _) = roster::members(&settings, tenure.instance, jobs);
        let mut lane =
            Lane::new(instance, stored_lane.clone(), members, neighbours.parents, host.clock);
        lane.set_slots_lent(neighbours.slots_lent);
        Self {
            lane,
            is_held,
            open_runs,
            found_over,
            awaits_another_host,
            settings,
            tenure,
            stored_lane,
        }
    }

    pub fn is_current(&self, node: &Node, host: &Host, store_may_have_changed: bool) -> bool {
        let id = self.tenure.instance;
        let waits_for_time =
            self.awaits_another_host || (!self.is_held && node.settings.allows(&host.name, id));
        Arc::ptr_eq(&self.settings, &node.settings)
            && node.bulletin[&id].epoch <= self.tenure.epoch
            && !(waits_for_time && store_may_have_changed)
    }

    pub fn is_scheduling(&self, node: &Node, host: &Host) -> bool {
        let id = self.tenure.instance;
        self.is_held
            && !node.is_draining
            && node.settings.allows(&host.name, id)
            && (node.share.contains(&id) || !self.open_runs.is_empty())
    }

    pub fn close(&mut self, mut endings: BTreeMap<RunId, Ending>) -> Vec<EndedRun> {
        endings.append(&mut self.found_over);
        let ended = endings.into_iter().filter_map(|(run, ending)| {
            Some(EndedRun::new(self.open_runs.remove(&run)?, ending, &self.settings.zone))
        });
        let mut ended: Vec<_> = ended.collect();
        ended.sort_by_key(|run| run.ending.ended);
        ended
    }

    /// None if there is nothing to store.
    pub fn decide(&mut self, ended: Vec<EndedRun>, node: &Node, host: &Host) -> Option<Writing> {
        let now = host.clock;
        for EndedRun { run, ending, .. } in &ended {
            self.lane.ended(run.job, ending, now);
        }
        let decision =
            if self.is_scheduling(node, host) { self.lane.decide(now) } else { self.lane.settle() };
        let is_news = !ended.is_empty()
            || decision != Decision::default()
            || *self.lane.state() != self.stored_lane;
        is_news.then(|| Writing {
            tenure: self.tenure,
            lane: self.lane.state().clone(),
            changes: Changes { ended, ..roster::changes(&self.lane, &decision) },
            node: node.id.clone(),
            host: host.name.clone(),
            boot: host.boot(),
            now,
            uptime: host.uptime,
        })
    }

    pub fn stored(&mut self, writing: &Writing, opened: Vec<Option<OpenRun>>, host: &mut Host) {
        let Writing { changes, now, .. } = writing;
        self.stored_lane = writing.lane.clone();
        for ended in changes.ended.iter().filter(|ended| ended.run.host == writing.host) {
            host.archive(ended.run.id, ended.ending.clone());
        }
        for (start, run) in changes.starts.iter().zip(opened) {
            match run {
                Some(run) => drop(self.open_runs.insert(run.id, run)),
                None => {
                    self.lane.ended(start.job, &Ending::new(Outcome::Skipped, *now, *now), *now)
                }
            }
        }
    }
}
