//! Several hosts on one PostgreSQL. Each host is a state folder within one site.

use crate::support::*;

pub const LEASE: &str = "cluster = true\nlease = '3s'\n";

/// Declares so many instances, from 0.
pub fn instances(count: u8) -> String {
    let lanes: Vec<_> = (0..count).map(|id| format!("{{ id = {id} }}")).collect();
    format!("instance = [{}]\n", lanes.join(", "))
}

fn cluster(count: u8, rest: &str) -> Site {
    Site::on(Db::Postgres, &[LEASE, &instances(count), rest].concat()).with_diary()
}

fn on(site: &Site, host: &str, arguments: &str) -> std::process::Command {
    let mut command = site.command(arguments);
    command.env("LANCIO_STATE_DIR", format!("state-{host}"));
    command
}

pub fn join(site: &Site, host: &str) -> Daemon {
    site.spawn(&mut on(site, host, &format!("run --node {host}")))
}

/// Waits until the live nodes hold so many instances each, in any order of the counts.
#[track_caller]
pub fn wait_for_shares(site: &Site, expected: &[usize]) {
    wait_until(&format!("shares of {expected:?}"), || {
        let status = site.json("status");
        let alive =
            status["nodes"].as_array().unwrap().iter().filter(|node| node["state"] == "alive");
        let mut shares: Vec<_> =
            alive.map(|node| node["instances"].as_array().unwrap().len()).collect();
        shares.sort_unstable();
        shares == expected
    });
}

#[test]
fn instances_spread_over_the_nodes_and_gather_again_without_a_run_being_harmed() {
    // The runs follow each other without a pause, so no instance is ever found idle.
    let busy = |id| {
        job(
            &format!("job-{id}"),
            "./work 1.1 0",
            &format!("instance = {id}; every = '1s'; overlap = 'queue'"),
        )
    };
    let site = cluster(5, &(0..5).map(busy).collect::<String>());
    let a = join(&site, "a");
    wait_for_shares(&site, &[5]);
    wait_until("runs", || site.begun().len() >= 5);
    let (b, c) = (join(&site, "b"), join(&site, "c"));
    wait_for_shares(&site, &[1, 2, 2]);
    a.stop();
    wait_for_shares(&site, &[2, 3]);
    assert_eq!(site.events("node.lost").len(), 0);

    // From a folder that has no node, and so through the database alone.
    site.lancio("stop").succeeded();
    for mut node in [b, c] {
        assert_eq!(node.wait().code(), Some(0));
    }
    site.judge_diary(|_| 1);
    assert!(site.history("").iter().all(|run| run["outcome"] == "succeeded"));
}

#[test]
fn an_instance_runs_only_on_the_nodes_that_it_names() {
    let lanes = "instance = [{ id = 0, nodes = ['b'] }, { id = 1, nodes = ['b'] }, { id = 2 }]\n";
    let jobs = job("parent", "echo from b", AT_ONCE)
        + &job("child", "true", "instance = 2; after = 'parent'");
    let site = Site::on(Db::Postgres, &format!("heartbeat = '1h'\n{LEASE}{lanes}{jobs}"));
    let _a = join(&site, "a");
    wait_for_shares(&site, &[1]);
    assert_eq!(site.json("why parent")["reason"], "no_daemon");

    let _b = join(&site, "b");
    assert_eq!(site.wait_for_runs("child", 1)[0]["node"], "a");
    assert_eq!(Ran::of(&mut on(&site, "b", "logs parent")).succeeded(), "from b\n");
    assert_contains(&Ran::of(&mut on(&site, "a", "logs parent")).exited(1), "on b");
}

/// Host a has a run going when its daemon dies; b has taken the instance over.
fn a_run_on_a_silent_host(keys: &str) -> (Site, Daemon) {
    let jobs = job("long", "./hold gate; exit 6", &format!("on_start = true; {keys}"))
        + &job("behind", "true", AT_ONCE);
    let site = cluster(1, &jobs);
    let a = join(&site, "a");
    site.held("gate");
    let b = join(&site, "b");
    wait_for_shares(&site, &[0, 1]);
    a.kill();
    assert_eq!(site.wait_for_event("run.out_of_sight")["node"], "a");
    (site, b)
}

