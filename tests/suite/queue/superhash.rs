//! Seven words give their known hashes by every way of working a queue.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::*;

fn hashes() -> BTreeMap<String, String> {
    serde_json::from_str(include_str!("superhash.json")).unwrap()
}

/// With the words in `words`, and the example as `./superhash`.
fn site(db: Db) -> Site {
    let site = Site::on(db, "");
    std::os::unix::fs::symlink(example("superhash"), site.path("superhash")).unwrap();
    site.write("words", hashes().into_keys().collect::<Vec<_>>().join("\n"));
    site
}

#[test]
fn through_the_example() {
    let printed = site(Db::Sqlite).sh("./superhash").succeeded();
    let (table, times) = printed.split_once("\n\n").unwrap();
    let found = table.lines().map(|line| {
        let [word, hash, worker, seconds, "s"] = line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            panic!("{line}")
        };
        assert!(worker.contains('/') && seconds.parse::<f64>().unwrap() > 0.0, "{line}");
        (word.to_owned(), hash.to_owned())
    });
    assert_eq!(found.collect::<BTreeMap<_, _>>(), hashes());
    assert_eq!(times.lines().map(|line| &line[..1]).collect::<String>(), "123");
}

#[test]
fn through_map() {
    let printed =
        site(Db::Sqlite).sh("lancio map -j 3 -- ./superhash --word {} < words").succeeded();
    assert!(printed.lines().eq(hashes().values()), "{printed}");
}

#[test]
fn through_two_workers_on_one_postgres() {
    let site = site(Db::Postgres);
    site.sh("lancio queue add q < words").succeeded();
    let work = r#"lancio queue work q -j 1 -- sh -c './hold both; ./superhash --word "$1"' sh {}"#;
    let workers = [site.background(work), site.background(work)];
    site.wait_for_lines("both.pids", 2);
    site.open("both");

    let entries = super::parsed(&site.lancio("queue results q --wait --json"));
    assert_eq!(column(&entries, "result"), json!(hashes().values().collect::<Vec<_>>()));
    let names: BTreeSet<_> = entries.iter().map(|entry| text(&entry["worker"])).collect();
    assert_eq!(names.len(), 2);
    for mut worker in workers {
        assert!(names.iter().any(|name| name.ends_with(&format!(":{}/1", worker.pid()))));
        assert!(worker.wait().success());
    }
}
