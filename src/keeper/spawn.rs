//! Starts a job's process.
//!
//! It is done as `posix_spawn` does it, with a child that borrows the shim's memory until it
//! executes, since copying that costs more than all the rest. `posix_spawn` itself will not do:
//! the child has to write its own pid to the journal.

use std::convert::Infallible;
use std::ffi::{CStr, CString, c_char};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::fchown;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use nix::sched::{CloneFlags, clone};
use nix::sys::signal::SigSet;
use rustix::process::{
    DumpableBehavior, Pid, Resource, Rlimit, WaitOptions, chdir, geteuid, getrlimit,
    set_dumpable_behavior, setpriority_process, setrlimit, setsid, waitpid,
};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::LaunchFile;
use super::cgroup::RunCgroup;
use super::inherited::{InheritedVariable, env_entry};
use super::journal::Journal;
use super::launch_error::LaunchError;
use super::prepare::PreparedLaunch;
use super::record::{JournalEntry, SpawnRecord};
use super::start_time;
use crate::host::{self, ProcessIdentity, ProcessTag};

pub(super) const RESULT_VARIABLE: &str = "LANCIO_RESULT";
const STACK_BYTES: usize = 256 << 10;
/// So many processes, or a tenth if that is more, are left to the daemon and to running jobs.
const SPARE_PROCESSES: u64 = 8;
/// The shim resumes while the child's exec is only half done. After a timed start it sleeps this
/// long, so that neither it nor those that its report wakes compete with the job for the CPU.
const HEAD_START: std::time::Duration = std::time::Duration::from_millis(1);

/// What every start needs, and is the same each time.
pub(super) struct ProcessSpawner {
    pub inherited: Vec<InheritedVariable>,
    ignored_signals: Vec<libc::c_long>,
    /// The limit from before the keeper lowered its own.
    process_limit: Rlimit,
    stack: Mutex<Vec<u8>>,
}

/// The files that belong to one run.
pub(super) struct RunFiles<'a> {
    pub journal: &'a Journal,
    pub journal_path: &'a Path,
    pub output: &'a File,
    pub result_file: &'a Path,
    /// With its `cgroup.procs`.
    pub cgroup: Option<(&'a RunCgroup, File)>,
}

/// A launch in the form that the kernel takes.
struct ExecArguments<'a> {
    prepared: &'a PreparedLaunch,
    program: CString,
    dir: CString,
    argv: Vec<*const c_char>,
    envp: Vec<*const c_char>,
    input: File,
    output: &'a File,
    cgroup: Option<&'a File>,
    spawner: &'a ProcessSpawner,
}

/// The step at which the child gave up.
enum SpawnFailure {
    Journal(io::Error),
    Cgroup(io::Error),
    Nice,
    Exec(io::Error),
}

impl ProcessSpawner {
    /// Lowers this process's limit on processes, so that new runs wait before old ones suffer.
    pub fn new() -> Self {
        let process_limit = getrlimit(Resource::Nproc);
        let lower = |limit: u64| limit - (limit / 10).max(SPARE_PROCESSES).min(limit / 4);
        let _ = setrlimit(
            Resource::Nproc,
            Rlimit { current: process_limit.current.map(lower), ..process_limit },
        );
        Self {
            inherited: InheritedVariable::all(),
            ignored_signals: ignored_signals(),
            process_limit,
            stack: vec![0; STACK_BYTES].into(),
        }
    }

    /// Returns once the process has executed the program, or has been killed on its way there.
    pub fn spawn(
        &self,
        prepared: &PreparedLaunch,
        run: &RunFiles,
        tag: ProcessTag,
    ) -> Result<SpawnRecord, LaunchError> {
        let of_program = |error| prepared.explain(&error);
        self.try_spawn(prepared, run, tag).map_err(of_program)?.map_err(|failure| {
            match (failure, &run.cgroup) {
                (SpawnFailure::Journal(error), _) => LaunchError::of_host(&error),
                (SpawnFailure::Cgroup(error), Some((cgroup, _))) => cgroup.refusal(&error),
                (SpawnFailure::Cgroup(error) | SpawnFailure::Exec(error), _) => of_program(error),
                (SpawnFailure::Nice, _) => LaunchError::unavailable(format!(
                    "`nice = {}` is below the daemon's own nice value, which only root may lower",
                    prepared.launch.nice.unwrap_or_default()
                )),
            }
        })
    }

