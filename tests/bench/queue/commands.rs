//! Items that are commands. `map --name` commits every result to a SQLite file on disk.

use crate::support::{Ran, Site, example};
use crate::{judge, race, seconds};

pub fn cpu_bound() {
    const ITEMS: u32 = 40;
    let program = example("superhash");
    // Ten hashes to an item, so that it lasts some tenths of a second.
    let command = format!(
        "sh -c 'for _ in 0 1 2 3 4 5 6 7 8 9; do \"$0\" --word $1; done' {}",
        program.display()
    );
    let [one, two, xargs_one, xargs_two] = race(
        "CPU-bound items",
        3,
        [
            ("lancio map -j 1", &|| map(ITEMS, 1, &command)),
            ("lancio map -j 2", &|| map(ITEMS, 2, &command)),
            ("xargs -P1 -n1", &|| rate(ITEMS, &format!("xargs -P1 -n1 {command}")).0),
            ("xargs -P2 -n1", &|| rate(ITEMS, &format!("xargs -P2 -n1 {command}")).0),
        ],
    );
    judge("two workers against one", two / one, 1.9);
    println!("  the same for xargs: {:.2} times", xargs_two / xargs_one);
}

pub fn spawning() {
    const ITEMS: u32 = 10_000;
    let [lancio, xargs, parallel] = race(
        "10,000 runs of /bin/true",
        3,
        [
            ("lancio map -j 2", &|| map(ITEMS, 2, "/bin/true")),
            ("xargs -P2 -n1", &|| rate(ITEMS, "xargs -P2 -n1 /bin/true").0),
            ("parallel -j2 --joblog", &|| rate(ITEMS, "parallel -j2 --joblog log /bin/true").0),
        ],
    );
    judge("against xargs", lancio / xargs, 0.9);
    judge("against GNU parallel", lancio / parallel, 4.0);
}

fn map(items: u32, workers: u32, command: &str) -> f64 {
    let (rate, site) = rate(items, &format!("\"$LANCIO\" map --name q -j {workers} -- {command}"));
    assert_eq!(site.json("queue list")[0]["succeeded"], items);
    rate
}

/// From the start of the program that reads the list to its exit.
fn rate(items: u32, pipeline: &str) -> (f64, Site) {
    let site = Site::new("");
    let mut shell = site.program("sh");
    // Cargo's library path would slow the start of every program.
    shell.env_remove("LD_LIBRARY_PATH").args(["-c", &format!("seq {items} | {pipeline}")]);
    (f64::from(items) / seconds(|| drop(Ran::of(&mut shell).succeeded())), site)
}
