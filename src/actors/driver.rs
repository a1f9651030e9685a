//! The I/O around an instance's pure step: reads the store, writes to it, and carries out the effects.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::announce;
use super::messages::{InstanceMessage, StatsMessage};
use super::node::Node;
use crate::host;
use crate::keeper::ledger::{self, LedgerPosition};
use crate::model::{InstanceEvent, InstanceId, OpenRun, PastRun, RunId};
use crate::reconcile::gather_evidence;
use crate::recovery::{LocalEvidence, LocalHost};
use crate::settings::Settings;
use crate::step::{
    InstanceState, LoadContext, RereadScope, RoutedCommand, StepContext, StepEffects, StepInput,
    StepWrite,
};
use crate::store::{Commit, InstanceAccess, OpenedRuns, Result, StoreError, TakeRequest};

/// For so long, a decision that meets a lock is sent again as it is. After that it is made anew.
const RESEND_DECISION_FOR: Duration = Duration::from_secs(5);

pub(super) struct InstanceDriver {
    pub state: InstanceState,
    /// The runs found in the store that may have begun. None may get a new journal, which would
    /// begin it again, whatever has become of the state folder since.
    pub may_have_begun: BTreeSet<RunId>,
    /// What the steps have left for the instance's actor, until it takes that.
    pub outcome: StepOutcome,
    settings: Arc<Settings>,
}

#[derive(Default)]
pub(super) struct StepOutcome {
    /// The runs that were opened, or found open on reading the store.
    pub opened: Vec<RunId>,
    /// The ledger's end from before any of them was opened.
    pub ledger_position: LedgerPosition,
    /// This host's runs whose journals can go to the ledger.
    pub closed: Vec<PastRun>,
    pub has_read_the_store: bool,
    pub has_answered: bool,
    pub needs_another_step: bool,
}

impl InstanceDriver {
    /// The `known` runs are not lost, whatever the state folder has forgotten: each has yet to get
    /// its journal, or its end is on the way to the store.
    pub async fn take(
        node: &Node,
        id: InstanceId,
        only_to_borrow: bool,
        known: &BTreeSet<RunId>,
    ) -> Result<Box<Self>> {
        let (settings, silence) = (node.settings(), node.view().silence.clone());
        let request = TakeRequest {
            instance: id,
            only_to_borrow,
            is_silent: &|other| silence.is_node_silent(other),
            highest_run: node.folder.noted_run(),
            known_commits: node.folder.announced(id),
        };
        let stored =
            node.note_write(node.store.take(&request, &node.identity(), host::now()).await)?;
        if !Arc::ptr_eq(&settings, &node.settings()) {
            return Err(StoreError::Superseded);
        }
        let here = LocalHost { host: &node.host, boot: &node.boot };
        let may_be_going =
            |run: &OpenRun| !only_to_borrow && run.boot == here.boot && !known.contains(&run.id);
        let evidence =
            gather_evidence(&node.folder, here.host, &settings, &stored.jobs, may_be_going);
        if !only_to_borrow {
            let open = stored.jobs.iter().filter_map(|job| job.open.as_ref());
            for open in open.filter(|open| open.waiting.is_some() && open.run.host == node.host) {
                node.waits.note_stored(open.run.id, open.waiting.clone());
            }
        }
        node.mailboxes.stats.send(StatsMessage::HeapChurn(stored.jobs.len()));
        let context = LoadContext {
            settings: &settings,
            here,
            evidence: &|run| match &evidence[&run.id] {
                LocalEvidence::Forgotten if known.contains(&run.id) => LocalEvidence::None,
                found => found.clone(),
            },
            is_silent: &|host| silence.is_host_silent(host),
            announced: node.folder.announced(id),
            now: host::now(),
        };
        let (state, effects) = InstanceState::load(stored, &context);
        let outcome = StepOutcome { has_read_the_store: true, ..StepOutcome::default() };
        let found = evidence.into_iter().filter(|(_, found)| *found != LocalEvidence::None);
        let may_have_begun = found.map(|(run, _)| run).collect();
        let mut driver = Box::new(Self { state, may_have_begun, outcome, settings });
        driver.carry_out(node, effects);
        driver.archive(node);
        Ok(driver)
    }

    /// Reads again whatever may have changed since the last step.
    pub async fn refresh(
        mut self: Box<Self>,
        node: &Node,
        input: &StepInput,
        known: &BTreeSet<RunId>,
    ) -> Result<Box<Self>> {
        let (id, reread) = (self.state.id(), self.state.must_reread(input, &self.context(node)));
        if reread == RereadScope::Everything || !Arc::ptr_eq(&self.settings, &node.settings()) {
            drop(self);
            return Self::take(node, id, false, known).await;
        } else if reread == RereadScope::SlotsLent {
            let slots = node.store.slots_lent(id).await;
            self.state.lane.set_slots_lent(slots.inspect_err(|error| node.note_failure(error))?);
        }
        Ok(self)
    }