    /// The outer error is the shim's, and the inner one the child's.
    fn try_spawn(
        &self,
        prepared: &PreparedLaunch,
        &RunFiles { journal, journal_path, output, result_file, ref cgroup }: &RunFiles,
        tag: ProcessTag,
    ) -> io::Result<Result<SpawnRecord, SpawnFailure>> {
        let journal_path = CString::new(journal_path.as_os_str().as_bytes())?;
        let PreparedLaunch { launch, account, .. } = prepared;
        let own = own_entries(prepared, result_file)?;
        let words = std::iter::once(&launch.program).chain(&launch.arguments);
        let file = launch.file.as_ref().map_or(&[][..], |file| file.path.as_bytes());
        let with_file = |word: &String| {
            word.split(LaunchFile::MARK).map(str::as_bytes).collect::<Vec<_>>().join(file)
        };
        let words =
            words.map(|word| CString::new(with_file(word))).collect::<Result<Vec<_>, _>>()?;
        if let Some(account) = account {
            // Or the job could not open /dev/stdout.
            fchown(output, Some(account.uid.as_raw()), None)?;
        }
        let exec = ExecArguments {
            prepared,
            program: CString::new(prepared.program.as_os_str().as_bytes())?,
            dir: CString::new(prepared.dir.as_os_str().as_bytes())?,
            argv: pointers(&words),
            envp: pointers(self.inherited_entries(prepared).chain(&own)),
            input: launch
                .stdin
                .as_deref()
                .map_or_else(|| File::open("/dev/null"), host::memory_file)?,
            output,
            cgroup: cgroup.as_ref().map(|(_, processes)| processes),
            spawner: self,
        };

        // The child may be killed at any point, and so must never hold the allocator's lock.
        let spawned = SpawnRecord::now(
            ProcessIdentity::current()?,
            result_file.to_owned(),
            prepared.masked.clone(),
        );
        let mut entry = JournalEntry::Spawned(spawned);
        let mut line = Vec::with_capacity(serde_json::to_vec(&entry)?.len() + 64);
        let has_waited = start_time::wait_until(launch.not_before);
        if let JournalEntry::Spawned(spawned) = &mut entry {
            (spawned.at, spawned.uptime) = (host::now(), host::uptime());
        }
        let mut failure = Some(SpawnFailure::Journal(io::ErrorKind::Interrupted.into()));
        let child = Box::new(|| {
            tag.apply();
            if let Err(error) = record_spawn(journal, &journal_path, &mut entry, &mut line) {
                failure = Some(SpawnFailure::Journal(error));
            } else {
                // A child that executes, or is killed, never reaches the assignment below.
                failure = None;
                failure = exec.set_up_and_execute().err();
            }
            127
        });
        let mut stack = self.stack.lock().unwrap_or_else(PoisonError::into_inner);
        let flags = CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK;
        // SAFETY: this thread is suspended until the child executes or exits, and no other touches
        // what the child does. It runs on a stack of its own.
        let pid = unsafe { clone(child, &mut stack, flags, Some(libc::SIGCHLD)) }?;
        if has_waited {
            std::thread::sleep(HEAD_START);
        }
        if account.is_some() {
            // The child's change of user has hidden this process's descriptors from a later daemon.
            let _ = set_dumpable_behavior(DumpableBehavior::Dumpable);
        }
        match (failure, entry) {
            (None, JournalEntry::Spawned(spawned)) => Ok(Ok(spawned)),
            (failure, _) => {
                let _ = waitpid(Pid::from_raw(pid.as_raw()), WaitOptions::empty());
                failure.map(Err).ok_or(io::ErrorKind::Interrupted.into())
            }
        }
    }

    fn inherited_entries<'a>(
        &'a self,
        prepared: &'a PreparedLaunch,
    ) -> impl Iterator<Item = &'a CString> {
        let is_passed_on = |InheritedVariable { name, .. }: &&InheritedVariable| {
            prepared.launch.inherits(name)
                && name != RESULT_VARIABLE
                && !prepared.env.contains_key(name)
        };
        self.inherited.iter().filter(is_passed_on).map(|variable| &variable.entry)
    }
}

