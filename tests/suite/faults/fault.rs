//! Each fault: how it is brought about, and undone.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::host::{Host, LOG, STATE};
use super::plan::Step;
use super::process::Frozen;
use super::proxy::Link;
use super::rig::{DATABASE_DISK, Rig};
use crate::outages::lock_out_writers;
use crate::support::*;

const CLOCK_STEP_SECONDS: i64 = 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillDaemon,
    KillDaemonAtStartUp,
    PauseDaemon,
    RestartDaemon,
    KillKeeper,
    PauseKeeper,
    KillDaemonAndKeeper,
    KillHost,
    FreezeHost,

    CutNetwork,
    FreezeNetwork,
    DelayNetwork,
    ForgetConnections,
    CutCommitAnswer,

    FillStateDisk,
    FillLogDisk,
    ClockAhead,
    ClockBehind,

    StopDatabase,
    CrashDatabase,
    RestartDatabase,
    FreezeDatabase,
    StartWithoutDatabase,
    RefuseConnections,
    FillDatabaseDisk,
    RestoreBackup,
    LockDatabase,

    RollingUpgrade,
    RollingMove,
}

/// Returns once the fault is over; false if it found nothing to harm.
pub fn inject(rig: &Rig, Step { fault, host, length, .. }: Step) -> bool {
    let host = &rig.hosts[host];
    let link_is = |link| {
        host.proxy().set(link);
        sleep(length);
        host.proxy().set(Link::Clear);
    };
    let down_after = |end: &dyn Fn(Daemon)| {
        host.replace_daemon(|daemon| {
            end(daemon);
            sleep(length);
        });
    };
    let server_is_down = |stop: fn(&Postgres), meanwhile: &dyn Fn()| {
        stop(rig.server());
        meanwhile();
        rig.server().start();
    };
    match fault {
        Fault::KillDaemon => down_after(&Daemon::kill),
        Fault::KillDaemonAtStartUp => host.replace_daemon(|daemon| {
            daemon.kill();
            hold(host.spawn(), length / 10);
        }),
        Fault::PauseDaemon => with_daemon(host, |daemon| hold(Frozen::one(daemon.pid()), length)),
        Fault::RestartDaemon => down_after(&Daemon::stop),
        Fault::KillKeeper => with_daemon(host, |daemon| {
            host.kill(Frozen::one(daemon.keeper()));
            daemon.keeper();
        }),
        Fault::PauseKeeper => {
            with_daemon(host, |daemon| hold(Frozen::one(daemon.keeper()), length))
        }
        Fault::KillDaemonAndKeeper => down_after(&|daemon| {
            let both = [daemon.pid(), daemon.keeper()];
            host.kill(Frozen::all(|| both.into()));
        }),
        Fault::KillHost => down_after(&|_daemon| host.kill(host.freeze())),
        Fault::FreezeHost => with_daemon(host, |_| hold(host.freeze(), length)),

        Fault::CutNetwork => link_is(Link::Cut),
        Fault::FreezeNetwork => link_is(Link::Frozen),
        Fault::DelayNetwork => link_is(Link::Delayed(length / 20)),
        Fault::ForgetConnections => host.proxy().forget_connections(),
        Fault::CutCommitAnswer => return cut_commit_answer(rig),

        Fault::FillStateDisk => hold(host.namespace.fill(STATE), length),
        Fault::FillLogDisk => hold(host.namespace.fill(LOG), length),
        Fault::ClockAhead => step_clock(rig, host, CLOCK_STEP_SECONDS, length),
        Fault::ClockBehind => step_clock(rig, host, -CLOCK_STEP_SECONDS, length),

        Fault::StopDatabase => server_is_down(Postgres::stop, &|| sleep(length)),
        Fault::CrashDatabase => server_is_down(Postgres::crash, &|| sleep(length)),
        Fault::RestartDatabase => server_is_down(Postgres::stop, &|| ()),
        Fault::StartWithoutDatabase => server_is_down(Postgres::stop, &|| {
            rig.hosts.iter().for_each(|host| host.replace_daemon(Daemon::kill));
            sleep(length / 2);
        }),
        Fault::FreezeDatabase => hold(Frozen::all(|| rig.server().processes()), length),
        Fault::RefuseConnections => refuse_connections(rig.server(), length),
        Fault::FillDatabaseDisk => hold(rig.namespace.fill(DATABASE_DISK), length),
        Fault::RestoreBackup => {
            let backup = rig.site.back_up();
            sleep(length);
            rig.site.restore(&backup);
        }
        Fault::LockDatabase => {
            let mut locker = lock_out_writers(&rig.site);
            sleep(length);
            locker.wait().unwrap();
        }

        Fault::RollingUpgrade => roll(rig, length, upgrade),
        Fault::RollingMove => move_a_job(rig, length),
    }
    true
}

/// Whatever `harm` does lasts until it is dropped.
fn hold<T>(harm: T, length: Duration) {
    sleep(length);
    drop(harm);
}

fn with_daemon(host: &Host, act: impl FnOnce(&Daemon)) {
    act(host.daemon().as_ref().unwrap());
}

/// On whichever host next starts a run.
fn cut_commit_answer(rig: &Rig) -> bool {
    let (proxies, began) = (rig.hosts.iter().map(Host::proxy), Instant::now());
    let has_struck = || proxies.clone().any(|proxy| !proxy.awaits_a_start());
    proxies.clone().for_each(|proxy| proxy.cut_answer_to_next_start(true));
    while !has_struck() && began.elapsed() < Duration::from_secs(8) {
        sleep(Duration::from_millis(20));
    }
    let struck = has_struck();
    proxies.for_each(|proxy| proxy.cut_answer_to_next_start(false));
    struck
}

fn roll(rig: &Rig, length: Duration, change: impl Fn(&Host)) {
    for host in &rig.hosts {
        change(host);
        sleep(length / 3);
    }
}

fn upgrade(host: &Host) {
    host.replace_daemon(|mut daemon| {
        host.install_binary();
        daemon.signal(Signal::QUIT);
        daemon.wait();
    });
}

fn move_a_job(rig: &Rig, length: Duration) {
    let mut workload = rig.workload.lock().unwrap();
    workload.movers_instance ^= 1;
    roll(rig, length, |host| {
        host.configure(&workload.config());
        with_daemon(host, |daemon| daemon.signal(Signal::HUP));
    });
}

/// A clock that was behind is put right. The others join one that was ahead, or the schedule
/// would rightly wait minutes for them.
fn step_clock(rig: &Rig, host: &Host, seconds: i64, length: Duration) {
    host.set_clock_ahead(*rig.clocks_ahead.lock().unwrap() + seconds);
    sleep(length);
    let mut ahead = rig.clocks_ahead.lock().unwrap();
    *ahead += seconds.max(0);
    rig.hosts.iter().for_each(|host| host.set_clock_ahead(*ahead));
}

/// The server answers with the error of one that has reached `max_connections`.
fn refuse_connections(server: &Postgres, length: Duration) {
    server.administer(&[
        "alter role app connection limit 0",
        "select pg_terminate_backend(pid) from pg_stat_activity where usename = 'app'",
    ]);
    sleep(length);
    server.administer(&["alter role app connection limit -1"]);
}
