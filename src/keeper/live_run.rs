//! One run whose process has been spawned, from then until its end is known.

use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use super::StoredOutput;
use super::cgroup::RunCgroup;
use super::drain::OutputDrain;
use super::marks::{RunMarks, has_fallen_to_lancio};
use super::poller::{earliest, readable};
use super::processes::RunProcesses;
use super::record::{ExitRecord, JournalEntry, JournalRecord, SpawnRecord, StopRecord};
use super::result_file::RunResult;
use super::shim::Shim;
use super::stopper::{RunStopper, next_look};
use super::usage::UsageMeter;
use crate::folder::Folder;
use crate::host::{self, ProcessPresence};
use crate::model::{Ending, LeftoversPolicy, Outcome, RunId};
use crate::secrets::SecretMasker;
use crate::time::{Duration, Time};

/// How long the parent of an adopted process gets to pass on its exit status, once it has it.
const STATUS_WAIT: Duration = Duration::seconds(2);
/// For a leftover that is only finishing, such as the `gzip` in `exec > >(gzip > log.gz)`.
const LEFTOVER_GRACE: Duration = Duration::seconds(1);

pub(super) struct LiveRun {
    pub stopper: RunStopper,
    pub drain: Option<OutputDrain>,
    began: SpawnRecord,
    main: MainProcess,
    meter: UsageMeter,
    /// The uptime at which other processes were first seen to outlive the main one.
    outlived_at: Option<Duration>,
    /// The uptime from which it has been looking for something that no event announces.
    looking_since: Option<Duration>,
}

