//! Starts a job's process.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::fchown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sys::signal::SigSet;
use nix::unistd::{Gid, Uid, geteuid, setgid, setgroups, setuid};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Resource, Rlimit, setrlimit, setsid};

use super::journal::{Began, Entry, Journal};
use super::{Account, Launch, Obstacle};
use crate::host::Process;

/// What a job's process is given besides its [`Launch`].
pub(super) struct Surroundings<'a> {
    pub journal: &'a Journal,
    pub output: File,
    pub result_file: &'a Path,
    /// The limit on descriptors from before the keeper raised its own.
    pub open_files: Rlimit,
}

/// The process is then the keeper's to reap.
pub(super) fn spawn(launch: &Launch, surroundings: Surroundings) -> Result<Began, Obstacle> {
    if !launch.dir.is_dir() {
        return Err(Obstacle::failed(format!(
            "its folder {} does not exist",
            launch.dir.display()
        )));
    }
    let (journal, result_file) = (surroundings.journal, surroundings.result_file.to_owned());
    let mut command = prepare(launch, surroundings)
        .map_err(|error| Obstacle::failed(format!("cannot prepare its process: {error}")))?;
    let pid = command.spawn().map_err(|error| explain(launch, &error))?.id().cast_signed();
    let written = journal.record().ok().flatten().and_then(|record| record.began);
    // A process that was killed at once may have written nothing.
    Ok(written.unwrap_or_else(|| Began::now(Process::child(pid), result_file)))
}

fn explain(launch: &Launch, error: &io::Error) -> Obstacle {
    let program = &launch.program;
    match error.kind() {
        io::ErrorKind::NotFound if launch.dir.join(program).is_file() && program.contains('/') => {
            Obstacle::unavailable(format!(
                "the interpreter on the first line of {program:?} is missing, or that line ends in CRLF"
            ))
        }
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
            Obstacle::unavailable(format!("its program {program:?} is missing"))
        }
        io::ErrorKind::PermissionDenied => Obstacle::unavailable(format!(
            "it may not execute {program:?} in {}",
            launch.dir.display()
        )),
        _ => Obstacle::failed(format!("cannot start {program:?}: {error}")),
    }
}

fn prepare(launch: &Launch, surroundings: Surroundings) -> io::Result<Command> {
    let Surroundings { journal, output, result_file, open_files } = surroundings;
    let mut command = Command::new(&launch.program);
    if let Some(account) = &launch.account {
        command.env_clear();
        // Or the job could not open /dev/stdout.
        fchown(&output, Some(account.uid), None)?;
    }
    command
        .args(&launch.arguments)
        .envs(launch.env.iter().map(|(name, value)| (name, value)))
        .env("LANCIO_RESULT", result_file)
        .stdin(launch.stdin.as_deref().map_or(Ok(Stdio::null()), as_input)?)
        .stdout(output.try_clone()?)
        .stderr(output);

    let child = Child {
        journal: journal.try_clone()?,
        result_file: result_file.to_owned(),
        account: launch.account.clone(),
        dir: launch.dir.clone(),
        open_files,
    };
    // SAFETY: the keeper has one thread, so its forked copy may allocate and lock as it likes.
    unsafe { command.pre_exec(move || child.before_exec()) };
    Ok(command)
}

/// A file in memory, which unlike a pipe needs no writer to stay alive.
fn as_input(text: &str) -> io::Result<Stdio> {
    let mut file = File::from(memfd_create("stdin", MemfdFlags::CLOEXEC)?);
    file.write_all(text.as_bytes())?;
    file.rewind()?;
    Ok(file.into())
}

struct Child {
    journal: Journal,
    result_file: PathBuf,
    account: Option<Account>,
    dir: PathBuf,
    open_files: Rlimit,
}

impl Child {
    fn before_exec(&self) -> io::Result<()> {
        setsid()?;
        reset_signals();
        SigSet::empty().thread_set_mask()?;
        let began = Began::now(Process::current()?, self.result_file.clone());
        self.journal.append(&Entry::Began(began))?;
        if let Some(Account { uid, gid, groups }) = &self.account
            && geteuid().is_root()
        {
            setgroups(&groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
            setgid(Gid::from_raw(*gid))?;
            setuid(Uid::from_raw(*uid))?;
        }
        setrlimit(Resource::Nofile, self.open_files)?;
        // Only now, so that it is the job's user who needs the right to enter.
        std::env::set_current_dir(&self.dir)
    }
}

/// Straight to the kernel, since libc will not reset the signals that it keeps for itself.
fn reset_signals() {
    const KERNEL_SIGSET_BYTES: usize = 8;
    let default_action = [0_u64; 4];
    for signal in 1..=libc::c_long::from(libc::SIGRTMAX()) {
        // SAFETY: the action is all zeros, which is `SIG_DFL`, and as large as the kernel's.
        unsafe {
            libc::syscall(
                libc::SYS_rt_sigaction,
                signal,
                &raw const default_action,
                0_usize,
                KERNEL_SIGSET_BYTES,
            )
        };
    }
}
