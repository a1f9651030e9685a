//! One run whose process has been spawned, from then until its end is known.

use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;

use super::cgroup::RunCgroup;
use super::drain::OutputDrain;
use super::ending::{conclude, join_notes, outcome_by_exit};
use super::marks::{RunMarks, is_child_of_lancio};
use super::output::OUTPUT_NOT_KEPT;
use super::poller::{earliest, readable};
use super::processes::RunProcesses;
use super::record::{ExitRecord, JournalEntry, JournalRecord, SpawnRecord};
use super::shim::Shim;
use super::stopper::{RunStopper, next_look};
use super::usage::UsageMeter;
use crate::folder::Folder;
use crate::host::{self, ProcessPresence};
use crate::model::{Ending, LeftoversPolicy, Outcome};
use crate::time::{Duration, Time};

/// How long the parent of an adopted process gets to pass on its exit status, once it has it.
const STATUS_WAIT: Duration = Duration::seconds(2);
/// For a leftover that is only finishing, such as the `gzip` in `exec > >(gzip > log.gz)`.
const LEFTOVER_GRACE: Duration = Duration::seconds(1);

pub(super) struct LiveRun {
    pub stopper: RunStopper,
    pub drain: Option<OutputDrain>,
    spawned: SpawnRecord,
    main: MainProcess,
    meter: UsageMeter,
    /// The uptime at which other processes were first seen to outlive the main one.
    outlived_at: Option<Duration>,
    /// The uptime from which it has been looking for something that no event announces.
    looking_since: Option<Duration>,
}

enum MainProcess {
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
    pub fn of_child(
        mut stopper: RunStopper,
        spawned: SpawnRecord,
        drain: OutputDrain,
        shim: &Shim,
    ) -> Self {
        stopper.processes = RunProcesses::own(spawned.process.local_pid());
        Self {
            stopper,
            drain: Some(drain),
            spawned,
            main: MainProcess::Child,
            meter: UsageMeter::new(shim.context.open_runs),
            outlived_at: None,
            looking_since: None,
        }
    }

    pub fn adopt(mut stopper: RunStopper, spawned: SpawnRecord, shim: &mut Shim) -> Self {
        let uptime = host::uptime();
        // Opened first, so that it is the process which is then found alive.
        let pidfd = spawned.process.pidfd();
        let (main, stat) = match spawned.process.presence() {
            ProcessPresence::Alive(stat) => (MainProcess::Adopted { pidfd }, Some(stat)),
            ProcessPresence::Unreadable => (MainProcess::Adopted { pidfd }, None),
            ProcessPresence::Unseen => (MainProcess::Unseen, None),
            _ => (MainProcess::Vanished { at: None, wait_until: uptime + STATUS_WAIT }, None),
        };
        stopper.processes =
            RunProcesses::adopted(RunMarks::of(shim.folder, &stopper.record, &spawned), stat);
        if stopper.record.began.is_none() && stopper.record.stopping.is_none() {
            stopper.note(JournalEntry::Executed);
        }
        let (meter, looking_since) = (UsageMeter::new(0), Some(uptime));
        let mut run =
            Self { stopper, drain: None, spawned, main, meter, outlived_at: None, looking_since };
        run.find_output(shim);
        shim.watchdog = None;
        run
    }

    pub fn run_until_end(&mut self, shim: &mut Shim) -> Ending {
        // The signal that said so may have come during the launch.
        if self.stopper.journal.is_displaced(shim.folder, self.stopper.record.run.id) {
            self.follow_journal(shim.folder);
        }
        while !self.check_for_end() {
            shim.report_changes(&mut self.stopper);
            self.find_output(shim);
            let deadlines = [
                self.stopper.deadline(),
                self.leftovers_end_at(),
                self.next_look(),
                self.next_sample(),
            ];
            shim.watchdog.take_if(|_| !self.meter.awaits_first_sample());
            self.drain_until(earliest(deadlines), shim);
        }
        self.pull();
        self.ending(shim.folder)
    }

    /// For an adopted run, which would block on its output if nobody took that.
    fn find_output(&mut self, shim: &Shim) {
        if self.drain.is_some() {
            return;
        }
        let (main, pipes) = (self.spawned.process.alive(), self.stopper.record.pipes());
        self.drain = pipes.into_iter().find_map(|pipe| {
            OutputDrain::adopt(shim, pipe)
                .ok()
                .or_else(|| OutputDrain::adopt_from(shim, pipe, main.as_ref()?))
        });
        let Some(drain) = self.drain.as_mut() else { return };
        // The main process first, since finding the others takes a look at the whole host.
        if drain.lacks_secrets() {
            drain.find_secrets(&self.spawned.masked, main.as_slice());
        }
        if drain.lacks_secrets() {
            drain.find_secrets(&self.spawned.masked, &self.stopper.processes.list());
        }
    }

    fn next_sample(&mut self) -> Option<Duration> {
        matches!(self.stopper.processes, RunProcesses::Own { .. }).then(|| {
            self.meter.sample_if_due();
            self.meter.sample_at
        })
    }

    /// Or until anything but output happens, so that heavy output causes no extra reads of /proc.
    fn drain_until(&mut self, deadline: Option<Duration>, shim: &mut Shim) {
        loop {
            let pidfd = match &self.main {
                MainProcess::Adopted { pidfd } => pidfd.as_ref().map(readable),
                _ => None,
            };
            let output = self.drain.as_ref().and_then(OutputDrain::poll_fd);
            let woken = shim.poller.wait(deadline, [output, pidfd]);
            if woken.got_sigusr1 {
                self.follow_journal(shim.folder);
            }
            let has_more = woken.ready[0] && self.pull();
            if !has_more || woken.got_signal_or_timeout || woken.ready[1] {
                return;
            }
        }
    }

