//! Output stays within its bounds, and runs wait for a folder that cannot be written.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::*;

const MIB: u64 = 1 << 20;

/// Puts the state folder on a disk of its own, which lasts until the result is dropped.
fn on_a_small_disk(site: &mut Site, options: &str) -> Daemon {
    let mount = format!(
        "mkdir lancio-state && mount -t tmpfs -o {options} tmpfs lancio-state && echo && read -r _"
    );
    let mut unshare = site.program("unshare");
    unshare.args((!is_root()).then_some("--map-root-user")).args(["--mount", "sh", "-c", &mount]);
    let mut anchor = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    assert!(BufReader::new(anchor.stdout.take().unwrap()).lines().next().is_some());
    site.enter(anchor.id());
    Daemon(anchor)
}

fn output_bytes(site: &Site) -> u64 {
    let sizes = Ran::of(site.program("find").args([
        &format!("{COMPANY}/output"),
        "-type",
        "f",
        "-printf",
        "%s\\n",
    ]));
    sizes.stdout.lines().map(|size| size.parse::<u64>().unwrap()).sum()
}

#[test]
fn a_small_disk_is_never_filled_by_output() {
    let jobs = job("each", "head -c 3000000 /dev/zero", "every = '1s'")
        + &job(
            "long",
            "./hold a; head -c 50000000 /dev/zero; ./hold b",
            &format!("{AT_ONCE}; output_limit = '1GiB'"),
        );
    let mut site = Site::new(&jobs);
    let _disk = on_a_small_disk(&mut site, "size=16m");
    let _daemon = site.start();
    wait_until("a later run whose output finds room", || {
        let latest = site.wait_for_runs("each", 8).pop().unwrap();
        site.lancio(&format!("logs --run {}", latest["run"])).stdout.len() > 2_000_000
    });
    site.open("a");
    site.held("b");
    site.wait_for_runs("each", site.history("each").len() + 2);
    let free: u64 = sh(&site, "stat -f -c %a lancio-state").trim().parse().unwrap();
    assert!(free * 4096 > 16 * MIB / 20, "{free} blocks are free");
    assert_eq!(site.events("database.lost").len(), 0);
}

#[test]
fn a_disk_that_is_full_of_output_is_pruned_with_no_free_space() {
    let mut site = Site::new(
        &(job("sync", "head -c 3000000 /dev/zero", "") + &job("small", "echo why; false", "")),
    );
    let _disk = on_a_small_disk(&mut site, "size=64m");
    let daemon = site.start();
    for _ in 0..3 {
        site.lancio("trigger sync --wait").succeeded();
    }
    site.lancio("trigger small --wait").exited(1);
    sh(&site, "cat /dev/zero > lancio-state/filler || true");
    wait_until("pruning", || output_bytes(&site) < 3_000_000);
    site.wait_for_event("output.no_room");
    assert_eq!(site.lancio("logs small").succeeded(), "why\n");
    site.lancio("trigger sync --wait").succeeded();
    daemon.stop();
}

#[test]
fn a_reload_that_finds_no_room_is_one_outage_though_heartbeats_do() {
    let config = "heartbeat = '1s'\n".to_owned() + &job("sync", "true", "");
    let mut site = Site::new(&config);
    let _disk = on_a_small_disk(&mut site, "size=8m");
    let daemon = site.start();
    // The heartbeats then fit in the part of SQLite's log that is there already.
    (0..30).for_each(|_| drop(site.lancio("on").succeeded()));
    site.sql("pragma wal_checkpoint(restart)");
    sh(&site, "cat /dev/zero > lancio-state/filler || true");
    let description = format!("description = '{}'", "x".repeat(8_000));
    let more: String =
        (0..300).map(|number| job(&format!("job-{number}"), "true", &description)).collect();
    site.configure(&(config + &more));
    daemon.signal(Signal::HUP);
    site.wait_for_event("database.lost");
    let heartbeat = || site.sql("select heartbeat from lancio_stored_instances");
    for _ in 0..2 {
        let last = heartbeat();
        wait_until("a heartbeat", || heartbeat() != last);
    }
    sh(&site, "rm lancio-state/filler");
    site.wait_for_event("config.reloaded");
    site.wait_for_event("database.recovered");
    assert_eq!(site.events("database.lost").len(), 1);
}

