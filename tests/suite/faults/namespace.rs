//! A mount namespace with small disks of its own, which can be filled without harm to the machine.
//! It also marks the processes started in it, whoever becomes their parent.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use super::filler::Filler;
use super::process::{parent, signal_all};
use crate::support::*;

const MOUNT: &str = r#"
for disk in $0; do mkdir -p "$disk" && mount -t tmpfs -o size=32m,nr_inodes=4k tmpfs "$disk" || exit; done
exec "$@" sh -c 'echo mounted; read -r _'
"#;

/// Its processes are killed when it is dropped.
pub struct Namespace {
    /// Sits in the site's folder, and keeps the namespace alive until its input closes.
    anchor: Child,
}

impl Namespace {
    /// Each disk is mounted on the site's folder of that name.
    pub fn with_disks(site: &Site, disks: &[&str]) -> Self {
        let mut unshare = site.program("unshare");
        unshare.args((!is_root()).then_some("--map-root-user"));
        unshare.args(["--mount", "sh", "-c", MOUNT, &disks.join(" ")]);
        // PostgreSQL can look through the anchor only if they have the same user.
        if let Some(user) = server_user() {
            let ids = [format!("--reuid={}", user.uid), format!("--regid={}", user.gid)];
            unshare.args(["setpriv", "--clear-groups"]).args(ids);
        }
        let mut anchor = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answer = BufReader::new(anchor.stdout.take().unwrap()).lines().next();
        assert!(answer.is_some(), "these tests need the right to make a mount namespace");
        Self { anchor }
    }

    /// The command line that starts a program inside.
    pub fn launcher(&self) -> Vec<String> {
        let user = if is_root() { "" } else { "--user --preserve-credentials" };
        let line = format!("nsenter --target {} --mount --wd {user}", self.anchor.id());
        line.split_whitespace().map(str::to_owned).collect()
    }

    /// How a file of the site is reached from outside.
    pub fn path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/cwd/{name}", self.anchor.id()).into()
    }

    pub fn command(&self, program: &str) -> Command {
        let mut launcher = self.launcher().into_iter();
        let mut command = Command::new(launcher.next().unwrap());
        command.args(launcher).arg(program);
        command
    }

    #[track_caller]
    pub fn sh(&self, line: &str) {
        Ran::of(self.command("sh").args(["-ec", line])).succeeded();
    }

    pub fn fill(&self, disk: &str) -> Filler {
        Filler::of_space(self.path(disk))
    }

    /// All but the shells that the tests run in it, and their commands.
    pub fn processes(&self) -> Vec<u32> {
        let namespace = |pid: u32| fs::read_link(format!("/proc/{pid}/ns/mnt")).ok();
        let Some(ours) = namespace(self.anchor.id()) else { return Vec::new() };
        let is_shell = |pid| {
            parent(pid) == Some(std::process::id())
                && (is_named(pid, "nsenter") || is_named(pid, "sh"))
        };
        let is_inside = |&pid: &u32| {
            namespace(pid).as_ref() == Some(&ours)
                && !is_shell(pid)
                && !parent(pid).is_some_and(is_shell)
        };
        all_processes().filter(is_inside).collect()
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        wait_until("the namespace to empty", || {
            let left = self.processes();
            signal_all(&left, Signal::KILL);
            left.is_empty()
        });
        self.anchor.wait().unwrap();
    }
}
