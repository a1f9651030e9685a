//! Copies a run's lines into the log, for `[log] output = true`.
//!
//! It reads the output on disk, and only while the log has room. So no output can grow the
//! daemon or crowd out an event. What it cannot copy is counted in `log.dropped`.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use tracing::{Span, info, warn};

use crate::folder::Folder;
use crate::keeper::{Journal, JournalRecord, StoredOutput};
use crate::log::{self, Log};
use crate::model::{InstanceId, OpenRun, RunId};

const POLL: Duration = Duration::from_millis(100);
/// Small, since nothing else on the daemon's thread runs meanwhile.
const CHUNK_BYTES: u64 = 4 << 10;
const LONGEST_LINE: usize = 4 << 10;
/// How long a stalled log is waited for once the run is over, and any log when the daemon exits.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct OutputRelay {
    folder: Folder,
    log: Log,
    /// Those of runs that are over, and whose output is still being copied.
    finishing: RefCell<Vec<Weak<OutputCopier>>>,
}

/// Dropping it without [`Self::finish`] stops the copying.
pub struct RunOutputRelay(Rc<OutputCopier>);

struct OutputCopier {
    relay: Rc<OutputRelay>,
    span: Span,
    job: String,
    run: RunId,
    position: Cell<u64>,
    /// How much the run had printed at the last look.
    written: Cell<u64>,
    partial_line: RefCell<Vec<u8>>,
    is_over: Cell<bool>,
}

enum CopyOutcome {
    More,
    CaughtUp,
    NoRoom,
}

impl RunOutputRelay {
    /// A short output is logged now, ahead of the run's end; a long one goes on in the background.
    pub fn finish(&mut self) {
        if !self.0.is_over.replace(true) {
            self.0.copy_chunk();
            let mut finishing = self.0.relay.finishing.borrow_mut();
            finishing.retain(|copier| copier.strong_count() > 0);
            finishing.push(Rc::downgrade(&self.0));
        }
    }
}

/// If the run goes on, whoever follows it next goes on from here.
impl Drop for RunOutputRelay {
    fn drop(&mut self) {
        let OutputCopier { relay, run, position, partial_line, is_over, .. } = &*self.0;
        if !is_over.get()
            && matches!(
                Journal::read(&relay.folder, *run),
                Ok(Some(JournalRecord { ending: None, .. }))
            )
        {
            let logged = position.get().saturating_sub(partial_line.borrow().len() as u64);
            let _ = Journal::note_logged(&relay.folder, *run, logged);
        } else {
            self.finish();
        }
    }
}

impl OutputRelay {
    pub fn new(folder: Folder, log: Log) -> Self {
        Self { folder, log, finishing: RefCell::default() }
    }

    /// `from` is none if a daemon has crashed, and nobody knows how far it got.
    pub fn start(self: &Rc<Self>, run: &OpenRun, job: &str, from: Option<u64>) -> RunOutputRelay {
        let written =
            StoredOutput::open(&self.folder, run.id).ok().flatten().map_or(0, |it| it.written());
        let copier = Rc::new(OutputCopier {
            relay: self.clone(),
            span: log::run_span(run, job),
            job: job.to_owned(),
            run: run.id,
            position: Cell::new(from.unwrap_or(0)),
            written: Cell::new(written),
            partial_line: RefCell::default(),
            is_over: Cell::new(false),
        });
        if from.is_none() {
            copier.skip_rest("may not have been logged");
        }
        actix_rt::spawn(copier.clone().serve());
        RunOutputRelay(copier)
    }

    /// For the runs of the node's instances that have ended with no daemon.
    pub fn catch_up(self: &Rc<Self>, is_ours: impl Fn(InstanceId) -> bool) {
        let records = Journal::all(&self.folder);
        for record in records.filter(|it| it.ending.is_some() && is_ours(it.run.instance)) {
            self.start(&record.run, &record.job, record.logged).finish();
        }
    }

    /// Before the daemon exits.
    pub async fn finish(&self) {
        let give_up = Instant::now() + PATIENCE;
        let copiers: Vec<_> = self.finishing.take().iter().filter_map(Weak::upgrade).collect();
        for copier in copiers {
            while copier.position.get() < copier.written.get() && Instant::now() < give_up {
                tokio::time::sleep(POLL / 10).await;
            }
            copier.skip_rest("were not logged");
        }
    }
}

impl OutputCopier {
    async fn serve(self: Rc<Self>) {
        let mut last_progress = Instant::now();
        while self.is_over.get() || Rc::strong_count(&self) > 1 {
            match self.copy_chunk() {
                CopyOutcome::More => {
                    last_progress = Instant::now();
                    tokio::task::yield_now().await;
                }
                CopyOutcome::NoRoom
                    if !self.is_over.get() || last_progress.elapsed() < PATIENCE =>
                {
                    tokio::time::sleep(POLL / 10).await;
                }
                _ if self.is_over.get() => return self.skip_rest("were not logged"),
                _ => tokio::time::sleep(POLL).await,
            }
        }
    }

    /// Gives up on what has been printed so far, and says so.
    fn skip_rest(&self, fate: &str) {
        let unfinished = self.partial_line.take().len() as u64;
        let bytes = unfinished
            + self.written.get().saturating_sub(self.position.replace(self.written.get()));
        let job = &self.job;
        if bytes > 0 {
            warn!(
                parent: &self.span, event = "log.dropped", bytes, "{bytes} bytes that {job} printed {fate}"
            );
        }
    }

    fn copy_chunk(&self) -> CopyOutcome {
        let Ok(Some(output)) = StoredOutput::open(&self.relay.folder, self.run) else {
            return CopyOutcome::CaughtUp;
        };
        self.written.set(output.written());
        let (mut pending, from) = (self.partial_line.borrow_mut(), self.position.get());
        if from < output.written() && !self.relay.log.has_room() {
            return CopyOutcome::NoRoom;
        }
        self.position
            .set(output.copy(from..from + CHUNK_BYTES, &mut *pending).unwrap_or(output.written()));
        let is_caught_up = self.position.get() >= output.written();

        let whole_lines = pending.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let take_all =
            pending.len() - whole_lines >= LONGEST_LINE || (is_caught_up && self.is_over.get());
        let taken = if take_all { pending.len() } else { whole_lines };
        let job = &self.job;
        for line in String::from_utf8_lossy(pending.drain(..taken).as_slice()).lines() {
            info!(parent: &self.span, event = "run.output", line, "{job} printed");
        }
        if is_caught_up { CopyOutcome::CaughtUp } else { CopyOutcome::More }
    }
}
