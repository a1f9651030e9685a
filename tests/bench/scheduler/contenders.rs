//! Starts each scheduler on the same task: so many jobs that stamp the time, all due together.

use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use crate::support::{Daemon, Db, Postgres, Site};
use crate::{stamp_program, stamps_in};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contender {
    /// A bare loop that sleeps until the time and calls `posix_spawn`.
    Floor,
    Lancio(Db),
    /// The last release.
    Released(Db),
    /// With 100,000 jobs in all, the others not due.
    LancioCrowded,
    Supercronic,
    ApScheduler,
    Cron,
}

/// The jobs are due whenever the time since 1970, less `phase`, is a multiple of `period`.
#[derive(Clone, Copy)]
pub struct Task {
    pub jobs: usize,
    pub period: Duration,
    pub phase: Duration,
}

pub struct Running {
    pub process: Option<Daemon>,
    pub site: Site,
    pub task: Task,
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Floor => "floor",
            Self::Lancio(Db::Sqlite) => "lancio",
            Self::Lancio(Db::Postgres) => "lancio, PostgreSQL",
            Self::Released(Db::Sqlite) => "last release",
            Self::Released(Db::Postgres) => "last release, PostgreSQL",
            Self::LancioCrowded => "lancio, among 100,000 jobs",
            Self::Supercronic => "supercronic",
            Self::ApScheduler => "APScheduler",
            Self::Cron => "cron",
        }
    }

    pub fn is_available(self) -> bool {
        match self {
            Self::Supercronic => Command::new("supercronic").arg("-version").output().is_ok(),
            Self::Released(_) => std::env::var_os("RELEASED_LANCIO").is_some(),
            Self::ApScheduler => std::env::var_os("BENCH_PYTHON").is_some(),
            _ => true,
        }
    }

    /// For one that is a lancio.
    pub fn daemon(self, site: &Site) -> Daemon {
        let Self::Released(_) = self else { return site.start() };
        let binary = std::env::var("RELEASED_LANCIO").expect("`make bench` sets RELEASED_LANCIO");
        let daemon = site.spawn(site.program(&binary).arg("run"));
        site.wait_for_event("instance.started");
        daemon
    }

    /// One that cannot keep to the task's period or phase changes them.
    pub fn start(self, mut task: Task) -> Running {
        let db = if let Self::Lancio(db) | Self::Released(db) = self { db } else { Db::Sqlite };
        let site = durable_site(db, "");
        let (program, stamps) = (stamp_program(), site.path("stamps"));
        let line = format!("{} {}", program.display(), stamps.display());
        let process = match self {
            Self::Floor => {
                std::thread::spawn(move || floor(task, &program, &stamps));
                None
            }
            Self::Lancio(_) | Self::Released(_) | Self::LancioCrowded => {
                let crowd = if self == Self::LancioCrowded { 100_000 - task.jobs } else { 0 };
                site.configure(&(stamping_jobs(task, "") + &idle_jobs(crowd)));
                Some(self.daemon(&site))
            }
            Self::Supercronic => {
                task.phase = Duration::from_secs(task.phase.as_secs());
                let seconds = format!("{}-59/{}", task.phase.as_secs(), task.period.as_secs());
                site.write("crontab", format!("{seconds} * * * * * * {line}\n").repeat(task.jobs));
                Some(quietly(site.program("supercronic").arg("crontab")))
            }
            Self::ApScheduler => {
                let python = std::env::var("BENCH_PYTHON").expect("`make bench` sets BENCH_PYTHON");
                let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bench/scheduler/peer.py");
                let numbers =
                    [task.period, task.phase].map(|length| length.as_secs_f64().to_string());
                let mut peer = site.program(&python);
                Some(quietly(
                    peer.arg(script)
                        .arg(task.jobs.to_string())
                        .args(numbers)
                        .args([program, stamps]),
                ))
            }
            Self::Cron => {
                task = Task { period: Duration::from_mins(1), phase: Duration::ZERO, ..task };
                Some(cron(&site, &format!("* * * * * root {line}\n").repeat(task.jobs)))
            }
        };
        Running { process, site, task }
    }
}

impl Running {
    /// In the order in which they were written.
    pub fn stamps(&self) -> Vec<Duration> {
        stamps_in(&self.site.path("stamps"))
    }

    /// For each time that all the jobs ran, how many milliseconds late the last one started.
    pub fn last_starts(&self) -> Vec<f64> {
        let mut stamps = self.stamps();
        stamps.sort();
        let rounds = stamps.chunk_by(|a, b| self.task.due_before(*a) == self.task.due_before(*b));
        let lasts = rounds.filter(|round| round.len() == self.task.jobs).filter_map(<[_]>::last);
        lasts
            .map(|last| last.saturating_sub(self.task.due_before(*last)).as_secs_f64() * 1e3)
            .collect()
    }
}

impl Task {
    fn due_before(self, time: Duration) -> Duration {
        let past = time.saturating_sub(self.phase).as_nanos() % self.period.as_nanos();
        time.saturating_sub(Duration::from_nanos_u128(past))
    }
}

/// Unlike the tests' PostgreSQL, this one syncs its commits.
pub fn durable_site(db: Db, config: &str) -> Site {
    static SERVER: LazyLock<Postgres> = LazyLock::new(|| Postgres::with_fsync(true));
    Site::with_database((db == Db::Postgres).then(|| SERVER.create_database()), config)
}

pub fn stamping_jobs(Task { jobs, period, phase }: Task, rest: &str) -> String {
    let start = chrono::DateTime::UNIX_EPOCH + phase;
    let (program, every, start) = (stamp_program(), period.as_secs(), start.to_rfc3339());
    let keys = format!(
        "command = ['{}', 'stamps']\nevery = '{every}s'\nstart = {start}\n{rest}",
        program.display()
    );
    numbered("stamp", jobs, &keys)
}

pub fn idle_jobs(count: usize) -> String {
    numbered("idle", count, "command = ['true', 'customers']\nevery = '30d'\n")
}

pub fn numbered(prefix: &str, count: usize, keys: &str) -> String {
    (0..count).fold(String::new(), |mut config, number| {
        let _ = write!(config, "[[job]]\nname = '{prefix}-{number}'\n{keys}\n");
        config
    })
}

/// Ends when the site's folder is gone.
fn floor(task: Task, program: &Path, stamps: &Path) {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap();
    loop {
        let due = task.due_before(now()) + task.period;
        let _ = rustix::thread::clock_nanosleep_absolute(
            rustix::thread::ClockId::Realtime,
            &due.try_into().unwrap(),
        );
        if !stamps.parent().unwrap().exists() {
            return;
        }
        let children: Vec<_> =
            (0..task.jobs).map(|_| Command::new(program).arg(stamps).spawn().unwrap()).collect();
        for mut child in children {
            child.wait().unwrap();
        }
    }
}

/// In a mount namespace that hides every crontab of the machine's own.
fn cron(site: &Site, crontab: &str) -> Daemon {
    site.write("cron.d/bench", crontab);
    site.write("empty", "");
    let hide = "mount --bind cron.d /etc/cron.d && mount --bind empty /etc/crontab \
        && mount -t tmpfs none /var/spool/cron && mount -t tmpfs none /run && exec /usr/sbin/cron -f";
    let mut unshare = site.program("unshare");
    unshare.args((!crate::support::is_root()).then_some("--map-root-user"));
    quietly(unshare.args(["--mount", "sh", "-c", hide]))
}

fn quietly(command: &mut Command) -> Daemon {
    Daemon(
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
    )
}
