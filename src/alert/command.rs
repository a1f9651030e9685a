//! Runs an alert's `command`, or sendmail, to its end or its deadline.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process_group};

use super::message::AlertMessage;
use super::{AlertSender, TIMEOUT, webhook};
use crate::model::{self, Outcome};

type ExitSubscribers = Vec<Sender<(Pid, ExitStatus)>>;

#[derive(Clone)]
pub enum AlertCommandRunner {
    /// The daemon reaps all its children in one place, which reports to these subscribers.
    InDaemon(Arc<Mutex<ExitSubscribers>>),
    /// For a person, who also gets to see the program's errors.
    AtTerminal,
}

impl Default for AlertCommandRunner {
    fn default() -> Self {
        Self::InDaemon(Arc::default())
    }
}

/// The alert goes in as data only: JSON as input, and variables.
pub(super) fn send(
    message: &AlertMessage,
    command: &model::JobCommand,
    sender: &AlertSender,
) -> Result<(), String> {
    let argv = match command {
        model::JobCommand::Direct(argv) => argv.iter().map(String::as_str).collect(),
        model::JobCommand::Shell(text) => vec!["/bin/sh", "-c", text],
    };
    let mut process = Command::new(argv[0]);
    process
        .args(&argv[1..])
        .current_dir(&sender.settings.base)
        .env("LANCIO_CONFIG", &sender.settings.file)
        .env("LANCIO_ALERT", message.kind.to_string())
        .env("LANCIO_ALERT_COUNT", message.count.to_string())
        .env("LANCIO_ALERT_SUBJECT", &message.subject)
        .env("LANCIO_ALERT_TEXT", message.short_text())
        .env("LANCIO_JOB", message.job.as_deref().unwrap_or_default())
        .env("LANCIO_RUN", message.run.map(|run| run.to_string()).unwrap_or_default());
    sender.run(process, &(webhook::whole_json(message) + "\n"))
}

impl AlertSender {
    pub(super) fn run(&self, mut command: Command, input: &str) -> Result<(), String> {
        for name in &self.settings.withheld {
            command.env_remove(name);
        }
        self.runner.run(command, input)
    }
}

impl AlertCommandRunner {
    pub fn reaped(&self, pid: Pid, wait_status: i32) {
        if let Self::InDaemon(subscribers) = self {
            let exit = (pid, ExitStatus::from_raw(wait_status));
            lock(subscribers).retain(|subscriber| subscriber.send(exit).is_ok());
        }
    }

    fn run(&self, mut command: Command, input: &str) -> Result<(), String> {
        let program = command.get_program().display().to_string();
        let (subscriber, exits) = channel();
        if let Self::InDaemon(subscribers) = self {
            // Before the start, since it may end at once.
            lock(subscribers).push(subscriber.clone());
            // What it prints may quote a secret.
            command.stderr(Stdio::null());
        }
        crate::host::remove_daemon_variables(&mut command).stdout(Stdio::null()).process_group(0);
        let mut child = crate::host::memory_file(input)
            .and_then(|input| command.stdin(input).spawn())
            .map_err(|error| format!("cannot start {program}: {error}"))?;
        let pid = Pid::from_child(&child);
        if matches!(self, Self::AtTerminal) {
            std::thread::spawn(move || child.wait().map(|status| subscriber.send((pid, status))));
        }

        let deadline = Instant::now() + TIMEOUT;
        let next = || exits.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok();
        match std::iter::from_fn(next).find(|(ended, _)| *ended == pid) {
            Some((_, status)) if status.success() => Ok(()),
            Some((_, status)) => Err(format!(
                "{program} {}",
                Outcome::Failed.words(None, status.code(), status.signal())
            )),
            None => {
                let _ = kill_process_group(pid, Signal::KILL);
                Err(format!("{program} was killed after {}s", TIMEOUT.as_secs()))
            }
        }
    }
}

fn lock(subscribers: &Mutex<ExitSubscribers>) -> MutexGuard<'_, ExitSubscribers> {
    subscribers.lock().unwrap_or_else(PoisonError::into_inner)
}
