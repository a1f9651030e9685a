//! Files that hang or go.

use std::fs::{self, File};

use super::super::host::Host;
use super::super::rig::{DATABASE_DISK, Rig};
use super::super::workload::{LONG_DIR, LONG_ENV_FILE};
use crate::support::*;

pub fn hang_dir(host: &Host, meanwhile: &dyn Fn()) {
    let mut mount = HungMount::by(&mut host.namespace.command("sh"), LONG_DIR);
    meanwhile();
    mount.unmount();
}

pub fn hang_env_file(site: &Site, meanwhile: &dyn Fn()) {
    Ran::of(site.program("mkfifo").arg("fifo")).succeeded();
    fs::rename(site.path("fifo"), site.path(LONG_ENV_FILE)).unwrap();
    meanwhile();
    let writer = File::options().read(true).write(true).open(site.path(LONG_ENV_FILE)).unwrap();
    site.write(LONG_ENV_FILE, "");
    drop(writer);
}

/// At one moment for the host, so that it is known which results go with the folder.
pub fn take_folder(host: &Host, line: &str) {
    let _frozen = host.freeze();
    host.note_loss_of_folder();
    host.namespace.sh(line);
}

/// Returns once there is a database again, for the next fault to harm.
pub fn harm_database_file(rig: &Rig, command: &str) {
    let host = &rig.hosts[0];
    rig.namespace.sh(&format!("{command} {DATABASE_DISK}/lancio.db"));
    wait_until("a database", || {
        host.lancio("history tick --limit 1 --json").stdout.contains("tick")
    });
}
