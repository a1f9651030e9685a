//! Copies a run's lines into the log, for `[log] output = true`.
//!
//! It reads the output on disk, and only while the log has room. So no output can grow the
//! daemon or crowd out an event. What it cannot copy is counted in `log.dropped`.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use tracing::{info, warn};

use crate::actors::node::Node;
use crate::keeper::{Journal, JournalRecord, StoredOutput};
use crate::model::{InstanceId, OpenRun, RunId};

const POLL: Duration = Duration::from_millis(100);
/// Small, since nothing else on the daemon's thread runs meanwhile.
const CHUNK_BYTES: u64 = 4 << 10;
const LONGEST_LINE: usize = 4 << 10;
/// How long a stalled log is waited for once the run is over, and any log when the daemon exits.
const PATIENCE: Duration = Duration::from_secs(5);

/// Dropping it without [`Self::finish`] stops the copying.
pub(super) struct Relay(Rc<Copier>);

/// Those of runs that are over, and whose output is still being copied.
#[derive(Default)]
pub(in crate::actors) struct Relays(RefCell<Vec<Weak<Copier>>>);

struct Copier {
    node: Rc<Node>,
    instance: InstanceId,
    job: String,
    run: RunId,
    position: Cell<u64>,
    /// How much the run had printed at the last look.
    written: Cell<u64>,
    partial_line: RefCell<Vec<u8>>,
    is_over: Cell<bool>,
}

enum Progress {
    More,
    CaughtUp,
    NoRoom,
}

impl Relay {
    /// `from` is none if a daemon has crashed, and nobody knows how far it got.
    pub fn start(node: Rc<Node>, run: &OpenRun, job: &str, from: Option<u64>) -> Self {
        let written =
            StoredOutput::open(&node.folder, run.id).ok().flatten().map_or(0, |it| it.written());
        let copier = Rc::new(Copier {
            node,
            instance: run.instance,
            job: job.to_owned(),
            run: run.id,
            position: Cell::new(from.unwrap_or(0)),
            written: Cell::new(written),
            partial_line: RefCell::default(),
            is_over: Cell::new(false),
        });
        if from.is_none() {
            copier.pass_over("may not have been logged");
        }
        actix_rt::spawn(copier.clone().serve());
        Self(copier)
    }

    /// A short output is logged now, ahead of the run's end; a long one goes on in the background.
    pub fn finish(&mut self) {
        if !self.0.is_over.replace(true) {
            self.0.copy_chunk();
            let mut relays = self.0.node.relays.0.borrow_mut();
            relays.retain(|copier| copier.strong_count() > 0);
            relays.push(Rc::downgrade(&self.0));
        }
    }
}

/// If the run goes on, whoever attends it next goes on from here.
impl Drop for Relay {
    fn drop(&mut self) {
        let Copier { node, run, position, partial_line, is_over, .. } = &*self.0;
        if !is_over.get()
            && matches!(
                Journal::read(&node.folder, *run),
                Ok(Some(JournalRecord { ending: None, .. }))
            )
        {
            let logged = position.get().saturating_sub(partial_line.borrow().len() as u64);
            let _ = Journal::note_logged(&node.folder, *run, logged);
        } else {
            self.finish();
        }
    }
}

impl Relays {
    /// For the runs that have ended with no daemon.
    pub fn catch_up(node: &Rc<Node>) {
        let journals = node.settings().log.output.then(|| node.folder.journals());
        let records = journals
            .into_iter()
            .flatten()
            .filter_map(|run| Journal::read(&node.folder, run).ok()?);
        for record in
            records.filter(|record| record.ending.is_some() && node.may_hold(record.run.instance))
        {
            Relay::start(node.clone(), &record.run, &record.job, record.logged).finish();
        }
    }

    /// Before the daemon exits.
    pub async fn finish(&self) {
        let give_up = Instant::now() + PATIENCE;
        let copiers: Vec<_> = self.0.take().iter().filter_map(Weak::upgrade).collect();
        for copier in copiers {
            while copier.position.get() < copier.written.get() && Instant::now() < give_up {
                tokio::time::sleep(POLL / 10).await;
            }
            copier.pass_over("were not logged");
        }
    }
}

impl Copier {
    async fn serve(self: Rc<Self>) {
        let mut last_progress = Instant::now();
        while self.is_over.get() || Rc::strong_count(&self) > 1 {
            match self.copy_chunk() {
                Progress::More => {
                    last_progress = Instant::now();
                    tokio::task::yield_now().await;
                }
                Progress::NoRoom if !self.is_over.get() || last_progress.elapsed() < PATIENCE => {
                    tokio::time::sleep(POLL / 10).await;
                }
                _ if self.is_over.get() => return self.pass_over("were not logged"),
                _ => tokio::time::sleep(POLL).await,
            }
        }
    }

    /// Gives up on what has been printed so far, and says so.
    fn pass_over(&self, fate: &str) {
        let unfinished = self.partial_line.take().len() as u64;
        let bytes = unfinished
            + self.written.get().saturating_sub(self.position.replace(self.written.get()));
        let (instance, job, run) = (self.instance.number(), &self.job, self.run.0);
        if bytes > 0 {
            warn!(
                event = "log.dropped",
                instance, job, run, bytes, "{bytes} bytes that {job} printed {fate}"
            );
        }
    }

    fn copy_chunk(&self) -> Progress {
        let Ok(Some(output)) = StoredOutput::open(&self.node.folder, self.run) else {
            return Progress::CaughtUp;
        };
        self.written.set(output.written());
        let (mut pending, from) = (self.partial_line.borrow_mut(), self.position.get());
        if from < output.written() && !self.node.log.has_room() {
            return Progress::NoRoom;
        }
        self.position
            .set(output.copy(from..from + CHUNK_BYTES, &mut *pending).unwrap_or(output.written()));
        let is_caught_up = self.position.get() >= output.written();

        let whole_lines = pending.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let take_all =
            pending.len() - whole_lines >= LONGEST_LINE || (is_caught_up && self.is_over.get());
        let taken = if take_all { pending.len() } else { whole_lines };
        let (instance, job, run) = (self.instance.number(), &self.job, self.run.0);
        for line in String::from_utf8_lossy(pending.drain(..taken).as_slice()).lines() {
            info!(event = "run.output", instance, job, run, line, "{job} printed");
        }
        if is_caught_up { Progress::CaughtUp } else { Progress::More }
    }
}
