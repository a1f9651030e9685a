//! A database with its hosts, and one round on them: faults, then a demand for progress, then
//! the judge.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::{fs, thread};

use nix::unistd::User;

use super::fault::{Fault, inject};
use super::host::{Host, SHARED_BINARY};
use super::judge::Case;
use super::namespace::Namespace;
use super::operator::keep_cancelling;
use super::plan::{Kind, Plan, Step};
use super::repeater::Repeater;
use super::workload::{DOOMED, Note, Purpose, SHARES, SLOW, Workload, jobs, testimony};
use crate::cluster::wait_for_shares;
use crate::support::*;

/// Where a site's commands look for SQLite's file. PostgreSQL has a tablespace there.
pub const DATABASE_DISK: &str = "lancio-state";

pub struct Rig {
    operator: Option<Repeater>,
    pub hosts: Arc<[Host]>,
    server: Option<Postgres>,
    pub namespace: Namespace,
    /// Its commands reach the database directly, from no host.
    pub site: Arc<Site>,
    pub workload: Mutex<Workload>,
    has_timeouts: bool,
    /// In seconds, of the machine's and so of the database's.
    pub clocks_ahead: Mutex<i64>,
    /// What was done and when, for whoever looks into a failure.
    timeline: Mutex<Vec<String>>,
    /// A fault that fails makes others fail too, which buries its message.
    first_failure: OnceLock<String>,
}

pub struct Tally {
    pub faults: Vec<Fault>,
    pub runs: usize,
    pub lost: usize,
}

pub fn play(plan: &Plan) -> Tally {
    let rig = Rig::at_work(plan, Purpose::Round);
    let faults = thread::scope(|scope| {
        let tracks: Vec<_> =
            plan.tracks.iter().map(|track| scope.spawn(|| rig.follow(track))).collect();
        tracks.into_iter().flat_map(|track| track.join().unwrap()).collect()
    });
    let case = rig.conclude(plan.shows_merges());
    let lost = case.history.iter().filter(|run| run["outcome"] == "lost").count();
    Tally { faults, runs: case.begun().count(), lost }
}

impl Rig {
    /// No daemon runs yet.
    pub fn new(kind: Kind) -> Self {
        Self::with(kind, Purpose::Round, None)
    }

    /// Ready for the plan's faults, with every job seen to run.
    pub fn at_work(plan: &Plan, purpose: Purpose) -> Self {
        let user = server_user().filter(|_| plan.has(Fault::LackProcesses));
        let mut rig = Self::with(plan.kind, purpose, user.as_ref());
        rig.note(&format!("{:?} with seed {}", plan.kind, plan.seed));
        if plan.steps_clocks() {
            rig.hosts.iter().for_each(|host| host.set_clock_ahead(0));
        }
        rig.hosts.iter().for_each(Host::boot);
        rig.operator = Some(keep_cancelling(rig.site.clone(), rig.hosts.clone()));
        rig.wait_for_progress();
        rig
    }

    /// The hosts run as `user`, if there is one.
    pub fn with(kind: Kind, purpose: Purpose, user: Option<&User>) -> Self {
        let workload = Workload::new(kind, purpose);
        let server = (kind != Kind::Sqlite).then(Postgres::new);
        let mut site = Site::with_database(
            server.as_ref().map(|server| server.url("app")),
            &workload.config(),
        );
        workload.install(&site, is_root() && user.is_none());
        if user.is_some() {
            Ran::of(site.program("cp").args([LANCIO, SHARED_BINARY])).succeeded();
            give_to_server_user(&site.path(""));
        }
        let namespace = Namespace::with_disks(&site, &[DATABASE_DISK]);
        site.launcher = namespace.launcher();
        if let Some(server) = &server {
            let disk = namespace.path(DATABASE_DISK);
            give_to_server_user(&disk);
            server.administer(&[
                "create role app login",
                &format!("create tablespace small owner app location '{}'", disk.display()),
                "create database app owner app tablespace small",
            ]);
        }
        let site = Arc::new(site);
        let host = |name| Host::new(name, &site, server.as_ref(), user.cloned());
        let hosts: Arc<[_]> = kind.hosts().iter().copied().map(host).collect();
        for host in &*hosts {
            host.configure(&workload.config());
        }
        let (operator, clocks_ahead, timeline, first_failure) = Default::default();
        Self {
            operator,
            hosts,
            server,
            namespace,
            site,
            workload: workload.into(),
            has_timeouts: workload.has_timeouts(),
            clocks_ahead,
            timeline,
            first_failure,
        }
    }

    pub fn server(&self) -> &Postgres {
        self.server.as_ref().unwrap()
    }

    /// Until every job has begun once more, and a timeout and a cancel have each taken effect.
    #[track_caller]
    pub fn wait_for_progress(&self) {
        let before = self.site.lines("testimony").len();
        let since = || testimony(&self.site).split_off(before);
        for job in jobs() {
            wait_until(&format!("another run of {job}"), || {
                since().iter().any(|note| note.job == job && note.word == "began")
            });
        }
        let stopped = [(SLOW, self.has_timeouts), (DOOMED, self.operator.is_some())];
        for (job, _) in stopped.into_iter().filter(|(_, is_stopped)| *is_stopped) {
            wait_until(&format!("a run of {job} to be cut short"), || {
                let notes: Vec<Note> = since().into_iter().filter(|note| note.job == job).collect();
                notes.windows(2).any(|pair| pair.iter().all(|note| note.word == "began"))
            });
        }
    }

