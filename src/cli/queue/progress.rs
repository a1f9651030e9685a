//! `map`'s progress bar, and the messages that must appear above it.

use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use indicatif::ProgressBar;

use crate::cli::print;

const WHILE_READING: &str = "{spinner} {human_pos} done, still reading the list";
const WITH_LENGTH: &str = "{wide_bar} {human_pos}/{human_len}  {elapsed} gone, {eta} left";
/// A longer line of a command's standard error is shown in pieces.
const LONGEST_LINE: u64 = 8192;
/// For the last lines, unless a background process keeps the pipe open.
const RELAY_PATIENCE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(in crate::cli) struct MapProgress {
    bar: ProgressBar,
    /// Finished before, or by this process. What others finish counts once it is printed.
    known_done: Arc<AtomicU64>,
}

/// Carries the commands' standard error past the bar.
pub(in crate::cli) struct StderrRelay(Receiver<()>);

impl MapProgress {
    /// Shown on a terminal, unless the list is being typed on it.
    pub fn new(is_wanted: bool) -> Self {
        let is_shown = is_wanted && io::stderr().is_terminal() && !io::stdin().is_terminal();
        let bar = if is_shown { ProgressBar::no_length() } else { ProgressBar::hidden() };
        if is_shown {
            bar.set_style(crate::cli::print::bar_style(WHILE_READING));
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self { bar, known_done: Arc::default() }
    }

    pub fn resume_from(&self, done: u64) {
        self.recorded(done);
        self.bar.tick();
        self.bar.reset_eta();
    }

    pub fn set_length(&self, length: u64) {
        self.bar.set_length(length);
        self.bar.set_style(crate::cli::print::bar_style(WITH_LENGTH));
    }

    pub fn recorded(&self, count: u64) {
        self.reach(self.known_done.fetch_add(count, Relaxed) + count);
    }

    pub fn reach(&self, done: u64) {
        if done > self.bar.position() {
            self.bar.set_position(done);
        }
    }

    pub fn note(&self, text: impl std::fmt::Display) {
        self.bar.suspend(|| print::note(text));
    }

    /// Writing to a pipe may wait for its reader, and must not hold the bar meanwhile.
    pub fn around_stdout<T>(&self, write: impl FnOnce() -> T) -> T {
        if io::stdout().is_terminal() { self.bar.suspend(write) } else { write() }
    }

    /// What to give the commands as their standard error.
    pub fn relay(&self) -> io::Result<(OwnedFd, StderrRelay)> {
        let (is_relaying, ended) = mpsc::channel();
        if self.bar.is_hidden() {
            return Ok((io::stderr().as_fd().try_clone_to_owned()?, StderrRelay(ended)));
        }
        let ((reader, writer), bar) = (io::pipe()?, self.bar.clone());
        std::thread::Builder::new().spawn(move || {
            let (mut reader, mut line) = (BufReader::new(reader), Vec::new());
            while let Ok(1..) = (&mut reader).take(LONGEST_LINE).read_until(b'\n', &mut line) {
                line.pop_if(|last| *last == b'\n');
                line.push(b'\n');
                let _ = bar.suspend(|| io::stderr().write_all(&std::mem::take(&mut line)));
            }
            drop(is_relaying);
        })?;
        Ok((writer.into(), StderrRelay(ended)))
    }

    pub fn clear(&self, StderrRelay(ended): &StderrRelay) {
        let _ = ended.recv_timeout(RELAY_PATIENCE);
        self.bar.finish_and_clear();
    }
}
