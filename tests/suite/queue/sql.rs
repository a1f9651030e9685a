//! Items that an application inserts for itself.

use std::io::Write;
use std::process::Stdio;

use crate::support::*;

const INSERT: &str = "insert into lancio_queue_items (company, queue, item) values";

/// On PostgreSQL the worker polls once a day, so only a notification can wake it.
fn an_item_is_worked_only_once_its_transaction_commits(db: Db) {
    let site = Site::on(db, "company = 'ACME'");
    let poll = if db == Db::Postgres { "24h" } else { "20ms" };
    site.lancio("queue add q first").succeeded();
    let _worker = site.background(&format!("lancio queue work q --follow --poll {poll} echo"));
    let wait_for_results = |expected: Value| {
        wait_until(&format!("{expected}"), || column(&site.entries(), "result") == expected);
    };
    wait_for_results(json!(["first"]));

    let printed = std::fs::File::create(site.path("client")).unwrap();
    let client = Daemon(site.sql_client().stdin(Stdio::piped()).stdout(printed).spawn().unwrap());
    let say = |sql: &str| writeln!(client.0.stdin.as_ref().unwrap(), "{sql}").unwrap();
    say(&format!("begin; {INSERT} ('ACME', 'q', 'undone'); rollback;"));
    say(&format!("begin; {INSERT} ('ACME', 'q', 'slow'), ('other', 'q', 'theirs'); select 1;"));
    site.wait_for_lines("client", 1);
    let mut expected = vec!["first"];
    if db == Db::Postgres {
        // An item with a later id is worked while the earlier one is not committed yet.
        site.sql(&format!("{INSERT} ('ACME', 'q', 'quick')"));
        expected.push("quick");
    }
    wait_for_results(json!(expected));

    say("commit;");
    expected.insert(1, "slow");
    wait_for_results(json!(expected));
}

fn an_inserted_item_that_cannot_be_worked_fails_alone(db: Db) {
    let site = Site::on(db, "");
    site.sh("lancio queue add other < /dev/null").succeeded();
    let bad = match db {
        Db::Sqlite => ["hex(zeroblob(40000))", "'a' || char(0)"].as_slice(),
        Db::Postgres => &["repeat('é', 40000)"],
    };
    for item in bad.iter().chain(&["42", "''"]) {
        site.sql(&format!("{INSERT} ('default', 'q', {item})"));
    }
    assert_contains(&site.lancio("queue work q echo").exited(1), "longer than the limit of 64 KiB");
    let entries = site.entries();
    assert!(entries[..bad.len()].iter().all(|it| it["outcome"] == "failed" && it["attempts"] == 0));
    assert_eq!(column(&entries[bad.len()..], "result"), json!(["42", ""]));
}

on_both_databases!(
    an_item_is_worked_only_once_its_transaction_commits,
    an_inserted_item_that_cannot_be_worked_fails_alone,
);

#[test]
fn an_inserted_item_that_is_not_text_can_be_retried_early() {
    let site = Site::on(Db::Sqlite, "");
    site.sh("lancio queue add q < /dev/null").succeeded();
    site.sql(&format!("{INSERT} ('default', 'q', x'636166e9')"));
    let mut worker = site.background("lancio queue work q --retries 1 --retry-delay 1h false");
    wait_until("the pause", || site.sql("select count(*) from lancio_stored_queue_delays") == "1");
    assert_eq!(site.json("queue retry q")["retried"], 1);
    assert_eq!(worker.wait().code(), Some(1));
    assert_eq!(column(&site.entries(), "attempts"), json!([2]));
}
