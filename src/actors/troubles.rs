//! What is wrong with this node right now. `health` and `why` ask for it on a socket, which a
//! thread answers: that needs no room on any disk, and no actor.

use std::io;
use std::os::unix::net::UnixListener;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;

use crate::folder::WakeSocket;
use crate::model::{HealthProblem, HeldUp};

const ANSWER_PATIENCE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(super) struct HealthProblems {
    wake_socket: Rc<WakeSocket>,
    board: Arc<Mutex<Board>>,
    /// Has the progress actor look.
    pub changed: Rc<Notify>,
}

#[derive(Default)]
struct Board {
    /// Those that a part of the daemon knows of.
    raised: Vec<HealthProblem>,
    /// Those that show only in a lack of progress.
    stalls: Vec<HealthProblem>,
}

/// The trouble stands until this is dropped.
pub(super) struct Raised {
    troubles: HealthProblems,
    trouble: HealthProblem,
}

impl HealthProblems {
    pub fn new(wake_socket: Rc<WakeSocket>) -> io::Result<Self> {
        let troubles = Self { wake_socket, board: Arc::default(), changed: Rc::default() };
        troubles.answer().map(|()| troubles)
    }

    /// Begins to answer, on a new socket.
    pub fn answer(&self) -> io::Result<()> {
        let (listener, board) = (self.wake_socket.listen()?, self.board.clone());
        std::thread::Builder::new()
            .name("troubles".into())
            .spawn(move || answer(&listener, &board))?;
        Ok(())
    }

    pub fn count_restart(&self) {
        self.wake_socket.count_restart();
    }

    pub fn raise(&self, holds_up: HeldUp, text: &str) -> Raised {
        let trouble = HealthProblem { holds_up, text: crate::log::printable(text).into_owned() };
        lock(&self.board).raised.push(trouble.clone());
        self.changed.notify_one();
        Raised { troubles: self.clone(), trouble }
    }

    pub fn raised(&self) -> Vec<HealthProblem> {
        lock(&self.board).raised.clone()
    }

    pub fn set_stalls(&self, stalls: Vec<HealthProblem>) {
        lock(&self.board).stalls = stalls;
    }
}

impl Raised {
    pub fn trouble(&self) -> &HealthProblem {
        &self.trouble
    }
}

impl Drop for Raised {
    fn drop(&mut self) {
        let raised = &mut lock(&self.troubles.board).raised;
        raised.iter().position(|other| *other == self.trouble).map(|index| raised.remove(index));
        self.troubles.changed.notify_one();
    }
}

fn lock(board: &Mutex<Board>) -> MutexGuard<'_, Board> {
    board.lock().unwrap_or_else(PoisonError::into_inner)
}

fn answer(listener: &UnixListener, board: &Mutex<Board>) {
    for asker in listener.incoming() {
        let Ok(mut asker) = asker else {
            std::thread::sleep(ANSWER_PATIENCE);
            continue;
        };
        let troubles = {
            let board = lock(board);
            serde_json::to_vec(&[&board.raised[..], &board.stalls].concat()).unwrap_or_default()
        };
        let _ = asker.set_write_timeout(Some(ANSWER_PATIENCE));
        let _ = io::Write::write_all(&mut asker, &troubles);
    }
}
