//! A write-ahead log that has grown, and a restore of very many runs.

use std::fmt::Write;

use super::*;

#[test]
fn the_write_ahead_log_shrinks_after_a_long_reader() {
    let site = Site::new(&[QUICK, &ticker("tick", 0)].concat());
    let _daemon = site.start();
    let length = || site.path("lancio-state/lancio.db-wal").metadata().unwrap().len();
    let reader = OpenTransaction::after(&site, "begin; select count(*) from lancio_runs");
    // In place of the hundreds of runs that would write as much.
    site.sql("create table ballast as select zeroblob(12000000)");
    ticks(&site, "tick", 1);
    assert!(length() > 12_000_000);

    drop(reader);
    wait_until("the log to shrink", || length() <= 4 << 20);
    assert_eq!(critical_events(&site), [""; 0]);
}

fn a_restore_puts_back_very_many_runs(db: Db) {
    const THOUSANDS: u64 = 5;
    let site = Site::on(db, &job("sync", "true", ""));
    let daemon = site.start();
    site.lancio("trigger sync --wait").succeeded();
    daemon.stop();

    // As if the database were a backup from before all these.
    let file = |thousand| format!("lancio-state/company-default/ledger/{thousand}");
    let mut past: Value = serde_json::from_str(&site.read(&file(0))).unwrap();
    for thousand in 1..=THOUSANDS {
        let mut lines = String::new();
        for id in thousand * 1_000..(thousand + 1) * 1_000 {
            past["run"]["id"] = id.into();
            let _ = write!(lines, "\n{past}");
        }
        site.write(&file(thousand), lines);
    }
    let last = (THOUSANDS + 1) * 1_000 - 1;
    site.write("lancio-state/company-default/last-run", last.to_string());

    let _daemon = site.start();
    site.wait_for_event("database.restored");
    let runs = (THOUSANDS * 1_000 + 1).to_string();
    assert_eq!(site.sql("select count(*) from lancio_runs where outcome = 'succeeded'"), runs);
    assert_eq!(site.sql("select sum(runs) from lancio_job_days"), runs);
    assert_eq!(site.events("database.lost"), [Value::Null; 0]);
    site.lancio("trigger sync --wait").succeeded();
    assert!(number(&site, "select max(run) from lancio_runs") > last);
}
on_both_databases!(a_restore_puts_back_very_many_runs);
