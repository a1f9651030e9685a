//! Upgrades, reloads and commands, and faults that strike wherever a run is.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::super::host::Host;
use super::super::rig::Rig;
use super::super::workload::{DOOMED, DOOMED_INSTANCE};
use super::with_daemon;
use crate::faults::proxy::A_START;
use crate::support::*;

/// On whichever host next starts a run.
pub fn cut_commit_answer(rig: &Rig) -> bool {
    let (proxies, began) = (rig.hosts.iter().map(Host::proxy), Instant::now());
    let has_struck = || proxies.clone().any(|proxy| !proxy.awaits_a_commit());
    proxies.clone().for_each(|proxy| proxy.cut_answer_to_commit_of(Some(A_START)));
    while !has_struck() && began.elapsed() < Duration::from_secs(8) {
        sleep(Duration::from_millis(20));
    }
    let struck = has_struck();
    proxies.for_each(|proxy| proxy.cut_answer_to_commit_of(None));
    struck
}

pub fn roll(rig: &Rig, length: Duration, change: impl Fn(&Host)) {
    for host in &*rig.hosts {
        change(host);
        sleep(length / 3);
    }
}

pub fn quit(mut daemon: Daemon) {
    daemon.signal(Signal::QUIT);
    daemon.wait();
}

pub fn upgrade(host: &Host) {
    host.replace_daemon(|daemon| {
        host.install_binary();
        quit(daemon);
    });
}

pub fn start_without_database(rig: &Rig, meanwhile: &dyn Fn()) {
    // Taken first, since a daemon that another fault is stopping may wait for the database.
    let daemons: Vec<_> = rig.hosts.iter().map(Host::daemon).collect();
    rig.server().stop();
    for (host, mut daemon) in rig.hosts.iter().zip(daemons) {
        daemon.take().unwrap().kill();
        *daemon = Some(host.start());
    }
    meanwhile();
    rig.server().start();
}

pub fn move_a_job(rig: &Rig, length: Duration) {
    let mut workload = rig.workload.lock().unwrap();
    workload.movers_instance ^= 1;
    roll(rig, length, |host| {
        host.configure(&workload.config());
        with_daemon(host, |daemon| daemon.signal(Signal::HUP));
    });
}

/// It keeps only the keys by which commands find the daemon.
pub fn reload_empty_file(rig: &Rig, host: &Host, meanwhile: &dyn Fn()) {
    let workload = rig.workload.lock().unwrap();
    with_daemon(host, |daemon| {
        host.configure("");
        daemon.signal(Signal::HUP);
        meanwhile();
        host.configure(&workload.config());
    });
}

/// Each crash doubles the pause before the restart, which makes room for the cancel.
pub fn cancel_while_the_actor_is_down(rig: &Rig) {
    rig.site.write("panic", format!("process {DOOMED_INSTANCE}"));
    for pause in [40, 80, 160, 0] {
        for host in &*rig.hosts {
            with_daemon(host, |daemon| daemon.signal(Signal::USR2));
        }
        sleep(Duration::from_millis(pause));
    }
    rig.hosts[0].lancio(&format!("cancel {DOOMED}"));
}
