//! Something that goes on in the background.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Stops when it is dropped.
pub struct Repeater(Option<(Sender<()>, JoinHandle<()>)>);

impl Repeater {
    pub fn new(pause: Duration, mut act: impl FnMut() + Send + 'static) -> Self {
        let (go_on, is_to_go_on) = channel();
        let thread = thread::spawn(move || {
            while is_to_go_on.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                act();
            }
        });
        Self(Some((go_on, thread)))
    }
}

impl Drop for Repeater {
    fn drop(&mut self) {
        let (go_on, thread) = self.0.take().unwrap();
        drop(go_on);
        assert!(thread.join().is_ok() || thread::panicking());
    }
}
