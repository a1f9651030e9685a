use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::postgres::{Postgres, psql};
use super::{Value, wait_for, wait_until};

pub const LANCIO: &str = env!("CARGO_BIN_EXE_lancio");

/// A benchmark may be pointed at another build.
fn binary() -> String {
    std::env::var("BENCH_LANCIO").unwrap_or_else(|_| LANCIO.into())
}

/// `./hold GATE` notes its pid in `GATE.pids`, then runs until the test opens the gate or is over.
const HOLD: &str = r#"#!/bin/sh
echo $$ >> "$1.pids"
while [ ! -e "$1.open" ] && [ -e hold ]; do sleep 0.05; done
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Db {
    Sqlite,
    Postgres,
}

pub struct Site {
    folder: TempDir,
    /// The URL, if not the default SQLite.
    pub database: Option<String>,
    /// Given to every command.
    pub env: Vec<(&'static str, String)>,
    /// A command line through which every program is started, such as `nsenter`'s.
    pub launcher: Vec<String>,
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Returns the standard output.
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Returns the standard error.
    #[track_caller]
    pub fn exited(self, code: i32) -> String {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        assert!(!self.stderr.contains("panicked"), "{}", self.stderr);
        self.stderr
    }
}

impl Site {
    pub fn new(config: &str) -> Self {
        Self::with_database(None, config)
    }

    pub fn on(db: Db, config: &str) -> Self {
        Self::with_database(
            (db == Db::Postgres).then(|| Postgres::shared().create_database()),
            config,
        )
    }

    pub fn with_database(database: Option<String>, config: &str) -> Self {
        let public = fs::Permissions::from_mode(0o755);
        let folder =
            tempfile::Builder::new().prefix("lancio-test-").permissions(public).tempdir().unwrap();
        let site = Self { folder, database, env: Vec::new(), launcher: Vec::new() };
        site.configure(config);
        site.script("hold", HOLD);
        site
    }

    pub fn configure(&self, config: &str) {
        let database = self.database.as_ref().map(|url| format!("database = \"{url}\"\n"));
        self.write("lancio.toml", database.unwrap_or_default() + config);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Replaces the file in one step, so that a daemon never reads half of it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        let draft = self.path(&format!(".draft-{:?}", std::thread::current().id()));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, content).unwrap();
        fs::rename(draft, path).unwrap();
    }

    /// Written by a process of its own: a file that this one had open for writing, while another
    /// thread forked, could not be executed.
    pub fn script(&self, name: &str, content: &str) {
        let write = r#"printf %s "$1" > "$0" && chmod 755 "$0""#;
        Ran::of(Command::new("sh").args(["-c", write]).arg(self.path(name)).arg(content))
            .succeeded();
    }

