//! Each fault: how it is brought about, and undone.

mod files;
mod fleet;
mod keepers;

use std::fs;
use std::thread::sleep;

use super::filler::Filler;
use super::host::{COMPANY, Host, KEEPER, LOG, SHIM, STATE};
use super::plan::Step;
use super::process::Frozen;
use super::proxy::Link;
use super::rig::{DATABASE_DISK, Rig};
use super::workload::{FLOOD, LONG_PROGRAM};
use crate::outages::lock_out_writers;
use crate::support::*;
pub use fleet::quit;
use keepers::Resource;

const CLOCK_STEP_SECONDS: i64 = 120;

/// Declares `Fault` by groups, so that none can be left out of the rounds.
macro_rules! faults {
    ($($group:ident: [$($fault:ident),* $(,)?])*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Fault { $($($fault,)*)* }
        $(pub const $group: &[Fault] = &[$(Fault::$fault),*];)*
        pub const ALL: &[Fault] = &[$($(Fault::$fault,)*)*];
    };
}

faults! {
    PROCESSES: [
        KillDaemon, KillDaemonAtStartUp, PauseDaemon, RestartDaemon, CrashActorsOfRuns,
        KillKeeper, PauseKeeper, KillDaemonAndKeeper, KillShims, PauseShim, KillKeeperAndShims,
        KillAllOfLancio, KillHost, FreezeHost, LackDescriptors, LackProcesses, LackPidfd,
    ]
    NETWORK: [CutNetwork, FreezeNetwork, DelayNetwork, ForgetConnections]
    SURROUNDINGS: [
        FillStateDisk, UseUpInodes, MakeStateReadOnly, RemoveFolder, MoveFolder,
        RemoveFolderWithoutDaemon, FillLogDisk, HangDir, ClockAhead, ClockBehind,
    ]
    DATABASE: [
        StopDatabase, CrashDatabase, RestartDatabase, FreezeDatabase, StartWithoutDatabase,
        RefuseConnections, FillDatabaseDisk, RestoreBackup, LockDatabase, RemoveDatabaseFile,
        TruncateDatabaseFile,
    ]
    FLEET: [
        RollingUpgrade, RollingMove, ReloadEmptyFile, CutCommitAnswer, HangEnvFile, LeaseProgram,
        FloodOutput,
    ]
}

