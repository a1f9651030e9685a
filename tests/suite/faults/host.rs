//! One host: a state folder and a log on disks of their own, a clock, a network and a daemon.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use super::namespace::Namespace;
use super::process::Frozen;
use super::proxy::Proxy;
use crate::support::*;

pub const STATE: &str = "state";
pub const LOG: &str = "log";

pub struct Host {
    pub name: &'static str,
    site: Arc<Site>,
    /// Whoever harms a process of the host holds this, and leaves a daemon in it.
    daemon: Mutex<Option<Daemon>>,
    /// The runs that were open when their keeper was killed.
    bereaved: Mutex<BTreeSet<u64>>,
    pub namespace: Namespace,
    /// None with SQLite.
    proxy: Option<Proxy>,
}

impl Host {
    pub fn new(name: &'static str, site: &Arc<Site>, server: Option<&Postgres>) -> Self {
        let host = Self {
            name,
            site: site.clone(),
            daemon: Mutex::default(),
            bereaved: Mutex::default(),
            namespace: Namespace::with_disks(site, &[STATE, LOG]),
            proxy: server.map(|server| Proxy::to(server.port)),
        };
        std::os::unix::fs::symlink(LANCIO, site.path(&host.file("bin"))).unwrap();
        host
    }

    pub fn proxy(&self) -> &Proxy {
        self.proxy.as_ref().unwrap()
    }

    pub fn configure(&self, config: &str) {
        let database = self.proxy.as_ref().map_or("lancio-state/lancio.db".into(), |proxy| {
            format!("postgres://app@127.0.0.1:{}/app", proxy.port)
        });
        let own = format!(
            "database = '{database}'\nstate_dir = '{STATE}'\nlog.file = '{LOG}/lancio.log'\n"
        );
        self.site.write(&self.file("toml"), own + config);
    }

    /// Its daemons have a clock of their own if this is called before they start.
    pub fn set_clock_ahead(&self, seconds: i64) {
        self.site.write(&self.file("clock"), format!("{seconds:+}\n"));
    }

    /// Replaces the file, as a package manager does.
    pub fn install(&self, binary: &str) {
        let replace = ["--remove-destination", binary, &self.file("bin")];
        Ran::of(self.site.program("cp").args(replace)).succeeded();
    }

    pub fn install_binary(&self) {
        self.install(LANCIO);
    }

    pub fn spawn(&self) -> Daemon {
        let mut launcher = self.namespace.launcher().into_iter();
        let mut command = Command::new(launcher.next().unwrap());
        command.args(launcher).arg(format!("./{}", self.file("bin")));
        command.args(["run", "--node", self.name, "--config", &self.file("toml")]);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("TZ", "UTC");
        let clock = self.site.path(&self.file("clock"));
        if clock.exists() {
            command.envs(clock_variables(&clock));
        }
        self.site.spawn(&mut command)
    }

    /// A daemon that has a keeper also has its signal handlers.
    pub fn start(&self) -> Daemon {
        let daemon = self.spawn();
        daemon.keeper();
        daemon
    }

    pub fn boot(&self) {
        self.daemon.lock().unwrap().replace(self.start());
    }

    #[track_caller]
    pub fn daemon(&self) -> MutexGuard<'_, Option<Daemon>> {
        let mut daemon = self.daemon.lock().unwrap();
        let is_running = daemon.as_mut().is_some_and(Daemon::is_running);
        assert!(is_running, "the daemon on {} has exited by itself", self.name);
        daemon
    }

    /// Starts another daemon once `end` has done away with the present one.
    pub fn replace_daemon(&self, end: impl FnOnce(Daemon)) {
        let mut daemon = self.daemon();
        end(daemon.take().unwrap());
        *daemon = Some(self.start());
    }

    pub fn freeze(&self) -> Frozen {
        Frozen::all(|| self.namespace.processes())
    }

    /// For processes among which is a keeper, whose runs may then lose their exit status.
    pub fn kill(&self, processes: Frozen) {
        let unended = |run: &u64| {
            !self.read(&format!("{STATE}/company-default/runs/{run}")).contains("{\"ended\"")
        };
        self.bereaved.lock().unwrap().extend(self.journals().filter(unended));
        processes.kill();
    }

    pub fn bereaved_runs(&self) -> BTreeSet<u64> {
        self.bereaved.lock().unwrap().clone()
    }

    pub fn journals(&self) -> impl Iterator<Item = u64> {
        let folder = fs::read_dir(self.namespace.path(STATE).join("company-default/runs")).unwrap();
        folder.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
    }

    pub fn log(&self) -> String {
        self.read(&format!("{LOG}/lancio.log"))
    }

    #[track_caller]
    pub fn wait_for_event(&self, name: &str) {
        wait_until(&format!("{name} on {}", self.name), || {
            self.log().contains(&format!("\"{name}\""))
        });
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.namespace.path(name)).unwrap_or_default()).into()
    }

    fn file(&self, extension: &str) -> String {
        format!("{}.{extension}", self.name)
    }
}