#[test]
fn a_run_on_a_silent_host_keeps_its_slot_until_that_host_reports() {
    let (site, _b) = a_run_on_a_silent_host("");
    let why = site.json("why long");
    assert_eq!(why["reason"], "node_lost");
    assert_contains(text(&why["detail"]), "on a");
    assert_contains(text(&why["detail"]), "lancio release long");
    assert_contains(&site.lancio("health").stdout, "node a is lost");
    assert_eq!(site.json("why behind")["reason"], "blocked");
    assert_contains(&site.lancio("why behind").stdout, "node a");

    site.open("gate");
    wait_until("the job to end", || !is_alive(site.held("gate")));
    assert_eq!(site.job_status("behind")["state"], "waiting");
    let _a = join(&site, "a");
    assert_eq!(site.wait_for_runs("behind", 1)[0]["node"], "b");
    assert_eq!(column(&site.history("long"), "exit_code"), json!([6]));
    wait_until("health", || site.lancio("health").code == 0);
}

#[test]
fn an_operator_can_release_it_and_its_result_still_counts_when_it_comes() {
    let (site, _b) = a_run_on_a_silent_host("");
    site.lancio("release long").succeeded();
    site.wait_for_runs("behind", 1);
    assert_eq!(column(&site.history("long"), "outcome"), json!(["lost"]));

    site.open("gate");
    let _a = join(&site, "a");
    site.wait_for_event("run.amended");
    assert_eq!(column(&site.history("long"), "exit_code"), json!([6]));
    let sums = "select sum(runs), sum(failures), round(cast(sum(total_seconds) as numeric), 6) from lancio_job_days";
    let runs = "select count(*), count(nullif(exit_code, 0)), round(cast(sum(seconds) as numeric), 6) from lancio_runs";
    assert_eq!(site.sql(sums), site.sql(runs));
}

#[test]
fn with_release_after_timeout_its_slot_is_freed_once_the_run_must_be_over() {
    let keys = "timeout = '12s'; kill_after = '1s'; release_after_timeout = true";
    let (site, _b) = a_run_on_a_silent_host(keys);
    site.wait_for_runs("behind", 1);
    assert!(!is_alive(site.held("gate")));
    assert_contains(text(&site.history("long")[0]["reason"]), "silent");
    assert_eq!(site.sql("select count(seconds) from lancio_runs where job = 'long'"), "0");
}

/// With its keeper gone too, nothing enforces the timeout, and the job is still at work.
#[test]
fn a_timeout_alone_frees_no_slot_on_a_silent_host() {
    let keys = "every = '1s'; timeout = '5s'; kill_after = '100ms'";
    let site = cluster(1, &job("long", "./hold gate", keys));
    let a = join(&site, "a");
    let (pid, keeper) = (site.held("gate"), a.keeper());
    site.wait_for_event("run.started");
    wait_until("its row", || site.history("long")[0]["outcome"] == "running");
    a.signal(Signal::STOP);
    signal(keeper, Signal::KILL);
    a.kill();
    // As a node of the first release stores every run with a timeout.
    site.sql("update lancio_stored_runs set expires = 1 where ended is null");
    let _b = join(&site, "b");
    site.wait_for_event("run.out_of_sight");
    let skipped = "select sum(occurrences) >= 12 from lancio_runs where outcome = 'skipped'";
    wait_until("the timeout to be long past", || site.sql(skipped) == "t");
    assert_eq!(site.lines("gate.pids"), [pid.to_string()]);
    assert_eq!(site.history("long")[0]["outcome"], "running");
    assert_eq!(site.json("why long")["reason"], "node_lost");
}

#[test]
fn a_step_of_the_databases_clock_gives_up_no_run_of_a_live_host() {
    let jobs = job(
        "long",
        "./hold gate",
        "on_start = true; timeout = '10m'; release_after_timeout = true",
    );
    let site = Site::on(Db::Postgres, &format!("cluster = true\nlease = '5m'\n{jobs}"));
    let a = join(&site, "a");
    site.held("gate");
    site.wait_for_event("run.started");
    wait_until("its row", || site.history("long")[0]["outcome"] == "running");
    let _b = join(&site, "b");
    wait_for_shares(&site, &[0, 1]);
    // The pause stands for the time between two of its renewals.
    a.signal(Signal::STOP);
    site.sql(
        "update lancio_stored_nodes set lease_until = lease_until - 3600000000;
         update lancio_stored_runs set expires = expires - 3600000000",
    );
    let renewal = || site.sql("select lease_until from lancio_stored_nodes where name = 'b'");
    // By the second, it has acted on the first.
    for _ in 0..2 {
        let before = renewal();
        wait_until("a renewal", || {
            site.sql("notify lancio, 'test default'");
            renewal() != before
        });
    }
    assert_eq!(site.sql("select node from lancio_instances"), "a");
    assert_eq!(column(&site.history("long"), "outcome"), json!(["running"]));

    a.signal(Signal::CONT);
    site.open("gate");
    assert_eq!(site.wait_for_runs("long", 1)[0]["outcome"], "succeeded");
    assert_eq!(site.events("run.lost"), [] as [Value; 0]);
}