    /// Puts a stand-in ahead of the host's sendmail. It adds its arguments and input to `mailed`.
    pub fn stand_in_for_sendmail(&mut self) {
        let script = r#"mail=$(cat); printf '%s\n' "sendmail $*
$mail" >> "${0%/*}/mailed""#;
        self.script("sendmail", &format!("#!/bin/sh\n{script}\n"));
        let path = format!("{}:{}", self.path("").display(), std::env::var("PATH").unwrap());
        self.env.push(("PATH", path));
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    /// Whole lines only, since a job may be writing.
    pub fn lines(&self, name: &str) -> Vec<String> {
        let text = self.read(name);
        text.split_inclusive('\n')
            .filter_map(|line| line.strip_suffix('\n'))
            .map(str::to_owned)
            .collect()
    }

    #[track_caller]
    pub fn wait_for_lines(&self, name: &str, count: usize) -> Vec<String> {
        wait_for(&format!("{count} lines in {name}"), || {
            Some(self.lines(name)).filter(|lines| lines.len() >= count)
        })
    }

    /// The pid of the first `./hold GATE`, once there is one.
    #[track_caller]
    pub fn held(&self, gate: &str) -> u32 {
        self.wait_for_lines(&format!("{gate}.pids"), 1)[0].parse().unwrap()
    }

    pub fn open(&self, gate: &str) {
        self.write(&format!("{gate}.open"), "");
    }

    /// Any program, in the site's folder and environment, with `$LANCIO` for the binary.
    pub fn program(&self, program: &str) -> Command {
        let mut words = self.launcher.iter().map(String::as_str).chain([program]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words);
        let would_interfere = |name: &str| {
            ["LANCIO_", "SSL_CERT_"].iter().any(|it| name.starts_with(it))
                || name.to_lowercase().ends_with("_proxy")
        };
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| would_interfere(&name.to_string_lossy()))
        {
            command.env_remove(name);
        }
        command
            .current_dir(self.folder.path())
            .env("TZ", "UTC")
            .env("LANCIO", binary())
            .envs(self.env.clone());
        command
    }

    /// The arguments are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(&binary());
        command.args(arguments.split_whitespace());
        command
    }

    #[track_caller]
    pub fn lancio(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&Ran::of(self.command(arguments).arg("--json")).succeeded()).unwrap()
    }

    /// Oldest first; an empty name gives every job's.
    #[track_caller]
    pub fn history(&self, job: &str) -> Vec<Value> {
        let Value::Array(runs) = self.json(&format!("history {job} --limit 1000000")) else {
            panic!()
        };
        runs.into_iter().rev().collect()
    }

    /// The job's runs that have ended, oldest first, once there are so many.
    #[track_caller]
    pub fn wait_for_runs(&self, job: &str, count: usize) -> Vec<Value> {
        wait_for(&format!("{count} runs of {job}"), || {
            let ended: Vec<_> =
                self.history(job).into_iter().filter(|run| !run["end"].is_null()).collect();
            (ended.len() >= count).then_some(ended)
        })
    }

    #[track_caller]
    pub fn job_status(&self, job: &str) -> Value {
        let status = self.json("status");
        status["jobs"]
            .as_array()
            .unwrap()
            .iter()
            .find(|entry| entry["name"] == job)
            .unwrap()
            .clone()
    }

    /// `sqlite3` or `psql`, connected to the site's database.
    pub fn sql_client(&self) -> Command {
        self.database.as_deref().map_or_else(
            || {
                let mut sqlite = self.program("sqlite3");
                sqlite.args(["-bail", "-cmd", ".timeout 30000", "lancio-state/lancio.db"]);
                sqlite
            },
            psql,
        )
    }

    /// One line for each row, with `|` between the columns.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        let flag = self.database.as_ref().map(|_| "-c");
        Ran::of(self.sql_client().args(flag).arg(sql)).succeeded().trim_end().to_owned()
    }

    /// Has PostgreSQL refuse the table's updates for which the condition holds.
    pub fn refuse_updates(&self, table: &str, condition: &str) {
        self.sql(&format!(
            "create function refuse() returns trigger language plpgsql as $$ begin raise 'no'; end $$;
             create trigger refuse before update on {table}
             for each row when ({condition}) execute function refuse()"
        ));
    }

    pub fn allow_updates(&self) {
        self.sql("drop function refuse cascade");
    }

    /// A run for each second until now, on SQLite, of jobs that a daemon has registered.
    pub fn fill_history(&self, runs: u32, jobs: u32) {
        self.sql(&format!(
            "create table filling as select {runs} as runs, {jobs} as jobs, 1 as instances,
                 unixepoch() * 1000000 as now, 1000000 as apart, 0 as skew, '' as host, 0 as output_bytes;
             {}",
            include_str!("history.sql")
        ));
    }

    /// The events of that name that the site's daemons have logged.
    pub fn events(&self, name: &str) -> Vec<Value> {
        let lines = self.lines("daemon.log").into_iter().filter(|line| line.contains(name));
        lines
            .filter_map(|line| serde_json::from_str::<Value>(&line).ok())
            .filter(|e| e["event"] == name)
            .collect()
    }

    #[track_caller]
    pub fn wait_for_events(&self, name: &str, count: usize) -> Vec<Value> {
        wait_until(&format!("{count} {name} events"), || self.events(name).len() >= count);
        self.events(name)
    }

    #[track_caller]
    pub fn wait_for_event(&self, name: &str) -> Value {
        self.wait_for_events(name, 1).remove(0)
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.lines("daemon.log");
            eprintln!(
                "the end of the daemon's log:\n{}",
                log[log.len().saturating_sub(40)..].join("\n")
            );
        }
    }
}