    /// Returns whether more can come.
    fn pull(&mut self) -> bool {
        self.drain.as_mut().is_some_and(OutputDrain::pull)
    }

    /// Reads it again, after putting the run's files back if the state folder has lost them.
    fn follow_journal(&mut self, folder: &Folder) {
        let RunStopper { journal, record, .. } = &mut self.stopper;
        if journal.is_displaced(folder, record.run.id) {
            let _ = journal.put_back(folder, &record.run);
            self.drain.iter_mut().for_each(OutputDrain::put_back);
        }
        journal.lock_again();
        self.stopper.read_journal();
    }

    fn next_look(&self) -> Option<Duration> {
        let has_event =
            matches!(self.main, MainProcess::Adopted { pidfd: Some(_) } | MainProcess::Unseen);
        self.looking_since.filter(|_| !has_event || self.drain.is_none()).map(next_look)
    }

    /// Follows the processes, sends the signals that are due, and says whether the run has ended.
    fn check_for_end(&mut self) -> bool {
        let exit = self.follow_main();
        if !matches!(self.main, MainProcess::Over { .. } | MainProcess::Vanished { .. }) {
            self.stopper.enforce();
            return false;
        }
        // The kernel is ending the rest of it, and the next run must wait for that.
        let cgroup = exit.and_then(|_| RunCgroup::of(&self.stopper.record));
        if let Some(reason) = cgroup.and_then(|it| it.lack_of_memory()) {
            self.stopper.stop(Outcome::Failed, reason);
        }
        let RunStopper { record, processes, .. } = &mut self.stopper;
        record.exit = exit.or(record.exit);
        if record.ends_with_main() || processes.are_gone() {
            return matches!(self.main, MainProcess::Over { .. });
        }
        self.outlived_at.get_or_insert_with(host::uptime);
        if let Some(exit) = exit {
            self.stopper.note(JournalEntry::Exited(exit));
        }
        if self.leftovers_end_at().is_some_and(|at| host::uptime() >= at) {
            let reason =
                self.leftovers_note("ended").unwrap_or_else(|| "its leftovers were ended".into());
            self.stopper.stop(outcome_by_exit(&self.stopper.record), reason);
        }
        self.stopper.enforce();
        false
    }

    /// An uptime. None until the main process's outcome is known.
    fn leftovers_end_at(&self) -> Option<Duration> {
        let JournalRecord { limits, stopping, .. } = &self.stopper.record;
        let is_due = limits.leftovers == LeftoversPolicy::Kill
            && stopping.is_none()
            && matches!(self.main, MainProcess::Over { .. });
        let graced = self.outlived_at.filter(|_| is_due)? + LEFTOVER_GRACE;
        earliest([Some(graced), self.stopper.record.timeout_at()])
    }

    /// Returns its exit, if this shim has just reaped it.
    fn follow_main(&mut self) -> Option<ExitRecord> {
        let uptime = host::uptime();
        if let Some(status) = self.stopper.processes.reap(&mut self.meter) {
            let at = host::now();
            self.main = MainProcess::Over { at: Some(at) };
            return Some(ExitRecord { wait_status: status.into_raw(), at });
        }
        match self.main {
            MainProcess::Adopted { .. } if self.spawned.process.is_gone() => {
                self.main = MainProcess::Vanished {
                    at: Some(host::now()),
                    wait_until: uptime + STATUS_WAIT,
                };
                self.looking_since = Some(uptime);
            }
            MainProcess::Unseen if !self.drain.as_mut().is_some_and(OutputDrain::pull) => {
                self.main = MainProcess::Over { at: None }
            }
            _ => {}
        }
        if let MainProcess::Vanished { at, wait_until } = self.main {
            self.stopper.read_journal();
            if self.spawned.process.zombie().is_some_and(|main| is_child_of_lancio(&main)) {
                self.main = MainProcess::Vanished { at, wait_until: uptime + STATUS_WAIT };
            } else if self.stopper.record.exit.is_some() || uptime >= wait_until {
                self.main = MainProcess::Over { at };
            }
        }
        None
    }

    /// None if no process outlives the main one.
    fn leftovers_note(&mut self, fate: &str) -> Option<String> {
        match self.stopper.processes.list().len() {
            0 => None,
            1 => Some(format!("1 leftover process was {fate}")),
            count => Some(format!("{count} leftover processes were {fate}")),
        }
    }

    fn ending(&mut self, folder: &Folder) -> Ending {
        let loss = self.drain.as_mut().and_then(|drain| drain.loss.take());
        let is_own = matches!(self.stopper.processes, RunProcesses::Own { .. });
        let kept = is_own.then(|| self.leftovers_note("kept")).flatten();
        let MainProcess::Over { at } = self.main else { unreachable!("the run is over") };
        let ended = if self.outlived_at.is_some() { Some(host::now()) } else { at };
        let masker = self.drain.as_ref().and_then(|drain| drain.masker.as_ref());
        let ending = conclude(folder, &self.stopper.record, &self.spawned, ended, masker);
        let loss = loss.map(|why| format!("{OUTPUT_NOT_KEPT}: {why}"));
        let reason = join_notes([ending.reason, kept, loss]);
        Ending { reason, usage: self.meter.usage(), ..ending }
    }
}
