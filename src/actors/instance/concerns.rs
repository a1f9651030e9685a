//! What an instance has found in the store that needs a person. Each is said once.

use std::collections::BTreeSet;
use std::time::Duration;

use actix::prelude::*;
use tracing::error;

use super::InstanceActor;
use super::desk::Desk;
use crate::actors::cluster::raise_silence;
use crate::actors::troubles::Raised;
use crate::model::{HeldUp, RunId};
use crate::report::counted;

/// Nodes disagree for a moment during every reload.
const DISAGREEMENT_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Concerns {
    out_of_sight: BTreeSet<RunId>,
    silences: Vec<Raised>,
    disagreements: Vec<String>,
    timer: Option<SpawnHandle>,
    trouble: Option<Raised>,
}

impl InstanceActor {
    /// After the store has been read.
    pub(super) fn raise_concerns(&mut self, desk: &Desk, ctx: &mut Context<Self>) {
        let instance = self.id.number();
        let known = std::mem::take(&mut self.concerns.out_of_sight);
        self.concerns.silences.clear();
        for (run, _) in desk.awaited.iter().filter(|(_, host_is_silent)| *host_is_silent) {
            self.concerns.out_of_sight.insert(run.id);
            // Not at once, or every upgrade and every outage of the database would raise it.
            if self.node.cluster.vigil.borrow().confirms_silence(&run.host) {
                let job = desk.lane.job(run.job).name.clone();
                self.concerns.silences.push(raise_silence(&self.node, &run.node, vec![job]));
            }
            if !known.contains(&run.id) {
                let (job, node) = (&desk.lane.job(run.job).name, &run.node);
                error!(
                    event = "run.out_of_sight",
                    instance,
                    job,
                    run = run.id.0,
                    node,
                    critical = true,
                    lasting = true,
                    "{job} may still be running on {node}, which is silent; it keeps its slot until that host reports, or `lancio release`"
                );
            }
        }

        let disagreements = if desk.is_held { &desk.disagreements[..] } else { &[] };
        if disagreements != self.concerns.disagreements {
            (self.concerns.disagreements, self.concerns.trouble) = (disagreements.to_vec(), None);
            let timer = ctx.run_later(DISAGREEMENT_PATIENCE, |this, _| this.raise_disagreement());
            self.concerns.timer.replace(timer).map(|earlier| ctx.cancel_future(earlier));
        }
    }

    fn raise_disagreement(&mut self) {
        let (jobs, node) = (&self.concerns.disagreements, &self.node.name);
        let Some(job) = jobs.first() else { return };
        let count = counted(jobs.len(), "job");
        let message = format!(
            "the file on {node} disagrees with the store about {count}, such as {job}, which it will not start"
        );
        error!(
            event = "config.disagrees",
            instance = self.id.number(),
            job,
            critical = true,
            lasting = true,
            "{message}"
        );
        self.concerns.trouble =
            Some(self.node.troubles.raise(HeldUp::Jobs(jobs.clone()), &message));
    }
}
