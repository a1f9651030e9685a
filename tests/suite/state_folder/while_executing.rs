//! The folder goes while a job's process hangs on its way into the program.

use crate::support::*;

/// `meanwhile` comes once the folder is gone, and before the process gets any further.
fn with_folder_gone(script: &str, meanwhile: impl FnOnce(&Site)) -> (Site, Daemon) {
    let site = Site::new("job = [{ name = 'sync', command = ['./leased'] }]");
    site.script("leased", script);
    let daemon = site.start();
    let _lease = site.lease("leased");
    site.lancio("trigger sync").succeeded();
    wait_until("its cause", || site.lancio("why sync").stdout.contains("still executing"));
    std::fs::rename(site.path("lancio-state/company-default"), site.path("gone")).unwrap();
    meanwhile(&site);
    (site, daemon)
}

fn wait_for_copy(site: &Site) {
    site.wait_for_event("folder.remade");
    wait_until("the journal", || site.path("lancio-state/company-default/runs/1").exists());
}

#[test]
fn the_run_begins_and_keeps_its_output() {
    let (site, _daemon) = with_folder_gone("#!/bin/sh\necho ran; ./hold gate\n", wait_for_copy);
    site.wait_for_event("run.started");
    site.open("gate");
    assert_eq!(site.wait_for_runs("sync", 1)[0]["outcome"], "succeeded");
    assert_eq!(site.lancio("logs sync").succeeded(), "ran\n");
}

#[test]
fn a_failure_to_execute_ends_it_with_its_reason() {
    let (site, _daemon) = with_folder_gone("#!/no/such/shell\n", wait_for_copy);
    assert_contains(text(&site.wait_for_runs("sync", 1)[0]["reason"]), "the interpreter");
}

#[test]
fn it_can_be_cancelled() {
    with_folder_gone("#!/bin/sh\n", |site| {
        wait_for_copy(site);
        site.lancio("cancel sync").succeeded();
        assert_eq!(site.wait_for_runs("sync", 1)[0]["outcome"], "cancelled");
    });
}

#[test]
fn it_outlives_its_shim_too() {
    let (site, _daemon) = with_folder_gone("#!/bin/sh\ntouch ran\n", |site| {
        // The keeper finds no journal. Then the job's process, which looks like a shim, alone has it open.
        kill_all(&[site.shims().into_iter().find(|shim| !children(*shim).is_empty()).unwrap()]);
        wait_for_copy(site);
    });
    let run = site.wait_for_runs("sync", 1).remove(0);
    assert!(site.path("ran").exists(), "{run}");
}
