use std::fs::{self, File};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::{Site, wait_for, wait_until};

/// Killed when dropped.
pub struct Daemon(pub Child);

impl Site {
    /// Starts `lancio run`, and waits until each instance has made its first decision.
    #[track_caller]
    pub fn start(&self) -> Daemon {
        self.start_with("run")
    }

    #[track_caller]
    pub fn start_with(&self, arguments: &str) -> Daemon {
        let [ready, started] =
            ["daemon.ready", "instance.started"].map(|name| self.events(name).len());
        let daemon = self.spawn(&mut self.command(arguments));
        let instances =
            self.wait_for_events("daemon.ready", ready + 1)[ready]["instances"].as_u64().unwrap();
        self.wait_for_events("instance.started", started + usize::try_from(instances).unwrap());
        daemon
    }

    /// Starts a daemon that logs JSON to `daemon.log`, and waits for nothing.
    pub fn spawn(&self, command: &mut Command) -> Daemon {
        let log = File::options().append(true).create(true).open(self.path("daemon.log")).unwrap();
        Daemon(
            command
                .arg("--json")
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(log)
                .spawn()
                .unwrap(),
        )
    }
}

impl Site {
    /// The live ones, whoever is their parent by now.
    pub fn shims(&self) -> Vec<u32> {
        let folder = self.path("").display().to_string();
        let is_ours = |pid: &u32| {
            let read = |name| fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default();
            read("comm") == "lancio-shim\n" && read("cmdline").contains(&folder)
        };
        all_processes().filter(is_ours).collect()
    }

    /// The daemon, its keeper and every shim, as `pkill -9 lancio` would.
    pub fn kill_lancio(&self, daemon: Daemon) {
        let keeper = daemon.keeper();
        daemon.kill();
        kill_all(&[keeper]);
        kill_all(&self.shims());
    }
}

impl Daemon {
    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    /// What /proc has in that file for each of its threads.
    pub fn threads(&self, file: &str) -> Vec<String> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap().flatten();
        threads.filter_map(|it| std::fs::read_to_string(it.path().join(file)).ok()).collect()
    }

    pub fn signal(&self, which: Signal) {
        signal(self.pid(), which);
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the daemon to exit", || self.0.try_wait().unwrap())
    }

    pub fn is_running(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }

    /// SIGTERM, which must end in exit status 0.
    #[track_caller]
    pub fn stop(mut self) {
        self.signal(Signal::TERM);
        assert_eq!(self.wait().code(), Some(0));
    }

    pub fn kill(self) {
        drop(self);
    }

    /// The pid of its live keeper.
    #[track_caller]
    pub fn keeper(&self) -> u32 {
        wait_for("a keeper", || child_named(self.pid(), "lancio-keeper"))
    }

    /// Its peak resident memory.
    pub fn peak_kib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn signal(pid: u32, which: Signal) {
    kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), which).unwrap();
}

/// Returns once they are dead. Any may have exited already.
pub fn kill_all(pids: &[u32]) {
    for pid in pids.iter().filter_map(|pid| Pid::from_raw(pid.cast_signed())) {
        let _ = kill_process(pid, Signal::KILL);
    }
    wait_until("processes to die", || !pids.iter().copied().any(is_alive));
}

/// A zombie is not.
pub fn is_alive(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// With zombies.
pub fn children(parent: u32) -> Vec<u32> {
    let is_child = |pid: &u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        status.contains(&format!("\nPPid:\t{parent}\n"))
    };
    all_processes().filter(is_child).collect()
}

pub fn all_processes() -> impl Iterator<Item = u32> {
    let names = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name());
    names.filter_map(|name| name.to_str()?.parse().ok())
}

pub fn child_named(parent: u32, name: &str) -> Option<u32> {
    children(parent).into_iter().find(|pid| is_named(*pid, name) && is_alive(*pid))
}

pub fn is_named(pid: u32, name: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|comm| comm.trim() == name)
}