#[test]
fn output_total_counts_open_runs() {
    let flood = |number| {
        job(
            &format!("job-{number}"),
            "echo head; yes | head -c 3000000; echo tail; ./hold gate",
            AT_ONCE,
        )
    };
    let site =
        Site::new(&format!("output_total = '5MiB'\n{}", (0..40).map(flood).collect::<String>()));
    let _daemon = site.start();
    site.wait_for_lines("gate.pids", 40);
    assert!((4 * MIB..6 * MIB).contains(&output_bytes(&site)), "{}", output_bytes(&site));
    for number in 0..40 {
        wait_until("both ends", || {
            let output = site.lancio(&format!("logs job-{number}")).stdout;
            output.starts_with("head\n") && output.ends_with("tail\n")
        });
    }
}

#[test]
fn output_total_counts_what_leftovers_print_whether_they_go_or_stay() {
    let late = "./hold $LANCIO_RUN; head -c 3000000 /dev/zero; echo >> printed; [ $((LANCIO_RUN % 2)) = 0 ] || ./hold stay";
    let site =
        Site::new(&format!("output_total = '5MiB'\n{}", job("sync", &format!("({late}) &"), "")));
    let _daemon = site.start();
    for run in 1..=4 {
        site.lancio("trigger sync --wait").succeeded();
        site.open(&run.to_string());
        site.wait_for_lines("printed", run);
        wait_until("room for the latest output", || {
            site.path(&format!("{COMPANY}/output/0/{run}")).exists()
                && output_bytes(&site) <= 5 * MIB + 100_000
        });
    }
}

fn open_a_run(site: &Site, job: &str) {
    site.lancio(&format!("trigger {job}")).succeeded();
    wait_until("its run", || !site.history(job).is_empty());
}

/// Returns the site, its disk, and a daemon that no heartbeat wakes.
fn start_quietly(mut site: Site, jobs: &str) -> (Site, Daemon, Daemon) {
    site.configure(&format!("heartbeat = '1h'\n{jobs}"));
    let disk = on_a_small_disk(&mut site, "size=16m");
    let daemon = site.start();
    site.wait_for_event("instance.started");
    (site, disk, daemon)
}

/// As in a folder that was made anew while that run was open.
fn forget_the_first_run_and_refuse_writes(site: &Site) {
    sh(site, &format!("echo 1 > {COMPANY}/runs/after; {}", mount_read_only(COMPANY)));
}

fn runs_wait_for_a_folder_that_cannot_be_written(harm: &str, remedy: &str, cause: &str) {
    let jobs = job("tick", "true", "every = '1s'") + &job("doomed", "true", "");
    let mut site = Site::on(Db::Postgres, &(jobs + NOTED_ALERTS));
    let _disk = on_a_small_disk(&mut site, "size=16m,nr_inodes=200");
    let _daemon = site.start();
    site.wait_for_runs("tick", 1);
    // Between two runs, or the files of one would leave room for the next.
    site.lancio("off").succeeded();
    let journals = || sh(&site, &format!("ls {COMPANY}/runs"));
    wait_until("the last run's journal to go", || journals().trim() == "after");
    sh(&site, harm);
    site.lancio("on").succeeded();
    site.lancio("trigger doomed").succeeded();
    site.wait_for_trouble("tick", cause);
    assert_eq!(site.job_status("tick")["state"], "waiting");
    site.lancio("cancel doomed").succeeded();
    assert_eq!(site.wait_for_runs("doomed", 1)[0]["outcome"], "cancelled");

    sh(&site, remedy);
    site.wait_for_all_clear("tick");
    assert_eq!(site.json("history --failed"), json!([]));
}

