//! An instance's actor with its process actors. A step is cut wherever the real one awaits, so
//! that anything can happen between its stages.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use crate::model::{Ending, InstanceId, OpenRun, Outcome, RunId};
use crate::settings::Settings;
use crate::store::{Result, StoredInstance};

use crate::simulation::daemon::Node;
use crate::simulation::desk::Desk;
use crate::simulation::host::{Host, Journal};
use crate::simulation::network::Link;
use crate::simulation::store::Writing;

pub struct Actor {
    id: InstanceId,
    stage: Stage,
    /// Each with whether the file had its job when it was taken on.
    attended: BTreeMap<RunId, bool>,
    endings: BTreeMap<RunId, Ending>,
    is_woken: bool,
}

#[derive(Default)]
enum Stage {
    #[default]
    Unread,
    Read(StoredInstance, Arc<Settings>),
    Ready(Desk),
    Decided(Desk, Rc<Writing>),
    Committed(Desk, Rc<Writing>, Vec<Option<OpenRun>>),
    Idle(Desk),
}

impl Actor {
    pub fn new(id: InstanceId) -> Self {
        let (attended, endings) = Default::default();
        Self { id, stage: Stage::Unread, attended, endings, is_woken: false }
    }

    pub fn wake(&mut self) {
        self.is_woken = true;
    }

    pub fn is_about_to_start_a_run(&self) -> bool {
        matches!(&self.stage, Stage::Decided(_, writing) | Stage::Committed(_, writing, _)
            if !writing.changes.starts.is_empty())
    }

    pub fn is_finished(&self, node: &Node) -> bool {
        let is_done = match &self.stage {
            Stage::Idle(desk) => {
                node.is_draining || (!node.share.contains(&self.id) && desk.open_runs.is_empty())
            }
            Stage::Unread => node.is_draining,
            _ => false,
        };
        is_done && self.attended.is_empty()
    }

    pub fn tick(&mut self, node: &Node, host: &mut Host, link: &mut Link) {
        self.follow_journals(host);
        while link.dice.u8(..6) > 0 {
            // A failure leaves the stage unread, and so throws the desk away.
            let stage = std::mem::take(&mut self.stage);
            let Ok(next) = self.advance(stage, node, host, link) else { break };
            self.stage = next;
            if matches!(self.stage, Stage::Idle(_)) {
                break;
            }
        }
    }

    fn advance(
        &mut self,
        stage: Stage,
        node: &Node,
        host: &mut Host,
        link: &mut Link,
    ) -> Result<Stage> {
        let id = self.id;
        Ok(match stage {
            Stage::Idle(desk) => self.stir(desk, node, host, link)?,
            Stage::Unread => {
                let taker = node.id.clone();
                let taken = link.write(move |store| Ok(store.take(id, &taker)))?;
                Stage::Read(taken, node.settings.clone())
            }
            Stage::Read(_, settings) if !Arc::ptr_eq(&settings, &node.settings) => Stage::Unread,
            Stage::Read(taken, settings) => Stage::Ready(Desk::new(taken, settings, host)),
            Stage::Ready(mut desk) if desk.is_held => {
                let ended = desk.close(self.endings.clone());
                match desk.decide(ended, node, host) {
                    Some(writing) => Stage::Decided(desk, Rc::new(writing)),
                    None => self.attend(desk, host),
                }
            }
            Stage::Ready(mut desk) => {
                let ended = desk.close(self.endings.clone());
                if !ended.is_empty() {
                    link.write(move |store| {
                        store.report(id, ended);
                        Ok(())
                    })?;
                }
                self.attend(desk, host)
            }
            Stage::Decided(desk, writing) => {
                let sent = writing.clone();
                Stage::Committed(desk, writing, link.write(move |store| store.record(&sent))?)
            }
            Stage::Committed(mut desk, writing, opened) => {
                desk.stored(&writing, opened, host);
                self.attend(desk, host)
            }
        })
    }

    fn stir(&mut self, mut desk: Desk, node: &Node, host: &Host, link: &mut Link) -> Result<Stage> {
        let is_woken = std::mem::take(&mut self.is_woken);
        let alarm = desk.lane.deadline().filter(|_| desk.is_scheduling(node, host));
        if !is_woken && self.endings.is_empty() && alarm.is_none_or(|at| at > host.clock) {
            return Ok(Stage::Idle(desk));
        }
        if !desk.is_current(node, host, is_woken) {
            return Ok(Stage::Unread);
        }
        let has_parents =
            || node.settings.jobs_on(self.id).any(|job| !job.schedule.parents().is_empty());
        if is_woken && (desk.lane.slots_lent() > 0 || has_parents()) {
            let neighbours = link.read(|store| store.neighbours(self.id))?;
            desk.lane.set_slots_lent(neighbours.slots_lent);
            for (parent, successes) in neighbours.parents {
                desk.lane.parent_succeeded(&parent, successes);
            }
        }
        Ok(Stage::Ready(desk))
    }

    fn attend(&mut self, desk: Desk, host: &mut Host) -> Stage {
        self.endings.retain(|run, _| desk.open_runs.contains_key(run));
        self.attended.retain(|run, _| desk.open_runs.contains_key(run));
        for (id, run) in &desk.open_runs {
            if self.attended.contains_key(id)
                || self.endings.contains_key(id)
                || host.ledger.contains_key(id)
            {
                continue;
            }
            let (run, limits) = (run.clone(), desk.lane.job(run.job).limits);
            self.attended.insert(*id, desk.lane.is_configured(run.job));
            host.journals.entry(*id).or_insert(Journal { run, limits, began: None, ending: None });
        }
        Stage::Idle(desk)
    }

    fn follow_journals(&mut self, host: &mut Host) {
        self.attended.retain(|run, is_configured| {
            let ending = match host.journals.get(run) {
                Some(journal) => journal.ending.clone(),
                None => Some(Ending::new(Outcome::Lost, host.clock, host.clock)),
            };
            match ending {
                Some(ending) => drop(self.endings.insert(*run, ending)),
                None => drop(host.orders.entry(*run).or_insert(*is_configured)),
            }
            !self.endings.contains_key(run)
        });
    }
}
