//! How time and memory grow with the jobs and the history, and what happens past the limits.

use std::process::{Command, Stdio};
use std::time::Instant;

use crate::contenders::{idle_jobs, numbered};
use crate::support::{Daemon, Ran, Site, time};
use crate::{heading, percentile};

const TRIALS: usize = 5;
const CAPS: [&str; 3] = ["prlimit", "--as=1073741824", "--cpu=20"];

/// Seconds, and the peak of resident memory in MiB.
type Cost = (f64, f64);

/// Under GNU time, which reports the peak.
fn measured(site: &Site, command: &mut Command) -> (Ran, Cost) {
    let start = Instant::now();
    let mut timed = site.program("/usr/bin/time");
    timed.args(["-qo", "peak", "-f", "%M"]).arg(command.get_program()).args(command.get_args());
    let ran = Ran::of(timed.stdout(Stdio::null()));
    (
        ran,
        (start.elapsed().as_secs_f64(), site.read("peak").trim().parse::<f64>().unwrap() / 1024.0),
    )
}

fn peak(daemon: &Daemon) -> f64 {
    f64::from(u32::try_from(daemon.peak_kib()).unwrap()) / 1024.0
}

fn costs(site: &Site) -> [Cost; 5] {
    let command = |arguments| {
        let (ran, cost) = measured(site, &mut site.command(arguments));
        ran.succeeded();
        cost
    };
    let start_up = || {
        let start = chrono::Utc::now();
        let daemon = site.start();
        let decided = time(&site.events("instance.started").last().unwrap()["time"]);
        let cost = ((decided - start).as_seconds_f64(), peak(&daemon));
        (daemon, cost)
    };
    let (daemon, first) = start_up();
    daemon.stop();
    let (daemon, again) = start_up();
    let (seconds, _) = command("reload");
    let reload = (seconds, peak(&daemon));
    daemon.stop();
    [command("check --json"), command("plan --for 31d --json"), first, again, reload]
}

/// Each figure is the median over fresh sites of that size.
fn compare(sizes: [u32; 2], site_of: impl Fn(u32) -> Site) {
    let trials: Vec<_> = (0..TRIALS).map(|_| sizes.map(|size| costs(&site_of(size)))).collect();
    let [small, large] = [0, 1].map(|size| {
        std::array::from_fn::<_, 5, _>(|step| {
            let (seconds, memory): (Vec<_>, Vec<_>) =
                trials.iter().map(|trial| trial[size][step]).unzip();
            (percentile(&seconds, 50), percentile(&memory, 50))
        })
    });
    for ((name, small), large) in
        ["check", "plan", "first start", "restart", "reload"].into_iter().zip(small).zip(large)
    {
        let (time, memory) = (large.0 / small.0, large.1 / small.1);
        println!(
            "  {name:14}{:7.3} s {:6.1} MiB  →{:7.3} s {:6.1} MiB   ×{time:4.1} time, ×{memory:4.1} memory",
            small.0, small.1, large.0, large.1
        );
    }
}

pub fn growth() {
    heading("From 10,000 jobs to 100,000");
    compare([10_000, 100_000], |jobs| Site::new(&idle_jobs(jobs as usize)));

    heading("From 100,000 stored runs of 138 jobs to a million");
    compare([100_000, 1_000_000], |runs| {
        let site = Site::new(&idle_jobs(138));
        site.start().stop();
        site.fill_history(runs, 138);
        site
    });
}

pub fn limits() {
    heading("Past each limit, with 1 GiB of address space and 20 s of CPU allowed");
    let every_second = "[[job]]\nname = 'a'\ncommand = 'true'\nevery = '1s'\n";
    for (limit, config, arguments) in [
        ("100,000 jobs", numbered("job", 100_001, "command = 'true'"), "check"),
        ("100,000 jobs, tenfold", numbered("job", 1_000_000, "command = 'true'"), "check"),
        ("64 MiB of configuration", String::new(), "check --config /dev/zero"),
        ("one level of includes", "include = 'inner.toml'".into(), "check"),
        ("intervals from 1s", every_second.replace("1s", "1ms"), "check"),
        ("a million runs in a plan", every_second.into(), "plan --for 100y"),
        ("64 KiB for an item", String::new(), "map -- true"),
        ("1 MiB for a result", String::new(), "map -- sh -c yes"),
    ] {
        let site = Site::new(&config);
        site.write("inner.toml", "include = 'deeper.toml'");
        let input =
            if limit.contains("item") { "head -c 200M /dev/zero | tr '\\0' x" } else { "echo x" };
        let capped = format!("{input} | {} \"$LANCIO\" {arguments}", CAPS.join(" "));
        let (ran, (seconds, memory)) = measured(&site, Command::new("sh").args(["-c", &capped]));
        let message = ran.stderr.lines().find(|line| !line.is_empty()).unwrap_or_default();
        println!("  {limit:26}{seconds:6.2} s {memory:6.1} MiB  exit {}: {message:.90}", ran.code);
    }
    arrears(&format!("{every_second}missed = 'all'\n"));
}

/// A daemon that finds a year's occurrences owed.
fn arrears(config: &str) {
    let mut site = Site::new(config).with_clock("2026-01-01T00:00:00Z");
    site.start().stop();
    site.set_clock("2027-01-01T00:00:00Z");
    site.launcher = CAPS.map(String::from).into();
    let start = Instant::now();
    let daemon = site.spawn(&mut site.command("run"));
    let skip = site.wait_for_event("run.skipped");
    let (seconds, memory) = (start.elapsed().as_secs_f64(), peak(&daemon));
    let (limit, count) = ("10,000 occurrences owed", &skip["count"]);
    println!("  {limit:26}{seconds:6.2} s {memory:6.1} MiB  {count} skipped: {}", skip["message"]);
}
