//! A mount that never answers, as when a file server has gone: FUSE, with nobody reading the requests.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::{Site, is_root};

const MOUNT: &str = r#"
mkdir -p "$0" && exec 3<> /dev/fuse &&
    mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0,allow_other hung "$0" || exit
echo mounted; read -r _
umount -c -l "$PWD/$0"; exec 3>&-
echo unmounted; read -r _
"#;

/// When it is dropped, whatever waits for it gets an error.
pub struct HungMount {
    /// Holds the mount's namespace and its descriptor, until its input closes.
    anchor: Child,
}

impl Site {
    /// Mounts it on the site's folder of that name, for the programs that are started from now on.
    /// The test itself still sees what lies beneath.
    pub fn hang(&mut self, folder: &str) -> HungMount {
        let mut unshare = self.program("unshare");
        unshare.args((!is_root()).then_some("--map-root-user"));
        let mount = HungMount::by(unshare.args(["--mount", "sh"]), folder);
        self.enter(mount.anchor.id());
        mount
    }

    /// Has the site's programs start in the mount namespace of that process.
    pub fn enter(&mut self, anchor: u32) {
        let user = if is_root() { "" } else { "--user --preserve-credentials" };
        let line = format!("nsenter --target {anchor} --mount --wd {user}");
        self.launcher = line.split_whitespace().map(str::to_owned).collect();
    }
}

impl HungMount {
    /// In the mount namespace of that shell.
    pub fn by(shell: &mut Command, folder: &str) -> Self {
        shell.args(["-c", MOUNT, folder]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut mount = Self { anchor: shell.spawn().unwrap() };
        assert_eq!(mount.answer(), "mounted\n", "this test needs /dev/fuse and a mount namespace");
        mount
    }

    /// Whatever waits gets an error, and from then on the folder beneath is seen.
    pub fn unmount(&mut self) {
        std::io::Write::write_all(self.anchor.stdin.as_mut().unwrap(), b"\n").unwrap();
        assert_eq!(self.answer(), "unmounted\n");
    }

    fn answer(&mut self) -> String {
        let mut line = String::new();
        BufReader::new(self.anchor.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        line
    }
}

impl Drop for HungMount {
    fn drop(&mut self) {
        let _ = self.anchor.wait();
    }
}
