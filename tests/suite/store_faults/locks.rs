//! A lock that another client holds for some seconds is a delay, and no outage.

use super::*;

/// Longer than either database is asked to wait for a lock, and shorter than what counts as a stall.
const SECONDS_HELD: usize = 6;

fn two_instances(db: Db) -> (Site, Daemon) {
    let config = [QUICK, &instances(2), &ticker("free", 0), &ticker("locked", 1)];
    let site = Site::on(db, &config.concat());
    let daemon = site.start();
    (site, daemon)
}

#[test]
fn a_writer_on_sqlite_only_delays() {
    let (site, _daemon) = two_instances(Db::Sqlite);
    let writer = OpenTransaction::after(&site, "begin immediate");
    // The length of the fault: nothing happens meanwhile that could be waited for.
    std::thread::sleep(std::time::Duration::from_secs(SECONDS_HELD as u64));
    drop(writer);
    ticks(&site, "locked", 2);
    assert_eq!(critical_events(&site), [""; 0]);
}

#[test]
fn a_command_and_a_queue_outlast_a_writer_on_sqlite() {
    let site = Site::new(&job("manual", "true", ""));
    let _daemon = site.start();
    let writer = OpenTransaction::after(&site, "begin immediate");
    std::thread::scope(|scope| {
        scope.spawn(|| site.lancio("trigger manual").succeeded());
        scope.spawn(|| site.lancio("queue add q item").succeeded());
        // The length of the fault, which is longer than the daemon waits at a time.
        std::thread::sleep(std::time::Duration::from_secs(3));
        drop(writer);
    });
    assert_eq!(site.sql("select item from lancio_queue_items"), "item");
    assert_eq!(site.wait_for_runs("manual", 1).len(), 1);
}

#[test]
fn a_locked_instance_on_postgres_is_the_only_one_to_wait() {
    let (site, _daemon) = two_instances(Db::Postgres);
    let lock = "begin; select id from lancio_stored_instances where id = 1 for update";
    let locker = OpenTransaction::after(&site, lock);
    let starts = || number(&site, "select count(*) from lancio_runs where job = 'locked'");
    let before = starts();
    for _ in 0..SECONDS_HELD {
        ticks(&site, "free", 1);
        assert_eq!(critical_events(&site), [""; 0]);
    }
    assert_eq!(starts(), before);
    drop(locker);
    ticks(&site, "locked", 1);
    assert_eq!(critical_events(&site), [""; 0]);
}

#[test]
fn a_locked_table_of_commands_holds_up_no_job_and_is_named() {
    let child = job("child", "echo >> child", "after = 'parent'");
    let site = Site::on(Db::Postgres, &[QUICK, &ticker("parent", 0), &child].concat());
    let _daemon = site.start();
    let _locker = OpenTransaction::after(&site, "begin; lock table lancio_commands");
    wait_until("the lock to be named", || {
        site.lancio("health").stdout.contains("lock on relation")
    });
    site.lancio("why child").succeeded();
    let windows = "select count(*) from lancio_runs where job = 'child' and outcome = 'succeeded'";
    assert!(
        number(&site, windows) >= 8,
        "the step ran only when a wait for the lock had timed out"
    );
}
