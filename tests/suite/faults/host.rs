//! One host: a state folder and a log on disks of their own, a clock, a network and a daemon.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use nix::unistd::User;

use super::namespace::Namespace;
use super::process::Frozen;
use super::proxy::Proxy;
use crate::support::*;

pub const STATE: &str = "state";
pub const COMPANY: &str = "state/company-default";
pub const LOG: &str = "log";
pub const KEEPER: &str = "lancio-keeper";
pub const SHIM: &str = "lancio-shim";

/// A copy in the site, for a user who may not reach the build.
pub const SHARED_BINARY: &str = "./lancio";

pub struct Host {
    pub name: &'static str,
    site: Arc<Site>,
    /// Whom it runs as, if not as the tests do.
    user: Option<User>,
    /// Whoever harms a process of the host holds this, and leaves a daemon in it.
    daemon: Mutex<Option<Daemon>>,
    /// The runs whose result a fault may have destroyed.
    bereaved: Mutex<BTreeSet<u64>>,
    /// The runs that had a journal when the state folder was last taken away.
    taken: Mutex<BTreeSet<u64>>,
    pub namespace: Namespace,
    /// None with SQLite.
    proxy: Option<Proxy>,
}

impl Host {
    pub fn new(
        name: &'static str,
        site: &Arc<Site>,
        server: Option<&Postgres>,
        user: Option<User>,
    ) -> Self {
        let host = Self {
            name,
            site: site.clone(),
            user,
            daemon: Mutex::default(),
            bereaved: Mutex::default(),
            taken: Mutex::default(),
            namespace: Namespace::with_disks(site, &[STATE, LOG]),
            proxy: server.map(|server| Proxy::to(server.port)),
        };
        std::os::unix::fs::symlink(host.binary(), site.path(&host.file("bin"))).unwrap();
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
        let alerts = format!(
            "\n[[alert]]\non = ['critical', 'recovered']\ncommand = 'cat >> {}'\n",
            self.file("alerts")
        );
        self.site.write(&self.file("toml"), own + config + &alerts);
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

    /// Any program, with the host's disks, user and clock.
    pub fn program(&self, program: &str) -> Command {
        let mut command = self.namespace.command(self.user.as_ref().map_or(program, |_| "setpriv"));
        if let Some(User { uid, gid, .. }) = &self.user {
            command.args([format!("--reuid={uid}"), format!("--regid={gid}")]);
            command.args(["--clear-groups", program]);
        }
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("TZ", "UTC");
        let clock = self.site.path(&self.file("clock"));
        if clock.exists() {
            command.envs(clock_variables(&clock));
        }
        command
    }

    /// As an operator gives it there. The arguments are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(self.binary());
        command.args(["--config", &self.file("toml")]).args(arguments.split(' '));
        command
    }

    pub fn lancio(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    pub fn spawn(&self) -> Daemon {
        self.spawn_through("env")
    }

    /// `launcher` executes its arguments.
    fn spawn_through(&self, launcher: &str) -> Daemon {
        let mut command = self.program(launcher);
        command.arg(format!("./{}", self.file("bin")));
        self.site.spawn(command.args(["run", "--node", self.name, "--config", &self.file("toml")]))
    }

    pub fn start(&self) -> Daemon {
        self.start_through("env")
    }

    /// A daemon that has a keeper has read its file, and has its signal handlers. One that cannot
    /// write to its folder says so and exits, and is started again as a service manager would.
    pub fn start_through(&self, launcher: &str) -> Daemon {
        wait_for("a daemon", || {
            let mut daemon = self.spawn_through(launcher);
            wait_until("a keeper", || {
                child_named(daemon.pid(), KEEPER).is_some() || !daemon.is_running()
            });
            if daemon.is_running() {
                return Some(daemon);
            }
            let refusal = self.site.lines("daemon.log").pop().unwrap_or_default();
            assert!(["Read-only", "No space"].iter().any(|it| refusal.contains(it)), "{refusal}");
            None
        })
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

    /// Its processes that have one of these names, whichever daemon they came from.
    pub fn processes(&self, names: &[&str]) -> Vec<u32> {
        let is_wanted = |pid: &u32| names.iter().any(|name| is_named(*pid, name));
        self.namespace.processes().into_iter().filter(is_wanted).collect()
    }

    /// For processes among which are the shims, whose runs may then lose their exit status.
    pub fn kill(&self, processes: Frozen) {
        self.bereave(|has_ended| !has_ended);
        self.bereave_taken();
        processes.kill();
    }

    /// For a fault that keeps the journals which went with the folder from being put back.
    pub fn bereave_taken(&self) {
        let missing = &*self.taken.lock().unwrap() - &self.journals().collect();
        self.bereaved.lock().unwrap().extend(missing);
    }

    /// For a state folder that is about to go, with the results that are in it.
    pub fn note_loss_of_folder(&self) {
        self.bereave(|has_ended| has_ended);
        *self.taken.lock().unwrap() = self.journals().collect();
    }

    /// Lets the runs that have a journal be `lost`, by whether it has their end.
    fn bereave(&self, is_chosen: impl Fn(bool) -> bool) {
        let has_ended = |run| self.read(&format!("{COMPANY}/runs/{run}")).contains("{\"ended\"");
        let runs = self.journals().filter(|run| is_chosen(has_ended(*run)));
        self.bereaved.lock().unwrap().extend(runs);
    }

    pub fn bereaved_runs(&self) -> BTreeSet<u64> {
        self.bereaved.lock().unwrap().clone()
    }

    pub fn journals(&self) -> impl Iterator<Item = u64> {
        let folder = fs::read_dir(self.namespace.path(COMPANY).join("runs")).into_iter();
        folder.flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
    }

    /// The summaries of the alerts of that kind that it has sent.
    pub fn alerts(&self, kind: &str) -> Vec<String> {
        self.site.alerts_in(&self.file("alerts"), kind)
    }

    /// The troubles that it has alerted of, and not yet called over.
    pub fn open_alerts(&self) -> Vec<String> {
        let ledger = self.read(&format!("{COMPANY}/alerts/ledger"));
        let ledger: Value = serde_json::from_str(&ledger).unwrap_or_default();
        let topics = ledger["conditions"].as_object().into_iter().flat_map(|open| open.keys());
        topics.filter(|topic| topic.starts_with("critical")).cloned().collect()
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

    fn binary(&self) -> &'static str {
        if self.user.is_some() { SHARED_BINARY } else { LANCIO }
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.namespace.path(name)).unwrap_or_default()).into()
    }

    fn file(&self, extension: &str) -> String {
        format!("{}.{extension}", self.name)
    }
}
