//! `pause`, `standby`, and commands for several jobs.

use crate::support::*;

fn site(db: Db, config: &str) -> Site {
    Site::on(db, config).with_clock("2027-01-10T12:00:00Z")
}

fn go_to(site: &Site, daemon: &Daemon, time: &str) {
    site.set_clock(&format!("2027-01-{time}:00Z"));
    daemon.signal(Signal::HUP);
}

fn a_pause_holds_jobs_as_the_switch_does(db: Db) {
    let hourly = |name, keys| job(name, "true", &format!("cron = '30 * * * *'; {keys}"));
    let site = site(
        db,
        &[
            hourly("once", "tags = 'erp'"),
            hourly("skips", "tags = 'erp'; missed = 'skip'"),
            hourly("other", ""),
        ]
        .concat(),
    );
    let daemon = site.start();
    site.lancio("pause --tag erp --for 2h --reason upgrade").succeeded();
    let why = site.json("why once");
    assert_eq!(
        (&why["reason"], &site.job_status("once")["state"]),
        (&json!("paused"), &json!("paused"))
    );
    assert_contains(text(&why["detail"]), ": upgrade; that ends at 14:00");
    assert_eq!(site.sql("select count(*) from lancio_jobs where paused"), "2");

    go_to(&site, &daemon, "10T13:30");
    site.wait_for_runs("other", 1);
    assert_eq!(site.history("once").len(), 0);
    assert_eq!(site.history("skips")[0]["reason"], "paused");
    daemon.kill();
    let daemon = site.start();
    site.lancio("trigger skips --now --wait").succeeded();
    go_to(&site, &daemon, "10T14:01");
    let run = &site.wait_for_runs("once", 1)[0];
    assert_eq!(
        (&run["from"], &run["to"]),
        (&json!("2027-01-10T11:30:00+00:00"), &json!("2027-01-10T13:30:00+00:00"))
    );
}

fn the_standby_is_overridden_until_the_file_changes_it(db: Db) {
    let config = |hours| {
        let instances = "[[instance]]\nid = 1\nignore_standby_hours = true\n";
        format!(
            "standby.hours = '{hours}'\n{instances}{}{}",
            job("a", "true", ""),
            job("b", "true", "instance = 1")
        )
    };
    let site = site(db, &config("01:00-02:00"));
    let _daemon = site.start();
    assert_contains(
        &site.lancio("standby --hours 11:00-13:00").succeeded(),
        "11:00-13:00 each day",
    );
    site.lancio("trigger a b").succeeded();
    site.wait_for_runs("b", 1);
    site.lancio("reload").succeeded();
    assert_eq!(site.json("why a")["reason"], "standby");
    site.lancio("standby").succeeded();
    assert_eq!(site.wait_for_runs("a", 1).len(), 1);

    site.lancio("standby --weekdays sat,sun --hours none").succeeded();
    site.lancio("trigger b").succeeded();
    assert_eq!(site.json("why b")["reason"], "standby");
    site.configure(&config("01:00-03:00"));
    site.lancio("reload").succeeded();
    site.wait_for_runs("b", 2);
    assert_contains(&site.lancio("standby --hours 25:00-26:00").exited(2), "not a range of hours");
}

on_both_databases!(
    a_pause_holds_jobs_as_the_switch_does,
    the_standby_is_overridden_until_the_file_changes_it
);

#[test]
fn a_pause_with_no_end_is_forgotten_after_a_day_and_only_delays_a_pipeline() {
    let site = site(
        Db::Sqlite,
        &[NOTED_ALERTS, &job("a", "true", "at = '02:00'"), &job("b", "true", "after = 'a'")]
            .concat(),
    );
    let daemon = site.start();
    site.lancio("pause b").succeeded();
    go_to(&site, &daemon, "11T12:30");
    site.wait_for_runs("a", 1);
    let alerts = wait_for("the alert", || {
        Some(site.noted_alerts("forgotten")).filter(|all| !all.is_empty())
    });
    assert_contains(&alerts[0], "b has been paused for over a day");
    site.lancio("resume b").succeeded();
    assert_eq!(site.wait_for_runs("b", 1)[0]["waited_for"], "a pause");
}

#[test]
fn a_command_for_several_jobs_is_for_all_or_none() {
    let site = Site::new(
        &[job("a", "true", "tags = 't'"), job("b", "false", "tags = 't'"), job("c", "true", "")]
            .concat(),
    );
    let _daemon = site.start();
    assert_contains(&site.lancio("disable a nothing").exited(2), "no job named \"nothing\"");
    assert_contains(&site.lancio("enable --tag x").exited(2), "no job has the tag");
    assert_contains(&site.lancio("trigger a c n=1").exited(2), "no parameter");
    assert_eq!(site.sql("select count(*) from lancio_commands"), "0");
    assert_contains(&site.lancio("trigger c a --tag t --wait").exited(1), "of b failed");
    assert_eq!(["a", "b", "c"].map(|job| site.history(job).len()), [1, 1, 1]);
}

#[test]
fn a_join_behind_a_paused_or_disabled_parent_is_explained() {
    let shops = job("close-{shop}", "true", "each.shop = ['a', 'b', 'c']; at = '13:00'");
    let site = site(Db::Sqlite, &(shops + &job("all", "true", "after = 'close-*'")));
    let daemon = site.start();
    site.lancio("disable close-a").succeeded();
    assert_contains(text(&site.job_status("all")["detail"]), "close-a, which is disabled");
    site.lancio("enable close-a").succeeded();
    site.lancio("pause close-c").succeeded();
    go_to(&site, &daemon, "10T13:00");
    site.wait_for_runs("close-a", 1);
    site.wait_for_runs("close-b", 1);
    let why = wait_for("a heartbeat", || {
        Some(site.json("why all")).filter(|why| why["reason"] != "no_daemon")
    });
    assert_contains(text(&why["detail"]), "paused it");
    assert_eq!(why["next"], Value::Null);
}
