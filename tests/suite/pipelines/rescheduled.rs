//! A schedule that changes while there are windows of the old one.

use super::*;

fn chain(time: &str) -> String {
    step("a", &format!("at = '{time}'")) + &step("b", "after = 'a'")
}

fn a_step_goes_by_the_run_for_its_own_window(db: Db) {
    let site = site(db, &chain("02:00"));
    let _daemon = site.start();
    site.lancio("backfill a --from 2027-01-03 --to 2027-01-06 --wait").succeeded();
    site.configure(&chain("03:00"));
    site.lancio("reload").succeeded();

    // Two old runs have covered each of the days between.
    let lacking = site.json("backfill a --from 2027-01-02 --to 2027-01-06 --dry-run");
    let ends = ["02", "02", "06", "06"].map(|day| moment(&format!("{day}T03:00")));
    assert_eq!(column(lacking["runs"].as_array().unwrap(), "to"), json!(ends));

    site.lancio("backfill a --from 2027-01-04 --to 2027-01-04 --redo --wait").succeeded();
    site.lancio("trigger a --for 2027-01-05 --wait-all").succeeded();
    assert_eq!(site.wait_to_run("b", 6)[4..], ["04 A=04", "05 A=05"]);
}

on_both_databases!(a_step_goes_by_the_run_for_its_own_window);

#[test]
fn the_rest_of_a_backfill_is_skipped_and_reported() {
    for time in ["01:00", "03:00"] {
        let site = site(Db::Sqlite, &chain("02:00"));
        let _daemon = site.start();
        site.write("hold-a", "");
        let mut waiting = site.command("backfill a --from 2027-01-03 --to 2027-01-06 --wait");
        let waiting = std::thread::spawn(move || Ran::of(&mut waiting));
        site.wait_to_run("a", 1);
        site.configure(&chain(time));
        site.lancio("reload").succeeded();
        site.remove("hold-a");
        assert_contains(&waiting.join().unwrap().exited(1), "2 succeeded, 0 failed");
        assert_eq!((site.ran("a"), site.ran("b")), (vec!["03".into()], vec!["03 A=03".into()]));
        assert_eq!(site.sql("select count(*) from lancio_stored_requests"), "0");
    }
}

#[test]
fn the_backfill_of_a_join_comes_to_its_end() {
    let join = |hour: u8| {
        let parents =
            step("a", &format!("at = '{hour}:00'")) + &step("b", &format!("at = '{hour}:30'"));
        parents + &step("c", "after = ['a', 'b']") + &step("d", "after = 'c'; when = 'always'")
    };
    let site = site(Db::Sqlite, &join(2));
    let _daemon = site.start();
    site.write("hold-c", "");
    site.lancio("backfill a --from 2027-01-03 --to 2027-01-06").succeeded();
    site.wait_to_run("c", 1);
    site.configure(&join(1));
    site.lancio("reload").succeeded();
    site.remove("hold-c");
    wait_until("the backfill's end", || {
        site.sql("select count(*) from lancio_stored_requests") == "0"
    });
    assert_eq!(site.wait_to_run("d", 1)[0], "03 A=03 B=03 C=03");
}