/// Calls `meanwhile` once, and ends the fault when that returns. One that is over in a moment is
/// over by then. False if it found nothing to harm.
#[expect(clippy::too_many_lines, reason = "it has an arm for each fault")]
pub fn inject(rig: &Rig, Step { fault, host, length, .. }: Step, meanwhile: &dyn Fn()) -> bool {
    let host = &rig.hosts[host];
    let link_is = |link| {
        host.proxy().set(link);
        meanwhile();
        host.proxy().set(Link::Clear);
    };
    let down_after = |end: &dyn Fn(Daemon)| {
        host.replace_daemon(|daemon| {
            end(daemon);
            meanwhile();
        });
    };
    let server_is_down = |stop: fn(&Postgres), meanwhile: &dyn Fn()| {
        stop(rig.server());
        meanwhile();
        rig.server().start();
    };
    let once = |harm: &dyn Fn()| {
        harm();
        meanwhile();
    };
    let to_daemon = |harm: &dyn Fn(&Daemon)| once(&|| with_daemon(host, harm));
    let kill = |names: &[&str]| host.kill(Frozen::all(|| host.processes(names)));
    if matches!(fault, Fault::FillStateDisk | Fault::UseUpInodes | Fault::MakeStateReadOnly) {
        host.bereave_taken();
    }
    match fault {
        Fault::KillDaemon => down_after(&Daemon::kill),
        Fault::KillDaemonAtStartUp => once(&|| {
            host.replace_daemon(|daemon| {
                daemon.kill();
                hold(host.spawn(), &|| sleep(length / 10));
            });
        }),
        Fault::PauseDaemon => {
            with_daemon(host, |daemon| hold(Frozen::one(daemon.pid()), meanwhile))
        }
        Fault::RestartDaemon => down_after(&Daemon::stop),
        Fault::CrashActorsOfRuns => once(&|| fleet::cancel_while_the_actor_is_down(rig)),
        Fault::KillKeeper => to_daemon(&|daemon| kill_all(&[daemon.keeper()])),
        Fault::PauseKeeper => {
            with_daemon(host, |daemon| hold(Frozen::one(daemon.keeper()), meanwhile));
        }
        Fault::KillDaemonAndKeeper => {
            down_after(&|daemon| kill_all(&[daemon.keeper(), daemon.pid()]));
        }
        Fault::KillShims => to_daemon(&|_| kill(&[SHIM])),
        Fault::PauseShim => return keepers::pause_shim(host, meanwhile),
        Fault::KillKeeperAndShims => to_daemon(&|_| kill(&[KEEPER, SHIM])),
        Fault::KillAllOfLancio => down_after(&|daemon| {
            host.kill(Frozen::all(|| {
                [vec![daemon.pid()], host.processes(&[KEEPER, SHIM])].concat()
            }));
        }),
        Fault::KillHost => down_after(&|_daemon| host.kill(host.freeze())),
        Fault::FreezeHost => with_daemon(host, |_| hold(host.freeze(), meanwhile)),
        Fault::LackDescriptors => keepers::lack(host, Resource::Descriptors, meanwhile),
        Fault::LackProcesses => keepers::lack(host, Resource::Processes, meanwhile),
        Fault::LackPidfd => once(&|| keepers::restart_without_pidfd(rig, host)),

        Fault::CutNetwork => link_is(Link::Cut),
        Fault::FreezeNetwork => link_is(Link::Frozen),
        Fault::DelayNetwork => link_is(Link::Delayed(length / 20)),
        Fault::ForgetConnections => once(&|| host.proxy().forget_connections()),

        Fault::FillStateDisk => hold(host.namespace.fill(STATE), meanwhile),
        Fault::UseUpInodes => hold(Filler::of_inodes(host.namespace.path(STATE)), meanwhile),
        Fault::MakeStateReadOnly => {
            host.namespace.sh(&mount_read_only(STATE));
            meanwhile();
            host.namespace.sh(&format!("umount -l {STATE}"));
        }
        Fault::RemoveFolder => {
            to_daemon(&|_| files::take_folder(host, &format!("rm -rf {COMPANY}")))
        }
        Fault::MoveFolder => to_daemon(&|_| {
            files::take_folder(host, &format!("mv {COMPANY} $(mktemp -d -p {STATE})"));
        }),
        Fault::RemoveFolderWithoutDaemon => once(&|| {
            host.replace_daemon(|daemon| {
                fleet::quit(daemon);
                files::take_folder(host, &format!("rm -rf {COMPANY}"));
            });
        }),
        Fault::FillLogDisk => hold(host.namespace.fill(LOG), meanwhile),
        Fault::HangDir => files::hang_dir(host, meanwhile),
        Fault::ClockAhead => step_clock(rig, host, CLOCK_STEP_SECONDS, meanwhile),
        Fault::ClockBehind => step_clock(rig, host, -CLOCK_STEP_SECONDS, meanwhile),

        Fault::StopDatabase => server_is_down(Postgres::stop, meanwhile),
        Fault::CrashDatabase => server_is_down(Postgres::crash, meanwhile),
        Fault::RestartDatabase => once(&|| server_is_down(Postgres::stop, &|| ())),
        Fault::StartWithoutDatabase => fleet::start_without_database(rig, meanwhile),
        Fault::FreezeDatabase => hold(Frozen::all(|| rig.server().processes()), meanwhile),
        Fault::RefuseConnections => refuse_connections(rig.server(), meanwhile),
        Fault::FillDatabaseDisk => hold(rig.namespace.fill(DATABASE_DISK), meanwhile),
        Fault::RestoreBackup => once(&|| {
            let backup = rig.site.back_up();
            sleep(length);
            rig.site.restore(&backup);
        }),
        Fault::LockDatabase => {
            let mut locker = lock_out_writers(&rig.site);
            meanwhile();
            locker.wait().unwrap();
        }
        Fault::RemoveDatabaseFile => once(&|| files::harm_database_file(rig, "rm")),
        Fault::TruncateDatabaseFile => once(&|| files::harm_database_file(rig, "truncate -s 0")),

        Fault::RollingUpgrade => once(&|| fleet::roll(rig, length, fleet::upgrade)),
        Fault::RollingMove => once(&|| fleet::move_a_job(rig, length)),
        Fault::ReloadEmptyFile => fleet::reload_empty_file(rig, host, meanwhile),
        Fault::CutCommitAnswer => {
            let struck = fleet::cut_commit_answer(rig);
            meanwhile();
            return struck;
        }
        Fault::HangEnvFile => files::hang_env_file(&rig.site, meanwhile),
        Fault::LeaseProgram => hold(rig.site.lease(LONG_PROGRAM), meanwhile),
        Fault::FloodOutput => {
            rig.site.write(FLOOD, "");
            meanwhile();
            fs::remove_file(rig.site.path(FLOOD)).unwrap();
        }
    }
    true
}

/// Whatever `harm` does lasts until it is dropped.
fn hold<T>(harm: T, meanwhile: &dyn Fn()) {
    meanwhile();
    drop(harm);
}

fn with_daemon<T>(host: &Host, act: impl FnOnce(&Daemon) -> T) -> T {
    act(host.daemon().as_ref().unwrap())
}

/// A clock that was behind is put right. The others join one that was ahead, or the schedule
/// would rightly wait minutes for them.
fn step_clock(rig: &Rig, host: &Host, seconds: i64, meanwhile: &dyn Fn()) {
    host.set_clock_ahead(*rig.clocks_ahead.lock().unwrap() + seconds);
    meanwhile();
    let mut ahead = rig.clocks_ahead.lock().unwrap();
    *ahead += seconds.max(0);
    rig.hosts.iter().for_each(|host| host.set_clock_ahead(*ahead));
}

/// The server answers with the error of one that has reached `max_connections`.
fn refuse_connections(server: &Postgres, meanwhile: &dyn Fn()) {
    server.administer(&[
        "alter role app connection limit 0",
        "select pg_terminate_backend(pid) from pg_stat_activity where usename = 'app'",
    ]);
    meanwhile();
    server.administer(&["alter role app connection limit -1"]);
}