/// The main process.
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
        began: SpawnRecord,
        drain: OutputDrain,
        shim: &Shim,
    ) -> Self {
        stopper.processes = RunProcesses::own(began.process.local_pid());
        Self {
            stopper,
            drain: Some(drain),
            began,
            main: MainProcess::Child,
            meter: UsageMeter::new(shim.context.open_runs),
            outlived_at: None,
            looking_since: None,
        }
    }

    pub fn adopt(mut stopper: RunStopper, began: SpawnRecord, shim: &mut Shim) -> Self {
        let uptime = host::uptime();
        // Opened first, so that it is the process which is then found alive.
        let pidfd = began.process.pidfd();
        let (main, stat) = match began.process.presence() {
            ProcessPresence::Alive(stat) => (MainProcess::Adopted { pidfd }, Some(stat)),
            ProcessPresence::Unreadable => (MainProcess::Adopted { pidfd }, None),
            ProcessPresence::Unseen => (MainProcess::Unseen, None),
            _ => (MainProcess::Vanished { at: None, wait_until: uptime + STATUS_WAIT }, None),
        };
        stopper.processes =
            RunProcesses::adopted(RunMarks::of(shim.folder, &stopper.record, &began), stat);
        if stopper.record.began.is_none() && stopper.record.stopping.is_none() {
            stopper.note(JournalEntry::Executed);
        }
        let (meter, looking_since) = (UsageMeter::new(0), Some(uptime));
        let mut run =
            Self { stopper, drain: None, began, main, meter, outlived_at: None, looking_since };
        run.find_output(shim);
        shim.watchdog = None;
        run
    }

    pub fn run_until_end(&mut self, shim: &mut Shim) -> Ending {
        while !self.is_over() {
            shim.report_changes(&mut self.stopper);
            self.find_output(shim);
            let deadlines = [
                self.stopper.deadline(),
                self.leftovers_end_at(),
                self.next_look(),
                self.next_sample(),
            ];
            shim.watchdog.take_if(|_| !self.meter.is_young());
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
        let (main, pipes) = (self.began.process.alive(), self.stopper.record.pipes());
        self.drain = pipes.into_iter().find_map(|pipe| {
            OutputDrain::adopt(shim, pipe)
                .ok()
                .or_else(|| OutputDrain::adopt_from(shim, pipe, main.as_ref()?))
        });
        let Some(drain) = self.drain.as_mut() else { return };
        // The main process first, since finding the others takes a look at the whole host.
        if drain.lacks_secrets() {
            drain.find_secrets(&self.began.masked, main.as_slice());
        }
        if drain.lacks_secrets() {
            drain.find_secrets(&self.began.masked, &self.stopper.processes.list());
        }
    }

    fn next_sample(&mut self) -> Option<Duration> {
        matches!(self.stopper.processes, RunProcesses::Own { .. }).then(|| {
            self.meter.sample_if_due();
            self.meter.sample_at
        })
    }

    /// Or until anything but output happens. A flood must not become a flood of looks at /proc.
    fn drain_until(&mut self, deadline: Option<Duration>, shim: &mut Shim) {
        loop {
            let pidfd = match &self.main {
                MainProcess::Adopted { pidfd } => pidfd.as_ref().map(readable),
                _ => None,
            };
            let output = self.drain.as_ref().and_then(OutputDrain::poll_fd);
            let woken = shim.poller.wait(deadline, [output, pidfd]);
            if woken.got_sigusr1 {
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
        self.drain.as_mut().is_some_and(OutputDrain::pull)
    }

    fn put_back_files(&mut self, folder: &Folder) {
        let RunStopper { journal, record, .. } = &mut self.stopper;
        if journal.is_displaced(folder, record.run.id) {
            let _ = journal.put_back(folder, &record.run);
            self.drain.iter_mut().for_each(OutputDrain::put_back);
        }
        journal.lock_again();
    }

    fn next_look(&self) -> Option<Duration> {
        let has_event =
            matches!(self.main, MainProcess::Adopted { pidfd: Some(_) } | MainProcess::Unseen);
        self.looking_since.filter(|_| !has_event || self.drain.is_none()).map(next_look)
    }

    /// Follows the processes, sends the signals that are due, and says whether the run has ended.
    fn is_over(&mut self) -> bool {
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
                self.leftovers("ended").unwrap_or_else(|| "its leftovers were ended".into());
            self.stopper.stop(outcome(&self.stopper.record), reason);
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
            MainProcess::Adopted { .. }
                if matches!(
                    self.began.process.presence(),
                    ProcessPresence::Gone | ProcessPresence::Replaced
                ) =>
            {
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
            if self.began.process.zombie().is_some_and(|main| has_fallen_to_lancio(&main)) {
                self.main = MainProcess::Vanished { at, wait_until: uptime + STATUS_WAIT };
            } else if self.stopper.record.exit.is_some() || uptime >= wait_until {
                self.main = MainProcess::Over { at };
            }
        }
        None
    }

    /// A note on the processes that outlive the main one.
    fn leftovers(&mut self, fate: &str) -> Option<String> {
        match self.stopper.processes.list().len() {
            0 => None,
            1 => Some(format!("1 leftover process was {fate}")),
            count => Some(format!("{count} leftover processes were {fate}")),
        }
    }

    fn ending(&mut self, folder: &Folder) -> Ending {
        let loss = self.drain.as_mut().and_then(|drain| drain.loss.take());
        let is_own = matches!(self.stopper.processes, RunProcesses::Own { .. });
        let kept = is_own.then(|| self.leftovers("kept")).flatten();
        let notes = [kept, loss.map(|why| format!("some output was not kept: {why}"))];
        let MainProcess::Over { at } = self.main else { unreachable!("the run is over") };
        let record = &self.stopper.record;
        let mut ending = conclude(
            folder,
            record,
            &self.began,
            if self.outlived_at.is_some() { Some(host::now()) } else { at },
            self.drain.as_ref().and_then(|drain| drain.masker.as_ref()),
        );
        let notes: Vec<_> =
            ending.reason.take().into_iter().chain(notes.into_iter().flatten()).collect();
        let reason = (!notes.is_empty()).then(|| notes.join("; "));
        Ending { reason, usage: self.meter.usage(), ..ending }
    }
}

/// By the main process's exit status.
fn outcome(record: &JournalRecord) -> Outcome {
    let Some(exit) = record.exit else { return Outcome::Lost };
    let code = ExitStatus::from_raw(exit.wait_status).code().and_then(|code| code.try_into().ok());
    let is_success = code.is_some_and(|code| record.limits.success_codes.contains(code));
    if is_success { Outcome::Succeeded } else { Outcome::Failed }
}

/// The ending of a run that is over, as its journal has it. `ended` is none if nobody saw it end.
pub(super) fn conclude(
    folder: &Folder,
    record: &JournalRecord,
    began: &SpawnRecord,
    ended: Option<Time>,
    masker: Option<&SecretMasker>,
) -> Ending {
    let unseen =
        lost(folder, record.run.id, began.at, "its shim died, and its exit status with it");
    let status = record.exit.map(|exit| ExitStatus::from_raw(exit.wait_status));
    let cgroup = RunCgroup::of(record);
    let lack_of_memory = cgroup.as_ref().and_then(RunCgroup::lack_of_memory);
    cgroup.inspect(RunCgroup::remove);
    let (outcome, reason) = match (&record.stopping, status) {
        (Some(StopRecord { outcome, reason, .. }), _) => (*outcome, Some(reason.clone())),
        _ if lack_of_memory.is_some() => (Outcome::Failed, lack_of_memory),
        (None, Some(_)) => (outcome(record), None),
        (None, None) => (Outcome::Lost, unseen.reason.clone()),
    };
    let result = RunResult::take(&began.result_file);
    let (outputs, note) = match outcome {
        Outcome::Succeeded => result.outputs(masker, !began.masked.is_empty()),
        _ => <_>::default(),
    };
    Ending {
        outcome,
        outputs,
        reason: reason.into_iter().chain(note).reduce(|reason, note| format!("{reason}; {note}")),
        ended: ended.or(record.exit.map(|exit| exit.at)).unwrap_or(unseen.ended),
        exit_code: status.and_then(|status| status.code()),
        signal: status.and_then(|status| status.signal()),
        records: result.records(),
        ..unseen
    }
}

/// It ends at the run's last sign of life, so that later occurrences count as missed.
pub(super) fn lost(folder: &Folder, run: RunId, started: Time, reason: &str) -> Ending {
    let (output_bytes, last_output) = StoredOutput::measure(folder, run);
    let ended = last_output
        .map_or(started, |time| chrono::SubsecRound::trunc_subsecs(time, 6).max(started));
    Ending { output_bytes, ..Ending::new(Outcome::Lost, started, ended).because(reason) }
}
