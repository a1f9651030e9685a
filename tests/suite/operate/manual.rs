//! The manual says what the product does.

use chrono::{Duration, Timelike, Utc};

use super::*;

/// The code block under that heading of `docs/sql.md`.
fn documented(heading: &str) -> String {
    let page = std::fs::read_to_string(project_file("docs/sql.md")).unwrap();
    let (_, section) = page.split_once(&format!("# {heading}\n")).expect(heading);
    section.split("```").nth(1).unwrap().strip_prefix("sql").unwrap().to_owned()
}

/// Some columns of each row of that query.
fn result(site: &Site, heading: &str, columns: &[usize]) -> Vec<String> {
    let pick = |row: &str| {
        let cells: Vec<_> = row.split('|').collect();
        columns.iter().map(|column| cells[*column]).collect::<Vec<_>>().join(" ")
    };
    site.sql(&documented(heading)).lines().map(pick).collect()
}

fn the_documented_queries_give_the_right_rows(db: Db) {
    // The views go by the database's own clock, so this takes a zone in which midnight is far off.
    let zone = format!("Etc/GMT{:+}", i64::from(Utc::now().hour()) - 12);
    let count = "echo records=$((LANCIO_RUN * 10)) > $LANCIO_RESULT; test $LANCIO_RUN != 3";
    let config = [
        &format!("company = 'ACME'\ntimezone = '{zone}'\n{FAST}"),
        &*job("customers", count, "id = 120"),
        &job("hung", "./hold gate", "stuck_after = '1s'"),
        &job("nightly", "true", "at = '02:00'; enabled = false"),
    ];
    let site =
        Site::on(db, &config.concat()).with_clock(&(Utc::now() - Duration::days(1)).to_rfc3339());
    let daemon = site.start();
    site.order("trigger customers --wait");
    daemon.stop();
    site.set_clock(&Utc::now().to_rfc3339());
    let _daemon = site.start();
    site.order("trigger customers --wait");
    site.lancio("trigger customers --wait").exited(1);
    site.sql(&documented("Giving a command"));
    site.wait_for_events("run.succeeded", 3);
    site.order("trigger hung");

    wait_until("a stuck run", || result(&site, "Stuck runs", &[0, 1]) == ["5 hung"]);
    assert_eq!(result(&site, "Reading the answer", &[1, 3])[1], "trigger done");
    assert_eq!(result(&site, "Jobs by kind of schedule", &[0, 1, 2]), ["at 1 0", "manual 2 2"]);
    assert_eq!(
        result(&site, "The last hour's runs", &[0, 3]),
        ["5 running", "4 succeeded", "3 failed", "2 succeeded"]
    );
    assert_eq!(result(&site, "Success rate", &[0, 1, 2]), ["customers 4 75.0"]);
    assert_eq!(result(&site, "Today against yesterday", &[0, 1, 2, 3, 4]), ["customers 3 1 90 10"]);

    let took = |run: &Value| (time(&run["end"]) - time(&run["start"])).as_seconds_f64();
    let mean = site.history("customers").iter().map(took).sum::<f64>() / 4.0;
    let per_job = |columns| result(&site, "Mean duration and records per job", columns).concat();
    assert_eq!(per_job(&[0, 2]), "customers 100");
    assert!((per_job(&[1]).parse::<f64>().unwrap() - mean).abs() < 0.001);

    let instances = "select id, jobs, active_jobs, last_started_job from lancio_instances";
    assert_eq!(site.sql(instances), "0|3|2|hung");
    let cycles = "select days_ago, cycles from lancio_instance_days order by day";
    assert_eq!(site.sql(cycles), "1|1\n0|3");
}

fn the_documented_columns_are_those_of_the_database(db: Db) {
    let site = Site::on(db, "");
    site.start().stop();
    let page = std::fs::read_to_string(project_file("docs/sql.md")).unwrap();
    for name in ["commands", "jobs", "runs", "instances", "job_days", "instance_days"] {
        let (_, rest) = page.split_once(&format!("# `lancio_{name}`\n")).expect(name);
        let section = rest.split("\n#").next().unwrap();
        let columns = site.sql(&match db {
            Db::Sqlite => format!("select name from pragma_table_info('lancio_{name}')"),
            Db::Postgres => format!(
                "select column_name from information_schema.columns where table_name = 'lancio_{name}'"
            ),
        });
        assert!(columns.lines().any(|column| column == "company"));
        for column in columns.lines().filter(|column| *column != "company") {
            assert_contains(section, &format!("`{column}`"));
        }
    }
}

on_both_databases!(
    the_documented_queries_give_the_right_rows,
    the_documented_columns_are_those_of_the_database,
);

#[test]
fn every_log_event_is_documented() {
    let read_all = |pattern: &str| -> String {
        let files = glob::glob(project_file(pattern).to_str().unwrap()).unwrap();
        files.map(|file| std::fs::read_to_string(file.unwrap()).unwrap()).collect()
    };
    let (source, manual) = (read_all("src/**/*.rs"), read_all("docs/**/*.md"));
    let named = source.split("event = \"").skip(1).map(|rest| rest.split('"').next().unwrap());
    let outcomes = ["run.succeeded", "run.failed", "run.timed_out", "run.cancelled", "run.lost"];
    let events: Vec<_> = named.chain(outcomes).collect();
    assert!(events.contains(&"run.started"));
    let missing: Vec<_> =
        events.iter().filter(|name| !manual.contains(&format!("`{name}`"))).collect();
    assert!(missing.is_empty(), "docs/ does not mention {missing:?}");
}
