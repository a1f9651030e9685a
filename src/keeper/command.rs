//! A launch for a caller that waits for the process itself, as a queue's guard does.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::fs::fchown;
use rustix::process::geteuid;
use rustix::stdio::{stderr, stdout};

use super::LaunchSpec;
use super::inherited::InheritedVariable;
use super::launch::LaunchProgress;
use super::launch_error::LaunchError;
use super::prepare::{PreparedLaunch, prepare};
use crate::secrets::SecretMasker;

/// It has the user, folder, environment and program that a job would have.
pub struct PreparedCommand(PreparedLaunch);

impl PreparedCommand {
    pub fn new(launch: LaunchSpec) -> Result<Self, String> {
        prepare(launch, &InheritedVariable::all(), &LaunchProgress::default())
            .map(Self)
            .map_err(LaunchError::into_cause)
    }

    pub fn masker(&mut self) -> Option<&mut SecretMasker> {
        self.0.masker.as_mut()
    }

    /// `finish` adds what is this process's own, such as its input and output.
    pub fn spawn(
        &self,
        arguments: &[OsString],
        finish: impl Fn(&mut Command),
    ) -> io::Result<Child> {
        let PreparedLaunch { launch, program, .. } = &self.0;
        let spawn = |command: &mut Command| {
            self.set_up(command.args(arguments));
            finish(command);
            command.spawn()
        };
        match spawn(Command::new(program).arg0(&launch.program)) {
            // A script without a `#!` line.
            Err(error) if error.raw_os_error() == Some(libc::ENOEXEC) => {
                spawn(Command::new("/bin/sh").arg(program))
            }
            result => result,
        }
    }

    /// What it means that [`Self::spawn`] failed.
    pub fn explain(&self, error: &io::Error) -> String {
        self.0.explain(error).into_cause()
    }

    fn set_up(&self, command: &mut Command) {
        let PreparedLaunch { launch, dir, account, env, .. } = &self.0;
        for name in &launch.withheld {
            command.env_remove(name);
        }
        if account.is_some() {
            command.env_clear();
        }
        command.envs(env).current_dir(dir);
        if let Some(account) = account.clone().filter(|_| geteuid().is_root()) {
            let become_user = move || {
                // Or it could not open /dev/stdout.
                for pipe in [stdout(), stderr()] {
                    fchown(pipe, Some(account.uid), None)?;
                }
                account.switch_to()
            };
            // SAFETY: it makes only system calls.
            unsafe { command.pre_exec(become_user) };
        }
    }
}