    pub async fn step(
        &mut self,
        node: &Node,
        mut input: StepInput,
        has_daemon: bool,
    ) -> Result<()> {
        self.consult(node, &mut input).await.inspect_err(|error| node.note_failure(error))?;
        match self.state.step(input, &StepContext { has_daemon, ..self.context(node) }) {
            None => {}
            Some(StepWrite::Report(ended)) => {
                node.note_write(node.store.leave_endings(self.state.id(), &ended).await)?;
                node.wake_other_nodes();
                for run in &ended {
                    announce::reported(&self.state.lane, run);
                }
            }
            Some(StepWrite::Commit(commit)) => {
                if !self.outcome.has_read_the_store && !commit.changes.starts.is_empty() {
                    self.outcome.ledger_position =
                        LedgerPosition::now(&node.folder, node.folder.noted_run());
                }
                let opened = store_commit(node, &commit).await?;
                if let Some(highest) = opened.values().max() {
                    node.folder.note_run(*highest);
                }
                self.outcome.has_answered = commit.answers().next().is_some();
                let effects = self.state.committed(&commit, &opened, &node.identity());
                self.carry_out(node, effects);
                announce::examined(node, &self.state.lane, &commit.changes.states);
            }
        }
        Ok(())
    }

    /// Reads what the step must know besides its own state.
    async fn consult(&mut self, node: &Node, input: &mut StepInput) -> Result<()> {
        let (context, is_here) = (self.context(node), |id| node.view().instances.contains_key(&id));
        input.files.retain(|job, _| self.state.lane.has(*job));
        for (&job, offer) in &mut input.files {
            let handled = node
                .store
                .handled_files(job, &self.state.lane.unrequested_files(job, &offer.ready))
                .await?;
            offer.ready.retain(|file| !handled.contains_key(file));
        }
        self.state.consult(&node.store, input, &context, is_here).await?;
        for command in &mut input.commands {
            self.refuse_if_file_has_gone(node, command).await?;
        }
        if self.state.needs_pool_usage(&context) {
            self.state.lane.set_pool_usage(node.store.pool_usage(context.now).await?.into());
        }
        Ok(())
    }

    async fn refuse_if_file_has_gone(
        &self,
        node: &Node,
        command: &mut RoutedCommand,
    ) -> Result<()> {
        let graph = &self.settings.pipelines;
        let of_root = |(job, file)| Some((graph.get(job)?.root(), file));
        let Some((root, file)) = command.file().and_then(of_root) else { return Ok(()) };
        if let Some(key) = node.store.job_key(root.name()).await?
            && !node.store.handled_files(key, std::slice::from_ref(file)).await?.contains_key(file)
        {
            let cause = format!(
                "{} has been moved away or replaced, or still waits for its run; a file that is put back runs again",
                file.name
            );
            command.refuse_trigger(cause);
        }
        Ok(())
    }

    pub fn context<'a>(&self, node: &'a Node) -> StepContext<'a> {
        let id = self.state.id();
        StepContext {
            now: host::now(),
            uptime: host::uptime(),
            // A container's first process begins with a start of the container, which is its boot.
            boot: if host::is_init() { &node.id } else { &node.boot },
            in_cluster: node.in_cluster(),
            may_start: node.may_start(id),
            may_hold: node.may_hold(id),
            has_share: node.has_share(id),
            has_daemon: true,
            epoch: node.instance_control(id).map_or(0, |control| control.epoch),
        }
    }

    pub fn is_holder(&self) -> bool {
        self.state.access == InstanceAccess::Holder
    }

    /// Moves closed runs to the ledger. It is apart from the other effects, so that it delays no start.
    pub fn archive(&mut self, node: &Node) {
        self.outcome.closed.drain(..).for_each(|past| ledger::archive(&node.folder, &past));
    }

    fn carry_out(&mut self, node: &Node, effects: StepEffects) {
        let StepEffects { events, commit, opened, messages, not_repeated } = effects;
        for (to, message) in messages {
            if !node.tell_instance(to, InstanceMessage::Sibling(message)) || !node.has_share(to) {
                node.wake_other_nodes();
            }
        }
        let (lane, mut output_bytes) = (&self.state.lane, 0);
        for event in events {
            announce::event(node, lane, &event);
            if let InstanceEvent::RunEnded(end) = event
                && end.run.host == node.host
                && !end.is_given_up
            {
                output_bytes += end.ending.output_bytes;
                self.outcome.closed.push(PastRun {
                    run: end.run,
                    job: end.job,
                    ending: Some(end.ending),
                });
            }
        }
        if let Some(number) = commit {
            node.folder.note_announced(self.state.id(), number);
        }
        if !self.outcome.closed.is_empty() {
            node.mailboxes.stats.send(StatsMessage::HeapChurn(self.outcome.closed.len()));
        }
        if output_bytes > 0 {
            node.mailboxes.stats.send(StatsMessage::OutputKept(output_bytes));
        }
        for (job, attempt) in &not_repeated {
            announce::not_repeated(node, job, attempt);
        }
        self.outcome.needs_another_step = !not_repeated.is_empty();
        self.outcome.opened.extend(opened);
    }
}

async fn store_commit(node: &Node, commit: &Arc<Commit>) -> Result<OpenedRuns> {
    let (identity, began) = (node.identity(), Instant::now());
    // A timeout counts from the decision, and the wait must not use it up.
    let has_timeout = commit.changes.starts.iter().any(|start| start.limits.timeout.is_some());
    loop {
        match node.note_write(
            node.store.commit(commit.clone(), &identity, || node.folder.noted_run()).await,
        ) {
            Err(StoreError::Busy(_)) if began.elapsed() < RESEND_DECISION_FOR && !has_timeout => {}
            result => return result,
        }
    }
}
