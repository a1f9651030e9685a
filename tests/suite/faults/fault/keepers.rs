//! Faults of a host's keepers and shims.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::{Resource as Limit, getrlimit};

use super::super::host::{Host, KEEPER, SHIM};
use super::super::process::{Frozen, parent};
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
    let set = |value: &str| {
        // Frozen, so that none forks meanwhile.
        let give_up = Instant::now() + Duration::from_secs(2);
        let _frozen = wait_for("no job to be on its way", || {
            let frozen = Frozen::all(|| host.processes(&[KEEPER, SHIM]));
            let is_calm = !host.processes(&[SHIM]).into_iter().any(is_launching);
            (is_calm || Instant::now() > give_up).then_some(frozen)
        });
        // One whose launch hangs is spared, or its job would inherit the limit.
        let is_spared = |pid| value == scarce && is_launching(pid);
        for pid in host.processes(&[KEEPER, SHIM]).into_iter().filter(|pid| !is_spared(*pid)) {
            let arguments = [format!("--pid={pid}"), format!("{option}={value}:")];
            Ran::of(host.program("prlimit").args(arguments));
        }
    };
    with_daemon(host, |_| {
        set(scarce);
        meanwhile();
        set(&usual);
    });
}

/// A shim has its journal open twice while it starts a job, and so has the job until it executes.
fn is_launching(shim: u32) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{shim}/fd")).into_iter().flatten().flatten();
    let files = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
    files.filter(|file| file.parent().is_some_and(|folder| folder.ends_with("runs"))).count() > 1
}

/// The host stays so until its next daemon. Its runs get new shims, which is what uses pidfds.
pub fn restart_without_pidfd(rig: &Rig, host: &Host) {
    let (filter, mut daemon) = (rig.site.without_pidfd(), host.daemon());
    quit(daemon.take().unwrap());
    *daemon = Some(host.start_through(&filter));
    host.kill(Frozen::all(|| host.processes(&[KEEPER, SHIM])));
}
