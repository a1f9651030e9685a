//! What the history says of a run is what somebody saw: its beginning, its length and its usage.

use lancio::model::{Database, Ending, Outcome, RunId, Usage};
use lancio::store::Store;

use crate::support::*;

/// Lends `work` the site's store, as a command has it.
fn with_store<T>(site: &Site, work: impl AsyncFnOnce(&Store) -> lancio::store::Result<T>) -> T {
    let database = match &site.database {
        Some(url) => Database::parse(url, &site.path("")).unwrap(),
        None => Database::Sqlite(site.path("lancio-state/lancio.db")),
    };
    let store = Store::new(database, "default");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(store.closing(work(&store))).unwrap()
}

/// One run of `sync` succeeds. Another is open when its daemon dies, and seems another host's.
fn site_with_an_open_run(db: Db) -> Site {
    let site = Site::on(db, &job("sync", "echo out; test $LANCIO_RUN = 1 || ./hold gate", ""));
    let daemon = site.start();
    site.lancio("trigger sync --wait").succeeded();
    site.lancio("trigger sync").succeeded();
    site.held("gate");
    daemon.kill();
    site.sql("update lancio_stored_runs set host = 'far' where id = 2");
    site
}

fn a_lost_run_has_no_duration_until_its_result_arrives(db: Db) {
    let site = site_with_an_open_run(db);
    let open = with_store(&site, async |store| store.jobs().await).remove(0).open.unwrap().run;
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

    let usage = Usage { cpu: chrono::Duration::milliseconds(1500), peak_memory: 5 << 30 };
    let ended = open.started + chrono::Duration::seconds(14);
    let ending = Ending { usage: Some(usage), ..Ending::new(Outcome::Failed, open.started, ended) };
    assert!(with_store(&site, async |store| store.amend(&open, &ending).await));
    let run = &site.history("sync")[1];
    assert_eq!((&run["cpu_seconds"], &run["peak_memory"]), (&json!(1.5), &json!(5_u64 << 30)));
    assert_contains(&site.lancio("history").succeeded(), "5.0 GiB");
    let view = "select peak_memory from lancio_runs where seconds = 14 and cpu_seconds = 1.5";
    assert_eq!(site.sql(view), "5368709120");
    assert_eq!(site.sql("select runs, lost from lancio_job_days where mean_seconds >= 7"), "2|0");
}

fn a_run_is_waiting_until_it_has_begun(db: Db) {
    let site = site_with_an_open_run(db);
    let note = |cause: Option<&str>| {
        let notes = [1, 2].map(|run| (RunId(run), cause.map(str::to_owned)));
        with_store(&site, async |store| store.note_waiting(&notes).await);
    };
    let view = || site.sql("select outcome, reason from lancio_runs order by run");
    let shown = || ["outcome", "reason"].map(|field| site.history("sync")[1][field].clone());
    note(Some("no space"));
    assert_eq!(view(), "succeeded|\nwaiting|no space");
    assert_eq!(shown(), [json!("waiting"), json!("no space")]);

    // On its own host the journal has the say.
    let host = site.read("lancio-state/host-id");
    site.sql(&format!("update lancio_stored_runs set host = '{}'", host.trim()));
    assert_eq!(shown(), [json!("running"), Value::Null]);
    note(None);
    assert_eq!(view(), "succeeded|\nrunning|");
    std::fs::remove_file(site.path("lancio-state/company-default/runs/2")).unwrap();
    assert_eq!(shown(), [json!("waiting"), Value::Null]);
}

fn output_is_listed_for_pruning_without_a_write(db: Db) {
    let site = Site::on(db, &job("sync", "echo out; test $LANCIO_RUN != 1", ""));
    let daemon = site.start();
    for _ in 0..3 {
        site.lancio("trigger sync --wait");
    }
    daemon.stop();
    let host = site.read("lancio-state/host-id");
    let batches = with_store(&site, async |store| {
        assert_eq!(store.set_output_bytes(&[(RunId(3), 70), (RunId(9), 1)]).await?, [RunId(9)]);
        let (mut batches, mut last) = (Vec::new(), None);
        // Each goes on from the first of the one before.
        for _ in 0..4 {
            let batch = store.oldest_output(host.trim(), last).await?;
            last = batch.first().copied();
            batches.push(batch.iter().map(|it| (it.run.0, it.output_bytes)).collect::<Vec<_>>());
        }
        Ok(batches)
    });
    assert_eq!(batches, [vec![(2, 4), (3, 70)], vec![(3, 70)], vec![(1, 4)], vec![]]);
}

on_both_databases!(
    a_lost_run_has_no_duration_until_its_result_arrives,
    a_run_is_waiting_until_it_has_begun,
    output_is_listed_for_pruning_without_a_write,
);
