//! Stored state that is not JSON concerns only its own instance or job.

use super::*;

/// As if `child` had followed thousands of successes.
const AFTER_MANY: &str = r#"update lancio_stored_places
    set state = replace(state, '"parents":{"own":', '"parents":{"own":1000')"#;

/// `own` and `neighbour` are on instance 1.
fn damaged(db: Db, damage: &str) -> (Site, Daemon) {
    let child = job("child", "echo >> child", "after = 'own'");
    let jobs = [ticker("other", 0), ticker("own", 1), ticker("neighbour", 1), child].concat();
    let site = Site::on(db, &[QUICK, &instances(2), &jobs].concat());
    let daemon = site.start();
    ticks(&site, "child", 1);
    daemon.stop();
    site.sql(damage);
    let daemon = site.spawn(&mut site.command("run"));
    wait_until("a critical event", || !critical_events(&site).is_empty());
    (site, daemon)
}

fn an_instance_with_an_unreadable_turn_starts_it_afresh(db: Db) {
    let (site, _daemon) = damaged(db, "update lancio_stored_instances set lane = '{' where id = 1");
    assert_eq!(critical_events(&site), ["instance.unreadable"]);
    assert_eq!(site.wait_for_event("instance.unreadable")["instance"], 1);
    site.lancio("status").succeeded();
    ticks(&site, "own", 2);
    ticks(&site, "other", 1);
    assert_eq!(critical_events(&site), ["instance.unreadable"]);
}
on_both_databases!(an_instance_with_an_unreadable_turn_starts_it_afresh);

fn a_job_with_an_unreadable_state_is_held_up_alone_until_that_is_deleted(db: Db) {
    let its_row = "job = (select job from lancio_stored_jobs where name = 'own')";
    let (site, _daemon) = damaged(
        db,
        &format!("update lancio_stored_places set state = '{{' where {its_row}; {AFTER_MANY}"),
    );
    let runs = site.lines("own").len();
    assert_eq!(critical_events(&site), ["job.unreadable"]);
    assert_eq!(site.wait_for_event("job.unreadable")["job"], "own");
    ticks(&site, "neighbour", 2);
    ticks(&site, "other", 1);
    wait_until("health to name the job", || {
        let health = site.lancio("health");
        health.code == 1 && health.stdout.contains("own")
    });
    assert_eq!(site.json("why own")["reason"], "blocked");
    site.lancio("status").succeeded();
    assert_eq!(site.lines("own").len(), runs);

    site.sql(&format!("delete from lancio_stored_places where {its_row}"));
    ticks(&site, "own", 1);
    // Its successes are counted from the beginning again.
    ticks(&site, "child", 2);
    wait_until("health", || site.lancio("health").code == 0);
    assert_eq!(critical_events(&site), ["job.unreadable"]);
}
on_both_databases!(a_job_with_an_unreadable_state_is_held_up_alone_until_that_is_deleted);
