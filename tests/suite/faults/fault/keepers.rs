//! Faults of a host's keepers and shims.

use std::fs;

use rustix::process::{Resource as Limit, getrlimit};

use super::super::host::{Host, KEEPER, SHIM};
use super::super::process::{Frozen, parent, stat};
use super::super::rig::Rig;
use super::super::workload::LONG;
use super::fleet::quit;
use super::with_daemon;
use crate::support::*;

#[derive(Clone, Copy)]
pub enum Resource {
    Descriptors,
    /// Root has no limit on them.
    Processes,
}

/// That of `long` if it runs here, or else of any run. False if none has a process.
pub fn pause_shim(host: &Host, meanwhile: &dyn Fn()) -> bool {
    with_daemon(host, |_| {
        let shims = host.processes(&[SHIM]);
        let with_shim = |pid: u32| {
            let shim = parent(pid).filter(|parent| shims.contains(parent))?;
            let environment = fs::read_to_string(format!("/proc/{pid}/environ")).ok()?;
            Some((environment.contains(&format!("LANCIO_JOB={LONG}\0")), shim))
        };
        let chosen = host.namespace.processes().into_iter().filter_map(with_shim).max();
        let frozen = chosen.map(|(_, shim)| Frozen::one(shim));
        meanwhile();
        frozen.is_some()
    })
}

/// The daemon keeps its limits, and so do the jobs: they could not testify otherwise.
pub fn lack(host: &Host, resource: Resource, meanwhile: &dyn Fn()) {
    let (option, limit, scarce) = match resource {
        Resource::Descriptors => ("--nofile", Limit::Nofile, "5"),
        Resource::Processes => ("--nproc", Limit::Nproc, "1"),
    };
    let usual = getrlimit(limit).current.map_or("unlimited".into(), |usual| usual.to_string());
    // Frozen, so that none forks meanwhile.
    let set = |value: &str, is_spared: fn(u32) -> bool| {
        let _frozen = Frozen::all(|| host.processes(&[KEEPER, SHIM]));
        for pid in host.processes(&[KEEPER, SHIM]).into_iter().filter(|pid| !is_spared(*pid)) {
            let arguments = [format!("--pid={pid}"), format!("{option}={value}:")];
            Ran::of(host.program("prlimit").args(arguments));
        }
    };
    with_daemon(host, |_| {
        set(scarce, is_launching);
        meanwhile();
        set(&usual, |_| false);
    });
}

/// Only a shim with a second thread can be starting a job, which has its name until it executes.
fn is_launching(pid: u32) -> bool {
    let has_threads = |pid| stat(pid).get(17).is_some_and(|threads| threads != "1");
    has_threads(pid) || parent(pid).is_some_and(|parent| is_named(parent, SHIM))
}

/// The host stays so until its next daemon. Its runs get new shims, which is what uses pidfds.
pub fn restart_without_pidfd(rig: &Rig, host: &Host) {
    let (filter, mut daemon) = (rig.site.without_pidfd(), host.daemon());
    quit(daemon.take().unwrap());
    *daemon = Some(host.start_through(&filter));
    host.kill(Frozen::all(|| host.processes(&[KEEPER, SHIM])));
}
