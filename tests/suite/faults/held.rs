//! Trouble is never silent: each fault on its own, held for long enough to judge that.

use std::fs;
use std::sync::Mutex;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use super::expected::{Course, Expected, Signs, expected};
use super::fault::{self, Fault, inject};
use super::host::Host;
use super::load_average;
use super::plan::{Kind, Plan, Step};
use super::rig::Rig;
use super::workload::{LINGER, LONG, Purpose, SHARES, beginnings, testimony};
use crate::cluster::wait_for_shares;
use crate::support::*;

const PROMISED: Duration = Duration::from_secs(15);
/// For `make test`, which shares the machine with hundreds of other processes.
const UNTIMED: Duration = Duration::from_secs(50);
/// A run of `long` lasts for nearly two.
const LONG_PERIOD: Duration = Duration::from_secs(2);
/// Every job comes due within it.
const LONGEST_PERIOD: Duration = Duration::from_secs(5);
const ASK_EVERY: Duration = Duration::from_millis(500);
/// A case takes about a fifth of a core, and is timed.
const CASES_AT_ONCE: usize = 6;

/// Returns how long the last of the three took to name the cause, if jobs did not go on.
/// It fails after `limit`.
fn judge(kind: Kind, fault: Fault, limit: Duration) -> Option<Duration> {
    let plan = Plan::only(kind, fault);
    let rig = Rig::at_work(&plan, Purpose::HeldFault);
    let Expected { course, notices, interruptions } = expected(fault, kind.is_cluster());
    let (host, took) = (host_of_a_new_run(&rig, kind), Mutex::new(None));
    let harmed = &rig.hosts[host];
    let signs = |host: &Host| match course {
        Course::Trouble { on_its_host, .. } if host.name == harmed.name => on_its_host,
        Course::Trouble { on_the_others, .. } => on_the_others,
        _ => Signs::default(),
    };
    rig.note(&format!("{fault:?} on {}", harmed.name));
    let let_the_run_end = || drop(fs::remove_file(rig.site.path(LINGER)));
    if !(kind.is_cluster() && matches!(course, Course::Trouble { .. })) {
        // Some of these faults wait for it.
        let_the_run_end();
    }
    let struck = inject(&rig, Step { host, ..plan.tracks[0][0] }, &|| {
        let_the_run_end();
        let began = Instant::now();
        match course {
            Course::GoesOn => demand_progress(&rig),
            Course::NothingIsDue => wait_until("why to say so", || {
                harmed.lancio(&format!("why {LONG}")).stdout.contains("not_due")
            }),
            Course::Trouble { .. } => {
                *took.lock().unwrap() = Some(demand_signs(&rig, &signs, limit))
            }
        }
        // A second alert gets its time to come.
        sleep(PROMISED.saturating_sub(began.elapsed()));
        if !matches!(course, Course::Trouble { .. }) {
            rig.hosts.iter().for_each(|host| drop(host.lancio("health").succeeded()));
        }
    });
    assert!(struck, "there was nothing to harm");
    rig.conclude(plan.shows_merges());
    for host in &*rig.hosts {
        let notices = if host.name == harmed.name { notices } else { &[] };
        judge_alerts(host, signs(host).alert, notices, interruptions);
    }
    took.into_inner().unwrap()
}

/// Waits for `long` to begin and keeps it open, so that the fault finds it running on any machine.
fn host_of_a_new_run(rig: &Rig, kind: Kind) -> usize {
    if kind.is_cluster() {
        wait_for_shares(&rig.site, &SHARES);
    }
    let run = wait_for("a run that is still at work", || {
        let _ = fs::remove_file(rig.site.path(LINGER));
        let before = beginnings(&rig.site, LONG);
        wait_until("a run", || beginnings(&rig.site, LONG) > before);
        rig.site.write(LINGER, "");
        let latest = testimony(&rig.site).into_iter().rfind(|note| note.job == LONG)?;
        (latest.word == "began").then_some(latest.run)
    });
    let node = rig.site.sql(&format!("select node from lancio_runs where run = {run}"));
    rig.hosts.iter().position(|host| node == host.name).unwrap()
}

fn demand_progress(rig: &Rig) {
    let began = Instant::now();
    while began.elapsed() < PROMISED {
        let lap = Instant::now();
        rig.wait_for_progress();
        assert!(lap.elapsed() < PROMISED + LONGEST_PERIOD, "the jobs took {:?}", lap.elapsed());
    }
}

