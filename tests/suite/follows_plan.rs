//! The daemon does what `plan` says.

use crate::support::*;

/// Starts lie a second or more from whatever could reorder them, so a slow machine agrees too.
const CONFIG: &str = r#"
job = [
    { name = "last",   id = 90, command = "./work 0 0", expected = "0s", at = ["10:00:00", "10:00:06"] },
    { name = "long",   id = 20, command = "./work 2.5 0", expected = "2.5s", cron = "0,1 0 10 * * *" },
    { name = "first",  id = 10, command = "./work 0 0", expected = "0s", at = ["10:00:00", "10:00:01", "10:00:06"] },
    { name = "owed",   id = 30, command = "./work 0 0", expected = "0s", missed = "all", at = ["10:00:01", "10:00:02"] },
    { name = "no-id",           command = "./work 0 0", expected = "0s", once = "2027-01-11T10:00:00" },
    { name = "child",  id = 15, command = "./work 0 0", expected = "0s", after = ["long", "owed"] },
    { name = "routed", id = 40000, command = "./work 0 0", expected = "0s", after = "last" },
    { name = "night",  id = 40001, command = "./work 0 0", expected = "0s", once = "2027-01-11T09:59:58" },
]
standby.hours = "09:00-09:59"
instance = [{ id = 0 }, { id = 90 }]
route = [{ ids = "40000-49999", to = 90 }]
"#;

fn the_daemon_starts_what_the_plan_said_in_that_order(db: Db) {
    let site = Site::on(db, CONFIG).with_diary().with_clock("2027-01-11T09:50:00Z");
    let plan = site.json("plan --fresh --from 2027-01-11T09:50:00Z --for 1h");
    let planned = plan["runs"].as_array().unwrap();
    assert_eq!(planned.len(), 13, "{plan}");

    let daemon = site.start();
    wait_until("standby", || site.json("status")["instances"][1]["state"] == "standby");
    site.set_clock("2027-01-11T09:59:57Z");
    daemon.signal(Signal::HUP);
    site.wait_for_events("run.succeeded", planned.len());
    daemon.stop();

    let history: Vec<_> =
        site.history("").into_iter().filter(|run| run["outcome"] != "skipped").collect();
    for instance in [0, 90] {
        let on_it = |runs: &[Value]| {
            runs.iter().filter(|run| run["instance"] == instance).cloned().collect::<Vec<_>>()
        };
        let (planned, ran) = (on_it(planned), on_it(&history));
        let begun = site.begun().into_iter().filter(|entry| entry.instance == instance);
        assert_eq!(begun.map(|entry| entry.job).collect::<Value>(), column(&planned, "job"));
        for (plan, run) in planned.iter().zip(&ran) {
            assert!(time(&run["start"]) >= time(&plan["start"]), "{run} is earlier than {plan}");
            assert!(
                run["trigger"] == "after" || run["scheduled"] == plan["scheduled"],
                "{run} is not {plan}"
            );
        }
    }
    assert_eq!(
        plan["warnings"],
        json!(["long will be skipped 1 time because its previous run was still going"])
    );
    assert_eq!(column(&site.events("run.skipped"), "job"), json!(["long"]));
}
on_both_databases!(the_daemon_starts_what_the_plan_said_in_that_order);
