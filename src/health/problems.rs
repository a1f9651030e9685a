//! What is wrong with this node right now. `health` and `why` ask for it on a socket, which a
//! thread answers: that needs no room on any disk, and no actor.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::os::unix::net::UnixListener;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::net::{Shutdown, shutdown};
use tokio::sync::Notify;

use crate::folder::WakeSocket;
use crate::model::{HealthProblem, HeldUp};

const ANSWER_PATIENCE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct HealthProblems {
    wake_socket: Rc<WakeSocket>,
    listener: Rc<Cell<Option<Arc<UnixListener>>>>,
    list: Arc<Mutex<ProblemList>>,
    /// Notified when one is raised or ends.
    pub changed: Arc<Notify>,
}

#[derive(Default)]
struct ProblemList {
    /// Those that a part of the daemon knows of.
    raised: Vec<HealthProblem>,
    /// Those that show only in a lack of progress.
    stalls: Vec<HealthProblem>,
}

/// The problem stands until this is dropped.
pub struct RaisedProblem {
    problems: HealthProblems,
    problem: HealthProblem,
}

impl HealthProblems {
    pub fn new(wake_socket: Rc<WakeSocket>) -> io::Result<Self> {
        let problems = Self {
            wake_socket,
            listener: Rc::default(),
            list: Arc::default(),
            changed: Arc::default(),
        };
        problems.serve().map(|()| problems)
    }

    /// Begins to answer, on a new socket.
    pub fn serve(&self) -> io::Result<()> {
        let (listener, list) = (Arc::new(self.wake_socket.listen()?), self.list.clone());
        if let Some(earlier) = self.listener.replace(Some(listener.clone())) {
            // That ends its thread.
            let _ = shutdown(&earlier, Shutdown::Both);
        }
        std::thread::Builder::new()
            .name("problems".into())
            .spawn(move || serve(&listener, &list))?;
        Ok(())
    }

    pub fn raise(&self, holds_up: HeldUp, text: &str) -> RaisedProblem {
        let problem = HealthProblem { holds_up, text: crate::log::printable(text).into_owned() };
        lock(&self.list).raised.push(problem.clone());
        self.changed.notify_one();
        RaisedProblem { problems: self.clone(), problem }
    }

    /// In the same words for its lease and for each of its runs, so that they make one alert.
    pub fn raise_silence(&self, node: &str, jobs: Vec<String>) -> RaisedProblem {
        let text = format!(
            "node {node} has gone silent; its open runs keep their slots until its host is back, \
             or you give `lancio release JOB`"
        );
        self.raise(HeldUp::Jobs(jobs), &text)
    }

    pub(super) fn raised(&self) -> Vec<HealthProblem> {
        lock(&self.list).raised.clone()
    }

    pub(super) fn set_stalls(&self, stalls: Vec<HealthProblem>) {
        lock(&self.list).stalls = stalls;
    }
}

impl RaisedProblem {
    pub fn problem(&self) -> &HealthProblem {
        &self.problem
    }
}

impl Drop for RaisedProblem {
    fn drop(&mut self) {
        let raised = &mut lock(&self.problems.list).raised;
        if let Some(index) = raised.iter().position(|other| *other == self.problem) {
            raised.remove(index);
        }
        self.problems.changed.notify_one();
    }
}

fn lock(list: &Mutex<ProblemList>) -> MutexGuard<'_, ProblemList> {
    list.lock().unwrap_or_else(PoisonError::into_inner)
}

fn serve(listener: &UnixListener, list: &Mutex<ProblemList>) {
    for asker in listener.incoming() {
        let mut asker = match asker {
            Ok(asker) => asker,
            // The socket was shut down.
            Err(error) if error.kind() == ErrorKind::InvalidInput => return,
            Err(_) => {
                std::thread::sleep(ANSWER_PATIENCE);
                continue;
            }
        };
        let problems = {
            let list = lock(list);
            serde_json::to_vec(&[&list.raised[..], &list.stalls].concat()).unwrap_or_default()
        };
        let _ = asker.set_write_timeout(Some(ANSWER_PATIENCE));
        let _ = io::Write::write_all(&mut asker, &problems);
    }
}
