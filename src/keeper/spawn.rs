//! Starts a job's process.
//!
//! It is done as `posix_spawn` does it, with a child that borrows the keeper's memory until it
//! executes, since copying that costs more than all the rest. `posix_spawn` itself will not do:
//! the child has to write its own beginning to the journal.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString, c_char};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::fchown;
use std::path::Path;

use nix::sched::{CloneFlags, clone};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::unistd::{Gid, Uid, geteuid, setgid, setgroups, setuid};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Resource, Rlimit, chdir, getrlimit, setrlimit, setsid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::journal::{Began, Entry, Journal};
use super::{Launch, Obstacle};
use crate::host::{self, Process};

const STACK_BYTES: usize = 256 << 10;
/// Where a program is looked for when the job has no `PATH`.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// What every start needs, and is the same each time.
pub(super) struct Spawner {
    /// By name, as `NAME=value`.
    inherited: BTreeMap<OsString, CString>,
    /// The limit on descriptors from before the keeper raised its own.
    open_files: Rlimit,
    null: File,
    stack: Vec<u8>,
}

/// A launch in the form that the kernel takes.
struct Exec<'a> {
    launch: &'a Launch,
    program: CString,
    dir: CString,
    groups: Vec<Gid>,
    argv: Vec<*const c_char>,
    envp: Vec<*const c_char>,
    input: &'a File,
    output: &'a File,
    open_files: Rlimit,
}

impl Spawner {
    /// Raises this process's limit on descriptors, since each run takes three.
    pub fn new() -> io::Result<Self> {
        let open_files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files });
        let inherited = std::env::vars_os()
            .map(|(name, value)| variable(&name, &value))
            .collect::<io::Result<_>>()?;
        Ok(Self {
            inherited,
            open_files,
            null: File::open("/dev/null")?,
            stack: vec![0; STACK_BYTES],
        })
    }

    /// The process is then the keeper's to reap, even if it failed to execute.
    pub fn spawn(
        &mut self,
        launch: &Launch,
        journal: &Journal,
        output: &File,
        result_file: &Path,
    ) -> Result<Began, Obstacle> {
        self.try_spawn(launch, journal, output, result_file)
            .map_err(|error| explain(launch, &error))
    }

    fn try_spawn(
        &mut self,
        launch: &Launch,
        journal: &Journal,
        output: &File,
        result_file: &Path,
    ) -> io::Result<Began> {
        let own = launch.env.iter().map(|(name, value)| variable(name.as_ref(), value.as_ref()));
        let own = own.chain([variable("LANCIO_RESULT".as_ref(), result_file.as_ref())]);
        let own = own.collect::<io::Result<BTreeMap<_, _>>>()?;
        let inherited = self
            .inherited
            .iter()
            .filter(|(name, _)| launch.account.is_none() && !own.contains_key(*name));
        let env = inherited.chain(&own);
        let path = env
            .clone()
            .find(|(name, _)| *name == "PATH")
            .map(|(_, entry)| &entry.as_bytes()["PATH=".len()..]);
        let program = host::find_program(
            &launch.program,
            &launch.dir,
            path.map_or(DEFAULT_PATH.as_ref(), OsStr::from_bytes),
        );

        let words = std::iter::once(&launch.program).chain(&launch.arguments);
        let words = words.map(|word| CString::new(word.as_str())).collect::<Result<Vec<_>, _>>()?;
        let text = launch.stdin.as_deref().map(in_memory).transpose()?;
        if let Some(account) = &launch.account {
            // Or the job could not open /dev/stdout.
            fchown(output, Some(account.uid), None)?;
        }
        let exec = Exec {
            launch,
            program: CString::new(program?.into_os_string().into_vec())?,
            dir: CString::new(launch.dir.as_os_str().as_bytes())?,
            groups: launch
                .account
                .iter()
                .flat_map(|account| &account.groups)
                .copied()
                .map(Gid::from_raw)
                .collect(),
            argv: pointers(&words),
            envp: pointers(env.map(|(_, entry)| entry)),
            input: text.as_ref().unwrap_or(&self.null),
            output,
            open_files: self.open_files,
        };

        let (mut began, mut failure) = (None, None);
        let child = Box::new(|| {
            let Err(error) = begin(journal, result_file).and_then(|written| {
                began = Some(written);
                exec.become_the_job()
            });
            failure = Some(error);
            127
        });
        // None of the keeper's handlers may run in the child.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        // SAFETY: the keeper's only thread is suspended until the child executes or exits, so the
        // child has the memory to itself. It runs on a stack of its own.
        let cloned = unsafe {
            clone(
                child,
                &mut self.stack,
                CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK,
                Some(libc::SIGCHLD),
            )
        };
        let _ = mask.thread_set_mask();
        cloned?;
        failure.map_or(began.ok_or(io::Error::other("its process was killed as it began")), Err)
    }
}

