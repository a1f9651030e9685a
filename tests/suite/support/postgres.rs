//! Throwaway PostgreSQL servers on loopback.

use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use nix::unistd::User;

use super::{Ran, children, is_root};

pub struct Postgres {
    /// Its socket is in this, and its files are in `data` there.
    pub folder: PathBuf,
    pub port: u16,
    fsync: bool,
    /// Stops the server and removes its folder when its input closes, however the tests end.
    janitor: Child,
}

impl Postgres {
    /// The server for tests that do not harm it.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Postgres> = LazyLock::new(Postgres::new);
        &SHARED
    }

    pub fn new() -> Self {
        Self::with_fsync(false)
    }

    /// Only a benchmark has a use for commits that reach the disk.
    pub fn with_fsync(fsync: bool) -> Self {
        Self::made_by("initdb", "-D data -U lancio -A trust -E UTF8 --locale C --no-sync", fsync)
    }

    /// A second server, without which this one commits nothing.
    pub fn synchronous_standby(&self) -> Self {
        let copy = format!("-D data -R -c fast --no-sync -h 127.0.0.1 -U lancio -p {}", self.port);
        let standby = Self::made_by("pg_basebackup", &copy, false);
        self.administer(&[
            "alter system set synchronous_standby_names = '*'",
            "select pg_reload_conf()",
        ]);
        let state = "select sync_state from pg_stat_replication";
        super::wait_until("a synchronous standby", || self.administer(&[state]) == "sync");
        standby
    }

    pub fn promote(&self) {
        self.tool("pg_ctl", "promote -D data").succeeded();
    }

    fn made_by(tool: &str, arguments: &str, fsync: bool) -> Self {
        let folder = tempfile::Builder::new().prefix("lancio-postgres-").tempdir().unwrap().keep();
        give_to_server_user(&folder);
        let janitor = as_server_user(Path::new("sh"), &folder)
            .args(["-c", r#"read -r _; "$0" stop -D data -m immediate; rm -rf "$PWD""#])
            .arg(program("pg_ctl"))
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut server = Self { folder, port: 0, fsync, janitor };
        server.tool(tool, arguments).succeeded();
        // Another process can take a free port before the server does.
        for _ in 0..5 {
            server.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            if server.try_start().code == 0 {
                return server;
            }
        }
        panic!(
            "PostgreSQL did not start: {:?}",
            std::fs::read_to_string(server.folder.join("log"))
        );
    }

    pub fn start(&self) {
        self.try_start().succeeded();
    }

    pub fn stop(&self) {
        self.tool("pg_ctl", "stop -D data -m fast").succeeded();
    }

    /// Without a checkpoint, so that the next start must recover.
    pub fn crash(&self) {
        self.tool("pg_ctl", "stop -D data -m immediate").succeeded();
    }

    /// The postmaster first.
    pub fn processes(&self) -> Vec<u32> {
        let file = std::fs::read_to_string(self.folder.join("data/postmaster.pid")).unwrap();
        let postmaster = file.lines().next().unwrap().parse().unwrap();
        [vec![postmaster], children(postmaster)].concat()
    }

    /// Each statement in a transaction of its own, as the superuser.
    #[track_caller]
    pub fn administer(&self, statements: &[&str]) -> String {
        let commands = statements.iter().flat_map(|statement| ["-c", statement]);
        Ran::of(psql(&self.url("postgres")).args(commands)).succeeded().trim_end().to_owned()
    }

    /// The URL of a new, empty database.
    pub fn create_database(&self) -> String {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("test_{}", COUNT.fetch_add(1, Ordering::Relaxed));
        self.administer(&[&format!("create database {name}")]);
        self.url(&name)
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://lancio:hunter2@127.0.0.1:{}/{database}", self.port)
    }

    fn try_start(&self) -> Ran {
        let options = format!(
            "-h 127.0.0.1 -p {} -k '{}' -N 300 -c fsync={}",
            self.port,
            self.folder.display(),
            self.fsync
        );
        let mut start = as_server_user(&program("pg_ctl"), &self.folder);
        Ran::of(start.args(["start", "-D", "data", "-l", "log", "-o", &options]))
    }

    fn tool(&self, name: &str, arguments: &str) -> Ran {
        Ran::of(as_server_user(&program(name), &self.folder).args(arguments.split(' ')))
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.janitor.wait().unwrap();
    }
}

/// Prints rows as `sqlite3` does.
pub fn psql(url: &str) -> Command {
    let mut command = Command::new(program("psql"));
    command.args(["-XAtq", "-v", "ON_ERROR_STOP=1", url]);
    command
}

/// PostgreSQL refuses to run as root.
pub fn server_user() -> Option<User> {
    is_root().then(|| User::from_name("nobody").unwrap().unwrap())
}

pub fn give_to_server_user(path: &Path) {
    std::os::unix::fs::chown(path, server_user().map(|user| user.uid.into()), None).unwrap();
}

pub fn as_server_user(program: &Path, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder);
    if let Some(user) = server_user() {
        command.uid(user.uid.into()).gid(user.gid.into());
    }
    command
}

/// Debian keeps the server's programs off the `PATH`.
pub fn program(name: &str) -> PathBuf {
    let debian = glob::glob("/usr/lib/postgresql/*/bin").unwrap().flatten();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folder =
        debian.chain(std::env::split_paths(&path)).find(|folder| folder.join("initdb").exists());
    folder.expect("these tests need PostgreSQL, which `make test` installs").join(name)
}
