//! A run is all of its processes, and no trouble with one is silent or spreads to another.

mod adoption;
mod escapes;
mod hangs;
mod keys;
mod secrets;
mod shortages;
mod stalls;

use crate::support::*;

/// A job that shows that others go on.
fn tick() -> String {
    job("tick", "true", "every = '1s'")
}

fn wait_for_more_ticks(site: &Site) {
    let ticks = || site.history("tick").iter().filter(|run| run["outcome"] == "succeeded").count();
    let before = ticks();
    wait_until("another tick", || ticks() > before);
}

/// Starts a daemon as another user, under `prlimit`'s options. Only root can.
fn start_as(site: &Site, id: u32, limits: &str) -> Daemon {
    Ran::of(site.program("cp").args([LANCIO, "lancio"])).succeeded();
    std::os::unix::fs::chown(site.path(""), Some(id), Some(id)).unwrap();
    let line = format!("{limits} setpriv --clear-groups --reuid={id} --regid={id} ./lancio run");
    let daemon = site.spawn(site.program("prlimit").args(line.split_whitespace()));
    site.wait_for_event("instance.started");
    daemon
}
