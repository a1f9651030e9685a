//! A file of one job never answers.

use super::*;

fn waits_unbegun(site: &Site, job: &str) {
    assert_eq!(site.job_status(job)["state"], "waiting");
    assert_eq!(site.history(job)[0]["outcome"], "waiting");
}

#[test]
fn a_mount_that_never_answers_holds_up_only_the_jobs_on_it() {
    let uses = [
        ("dir", "true", "dir = 'nfs/work'"),
        ("env_file", "true", "env_file = 'nfs/env'"),
        ("requires", "true", "requires = 'nfs/ready'"),
        ("shell", "true", "shell = 'nfs/sh'"),
        ("path", "true", "shell = 'sh'; env.PATH = 'nfs/bin'"),
        ("secret", "true", "env.TOKEN_FILE = 'nfs/token'"),
    ];
    let timed = uses.map(|(name, command, keys)| {
        job(name, command, &format!("{AT_ONCE}; timeout = '2s'; {keys}"))
    });
    let patient = job("patient", "true", &format!("{AT_ONCE}; dir = 'nfs'"));
    let other = job("other", "./hold other", &format!("{AT_ONCE}; timeout = '1s'"));
    let mut site = Site::new(&[&timed.concat(), &patient, &other, &tick(), NOTED_ALERTS].concat());
    let mut mount = site.hang("nfs");
    let _daemon = site.start();
    for (name, ..) in uses {
        let run = site.wait_for_runs(name, 1).remove(0);
        assert_eq!(run["outcome"], "timed_out", "{run}");
        assert_contains(text(&run["reason"]), "before it could begin: it is still ");
    }
    assert_eq!(site.wait_for_runs("other", 1)[0]["outcome"], "timed_out");
    site.wait_for_trouble("patient", "cannot start: it is still entering its folder");
    waits_unbegun(&site, "patient");
    assert_eq!(site.sql("select outcome from lancio_runs where job = 'patient'"), "waiting");
    wait_for_more_ticks(&site);

    mount.unmount();
    site.wait_for_runs("patient", 1);
    site.wait_for_all_clear("patient");
}

#[test]
fn a_run_whose_env_file_is_a_fifo_can_be_stuck_and_cancelled_and_then_begin() {
    let site = Site::new(&job(
        "sync",
        "echo $WORD",
        &format!("{AT_ONCE}; env_file = 'fifo'; stuck_after = '1s'"),
    ));
    Ran::of(site.program("mkfifo").arg("fifo")).succeeded();
    let _daemon = site.start();
    assert_contains(text(&site.wait_for_event("run.stuck")["message"]), "waiting to begin");
    site.lancio("cancel sync").succeeded();
    assert_eq!(site.wait_for_runs("sync", 1)[0]["outcome"], "cancelled");

    site.lancio("trigger sync").succeeded();
    wait_until("its cause", || {
        site.lancio("why sync").stdout.contains("still reading its env_file")
    });
    std::fs::write(site.path("fifo"), "WORD=late\n").unwrap();
    site.wait_for_runs("sync", 2);
    assert_eq!(site.lancio("logs sync").succeeded(), "late\n");
    assert_eq!(site.wait_for_events("run.started", 1).len(), 1);
}

#[test]
fn a_program_under_a_write_lease_holds_up_only_its_own_jobs() {
    let site = Site::new(
        "job = [{ name = 'timed', command = ['./leased'], timeout = '2s' }, { name = 'sync', command = ['./leased'] },
                { name = 'tick', command = 'true', every = '1s' }]",
    );
    site.script("leased", "#!/bin/sh\necho ran\n");
    let _daemon = site.start();
    let lease = site.lease("leased");
    site.lancio("trigger sync").succeeded();
    site.lancio("trigger timed").succeeded();
    let run = site.wait_for_runs("timed", 1).remove(0);
    assert_eq!(run["outcome"], "timed_out");
    assert_contains(text(&run["reason"]), "it is still executing");
    wait_for_more_ticks(&site);
    waits_unbegun(&site, "sync");

    drop(lease);
    assert_eq!(site.wait_for_runs("sync", 1)[0]["outcome"], "succeeded");
}

#[test]
fn a_job_whose_runs_keep_timing_out_before_they_begin_is_one_trouble() {
    let keys = "every = '1s'; overlap = 'queue'; env_file = 'fifo'; timeout = '3s'";
    let site = Site::new(&(job("sync", "true", keys) + NOTED_ALERTS));
    Ran::of(site.program("mkfifo").arg("fifo")).succeeded();
    let _daemon = site.start();
    site.wait_for_trouble("sync", "still reading its env_file");
    site.wait_for_runs("sync", site.history("sync").len() + 2);
    assert_eq!(site.noted_alerts("recovered"), [""; 0]);
    site.write("fifo", "");
    site.wait_for_all_clear("sync");
}

#[test]
fn an_alert_for_some_jobs_hears_of_a_shared_trouble_and_of_its_end_after_their_removal() {
    let hung = |name| job(name, "true", &format!("{AT_ONCE}; env_file = 'fifo'"));
    let site = Site::new(&[&hung("a"), &hung("b"), NOTED_ALERTS, "jobs = 'b'"].concat());
    Ran::of(site.program("mkfifo").arg("fifo")).succeeded();
    let _daemon = site.start();
    site.wait_for_trouble("b", "a, b cannot start");
    site.lancio("cancel a").succeeded();
    site.wait_for_runs("a", 1);
    site.configure(&(tick() + NOTED_ALERTS));
    site.lancio("reload").succeeded();
    site.lancio("cancel b").succeeded();
    wait_until("the all-clear", || !site.noted_alerts("recovered").is_empty());
}

#[test]
fn a_run_that_begins_between_two_daemons_is_no_longer_stored_as_waiting() {
    let site = Site::new(&job("sync", "./hold gate", &format!("{AT_ONCE}; env_file = 'fifo'")));
    Ran::of(site.program("mkfifo").arg("fifo")).succeeded();
    let daemon = site.start();
    wait_until("the wait", || site.sql("select outcome from lancio_runs") == "waiting");
    daemon.kill();
    std::fs::write(site.path("fifo"), "").unwrap();
    site.held("gate");
    let _daemon = site.start();
    wait_until("the run", || site.sql("select outcome from lancio_runs") == "running");
}