fn begin(journal: &Journal, result_file: &Path) -> io::Result<Began> {
    setsid()?;
    let began = Began::now(Process::current()?, result_file.to_owned());
    journal.append(&Entry::Began(began.clone()))?;
    Ok(began)
}

impl Exec<'_> {
    /// Returns only if it fails. It allocates nothing, which the keeper would never get back.
    fn become_the_job(&self) -> io::Result<std::convert::Infallible> {
        dup2_stdin(self.input)?;
        dup2_stdout(self.output)?;
        dup2_stderr(self.output)?;
        if let Some(account) = self.launch.account.as_ref().filter(|_| geteuid().is_root()) {
            setgroups(&self.groups)?;
            setgid(Gid::from_raw(account.gid))?;
            setuid(Uid::from_raw(account.uid))?;
        }
        setrlimit(Resource::Nofile, self.open_files)?;
        // Only now, so that it is the job's user who needs the right to enter.
        chdir(&self.dir)?;
        reset_signals();
        SigSet::empty().thread_set_mask()?;
        // SAFETY: both lists end in a null, and point to strings that outlive the call.
        // Unlike execve, this gives a script without a first line to the shell.
        unsafe { libc::execvpe(self.program.as_ptr(), self.argv.as_ptr(), self.envp.as_ptr()) };
        Err(io::Error::last_os_error())
    }
}

fn explain(launch: &Launch, error: &io::Error) -> Obstacle {
    let (program, dir) = (&launch.program, launch.dir.display());
    match error.kind() {
        _ if !launch.dir.is_dir() => Obstacle::failed(format!("its folder {dir} does not exist")),
        io::ErrorKind::NotFound if launch.dir.join(program).is_file() && program.contains('/') => {
            let cause = "is missing, or that line ends in CRLF";
            Obstacle::unavailable(format!(
                "the interpreter on the first line of {program:?} {cause}"
            ))
        }
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
            Obstacle::unavailable(format!("its program {program:?} is missing"))
        }
        io::ErrorKind::PermissionDenied => {
            Obstacle::unavailable(format!("it may not execute {program:?} in {dir}"))
        }
        _ => Obstacle::failed(format!("cannot start {program:?}: {error}")),
    }
}

fn variable(name: &OsStr, value: &OsStr) -> io::Result<(OsString, CString)> {
    Ok((name.to_owned(), CString::new([name.as_bytes(), b"=", value.as_bytes()].concat())?))
}

fn pointers<'a>(strings: impl IntoIterator<Item = &'a CString>) -> Vec<*const c_char> {
    strings.into_iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
}

/// Unlike a pipe, it needs no writer to stay alive.
pub fn in_memory(text: &str) -> io::Result<File> {
    let mut file = File::from(memfd_create("stdin", MemfdFlags::CLOEXEC)?);
    file.write_all(text.as_bytes())?;
    file.rewind()?;
    Ok(file)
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