/// The time counts from when `long` is due and does not begin, since a fault may take a while to bite.
fn demand_signs(rig: &Rig, signs: &(impl Fn(&Host) -> Signs + Sync), limit: Duration) -> Duration {
    let due = Mutex::new((0, Instant::now()));
    let overdue = || {
        let mut due = due.lock().unwrap();
        let notes: Vec<_> = testimony(&rig.site).into_iter().filter(|it| it.job == LONG).collect();
        if let Some(latest) = notes.last().filter(|_| notes.len() > due.0) {
            let periods = if latest.word == "began" { 2 } else { 1 };
            *due = (notes.len(), Instant::now() + LONG_PERIOD * periods);
        }
        due.1.elapsed()
    };
    let demand = |host: &Host, cause: &str, ask: fn(&Host) -> String| {
        wait_for("the fault to hold up the job", || {
            let (answer, overdue) = (ask(host), overdue());
            assert!(overdue <= limit, "{cause:?} after {overdue:?} on {}: {answer}", host.name);
            let is_named = answer.contains(cause);
            if is_named {
                rig.note(&format!("on {} after {overdue:.1?}: {answer}", host.name));
            } else {
                sleep(ASK_EVERY);
            }
            is_named.then_some(overdue)
        })
    };
    // Side by side, since each may wait for a database that does not answer.
    thread::scope(|scope| {
        let mut demands = Vec::new();
        for host in &*rig.hosts {
            let Signs { health, why, alert } = signs(host);
            for (cause, ask) in
                [(health, ask_health as fn(&Host) -> String), (why, ask_why), (alert, ask_alerts)]
            {
                demands.extend(cause.map(|cause| scope.spawn(move || demand(host, cause, ask))));
            }
        }
        demands.into_iter().map(|demand| demand.join().unwrap()).max().unwrap()
    })
}

fn ask_health(host: &Host) -> String {
    let health = host.lancio("health");
    if health.code == 1 { health.stdout } else { format!("exit code {}", health.code) }
}

fn ask_why(host: &Host) -> String {
    let why = host.lancio(&format!("why {LONG}"));
    why.stdout + &why.stderr
}

fn ask_alerts(host: &Host) -> String {
    host.alerts("critical").join("\n")
}

/// Once all is over: one alert of the cause and its all-clear, and no other but those expected.
fn judge_alerts(host: &Host, cause: Option<&str>, notices: &[&str], interruptions: &[&str]) {
    let (mut critical, recovered) = (host.alerts("critical"), host.alerts("recovered"));
    let all = format!("on {}: {critical:#?} {recovered:#?}", host.name);
    let mut take = |words: &&str| {
        critical
            .iter()
            .position(|alert| alert.contains(words))
            .map(|at| critical.remove(at))
            .is_some()
    };
    let noticed: Vec<_> = notices.iter().map(&mut take).collect();
    assert_ne!(noticed.first(), Some(&false), "no {notices:?} {all}");
    let troubles = cause.iter().chain(interruptions).filter(|words| take(words)).count();
    assert_eq!([critical.len(), recovered.len()], [0, troubles], "{all}");
}

/// On SQLite and on a cluster, wherever it applies.
fn cases() -> Vec<(Kind, Fault)> {
    let of = |&fault: &Fault| {
        let clusters = [Kind::FreezingCluster, Kind::TimedCluster, Kind::Postgres];
        let cluster = clusters.into_iter().find(|kind| kind.allows(fault));
        let sqlite = Some(Kind::Sqlite).filter(|kind| kind.allows(fault));
        sqlite.into_iter().chain(cluster).map(move |kind| (kind, fault))
    };
    fault::ALL.iter().flat_map(of).collect()
}

#[test]
fn a_paused_shim_is_named_once() {
    assert!(judge(Kind::Sqlite, Fault::PauseShim, UNTIMED).is_some());
}

#[test]
fn a_host_that_is_cut_off_is_named_once_by_each() {
    assert!(judge(Kind::FreezingCluster, Fault::CutNetwork, UNTIMED).is_some());
}

/// `HELD` chooses cases by parts of their names, such as `Shim,Sqlite Hang`.
#[test]
#[ignore = "takes minutes: run it with `make faults`"]
fn under_every_fault_jobs_go_on_or_the_cause_is_named() {
    let (began, wanted) = (Instant::now(), std::env::var("HELD").unwrap_or_default());
    let name = |(kind, fault): (Kind, Fault)| format!("{kind:?} {fault:?}");
    let mut cases = cases();
    cases.retain(|case| wanted.split(',').any(|part| name(*case).contains(part)));
    let (count, cases, failed) = (cases.len(), Mutex::new(cases), Mutex::new(Vec::new()));
    let next = || cases.lock().unwrap().pop();
    thread::scope(|scope| {
        for _ in 0..CASES_AT_ONCE {
            scope.spawn(|| {
                while let Some((kind, fault)) = next() {
                    let name = name((kind, fault));
                    match std::panic::catch_unwind(|| judge(kind, fault, PROMISED)) {
                        Ok(Some(took)) => println!("{name}: named {took:.1?} after it was due"),
                        Ok(None) => println!("{name}: no due job was held up"),
                        Err(_) => failed.lock().unwrap().push(name),
                    }
                }
            });
        }
    });
    println!("{count} cases in {:.0?} ({})", began.elapsed(), load_average());
    let failed = failed.into_inner().unwrap().join(",");
    assert!(count > 0 && failed.is_empty(), "hold these again with `make faults HELD='{failed}'`");
}