#[test]
fn runs_wait_for_a_read_only_folder() {
    let harm = mount_read_only(COMPANY);
    runs_wait_for_a_folder_that_cannot_be_written(
        &harm,
        &format!("umount -l {COMPANY}"),
        "Read-only file system",
    );
}

#[test]
fn runs_wait_for_inodes() {
    let harm = "mkdir lancio-state/filler && cd lancio-state/filler && { touch $(seq 200); sleep 0.2; touch $(seq 200); true; }";
    runs_wait_for_a_folder_that_cannot_be_written(
        harm,
        "rm -r lancio-state/filler",
        "No space left",
    );
}

#[test]
fn a_run_with_no_journal_that_a_restore_takes_out_never_begins() {
    for is_next_given_meanwhile in [false, true] {
        let jobs = job("gone", "echo gone >> ran", "") + &job("next", "echo next >> ran", "");
        let (site, _disk, daemon) = start_quietly(Site::on(Db::Postgres, ""), &jobs);
        let backup = site.back_up();
        sh(&site, &mount_read_only(COMPANY));
        open_a_run(&site, "gone");
        site.restore(&backup);
        if is_next_given_meanwhile {
            open_a_run(&site, "next");
        }

        sh(&site, &format!("umount -l {COMPANY}"));
        if !is_next_given_meanwhile {
            site.wait_for_event("database.restored");
            open_a_run(&site, "next");
        }
        let next = &site.wait_for_runs("next", 1)[0];
        assert_eq!((&next["outcome"], &next["run"]), (&json!("succeeded"), &json!(2)));
        daemon.stop();
        assert_eq!(site.lines("ran"), ["next"]);
    }
}

#[test]
fn a_run_that_waits_for_its_journal_is_not_lost_with_a_folder_that_has_forgotten() {
    let jobs = job("first", "echo first >> ran", "") + &job("second", "true", "");
    let (site, _disk, daemon) = start_quietly(Site::on(Db::Postgres, ""), &jobs);
    forget_the_first_run_and_refuse_writes(&site);
    open_a_run(&site, "first");
    daemon.signal(Signal::HUP);
    site.wait_for_event("config.reloaded");
    open_a_run(&site, "second");

    sh(&site, &format!("umount -l {COMPANY}"));
    assert_eq!(site.wait_for_runs("first", 1)[0]["outcome"], "succeeded");
    assert_eq!(site.lines("ran"), ["first"]);
}

#[test]
fn the_end_of_a_run_that_never_had_a_journal_outlasts_a_refusal_of_the_store() {
    let (site, _disk, _daemon) =
        start_quietly(Site::on(Db::Postgres, ""), &job("brief", "true", "timeout = '1s'"));
    forget_the_first_run_and_refuse_writes(&site);
    site.refuse_updates("lancio_stored_runs", "new.ended is not null");
    open_a_run(&site, "brief");
    site.wait_for_event("database.lost");

    site.allow_updates();
    assert_eq!(site.wait_for_runs("brief", 1)[0]["outcome"], "timed_out");
}

#[test]
fn a_run_whose_job_is_removed_before_it_begins_is_cancelled() {
    let kept = job("kept", "true", "");
    let jobs = job("gone", "touch ran", "") + &kept;
    let (site, _disk, daemon) = start_quietly(Site::on(Db::Postgres, ""), &jobs);
    sh(&site, &mount_read_only(COMPANY));
    open_a_run(&site, "gone");
    daemon.kill();
    sh(&site, &format!("umount -l {COMPANY}"));
    site.configure(&kept);

    let _daemon = site.start();
    let cancelled = site.wait_for_event("run.cancelled");
    assert_contains(text(&cancelled["message"]), "it left the configuration before it began");
    assert!(!site.path("ran").exists());
}
