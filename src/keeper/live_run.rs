//! One run whose process has been spawned, from then until its end is known.

use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use super::drain::Drain;
use super::events::{earliest, readable};
use super::members::Members;
use super::record::{Began, Entry, Exit, Record, Stopping};
use super::shim::Shim;
use super::stopper::{Stopper, next_look};
use super::{Output, result_file};
use crate::folder::Folder;
use crate::host::{self, Presence};
use crate::model::{Ending, Leftovers, Outcome, RunId, Usage};
use crate::time::{Duration, Time};

/// How long the parent of an adopted process gets to pass on its exit status.
const STATUS_WAIT: Duration = Duration::seconds(1);

pub(super) struct LiveRun {
    pub stopper: Stopper,
    pub drain: Option<Drain>,
    began: Began,
    main: Main,
    usage: Option<Usage>,
    /// The uptime from which it has been looking for something that no event announces.
    looking_since: Option<Duration>,
}

/// The main process.
enum Main {
    Child,
    Adopted {
        pidfd: Option<OwnedFd>,
    },
    /// In another PID namespace: it counts as alive while its FIFO is open.
    Unseen,
    /// Its exit status may yet come. `at` is none if nobody saw it go.
    Vanished {
        at: Option<Time>,
        wait_until: Duration,
    },
    /// With the record's `exit`, if that is known.
    Over {
        at: Option<Time>,
    },
}

impl LiveRun {
    pub fn of_child(mut stopper: Stopper, began: Began, drain: Drain) -> Self {
        stopper.members = Members::own(began.process.local_pid());
        Self {
            stopper,
            drain: Some(drain),
            began,
            main: Main::Child,
            usage: None,
            looking_since: None,
        }
    }

    pub fn adopt(mut stopper: Stopper, began: Began, shim: &Shim) -> Self {
        let uptime = host::uptime();
        // Opened first, so that it is the process which is then found alive.
        let pidfd = began.process.pidfd();
        let (main, stat) = match began.process.presence() {
            Presence::Alive(stat) => (Main::Adopted { pidfd }, Some(stat)),
            Presence::Unseen => (Main::Unseen, None),
            _ => (Main::Vanished { at: None, wait_until: uptime + STATUS_WAIT }, None),
        };
        stopper.members = Members::adopted(&stopper.record.run, stat);
        let mut drain =
            stopper.record.pipes().into_iter().find_map(|pipe| Drain::adopt(shim, pipe).ok());
        if let Some(drain) = drain.as_mut().filter(|drain| drain.lacks_secrets()) {
            drain.find_secrets(&began.masked, &stopper.members.list());
        }
        if stopper.record.began.is_none() && stopper.record.stopping.is_none() {
            stopper.note(Entry::Executed);
        }
        Self { stopper, drain, began, main, usage: None, looking_since: Some(uptime) }
    }

    pub fn see_to_its_end(&mut self, shim: &mut Shim) -> Ending {
        while !self.is_over() {
            shim.pass_on_news(&mut self.stopper);
            self.drain_until(earliest([self.stopper.deadline(), self.next_look()]), shim);
        }
        self.pull();
        self.ending(shim.folder)
    }

    /// Or until anything but output happens. A flood must not become a flood of looks at /proc.
    fn drain_until(&mut self, deadline: Option<Duration>, shim: &mut Shim) {
        loop {
            let pidfd = match &self.main {
                Main::Adopted { pidfd } => pidfd.as_ref().map(readable),
                _ => None,
            };
            let output = self.drain.as_ref().and_then(Drain::poll_fd);
            let woken = shim.events.wait(deadline, [output, pidfd]);
            if woken.is_nudged {
                self.put_back_files(shim.folder);
                self.stopper.read_journal();
            }
            let has_more = woken.ready[0] && self.pull();
            if !has_more || !woken.is_by_sources_alone || woken.ready[1] {
                return;
            }
        }
    }

    /// Returns whether more can come.
    fn pull(&mut self) -> bool {
        self.drain.as_mut().is_some_and(Drain::pull)
    }

    fn put_back_files(&mut self, folder: &Folder) {
        let Stopper { journal, record, .. } = &mut self.stopper;
        if journal.is_displaced(folder, record.run.id) {
            let _ = journal.put_back(folder, &record.run);
            self.drain.iter_mut().for_each(Drain::put_back);
        }
        journal.lock_again();
    }

    fn next_look(&self) -> Option<Duration> {
        let has_event = matches!(self.main, Main::Adopted { pidfd: Some(_) } | Main::Unseen);
        self.looking_since.filter(|_| !has_event).map(next_look)
    }

