//! What the history says of a run is what somebody saw: its beginning, its length and its usage.

use crate::support::*;

const JOURNAL: &str = "lancio-state/company-default/runs/2";

/// One run of `sync` succeeds. Another is open when its daemon dies, and seems another host's.
fn site_with_an_open_run(db: Db) -> Site {
    let site = Site::on(db, &job("sync", "echo out; test $LANCIO_RUN = 1 || ./hold gate", ""));
    let daemon = site.start();
    site.lancio("trigger sync --wait").succeeded();
    site.lancio("trigger sync").succeeded();
    site.held("gate");
    wait_until("its beginning", || site.history("sync")[1]["outcome"] == "running");
    daemon.kill();
    site.sql("update lancio_stored_runs set host = 'far' where id = 2");
    site
}

fn a_lost_run_has_no_duration_until_its_result_arrives(db: Db) {
    let site = site_with_an_open_run(db);
    site.open("gate");
    wait_until("the end of the run", || site.read(JOURNAL).contains(r#"{"ended":"#));
    let opened = site.lines(JOURNAL).into_iter().find(|line| !line.is_empty()).unwrap();
    std::fs::remove_file(site.path(JOURNAL)).unwrap();
    let daemon = site.start();
    site.lancio("release sync").succeeded();
    daemon.stop();

    let runs = site.history("sync");
    assert_eq!(column(&runs, "outcome"), json!(["succeeded", "lost"]));
    assert!(!runs[1]["end"].is_null());
    let table = site.lancio("history --limit 1").succeeded();
    assert!(table.contains("lost") && !table.contains("TOOK"), "{table}");
    assert_eq!(site.sql("select run from lancio_runs where seconds is null"), "2");
    let stats = &site.json("stats")["jobs"][0];
    let took = (time(&runs[0]["end"]) - time(&runs[0]["start"])).as_seconds_f64();
    assert_eq!(stats["last_seconds"], Value::Null);
    for figure in ["total_seconds", "mean_seconds"] {
        assert!((stats["days"][0][figure].as_f64().unwrap() - took).abs() < 0.002, "{stats}");
    }
    let days = "select runs, lost from lancio_job_days where mean_seconds = total_seconds";
    assert_eq!(site.sql(days), "2|1");

    // Its host comes back with the journal.
    let started = time(&runs[1]["start"]);
    let ending = json!({ "ended": {
        "outcome": "failed",
        "started": started,
        "ended": started + chrono::Duration::seconds(14),
        "output_bytes": 0,
        "usage": { "cpu": chrono::Duration::milliseconds(1500), "peak_memory": 5_u64 << 30 },
    }});
    site.write(JOURNAL, format!("{opened}\n{ending}\n"));
    let _daemon = site.start();
    site.wait_for_event("run.amended");
    let run = &site.history("sync")[1];
    assert_eq!((&run["cpu_seconds"], &run["peak_memory"]), (&json!(1.5), &json!(5_u64 << 30)));
    assert_contains(&site.lancio("history").succeeded(), "5.0 GiB");
    let view = "select peak_memory from lancio_runs where seconds = 14 and cpu_seconds = 1.5";
    assert_eq!(site.sql(view), "5368709120");
    assert_eq!(site.sql("select runs, lost from lancio_job_days where mean_seconds >= 7"), "2|0");
}

fn a_run_is_waiting_until_it_has_begun(db: Db) {
    let site = site_with_an_open_run(db);
    let note =
        |cause| site.sql(&format!("update lancio_stored_runs set waiting = {cause} where id = 2"));
    let view = || site.sql("select outcome, reason from lancio_runs order by run");
    let shown = || ["outcome", "reason"].map(|field| site.history("sync")[1][field].clone());
    note("'no space'");
    assert_eq!(view(), "succeeded|\nwaiting|no space");
    assert_eq!(shown(), [json!("waiting"), json!("no space")]);

    // On its own host the journal has the say.
    let host = site.read("lancio-state/host-id");
    site.sql(&format!("update lancio_stored_runs set host = '{}'", host.trim()));
    assert_eq!(shown(), [json!("running"), Value::Null]);
    note("null");
    assert_eq!(view(), "succeeded|\nrunning|");
    std::fs::remove_file(site.path(JOURNAL)).unwrap();
    assert_eq!(shown(), [json!("waiting"), Value::Null]);
}

fn output_is_pruned_while_the_store_takes_no_note_of_it(db: Db) {
    let config = job("sync", "seq 1000; test $LANCIO_RUN != 1", "");
    let site = Site::on(db, &config);
    let daemon = site.start();
    for _ in 0..3 {
        site.lancio("trigger sync --wait");
    }
    daemon.stop();
    let files =
        || glob::glob(site.path("lancio-state/*/output/*/*").to_str().unwrap()).unwrap().count();
    assert_eq!(files(), 3);
    site.sql(match db {
        Db::Sqlite => {
            "create trigger refuse before update of output_bytes on lancio_stored_runs
             begin select raise(fail, 'refused'); end"
        }
        Db::Postgres => "alter table lancio_stored_runs add check (output_bytes is not null)",
    });

    // The failed run's output is in a later batch than the others'.
    site.configure(&format!("output_total = '1KiB'\n{config}"));
    let _daemon = site.start();
    wait_until("all output to go", || files() == 0);
    assert_eq!(site.sql("select count(*) from lancio_stored_runs where output_bytes > 0"), "3");
}

on_both_databases!(
    a_lost_run_has_no_duration_until_its_result_arrives,
    a_run_is_waiting_until_it_has_begun,
    output_is_pruned_while_the_store_takes_no_note_of_it,
);
