//! What all kinds of import share, and several of them in one configuration.

use std::fs::File;

use super::*;

#[test]
fn included_imports_run_through_the_standby_of_the_main_file() {
    let site = Site::with_files(&ERP);
    site.write("tab", SERVERS);
    site.write("coupler.json", COUPLER);
    for (file, arguments) in [
        ("one", "crontab --system tab --instance 10"),
        ("two", "crontab --system tab --instance 11"),
        ("coupler", "data-coupler coupler.json --instance 20"),
    ] {
        site.write(&format!("jobs.d/{file}.toml"), site.try_import(arguments).succeeded());
    }
    let erp = site.try_import("aglancio . --timezone Europe/Rome").succeeded();
    site.configure(&format!("include = ['jobs.d/*.toml']\n{erp}"));

    let sunday = site.json("plan --fresh --from 2027-01-03T00:00 --for 24h");
    let runs = list(&sunday["runs"]).iter().filter(|run| !text(&run["job"]).contains("warm-cache"));
    let mut runs: Vec<_> = runs
        .map(|run| {
            format!("{} {} {}", &text(&run["start"])[11..], run["instance"], text(&run["job"]))
        })
        .collect();
    runs.sort();
    assert_eq!(
        runs,
        [
            "02:30:00+01:00 20 orders",
            "02:40:00+01:00 10 cron10-copy-files-a571",
            "02:40:00+01:00 11 cron11-copy-files-a571",
            "12:15:00+01:00 10 cron10-weekly-report-c417",
            "12:15:00+01:00 11 cron11-weekly-report-c417",
            "18:00:00+01:00 20 price-lists",
        ]
    );
}

#[test]
fn the_erp_can_be_included_too() {
    let site = Site::with_files(&ERP);
    let import = site.import("aglancio . --instance 7 --timezone Europe/Rome");
    assert_contains(&import.warnings, "ARPAZIEN.csv:2: with --instance, the company, its standby");
    site.write("erp.toml", site.read("lancio.toml"));
    site.configure("include = ['erp.toml']");
    assert_eq!(column(list(&site.json("check")["jobs"]), "instance"), json!(vec![7; 138]));
    assert_eq!(import.config["instance"][0]["concurrency"], "unlimited");
}

#[test]
fn standard_input_and_json_give_the_same_configuration() {
    let tab = format!("{SERVERS}RANDOM_DELAY=5\n");
    let site = Site::with_files(&[("tab", &tab), ("coupler.json", COUPLER)]);
    for (kind, file) in [("crontab --system", "tab"), ("data-coupler", "coupler.json")] {
        let plain = site.try_import(&format!("{kind} {file}")).succeeded();
        let mut piped = site.command(&format!("import {kind} - --json"));
        let json = Ran::of(piped.stdin(File::open(site.path(file)).unwrap())).succeeded();
        let report: Value = serde_json::from_str(&json).unwrap();
        assert_eq!(report["config"], plain);
        assert_eq!(report["warnings"][0]["file"], "stdin");
    }
}

#[test]
fn a_limit_is_named_when_it_is_passed() {
    let site = Site::new("");
    assert_contains(&site.refused_import("crontab --system /dev/zero"), "limit of 16 MiB");
    // Each job repeats the variables above it.
    site.write("tab", format!("V={}\n{}", "x".repeat(1 << 20), "@daily root x\n".repeat(70)));
    assert_contains(&site.refused_import("crontab --system tab"), "tab:65: a configuration can");
}
