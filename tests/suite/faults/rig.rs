//! A database with its hosts, and one round on them: faults, then a demand for progress, then
//! the judge.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use super::fault::{Fault, inject};
use super::host::Host;
use super::judge::Case;
use super::namespace::Namespace;
use super::plan::{Kind, Plan, Step};
use super::workload::{WORK, Workload, prompt_jobs, testimony};
use crate::cluster::wait_for_shares;
use crate::support::*;

/// Where a site's commands look for SQLite's file. PostgreSQL has a tablespace there.
pub const DATABASE_DISK: &str = "lancio-state";

pub struct Rig {
    pub hosts: Vec<Host>,
    server: Option<Postgres>,
    pub namespace: Namespace,
    /// Its commands reach the database directly, from no host.
    pub site: Arc<Site>,
    pub workload: Mutex<Workload>,
    /// In seconds, of the machine's and so of the database's.
    pub clocks_ahead: Mutex<i64>,
    /// What was done and when, for whoever looks into a failure.
    timeline: Mutex<Vec<String>>,
}

pub struct Tally {
    pub faults: Vec<Fault>,
    pub runs: usize,
    pub lost: usize,
}

pub fn play(plan: &Plan) -> Tally {
    let rig = Rig::new(plan.kind);
    rig.note(&format!("{:?} with seed {}", plan.kind, plan.seed));
    if plan.steps_clocks() {
        rig.hosts.iter().for_each(|host| host.set_clock_ahead(0));
    }
    rig.hosts.iter().for_each(Host::boot);
    rig.wait_for_progress();
    let faults = thread::scope(|scope| {
        let tracks: Vec<_> =
            plan.tracks.iter().map(|track| scope.spawn(|| rig.follow(track))).collect();
        tracks.into_iter().flat_map(|track| track.join().unwrap()).collect()
    });
    let case = rig.conclude(!plan.steps_clocks() && !plan.has(Fault::RestoreBackup));
    let lost = case.history.iter().filter(|run| run["outcome"] == "lost").count();
    Tally { faults, runs: case.begun().count(), lost }
}

impl Rig {
    /// No daemon runs yet.
    pub fn new(kind: Kind) -> Self {
        let workload = Workload {
            in_cluster: kind.is_cluster(),
            has_timeouts: kind != Kind::FreezingCluster,
            movers_instance: 2,
        };
        let server = (kind != Kind::Sqlite).then(Postgres::new);
        let mut site = Site::with_database(
            server.as_ref().map(|server| server.url("app")),
            &workload.config(),
        );
        site.script("work", WORK);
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
        let hosts: Vec<_> =
            kind.hosts().iter().map(|name| Host::new(name, &site, server.as_ref())).collect();
        for host in &hosts {
            host.configure(&workload.config());
        }
        let (clocks_ahead, timeline) = Default::default();
        Self { hosts, server, namespace, site, workload: workload.into(), clocks_ahead, timeline }
    }

    pub fn server(&self) -> &Postgres {
        self.server.as_ref().unwrap()
    }

    /// Until every job has begun once more.
    pub fn wait_for_progress(&self) {
        let before = self.site.lines("testimony").len();
        // On a loaded machine `slow` may time out before it begins, so its history must do.
        let slow =
            || self.site.history("slow").iter().filter(|run| !run["start"].is_null()).count();
        let slow_before = slow();
        wait_until("another run of slow", || slow() > slow_before);
        for job in prompt_jobs() {
            wait_until(&format!("another run of {job}"), || {
                testimony(&self.site)[before..]
                    .iter()
                    .any(|note| note.job == job && note.word == "began")
            });
        }
    }

    /// Demands that all comes right with no help, and then that no promise was broken.
    pub fn conclude(&self, shows_merges: bool) -> Case {
        self.note("the faults are over");
        let workload = *self.workload.lock().unwrap();
        self.site.configure(&workload.config());
        self.wait_for_progress();
        // So that the arrears are soon made up, even on a loaded machine.
        self.site.sql(
            "insert into lancio_commands (command, target)
             select 'disable', name from lancio_jobs where name <> 'tick'",
        );
        self.wait_for_arrears();
        if workload.in_cluster {
            wait_for_shares(&self.site, &[1, 2, 2]);
        }
        wait_until("health", || self.site.lancio("health").code == 0);

        self.site.lancio("off").succeeded();
        let open = "select count(*) from lancio_runs where outcome = 'running'";
        wait_until("the last runs", || self.site.sql(open) == "0");
        for host in &self.hosts {
            // Until then, a result may still be on its way to a run that was given up.
            wait_until("the journals to go", || {
                !workload.in_cluster || host.journals().count() == 0
            });
            host.daemon().take().unwrap().stop();
            for never in ["actor.panicked", "already run from another state folder"] {
                assert!(!host.log().contains(never), "{} logged {never:?}", host.name);
            }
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
            inject(self, **step)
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
            timeline.split_inclusive('\n').next().unwrap_or_default(),
            folder.display()
        );
        let logs = self.hosts.iter().map(|host| (format!("{}.log", host.name), host.log()));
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