#[test]
fn a_node_that_keeps_its_lease_but_stores_no_heartbeat_fails_health_on_every_host() {
    let tick = job("tick", "true", "every = '1s'");
    let site = Site::on(Db::Postgres, &format!("cluster = true\nheartbeat = '1s'\n{tick}"));
    let _a = join(&site, "a");
    site.wait_for_runs("tick", 1);
    let mut locker = crate::outages::lock_out_writers(&site);
    wait_until("health to fail", || site.lancio("health").stdout.contains("no heartbeat for"));
    assert_contains(&site.lancio("why tick").stdout, "is silent");
    assert_eq!(site.json("status")["nodes"][0]["state"], "alive");
    locker.wait().unwrap();
    wait_until("health", || site.lancio("health").code == 0);
}

#[test]
fn a_node_paused_past_its_lease_repeats_nothing_when_it_resumes() {
    let site = cluster(1, &job("tick", "./work 0 0", "every = '1s'; missed = 'all'"));
    let a = join(&site, "a");
    site.wait_for_runs("tick", 1);
    let b = join(&site, "b");
    wait_for_shares(&site, &[0, 1]);
    a.signal(Signal::STOP);
    site.wait_for_event("node.lost");
    wait_until("the takeover", || site.json("status")["instances"][0]["node"] == "b");
    a.signal(Signal::CONT);

    wait_for_shares(&site, &[0, 1]);
    wait_until("a run on b", || site.history("tick").iter().any(|run| run["node"] == "b"));
    a.stop();
    b.stop();
    site.judge_diary(|_| 1);
}

#[test]
fn a_node_whose_file_disagrees_starts_only_the_jobs_on_which_it_agrees() {
    let config = |every| {
        [
            LEASE,
            &job("changed", "true", &format!("every = '{every}'")),
            &job("same", "true", "every = '1s'"),
        ]
        .concat()
    };
    let site = Site::on(Db::Postgres, &config("1s"));
    let a = join(&site, "a");
    site.wait_for_runs("changed", 1);
    site.configure(&config("2s"));
    let _b = join(&site, "b");
    let alarm = site.wait_for_event("config.disagrees");
    assert_eq!((&alarm["job"], &alarm["critical"]), (&json!("changed"), &json!(true)));

    let before = site.history("changed").len();
    site.wait_for_runs("same", site.history("same").len() + 3);
    assert_eq!(site.history("changed").len(), before);
    a.signal(Signal::HUP);
    site.wait_for_runs("changed", before + 1);
}

#[test]
fn a_cluster_needs_postgresql_and_the_consent_of_every_host() {
    assert_contains(&Site::new("cluster = true").lancio("run").exited(2), "needs PostgreSQL");
    assert_contains(
        &Site::new("cluster = true\nclose_database = true").lancio("check").exited(2),
        "lease",
    );
    for (first, second) in [("", LEASE), (LEASE, "")] {
        let site = Site::on(Db::Postgres, first);
        let _a = join(&site, "a");
        site.wait_for_event("instance.started");
        site.configure(second);
        assert_contains(&Ran::of(&mut on(&site, "b", "run")).exited(2), "on a");
    }
}

#[test]
fn a_new_failure_is_alerted_though_the_success_before_it_was_on_another_host() {
    let config = |node: &str| {
        let jobs = job("sync", "test ! -e broken", "instance = 1");
        format!(
            "cluster = true\ninstance = [{{ id = 1, nodes = ['{node}'] }}]\n{jobs}{NOTED_ALERTS}"
        )
    };
    let site = Site::on(Db::Postgres, &config("a"));
    let _nodes = ["a", "b"].map(|host| join(&site, host));
    site.wait_for_events("daemon.ready", 2);
    for (turn, (node, is_broken)) in (1..).zip([("a", true), ("b", false), ("a", true)]) {
        site.configure(&config(node));
        site.lancio("reload").succeeded();
        wait_until("the move", || {
            site.sql("select node from lancio_instances where id = 1") == node
        });
        let _ = if is_broken {
            std::fs::write(site.path("broken"), "")
        } else {
            std::fs::remove_file(site.path("broken"))
        };
        site.lancio("trigger sync").succeeded();
        site.wait_for_runs("sync", turn);
    }
    wait_until("the second alert", || site.noted_alerts("failed").len() == 2);
}
