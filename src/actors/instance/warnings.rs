//! What an instance has found in the store that needs a person. Each is said once.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tracing::error;

use crate::actors::node::Node;
use crate::health::RaisedProblem;
use crate::log::counted;
use crate::model::{HeldUp, JobKey, RunId};
use crate::step::{InstanceState, RemoteRun};
use crate::store::InstanceAccess;

/// Nodes disagree for a moment during every reload.
pub(super) const DISAGREEMENT_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct InstanceWarnings {
    out_of_sight: BTreeSet<RunId>,
    silences: Vec<RaisedProblem>,
    unreadable: BTreeMap<JobKey, RaisedProblem>,
    disagreements: Vec<String>,
    problem: Option<RaisedProblem>,
}

impl InstanceWarnings {
    /// After the store has been read. Returns whether the disagreements have changed.
    pub fn update(&mut self, node: &Node, state: &InstanceState) -> bool {
        let known = std::mem::take(&mut self.out_of_sight);
        self.silences.clear();
        for RemoteRun { run, .. } in state.remote_runs.values().filter(|it| it.host_is_silent) {
            self.out_of_sight.insert(run.id);
            // Not at once, or every upgrade and every outage of the database would raise it.
            if node.view().silence.is_host_silent(&run.host) {
                let job = state.lane.job(run.job).name.clone();
                self.silences.push(node.problems.raise_silence(&run.node, vec![job]));
            }
            if !known.contains(&run.id) {
                let (job, node) = (&state.lane.job(run.job).name, &run.node);
                error!(
                    event = "run.out_of_sight",
                    job,
                    run = run.id.0,
                    node,
                    critical = true,
                    lasting = true,
                    "{job} may still be running on {node}, which is silent; it keeps its slot until that host is back, or you give `lancio release {job}`"
                );
            }
        }

        let is_holder = state.access == InstanceAccess::Holder;
        let mut raised = std::mem::take(&mut self.unreadable);
        for ((key, job), problem) in
            state.unreadable.iter().zip(state.unreadable_jobs()).filter(|_| is_holder)
        {
            let raise = || {
                error!(
                    event = "job.unreadable",
                    job,
                    critical = true,
                    lasting = true,
                    "{}",
                    problem.text
                );
                node.problems.raise(problem.holds_up, &problem.text)
            };
            self.unreadable.insert(*key, raised.remove(key).unwrap_or_else(raise));
        }

        let disagreements = if is_holder { &state.disagreements[..] } else { &[] };
        let has_changed = disagreements != self.disagreements;
        if has_changed {
            (self.disagreements, self.problem) = (disagreements.to_vec(), None);
        }
        has_changed
    }

    pub fn raise_disagreement(&mut self, node: &Node) {
        let (jobs, name) = (&self.disagreements, &node.name);
        let Some(job) = jobs.first() else { return };
        let count = counted(jobs.len(), "job");
        let message = format!(
            "the file on {name} disagrees with the store about {count}, such as {job}; that node starts no job on which they disagree"
        );
        error!(event = "config.disagrees", job, critical = true, lasting = true, "{message}");
        self.problem = Some(node.problems.raise(HeldUp::Jobs(jobs.clone()), &message));
    }
}
