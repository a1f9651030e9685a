//! An instance's lane with the right to store its decisions, as in `actors::instance::desk`.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::lane::{Decision, Lane};
use crate::lane_io;
use crate::model::{Ending, LaneState, OpenRun, Outcome, RunId};
use crate::recovery::{self, LocalHost, Recovery};
use crate::settings::Settings;
use crate::store::{Changes, EndedRun, Fence, StoredInstance, StoredRun};

use crate::simulation::daemon::Node;
use crate::simulation::host::Host;
use crate::simulation::store::Writing;

pub struct Desk {
    pub lane: Lane,
    pub is_held: bool,
    pub open_runs: BTreeMap<RunId, OpenRun>,
    /// Those of the open runs that proved to be over when the store was read.
    found_over: BTreeMap<RunId, Ending>,
    awaits_another_host: bool,
    settings: Arc<Settings>,
    fence: Fence,
    stored_lane: LaneState,
}

impl Desk {
    pub fn new(taken: StoredInstance, settings: Arc<Settings>, host: &Host) -> Self {
        let StoredInstance { fence, is_held, lane: stored_lane, jobs, neighbours, .. } = taken;
        let here = LocalHost { host: &host.name, boot: &host.boot() };
        let (mut open_runs, mut found_over) = (BTreeMap::new(), BTreeMap::new());
        let mut awaits_another_host = false;
        for StoredRun { run, heard, .. } in jobs.iter().filter_map(|job| job.open.as_deref()) {
            let is_ours_to_report = run.host == host.name && heard.ending.is_none();
            if !is_held && !is_ours_to_report {
                continue;
            }
            match recovery::judge(run, heard, here, || host.trace(run.id), host.clock) {
                Recovery::Await { .. } => {
                    awaits_another_host = true;
                    continue;
                }
                Recovery::Over(ending) => drop(found_over.insert(run.id, ending)),
                Recovery::Attend | Recovery::Begin => {}
            }
            open_runs.insert(run.id, run.clone());
        }
        let instance = lane_io::instance(&settings, fence.instance);
        let (inputs, _) = lane_io::inputs(&settings, fence.instance, jobs);
        let mut lane =
            Lane::new(instance, stored_lane.clone(), inputs, neighbours.parents, host.clock);
        lane.set_slots_lent(neighbours.slots_lent);
        Self {
            lane,
            is_held,
            open_runs,
            found_over,
            awaits_another_host,
            settings,
            fence,
            stored_lane,
        }
    }

    pub fn is_current(&self, node: &Node, host: &Host, store_may_have_changed: bool) -> bool {
        let id = self.fence.instance;
        let waits_for_time =
            self.awaits_another_host || (!self.is_held && node.settings.allows(&host.name, id));
        Arc::ptr_eq(&self.settings, &node.settings)
            && node.control_state[&id].epoch <= self.fence.epoch
            && !(waits_for_time && store_may_have_changed)
    }

    pub fn is_scheduling(&self, node: &Node, host: &Host) -> bool {
        let id = self.fence.instance;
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
            fence: self.fence,
            lane: self.lane.state().clone(),
            changes: Changes { ended, ..lane_io::changes(&self.lane, &decision) },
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
