//! How fast a flood of commands is answered, and whether a job that is due each second notices.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use crate::deployment::{Topology, jobs_on_instances, serial_instances};
use crate::support::{Daemon, Db, Site, wait_until};
use crate::{heading, stamp_program, stamps_in};

const COMMANDS: u32 = 10_000;
const JOBS: usize = 1_000;
const INSTANCES: usize = 8;
/// The rate is then that of the commands answered so far.
const LONGEST: Duration = Duration::from_secs(30);
/// The job is watched for so much longer, while the triggered runs go on.
const AFTERMATH: Duration = Duration::from_secs(3);

pub fn flood() {
    heading(&format!("{COMMANDS} triggers for {JOBS} jobs, inserted in one statement"));
    println!(
        "  {:28}{:>10}{:>9}{:>11}{:>16}{:>12}",
        "", "answered", "seconds", "answers/s", "ticks missed", "latest tick"
    );
    [Topology::SQLITE, Topology::postgres(1), Topology::postgres(3)].into_iter().for_each(measure);
}

fn measure(topology: Topology) {
    let tick = format!(
        "[[job]]\nname = 'tick'\ncommand = ['{}', 'ticks']\nevery = '1s'\n\
         start = 1970-01-01T00:00:00Z\n",
        stamp_program().display()
    );
    // It shares its instance with some of the triggered jobs, but never lacks a slot.
    let jobs = jobs_on_instances(JOBS, INSTANCES, "");
    let deployment = topology.start(&(tick + &serial_instances(1..INSTANCES) + &jobs));
    let site = &deployment.site;
    wait_until("the first ticks", || stamps_in(&site.path("ticks")).len() >= 3);

    site.sql(&format!(
        "with recursive numbers (n) as
             (select 1 union all select n + 1 from numbers where n < {COMMANDS})
         insert into lancio_commands (command, target)
         select 'trigger', 'job-' || (n % {JOBS}) from numbers"
    ));
    let began = now();
    // A command from the command line wakes the daemons, which would otherwise wait for a heartbeat.
    let mut wake = site.command("on");
    let _wake = Daemon(wake.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    let (answered, seconds) = loop {
        sleep(Duration::from_millis(500));
        match answers(site, topology.db) {
            (COMMANDS, last) => break (COMMANDS, last - began.as_secs_f64()),
            (some, _) if now() > began + LONGEST => break (some, LONGEST.as_secs_f64()),
            _ => {}
        }
    };
    sleep(AFTERMATH);

    let due = began.as_secs() + 1..now().as_secs();
    let mut ticks = stamps_in(&site.path("ticks"));
    ticks.retain(|tick| due.contains(&tick.as_secs()));
    let met: BTreeSet<_> = ticks.iter().map(Duration::as_secs).collect();
    let missed = format!("{} of {}", due.clone().count() - met.len(), due.count());
    let latest = ticks.iter().map(Duration::subsec_millis).max().unwrap_or_default();
    let (name, rate) = (topology.name(), f64::from(answered) / seconds);
    println!("  {name:28}{answered:10}{seconds:9.2}{rate:11.0}{missed:>16}{latest:9} ms");
}

/// How many triggers are done, and the time of the last answer in seconds since 1970.
fn answers(site: &Site, db: Db) -> (u32, f64) {
    let last = match db {
        Db::Sqlite => "(julianday(max(answered_at)) - julianday('1970-01-01')) * 86400",
        Db::Postgres => "extract(epoch from max(answered_at))",
    };
    let row = site.sql(&format!(
        "select count(*), coalesce({last}, 0) from lancio_commands
         where command = 'trigger' and state = 'done'"
    ));
    let (count, last) = row.split_once('|').unwrap();
    (count.parse().unwrap(), last.parse().unwrap())
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap()
}