    /// Follows the processes, sends the signals that are due, and says whether the run has ended.
    fn is_over(&mut self) -> bool {
        let had_main = !matches!(self.main, Main::Over { .. });
        let exit = self.follow_main();
        if !matches!(self.main, Main::Over { .. } | Main::Vanished { .. }) {
            self.stopper.enforce();
            return false;
        }
        let Stopper { record, members, .. } = &mut self.stopper;
        let ends_with_main =
            record.stopping.is_none() && record.limits.leftovers == Leftovers::Keep;
        let is_over = ends_with_main || members.are_gone();
        if is_over {
            record.exit = record.exit.or(exit);
            return matches!(self.main, Main::Over { .. });
        }
        if let Some(exit) = exit {
            self.stopper.note(Entry::Exited(exit));
        }
        let has_just_ended = had_main && matches!(self.main, Main::Over { .. });
        if has_just_ended && self.stopper.record.limits.leftovers == Leftovers::Kill {
            let reason =
                self.leftovers("ended").unwrap_or_else(|| "its leftovers were ended".into());
            self.stopper.stop(outcome(&self.stopper.record), reason);
        }
        self.stopper.enforce();
        false
    }

    /// Returns its exit, if this shim has just reaped it.
    fn follow_main(&mut self) -> Option<Exit> {
        let uptime = host::uptime();
        if let Some(status) = self.stopper.members.reap(&mut self.usage) {
            let at = host::now();
            self.main = Main::Over { at: Some(at) };
            return Some(Exit { wait_status: status.into_raw(), at });
        }
        match self.main {
            Main::Adopted { .. }
                if matches!(self.began.process.presence(), Presence::Gone | Presence::Replaced) =>
            {
                self.main =
                    Main::Vanished { at: Some(host::now()), wait_until: uptime + STATUS_WAIT };
                self.looking_since = Some(uptime);
            }
            Main::Unseen if !self.drain.as_mut().is_some_and(Drain::pull) => {
                self.main = Main::Over { at: None }
            }
            _ => {}
        }
        if let Main::Vanished { at, wait_until } = self.main {
            self.stopper.read_journal();
            if self.stopper.record.exit.is_some() || uptime >= wait_until {
                self.main = Main::Over { at };
            }
        }
        None
    }

    /// A note on the processes that outlive the main one.
    fn leftovers(&mut self, fate: &str) -> Option<String> {
        match self.stopper.members.list().len() {
            0 => None,
            1 => Some(format!("1 leftover process was {fate}")),
            count => Some(format!("{count} leftover processes were {fate}")),
        }
    }

    fn ending(&mut self, folder: &Folder) -> Ending {
        let loss = self.drain.as_mut().and_then(|drain| drain.loss.take());
        let notes =
            [self.leftovers("kept"), loss.map(|why| format!("some output was not kept: {why}"))];
        let Main::Over { at } = self.main else { unreachable!("the run is over") };
        let record = &self.stopper.record;
        let waited = record.stopping.is_some() || record.limits.leftovers == Leftovers::Wait;
        let mut ending =
            conclude(folder, record, &self.began, if waited { Some(host::now()) } else { at });
        let notes: Vec<_> =
            ending.reason.take().into_iter().chain(notes.into_iter().flatten()).collect();
        let reason = (!notes.is_empty()).then(|| notes.join("; "));
        Ending { reason, usage: self.usage, ..ending }
    }
}

/// By the main process's exit status.
fn outcome(record: &Record) -> Outcome {
    let Some(exit) = record.exit else { return Outcome::Lost };
    let code = ExitStatus::from_raw(exit.wait_status).code().and_then(|code| code.try_into().ok());
    let is_success = code.is_some_and(|code| record.limits.success_codes.contains(code));
    if is_success { Outcome::Succeeded } else { Outcome::Failed }
}

/// The ending of a run that is over, as its journal has it. `ended` is none if nobody saw it end.
pub(super) fn conclude(
    folder: &Folder,
    record: &Record,
    began: &Began,
    ended: Option<Time>,
) -> Ending {
    let unseen =
        lost(folder, record.run.id, began.at, "its shim died, and its exit status with it");
    let status = record.exit.map(|exit| ExitStatus::from_raw(exit.wait_status));
    let (outcome, reason) = match (&record.stopping, status) {
        (Some(Stopping { outcome, reason, .. }), _) => (*outcome, Some(reason.clone())),
        (None, Some(_)) => (outcome(record), None),
        (None, None) => (Outcome::Lost, unseen.reason.clone()),
    };
    Ending {
        outcome,
        reason,
        ended: ended.or(record.exit.map(|exit| exit.at)).unwrap_or(unseen.ended),
        exit_code: status.and_then(|status| status.code()),
        signal: status.and_then(|status| status.signal()),
        records: result_file::collect(&began.result_file),
        ..unseen
    }
}

/// It ends at the run's last sign of life, so that later occurrences count as missed.
pub(super) fn lost(folder: &Folder, run: RunId, started: Time, reason: &str) -> Ending {
    let (output_bytes, last_output) = Output::measure(folder, run);
    let ended = last_output
        .map_or(started, |time| chrono::SubsecRound::trunc_subsecs(time, 6).max(started));
    Ending { output_bytes, ..Ending::new(Outcome::Lost, started, ended).because(reason) }
}
