//! A site is a temporary folder with a configuration, a database and the daemons started there.

mod backup;
mod certificates;
mod clock;
mod daemon;
mod diary;
mod hung_mount;
mod kernel;
mod postgres;
mod site;
mod troubles;

use std::time::{Duration, Instant};

pub use clock::clock_variables;
pub use daemon::{
    Daemon, all_processes, child_named, children, is_alive, is_named, kill_all, signal,
};
pub use hung_mount::HungMount;
pub use postgres::{Postgres, as_server_user, give_to_server_user, psql, server_user};
pub use rustix::process::Signal;
pub use serde_json::{Value, json};
pub use site::{Db, LANCIO, Ran, Site};
pub use troubles::NOTED_ALERTS;

pub type Time = chrono::DateTime<chrono::Utc>;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_mins(1);

/// Makes `fn name(db: Db)` into one test for each database.
macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn sqlite() {
                super::$test($crate::support::Db::Sqlite);
            }

            #[test]
            fn postgres() {
                super::$test($crate::support::Db::Postgres);
            }
        }
    )*};
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        let looked = Instant::now();
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        // Most looks run a program, and would otherwise take the cores from what they wait for.
        let pause = (start.elapsed() / 10).max(looked.elapsed() * 4);
        std::thread::sleep(pause.clamp(Duration::from_millis(2), Duration::from_millis(400)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[track_caller]
pub fn time(value: &Value) -> Time {
    text(value).parse().unwrap()
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// One field of each object, as a JSON array.
pub fn column(objects: &[Value], field: &str) -> Value {
    objects.iter().map(|object| object[field].clone()).collect()
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// A line for the shell. The mount is made aside, since it is writable at first, and a file that a
/// daemon opened then would keep it so.
pub fn mount_read_only(folder: &str) -> String {
    format!("mkdir -p aside && mount --bind -o ro {folder} aside && mount --move aside {folder}")
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// `cargo test` builds the examples, unless it is told to build one test alone.
pub fn example(name: &str) -> std::path::PathBuf {
    let path = std::path::Path::new(LANCIO).with_file_name("examples").join(name);
    assert!(path.exists(), "run `cargo build --examples` first");
    path
}

/// A `[[job]]` table. `rest` has its other keys, separated by `;`.
pub fn job(name: &str, command: &str, rest: &str) -> String {
    format!(
        "\n[[job]]\nname = \"{name}\"\ncommand = '''{command} '''\n{}\n",
        rest.replace(';', "\n")
    )
}

/// Runs at the first start, and not again within a test.
pub const AT_ONCE: &str = "cooldown = '1h'";

/// The project's files that match the pattern: each one's path within the project, and its text.
pub fn project_files(pattern: &str) -> Vec<(String, String)> {
    let root = env!("CARGO_MANIFEST_DIR");
    let paths =
        glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(root))).unwrap().flatten();
    paths
        .map(|path| {
            (
                path.strip_prefix(root).unwrap().display().to_string(),
                std::fs::read_to_string(path).unwrap(),
            )
        })
        .collect()
}

/// What `check` warns of in most of these configurations.
pub const NO_ALERT: &str = "there is no [[alert]], so nobody is told when a job fails";
