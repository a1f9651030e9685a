//! The work queue: `map`, the `queue` commands, the daemon's workers and the Rust API.

mod api;
mod chaos;
mod commands;
mod daemon;
mod deaths;
mod items;
mod like_xargs;
mod limits;
mod map;
mod sql;
mod superhash;

use std::fs::File;
use std::process::Command;

use crate::support::*;

impl Site {
    /// A shell line in which `lancio` is the binary under test.
    fn shell(&self, line: &str) -> Command {
        let mut shell = self.program("sh");
        let path = std::env::var("PATH").unwrap();
        let folder = std::path::Path::new(LANCIO).parent().unwrap().display();
        shell.env("PATH", format!("{folder}:{path}")).args(["-c", line]);
        shell
    }

    #[track_caller]
    fn sh(&self, line: &str) -> Ran {
        Ran::of(&mut self.shell(line))
    }

    /// Starts one command of the shell's, with its output in `out` and its messages in `err`.
    fn background(&self, line: &str) -> Daemon {
        let file = |name| File::options().append(true).create(true).open(self.path(name)).unwrap();
        let mut shell = self.shell(&format!("exec {line}"));
        Daemon(shell.stdout(file("out")).stderr(file("err")).spawn().unwrap())
    }

    /// Thousands of items may take long on a busy machine, so this only demands that `file` grows.
    #[track_caller]
    fn wait_while_it_grows(&self, file: &str, worker: &mut Daemon) {
        let size = || self.path(file).metadata().unwrap().len();
        while worker.is_running() {
            let before = size();
            wait_until("progress", || size() > before + 1000 || !worker.is_running());
        }
        assert!(worker.wait().success(), "{}", self.read("err"));
    }

    /// The entries of the queue `q`.
    #[track_caller]
    fn entries(&self) -> Vec<Value> {
        serde_json::from_value(self.json("queue results q")).unwrap()
    }

    #[track_caller]
    fn wait_for_message(&self, part: &str) {
        wait_until(part, || self.read("err").contains(part));
    }
}

#[track_caller]
fn parsed(ran: &Ran) -> Vec<Value> {
    serde_json::from_str(&ran.stdout).unwrap_or_else(|error| panic!("{error}: {ran:?}"))
}

/// The lines that `seq` prints.
fn sequence(count: usize) -> Vec<String> {
    (1..=count).map(|number| number.to_string()).collect()
}
