//! What open runs cost, and how an upgrade goes under them.

use std::fs::{self, File};
use std::io::Write;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::contenders::Contender::{self, Lancio, Released};
use crate::contenders::{Running, Task, numbered, stamping_jobs};
use crate::processes::{cpu_seconds, family, mebibytes, taken_of_the_machine, threads};
use crate::support::{Db, Ran, Signal, Site, wait_until};
use crate::{heading, percentile};

const TICK: Task = Task { jobs: 1, period: Duration::from_secs(1), phase: Duration::ZERO };
const WATCHED: Duration = Duration::from_secs(20);

pub fn under_this_build() {
    upgrade_from(Lancio(Db::Sqlite), 10_000);
}

/// It needs two descriptors for each run, and so cannot have as many.
pub fn under_the_last_release() {
    upgrade_from(Released(Db::Sqlite), 5_000);
}

fn upgrade_from(first: Contender, runs: u32) {
    heading(&format!("{runs} open runs, begun by {}, and then an upgrade", first.name()));
    let waiting = "command = 'read -r _ < gate'\ncooldown = '1h'\n";
    let site = Site::new(&(numbered("open", runs as usize, waiting) + &stamping_jobs(TICK, "")));
    Ran::of(site.program("mkfifo").arg("gate")).succeeded();
    let mut gate = File::options().read(true).write(true).open(site.path("gate")).unwrap();
    let running = Running { process: None, site, task: TICK };
    let site = &running.site;
    let logged = |words: &str| site.read("daemon.log").matches(words).count();
    let opened = |event| logged(&format!("\"event\":\"{event}\",\"instance\":0,\"job\":\"open-"));
    let until_all = |what, event, start: Instant| {
        while opened(event) < runs as usize {
            sleep(Duration::from_millis(250));
        }
        println!("  {what} after {:.1} s", start.elapsed().as_secs_f64());
    };

    let (taken, start) = (taken_of_the_machine(), Instant::now());
    let mut old = first.daemon(site);
    until_all("all have begun", "run.started", start);
    let mut ours = family(old.pid());
    ours.retain(|pid| {
        fs::read(format!("/proc/{pid}/comm")).is_ok_and(|it| it.starts_with(b"lancio"))
    });
    let taken = f64::from(taken_of_the_machine() - taken) / f64::from(runs);
    println!("  the machine gives each {taken:.0} KiB, with the job's shell and the kernel's part");
    watch(&running, old.pid(), &ours, runs);

    old.signal(Signal::QUIT);
    old.wait();
    let start = Instant::now();
    let new = site.start();
    until_all("the new daemon follows all", "run.reattached", start);
    ours.extend([new.pid(), new.keeper()]);
    watch(&running, new.pid(), &ours, runs);

    let start = Instant::now();
    site.lancio("cancel open-7").succeeded();
    wait_until("the cancel", || opened("run.cancelled") == 1);
    println!("  a cancel takes {:.2} s", start.elapsed().as_secs_f64());
    site.lancio("health").succeeded();
    let critical = site.lines("daemon.log").into_iter().filter(|line| line.contains("critical"));
    assert_eq!(critical.collect::<Vec<_>>(), [""; 0]);

    let start = Instant::now();
    gate.write_all("\n".repeat(runs as usize - 1).as_bytes()).unwrap();
    let succeeded =
        "select count(*) from lancio_runs where job like 'open%' and outcome = 'succeeded'";
    while site.sql(succeeded) != (runs - 1).to_string() {
        sleep(Duration::from_millis(250));
    }
    println!("  all are recorded after {:.1} s", start.elapsed().as_secs_f64());
}

/// `ours` are lancio's own processes.
fn watch(running: &Running, daemon: u32, ours: &[u32], runs: u32) {
    let memory = mebibytes(ours);
    let each = memory * 1024.0 / f64::from(runs);
    let descriptors = fs::read_dir(format!("/proc/{daemon}/fd")).unwrap().count();
    let threads = threads(daemon).len();
    println!(
        "    {memory:.0} MiB, {each:.0} KiB a run; the daemon has {threads} threads and {descriptors} descriptors"
    );

    let cpu = cpu_seconds(ours);
    let earlier = running.last_starts().len();
    sleep(WATCHED);
    let lateness = running.last_starts().split_off(earlier);
    let share = (cpu_seconds(ours) - cpu) / WATCHED.as_secs_f64() * 100.0;
    let [median, worst] = [50, 100].map(|hundredths| percentile(&lateness, hundredths));
    println!(
        "    {share:.1}% of a core; a job due each second is {median:.1} ms late, {worst:.1} ms at worst"
    );
}
