//! Backups, made and restored with each database's own tools.

use std::process::Command;

use super::postgres::program;
use super::{Ran, Site, wait_for, wait_until};

pub struct Backup(String);

impl Site {
    pub fn back_up(&self) -> Backup {
        let file = tempfile::NamedTempFile::new_in(self.path(""))
            .unwrap()
            .keep()
            .unwrap()
            .1
            .display()
            .to_string();
        match &self.database {
            Some(url) => {
                Ran::of(Command::new(program("pg_dump")).args(["--clean", "-f", &file, url]))
                    .succeeded()
            }
            None => self.sql(&format!(".backup {file}")),
        };
        Backup(file)
    }

    /// Waits until the state folder's copy of the switch and the overrides has that text.
    #[track_caller]
    pub fn wait_for_copy_of(&self, part: &str) {
        wait_until(part, || self.read("lancio-state/company-default/controls").contains(part));
    }

    pub fn restore(&self, Backup(file): &Backup) {
        match &self.database {
            // Under a running daemon, PostgreSQL may find a deadlock.
            Some(_) => wait_for("the restore", || {
                let ran = Ran::of(self.sql_client().args(["--single-transaction", "-f", file]));
                (!ran.stderr.contains("deadlock detected")).then(|| ran.succeeded())
            }),
            None => self.sql(&format!(".restore {file}")),
        };
    }
}
