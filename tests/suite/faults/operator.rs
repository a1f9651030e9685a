//! An operator who cancels each run of one job, once, from each host in turn.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use super::host::Host;
use super::repeater::Repeater;
use super::workload::{DOOMED, beginnings};
use crate::support::*;

const LOOK_EVERY: Duration = Duration::from_millis(1300);

pub fn keep_cancelling(site: Arc<Site>, hosts: Arc<[Host]>) -> Repeater {
    let (mut seen, mut command) = (0, None);
    Repeater::new(LOOK_EVERY, move || {
        if std::mem::replace(&mut seen, beginnings(&site, DOOMED)) < seen {
            let mut cancel = hosts[seen % hosts.len()].command(&format!("cancel {DOOMED}"));
            let cancel = cancel.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            // The last one is killed if it still waits for its answer.
            command.replace(Daemon(cancel));
        }
    })
}
