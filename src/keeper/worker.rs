//! A shim's second thread. It serves one short run after another, since a thread is dear beside those.

use std::io::{self, PipeReader, Read, Write};
use std::sync::mpsc::{self, Receiver, Sender};

use rustix::event::PollFd;

use super::events::readable;

/// Dropping it ends the thread, unless that hangs.
pub(super) struct Worker {
    tasks: Sender<Box<dyn FnOnce() + Send>>,
    /// Gets a byte for each task that is done.
    done: PipeReader,
}

impl Worker {
    pub fn new() -> io::Result<Self> {
        let ((tasks, waiting), (done, mut say_done)) =
            (mpsc::channel::<Box<dyn FnOnce() + Send>>(), io::pipe()?);
        std::thread::Builder::new().spawn(move || {
            for task in waiting {
                task();
                let _ = say_done.write(&[0]);
            }
        })?;
        Ok(Self { tasks, done })
    }

    pub fn begin<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Receiver<T> {
        let (answer, answered) = mpsc::sync_channel(1);
        let _ = self.tasks.send(Box::new(move || drop(answer.send(work()))));
        answered
    }

    /// Ready once the work is done.
    pub fn poll_fd(&self) -> PollFd<'_> {
        readable(&self.done)
    }

    /// None if the work has panicked.
    pub fn finish<T>(&mut self, answered: &Receiver<T>) -> Option<T> {
        self.done.read_exact(&mut [0]).ok().and_then(|()| answered.try_recv().ok())
    }
}
