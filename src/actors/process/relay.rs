//! Copies a run's lines into the log, for `[log] output = true`.
//!
//! It reads the output on disk, and only while the log has room. So no output can grow the
//! daemon or crowd out an event.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::Assignment;
use crate::actors::node::Node;
use crate::keeper::Output;
use crate::model::{InstanceId, RunId};

const POLL: Duration = Duration::from_millis(100);
/// Small, since nothing else on the daemon's thread runs meanwhile.
const CHUNK_BYTES: u64 = 4 << 10;
const LONGEST_LINE: usize = 4 << 10;
/// How long a stalled log is waited for, once the run is over.
const PATIENCE: Duration = Duration::from_secs(5);

/// Dropping it without [`Self::finish`] stops the copying.
pub(super) struct Relay(Rc<Copier>);

struct Copier {
    node: Rc<Node>,
    instance: InstanceId,
    job: String,
    run: RunId,
    position: Cell<u64>,
    partial_line: RefCell<Vec<u8>>,
    is_over: Cell<bool>,
}

enum Progress {
    More,
    CaughtUp,
    NoRoom,
}

impl Relay {
    /// After a restart it begins at the end, since the earlier lines have been logged.
    pub fn start(node: Rc<Node>, Assignment { run, job, .. }: &Assignment, from_end: bool) -> Self {
        let output = from_end.then(|| Output::open(&node.folder, run.id).ok()?).flatten();
        let copier = Rc::new(Copier {
            node,
            instance: run.instance,
            job: job.name.clone(),
            run: run.id,
            position: Cell::new(output.map_or(0, |output| output.written())),
            partial_line: RefCell::default(),
            is_over: Cell::new(false),
        });
        actix_rt::spawn(copier.clone().serve());
        Self(copier)
    }

    /// A short output is logged now, ahead of the run's end; a long one goes on in the background.
    pub fn finish(self) {
        self.0.is_over.set(true);
        self.0.copy_chunk();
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
                Progress::CaughtUp if self.is_over.get() => return,
                Progress::NoRoom if self.is_over.get() && last_progress.elapsed() > PATIENCE => {
                    let (instance, job, run) = (self.instance.number(), &self.job, self.run.0);
                    return warn!(
                        event = "log.dropped",
                        instance, job, run, "some output of {job} was not logged"
                    );
                }
                Progress::CaughtUp | Progress::NoRoom => tokio::time::sleep(POLL).await,
            }
        }
    }

    fn copy_chunk(&self) -> Progress {
        let Ok(Some(output)) = Output::open(&self.node.folder, self.run) else {
            return Progress::CaughtUp;
        };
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
