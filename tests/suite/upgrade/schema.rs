//! Who migrates the database, and what that leaves as it was.

use super::fixture::Fixture;
use crate::support::*;

/// The highest version is the one that the first release looks at.
const VERSIONS: &str = "select max(version), count(*) from lancio_schema";

fn site(db: Db) -> Site {
    Fixture::new("format-1", db).site_at("2026-01-05T10:30:00Z")
}

fn only_a_daemon_migrates_and_older_nodes_may_stay_while_they_live(db: Db) {
    let site = site(db);
    for command in ["off", "trigger sync", "queue add letters more", "heartbeat 1s"] {
        site.lancio(command).succeeded();
    }
    assert_eq!(site.sql(VERSIONS), "1|1");

    site.sql(
        "insert into lancio_stored_nodes
         values ('other', 'old', 'old', 'old', 1, '0.1.0', '[]', 0, 9000000000000000)",
    );
    let _daemon = site.start();
    let seen = || site.sql("select seen from lancio_stored_daemons");
    let lapse = |minutes: i64| {
        let ended = seen().parse::<i64>().unwrap() - minutes * 60_000_000;
        site.sql(&format!("update lancio_stored_nodes set lease_until = {ended}"));
    };
    lapse(1);
    let first = seen();
    wait_until("a heartbeat", || seen() != first);
    assert_eq!(site.sql(VERSIONS), "1|2");
    lapse(61);
    wait_until("the first release to be shut out", || site.sql(VERSIONS) == "2|2");
}

fn runs_that_were_lost_before_leave_the_total_duration(db: Db) {
    let site = site(db);
    let of_sync = "job = (select job from lancio_stored_jobs where name = 'sync')";
    site.sql(&format!(
        "update lancio_stored_runs set ended = started + 4000000 where {of_sync};
         update lancio_stored_job_days set duration = 8000000 where {of_sync};
         update lancio_stored_runs set outcome = 'lost'
         where id = (select min(id) from lancio_stored_runs where {of_sync})"
    ));
    site.start().stop();
    let days = "select runs, lost from lancio_job_days
         where job = 'sync' and total_seconds = 4 and mean_seconds = 4";
    assert_eq!(site.sql(days), "2|1");
}

on_both_databases!(
    only_a_daemon_migrates_and_older_nodes_may_stay_while_they_live,
    runs_that_were_lost_before_leave_the_total_duration,
);

#[test]
fn grants_on_the_views_and_views_built_on_them_survive() {
    let site = site(Db::Postgres);
    site.sql("grant select on lancio_runs, lancio_job_days to public; create view mine as select * from lancio_runs");
    site.start().stop();
    let granted = "select has_table_privilege('public', 'lancio_runs', 'select'),
         has_table_privilege('public', 'lancio_job_days', 'select'), count(*) > 0 from mine";
    assert_eq!(site.sql(granted), "t|t|t");
}
