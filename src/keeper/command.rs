//! A launch for a caller that waits for the process itself, as a queue's guard does.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::fs::fchown;
use rustix::process::geteuid;
use rustix::stdio::{stderr, stdout};
use rustix::thread::{set_thread_gid, set_thread_groups, set_thread_uid};

use super::LaunchSpec;
use super::inherited::InheritedVariable;
use super::launch::{LaunchError, LaunchProgress};
use super::prepare::{PreparedLaunch, UserAccount, explain, prepare};
use crate::secrets::SecretMasker;

/// It has the user, folder, environment and program that a job would have.
pub struct PreparedCommand(PreparedLaunch);

impl PreparedCommand {
    pub fn new(launch: LaunchSpec) -> Result<Self, String> {
        prepare(launch, &InheritedVariable::all(), &LaunchProgress::default())
            .map(Self)
            .map_err(cause)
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
            // A script without a first line.
            Err(error) if error.raw_os_error() == Some(libc::ENOEXEC) => {
                spawn(Command::new("/bin/sh").arg(program))
            }
            result => result,
        }
    }

    /// What it means that [`Self::spawn`] failed.
    pub fn explain(&self, error: &io::Error) -> String {
        cause(explain(&self.0.launch, &self.0.dir, error))
    }

    fn set_up(&self, command: &mut Command) {
        let PreparedLaunch { launch, dir, account, env, .. } = &self.0;
        launch.withheld.iter().fold(&mut *command, Command::env_remove);
        if account.is_some() {
            command.env_clear();
        }
        command.envs(env).current_dir(dir);
        if let Some(UserAccount { uid, gid, groups }) =
            account.as_ref().filter(|_| geteuid().is_root())
        {
            let (uid, gid, groups) = (*uid, *gid, groups.clone());
            let become_user = move || {
                // Or it could not open /dev/stdout.
                for pipe in [stdout(), stderr()] {
                    fchown(pipe, Some(uid), None)?;
                }
                set_thread_groups(&groups)?;
                set_thread_gid(gid)?;
                Ok(set_thread_uid(uid)?)
            };
            // SAFETY: it makes only system calls.
            unsafe { command.pre_exec(become_user) };
        }
    }
}

fn cause((LaunchError::Shortage(cause) | LaunchError::Final(_, cause)): LaunchError) -> String {
    cause
}
