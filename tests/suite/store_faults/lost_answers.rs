//! A commit goes through, and its answer is lost. All goes on as if the answer had come.

use super::*;
use crate::faults::proxy::A_START;

fn config(header: &str) -> String {
    let parent = "echo >> begun; ./hold gate-$(wc -l < begun); test ! -e broken";
    let jobs = job("parent", parent, "") + &job("child", "true", "instance = 1; after = 'parent'");
    format!("{QUICK}{header}{jobs}{NOTED_ALERTS}")
}

/// The parent's node is behind the proxy.
fn each_kind_of_commit_loses_its_answer(site: &Site, proxy: &Proxy) {
    let trigger = || {
        site.sql("insert into lancio_commands (command, target) values ('trigger', 'parent')");
    };
    let logged = |event: &str| {
        site.events(event).into_iter().filter(|event| event["job"] == "parent").count()
    };
    let cut = |word: &'static str, cause: &dyn Fn()| {
        proxy.cut_answer_to_commit_of(Some(word));
        cause();
        wait_until(&format!("a commit with {word:?}"), || !proxy.awaits_a_commit());
    };
    // By then the statements are prepared, whose own text has those words too.
    site.open("gate-1");
    trigger();
    site.wait_for_runs("child", 1);

    trigger();
    site.held("gate-2");
    cut("succeeded", &|| site.open("gate-2"));
    site.wait_for_runs("child", 2);

    site.write("broken", "");
    cut(A_START, &trigger);
    site.held("gate-3");
    cut("failed", &|| site.open("gate-3"));
    wait_until("the failure's alert", || !site.noted_alerts("failed").is_empty());

    std::fs::remove_file(site.path("broken")).unwrap();
    site.open("gate-4");
    cut("done", &trigger);
    site.wait_for_runs("child", 3);
    let recoveries = || site.noted_alerts("recovered");
    wait_until("the recovery's alert", || recoveries().contains(&"parent has recovered".into()));
    wait_until("the last end to be logged", || logged("run.succeeded") >= 3);

    let outcomes = json!(["succeeded", "succeeded", "failed", "succeeded"]);
    assert_eq!(column(&site.history("parent"), "outcome"), outcomes);
    assert_eq!(site.lines("begun").len(), 4);
    assert_eq!(
        column(&site.history("child"), "outcome"),
        json!(["succeeded", "succeeded", "skipped", "succeeded"])
    );
    assert_eq!(["run.started", "run.succeeded", "run.failed"].map(logged), [4, 3, 1]);
    assert_eq!(site.noted_alerts("failed"), ["parent failed with exit code 1"]);
    assert_eq!(site.sql("select state, count(*) from lancio_commands group by state"), "done|4");
}

#[test]
fn in_one_daemon() {
    let site = Site::on(Db::Postgres, &config(&instances(2)));
    let proxy = Proxy::to(Postgres::shared().port);
    let _daemon = join_by(&site, "a", &through(&proxy, &site));
    site.wait_for_events("instance.started", 2);
    each_kind_of_commit_loses_its_answer(&site, &proxy);
}

#[test]
fn in_a_cluster() {
    let header =
        "cluster = true\ninstance = [{ id = 0, nodes = ['a'] }, { id = 1, nodes = ['b'] }]\n";
    let site = Site::on(Db::Postgres, &config(header));
    // Both are behind it, since either may be the one to answer a command.
    let proxy = Proxy::to(Postgres::shared().port);
    let _nodes = ["a", "b"].map(|node| join_by(&site, node, &through(&proxy, &site)));
    site.wait_for_events("instance.started", 2);
    each_kind_of_commit_loses_its_answer(&site, &proxy);
}