fn own_entries(
    PreparedLaunch { env, .. }: &PreparedLaunch,
    result_file: &Path,
) -> io::Result<Vec<CString>> {
    let given = env.iter().filter(|(name, _)| *name != RESULT_VARIABLE);
    let result = env_entry(RESULT_VARIABLE.as_ref(), result_file.as_ref());
    Ok(given
        .map(|(name, value)| env_entry(name, value))
        .chain([result])
        .collect::<Result<_, _>>()?)
}

/// The child's first step: it makes its session, and writes its pid to the journal.
fn record_spawn(
    journal: &Journal,
    path: &CStr,
    entry: &mut JournalEntry,
    line: &mut Vec<u8>,
) -> io::Result<()> {
    setsid()?;
    if let JournalEntry::Spawned(spawned) = entry {
        spawned.process = ProcessIdentity::current()?;
    }
    journal.append_through(line, entry)?;
    // Or a copy without that entry may have taken its place, and let the run begin a second time.
    if journal.is_at(path) { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
}

impl ExecArguments<'_> {
    /// Returns only if it fails. It goes straight to the kernel, since libc would change the user
    /// of the shim's threads too.
    fn set_up_and_execute(&self) -> Result<Infallible, SpawnFailure> {
        if let Some(mut processes) = self.cgroup {
            processes.write_all(b"0").map_err(SpawnFailure::Cgroup)?;
        }
        if let Some(nice) = self.prepared.launch.nice {
            setpriority_process(None, nice.into()).map_err(|_| SpawnFailure::Nice)?;
            lower_io_priority(nice);
        }
        self.execute().map_err(SpawnFailure::Exec)
    }

    fn execute(&self) -> io::Result<Infallible> {
        dup2_stdin(&self.input)?;
        dup2_stdout(self.output)?;
        dup2_stderr(self.output)?;
        setrlimit(Resource::Nproc, self.spawner.process_limit)?;
        if let Some(account) = self.prepared.account.as_ref().filter(|_| geteuid().is_root()) {
            account.switch_to()?;
        }
        // Before anything that may hang, so that SIGTERM can end it.
        for &signal in &self.spawner.ignored_signals {
            change_action(signal, &[0; 4], std::ptr::null_mut());
        }
        SigSet::empty().thread_set_mask()?;
        // Only now, so that it is the job's user who needs the right to enter.
        chdir(&self.dir)?;
        // SAFETY: both lists end in a null, and point to strings that outlive the call.
        // Unlike execve, this gives a script without a `#!` line to the shell.
        unsafe { libc::execvpe(self.program.as_ptr(), self.argv.as_ptr(), self.envp.as_ptr()) };
        Err(io::Error::last_os_error())
    }
}

/// Within the best-effort class, where 4 is usual and 7 the lowest. Its idle class could starve a job.
fn lower_io_priority(nice: i8) {
    const IOPRIO_WHO_PROCESS: libc::c_int = 1;
    const BEST_EFFORT: libc::c_int = 2 << 13;
    if nice > 0 {
        let level = 5 + libc::c_int::from(nice) / 7;
        // SAFETY: it takes plain integers.
        unsafe { libc::syscall(libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, BEST_EFFORT | level) };
    }
}

fn pointers<'a>(strings: impl IntoIterator<Item = &'a CString>) -> Vec<*const c_char> {
    strings.into_iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
}

/// The only dispositions that outlast an exec.
fn ignored_signals() -> Vec<libc::c_long> {
    let is_ignored = |signal: &libc::c_long| {
        let mut action = [0; 4];
        change_action(*signal, std::ptr::null(), &raw mut action);
        action[0] == libc::SIG_IGN as u64
    };
    (1..=libc::SIGRTMAX().into()).filter(is_ignored).collect()
}

/// Straight to the kernel, since libc hides the signals that it keeps for itself. An action begins
/// with its handler, and all zeros is the default one. Either may be null.
fn change_action(signal: libc::c_long, new: *const [u64; 4], old: *mut [u64; 4]) {
    const KERNEL_SIGSET_BYTES: usize = 8;
    // SAFETY: an action is as large as the kernel's, which checks the pointers.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, new, old, KERNEL_SIGSET_BYTES) };
}
