//! The host is short of descriptors or processes.

use super::*;

/// Each waits for a line from the FIFO `gate`, with no process but its own.
fn waiting_jobs(site: &Site, count: usize, more: &str) -> std::fs::File {
    let waiting =
        |number| job(&format!("job-{number}"), "echo >> begun; read -r _ < gate", AT_ONCE);
    site.configure(&((0..count).map(waiting).collect::<String>() + more));
    Ran::of(site.program("mkfifo").args(["-m", "666", "gate"])).succeeded();
    std::fs::File::options().read(true).write(true).open(site.path("gate")).unwrap()
}

fn let_through(mut gate: &std::fs::File, count: usize) {
    std::io::Write::write_all(&mut gate, "\n".repeat(count).as_bytes()).unwrap();
}

fn entries(pid: u32, name: &str) -> usize {
    std::fs::read_dir(format!("/proc/{pid}/{name}")).map_or(0, Iterator::count)
}

#[test]
fn open_runs_take_no_thread_and_no_descriptor_each_across_a_restart() {
    let (mut site, count) = (Site::new(""), 300);
    let gate = waiting_jobs(&site, count, &tick());
    site.launcher = vec!["prlimit".into(), "--nofile=64:64".into()];
    let mut daemon = site.start();
    site.wait_for_lines("begun", count);
    site.wait_for_events("run.started", count);
    daemon.signal(Signal::QUIT);
    daemon.wait();

    let daemon = site.start();
    site.wait_for_events("run.reattached", count);
    wait_for_more_ticks(&site);
    assert!(entries(daemon.pid(), "task") < 10 && entries(daemon.keeper(), "task") == 1);
    let with_threads = || site.shims().into_iter().filter(|pid| entries(*pid, "task") > 1).count();
    wait_until("only spare shims to have a thread", || with_threads() <= 3);
    site.lancio("cancel job-7").succeeded();
    assert_eq!(site.wait_for_runs("job-7", 1)[0]["outcome"], "cancelled");
    site.lancio("health").succeeded();

    let_through(&gate, count - 1);
    let succeeded =
        "select count(*) from lancio_runs where job <> 'tick' and outcome = 'succeeded'";
    wait_until("the ends", || site.sql(succeeded) == (count - 1).to_string());
    assert_eq!(site.lines("begun").len(), count);
}

#[test]
fn runs_take_turns_at_the_limit_on_processes_and_none_fails() {
    if !is_root() {
        return;
    }
    let (site, count) = (Site::new(""), 60);
    let gate = waiting_jobs(&site, count, NOTED_ALERTS);
    // The limit is for all of a user's processes, so this takes one that has no others.
    let _daemon = start_as(&site, 60_000 + std::process::id() % 5_000, "--nproc=80");
    let held = text(&site.wait_for_event("run.held")["job"]).to_owned();
    site.wait_for_trouble(&held, "the limit on processes is reached");
    let (begun, history) = (site.lines("begun").len(), site.history(""));
    let shown = |outcome: &str| history.iter().filter(|run| run["outcome"] == outcome).count();
    assert!(
        begun > 10 && shown("running") <= begun && shown("running") + shown("waiting") == count
    );

    let_through(&gate, count);
    assert!(site.wait_for_runs("", count).iter().all(|run| run["outcome"] == "succeeded"));
    site.wait_for_all_clear(&held);
}

#[test]
fn a_run_waits_while_the_keeper_has_no_descriptor() {
    let site = Site::new(&(job("sync", "true", "") + NOTED_ALERTS));
    let daemon = site.start();
    let limit = |files: &str| {
        for pid in site.shims().into_iter().chain([daemon.keeper()]) {
            Ran::of(site.program("prlimit").args(["--pid", &pid.to_string(), files]));
        }
    };
    wait_until("the spare shim", || !site.shims().is_empty());
    limit("--nofile=5:");
    site.lancio("trigger sync").succeeded();
    site.wait_for_trouble("sync", "Too many open files");
    limit("--nofile=100:");
    assert_eq!(site.wait_for_runs("sync", 1)[0]["outcome"], "succeeded");
    site.wait_for_all_clear("sync");
}

#[test]
fn a_shim_with_no_descriptor_says_so_and_does_not_take_its_run_for_gone() {
    let keys = format!("{AT_ONCE}; kill_after = '0s'; leftovers = 'wait'");
    let site = Site::new(&(job("sync", "setsid ./hold gate &", &keys) + NOTED_ALERTS));
    let _daemon = site.start();
    let pid = site.held("gate");
    let limit = |files: &str| {
        for shim in site.shims() {
            Ran::of(site.program("prlimit").args(["--pid", &shim.to_string(), files]));
        }
    };
    // The shim that adopts it has only /proc to go by.
    kill_all(&site.shims());
    wait_until("another shim", || {
        site.read("lancio-state/company-default/runs/1").matches("{\"kept\"").count() > 1
    });
    site.lancio("health").succeeded();
    limit("--nofile=5:");
    site.lancio("cancel sync").succeeded();
    site.wait_for_trouble("sync", "cannot be stopped: no file descriptor is free");
    limit("--nofile=100:");
    site.wait_for_runs("sync", 1);
    assert!(!is_alive(pid));
}