    /// Until `health`, `why` and the alerts tell of no trouble, on any host.
    #[track_caller]
    fn wait_for_all_clear(&self) {
        for host in &*self.hosts {
            wait_until(&format!("health on {}", host.name), || host.lancio("health").code == 0);
            for job in jobs() {
                wait_until(&format!("why {job} on {}", host.name), || {
                    let why = host.lancio(&format!("why {job} --json"));
                    let is_held = |reason: &&str| why.stdout.contains(&format!("\"{reason}\""));
                    why.code == 0 && !["blocked", "no_daemon", "node_lost"].iter().any(is_held)
                });
            }
            wait_until(&format!("recovered alerts on {}", host.name), || {
                host.open_alerts().is_empty()
            });
        }
    }

    /// Demands that all comes right with no help, and then that no promise was broken.
    pub fn conclude(&self, shows_merges: bool) -> Case {
        self.note("the faults are over");
        let workload = *self.workload.lock().unwrap();
        self.site.configure(&workload.config());
        self.wait_for_progress();
        self.wait_for_all_clear();
        // So that the arrears are soon made up, even on a loaded machine.
        self.site.sql(
            "insert into lancio_commands (command, target)
             select 'disable', name from lancio_jobs where name <> 'tick'",
        );
        self.wait_for_arrears();
        if workload.kind.is_cluster() {
            wait_for_shares(&self.site, &SHARES);
        }
        wait_until("health", || self.site.lancio("health").code == 0);

        self.site.lancio("off").succeeded();
        let open = "select count(*) from lancio_runs where outcome = 'running'";
        wait_until("the last runs", || self.site.sql(open) == "0");
        for host in &*self.hosts {
            // Until then, a result may still be on its way to a run that was given up.
            wait_until("the journals to go", || {
                !workload.kind.is_cluster() || host.journals().count() == 0
            });
            host.daemon().take().unwrap().stop();
            let log = host.log();
            // A full disk can cut a line short, and only a whole one tells whose panic it was.
            let whole = log
                .lines()
                .filter(|line| line.rfind("{\"time\"") == Some(0) && line.ends_with('}'));
            let mut lines = whole.filter(|line| !line.contains("a test asked for this"));
            let never = ["actor.panicked", "already run from another state folder"];
            let line = lines.find(|line| never.iter().any(|never| line.contains(never)));
            assert_eq!(line, None, "on {}", host.name);
        }
        let case = Case {
            testimony: testimony(&self.site),
            history: self.site.history(""),
            bereaved: self.hosts.iter().flat_map(Host::bereaved_runs).collect(),
            shows_merges,
        };
        let breaches = case.breaches();
        assert!(breaches.is_empty(), "{}", breaches.join("\n"));
        case
    }

    /// Until `tick` has made up every occurrence so far, for as long as it goes on doing so.
    fn wait_for_arrears(&self) {
        let now = chrono::Utc::now().timestamp() + *self.clocks_ahead.lock().unwrap();
        let latest = || {
            let ticks = testimony(&self.site).into_iter().filter(|note| note.job == "tick");
            ticks.map(|note| note.scheduled.timestamp()).max()
        };
        while let Some(reached) = latest().filter(|reached| reached + 5 <= now) {
            wait_until("tick to catch up", || latest() > Some(reached));
        }
    }

    /// Returns the faults that struck.
    fn follow(&self, track: &[Step]) -> Vec<Fault> {
        let strikes = |step: &&Step| {
            thread::sleep(step.pause);
            self.note(&format!(
                "{:?} on {} for {:?}",
                step.fault, self.hosts[step.host].name, step.length
            ));
            let strike = || inject(self, **step, &|| thread::sleep(step.length));
            catch_unwind(AssertUnwindSafe(strike)).unwrap_or_else(|panic| {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let message = text.or(panic.downcast_ref().copied()).unwrap_or_default();
                self.first_failure.get_or_init(|| format!("{step:?}: {message}"));
                resume_unwind(panic)
            })
        };
        track.iter().filter(strikes).map(|step| step.fault).collect()
    }

    pub fn note(&self, what: &str) {
        self.timeline.lock().unwrap().push(format!("{} {what}\n", chrono::Utc::now().time()));
    }
}

/// After a failure, keeps what the disks would take with them.
impl Drop for Rig {
    fn drop(&mut self) {
        if !thread::panicking() {
            return;
        }
        let folder =
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(self.site.path("").file_name().unwrap());
        let timeline = self.timeline.lock().unwrap().concat();
        eprintln!(
            "{}failed; see {}",
            timeline.split_inclusive('\n').take(2).collect::<String>(),
            folder.display()
        );
        self.first_failure.get().inspect(|failure| eprintln!("the first to fail was {failure}"));
        let logs = self.hosts.iter().flat_map(|host| {
            let alerts = [host.alerts("critical"), host.alerts("recovered"), host.open_alerts()];
            [("log", host.log()), ("alerts", format!("{alerts:#?}"))]
                .map(|(kind, content)| (format!("{}.{kind}", host.name), content))
        });
        let reports = ["status", "health", "history --json --limit 100000"].map(|command| {
            (command.split(' ').next().unwrap().into(), self.site.lancio(command).stdout)
        });
        let records =
            [("timeline".into(), timeline), ("testimony".into(), self.site.read("testimony"))];
        for (name, content) in logs.chain(reports).chain(records) {
            let _ =
                fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(name), content));
        }
    }
}
