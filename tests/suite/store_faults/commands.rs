//! Commands in their thousands, and a client that keeps the pending ones locked.

use std::fmt::Write;

use super::*;

const JOBS: u32 = 500;
const TRIGGERS: u32 = 3_000;

fn thousands_of_commands_are_answered_in_order_while_schedules_go_on(db: Db) {
    let mut config = [QUICK, &instances(4), &ticker("tick", 0)].concat();
    config += &job("long", "exec ./hold gate", &format!("instance = 1; {AT_ONCE}"));
    for name in ["on-at-last", "off-at-last", "last"] {
        config += &job(name, "true", "instance = 2");
    }
    // Their instance is stopped, which spares the test their runs.
    for number in 0..JOBS {
        config += &job(&format!("job-{number}"), "true", "instance = 3");
    }
    let site = Site::on(db, &config);
    let _daemon = site.start();
    site.held("gate");
    site.lancio("stop 3").succeeded();

    let flood = format!(
        "with recursive numbers (n) as
             (select 1 union all select n + 1 from numbers where n < {TRIGGERS} / 2)
         insert into lancio_commands (command, target)
         select 'trigger', 'job-' || (n % {JOBS}) from numbers;"
    );
    let mut script = String::from("begin;");
    for commands in [
        "('disable', 'on-at-last'), ('enable', 'off-at-last')",
        "('enable', 'on-at-last'), ('disable', 'off-at-last'), ('cancel', 'long'),
         ('off', null), ('trigger', 'last'), ('cancel', 'last'), ('on', null), ('trigger', 'last')",
    ] {
        let _ = write!(
            script,
            "{flood} insert into lancio_commands (command, target) values {commands};"
        );
    }
    site.sql(&(script + "commit"));

    let pending = "select count(*) from lancio_commands where state = 'pending'";
    wait_until("every answer", || number(&site, pending) == 0);
    assert_eq!(site.sql("select command, answer from lancio_commands where state <> 'done'"), "");
    assert_eq!(site.wait_for_runs("long", 1)[0]["outcome"], "cancelled");
    let enabled = "select name from lancio_jobs where name like '%-at-last' and enabled";
    assert_eq!(site.sql(enabled), "on-at-last");
    site.wait_for_runs("last", 1);
    let outcomes = column(&site.history("last"), "outcome");
    assert_eq!(outcomes, json!(["skipped", "succeeded"]));
    ticks(&site, "tick", 1);
    // An instance decides nothing while it is being read anew, which each rise of its epoch means.
    let rereads = number(&site, "select sum(epoch) from lancio_stored_instances");
    assert!(rereads < u64::from(TRIGGERS / 10), "{rereads}");
    assert_eq!(critical_events(&site), [""; 0]);
}
on_both_databases!(thousands_of_commands_are_answered_in_order_while_schedules_go_on);

#[test]
fn a_client_that_keeps_the_pending_commands_locked_holds_up_nothing_else() {
    let jobs = [ticker("tick", 0), job("locked", "true", ""), job("later", "true", "")].concat();
    let site = Site::on(Db::Postgres, &[QUICK, &jobs].concat());
    site.start().stop();
    let trigger = |job| {
        site.sql(&format!(
            "insert into lancio_commands (command, target) values ('trigger', '{job}')"
        ));
    };
    trigger("locked");
    let deleting =
        OpenTransaction::after(&site, "begin; delete from lancio_commands where state = 'pending'");

    let _daemon = site.spawn(&mut site.command("run"));
    ticks(&site, "tick", 2);
    trigger("later");
    site.wait_for_runs("later", 1);
    ticks(&site, "tick", 1);
    assert_eq!((critical_events(&site).len(), site.history("locked").len()), (0, 0));

    drop(deleting);
    site.wait_for_runs("locked", 1);
}
