//! A mount namespace with small disks of its own, which can be filled without harm to the machine.
//! It also marks the processes started in it, whoever becomes their parent.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Stdio};

use super::process::signal_all;
use crate::support::*;

const MOUNT: &str = r#"
for disk in $0; do mkdir -p "$disk" && mount -t tmpfs -o size=32m tmpfs "$disk" || exit; done
exec "$@" sh -c 'echo mounted; read -r _'
"#;

/// Its processes are killed when it is dropped.
pub struct Namespace {
    /// Sits in the site's folder, and keeps the namespace alive until its input closes.
    anchor: Child,
}

/// The disk is full until this is dropped.
pub struct Filler(PathBuf);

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

    pub fn fill(&self, disk: &str) -> Filler {
        let filler = Filler(self.path(disk).join("filler"));
        let (mut file, block) = (File::create(&filler.0).unwrap(), vec![0; 1 << 20]);
        let refusal =
            std::iter::repeat_with(|| file.write_all(&block)).take(64).find_map(Result::err);
        assert_eq!(refusal.map(|error| error.kind()), Some(std::io::ErrorKind::StorageFull));
        filler
    }

    pub fn processes(&self) -> Vec<u32> {
        let namespace = |pid: u32| fs::read_link(format!("/proc/{pid}/ns/mnt")).ok();
        let Some(ours) = namespace(self.anchor.id()) else { return Vec::new() };
        let is_inside =
            |pid: &u32| *pid != self.anchor.id() && namespace(*pid).as_ref() == Some(&ours);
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

impl Drop for Filler {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
