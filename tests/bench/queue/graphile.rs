//! graphile-worker, run through its own command line as its own performance test does.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::seconds;
use crate::support::{Postgres, Ran, Site, json};

/// The last version that runs on Node.js 20.
const PACKAGE: &str = "graphile-worker@0.17.3";

pub struct Graphile {
    program: PathBuf,
}

impl Graphile {
    pub fn install() -> Self {
        let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(PACKAGE);
        let program = folder.join("node_modules/.bin/graphile-worker");
        if !program.exists() {
            let arguments = ["install", "--ignore-scripts", "--no-audit", PACKAGE, "--prefix"];
            Ran::of(Command::new("npm").args(arguments).arg(folder)).succeeded();
        }
        Self { program }
    }

    /// It gets fresh statistics, logs no successes, and is not charged for starting Node.js.
    pub fn drain(&self, server: &Postgres, jobs: u32, processes: u32, batch: u32) -> f64 {
        let site = Site::with_database(Some(server.create_database()), "");
        let preset = json!({ "worker": {
            "connectionString": site.database,
            "concurrentJobs": 24,
            "maxPoolSize": 25,
            "localQueue": { "size": batch },
            "completeJobBatchDelay": 0,
            "failJobBatchDelay": 0,
        }});
        site.write("graphile.config.js", format!("module.exports = {preset};"));
        site.write("tasks/empty.js", "module.exports = () => {};");
        let work_off = |processes| seconds(|| self.run_once(&site, processes));
        // The first run makes its tables.
        work_off(1);
        let start_up = work_off(processes);

        site.sql(&format!(
            "select count(*) from graphile_worker.add_jobs(array(
                 select ('empty', '{{}}', null, null, null, null, null, null)::graphile_worker.job_spec
                 from generate_series(1, {jobs})))"
        ));
        site.sql("vacuum analyze");
        site.sql("checkpoint");
        let took = work_off(processes) - start_up;
        assert_eq!(site.sql("select count(*) from graphile_worker.jobs"), "0");
        site.sql("drop schema graphile_worker cascade");
        f64::from(jobs) / took
    }

    fn run_once(&self, site: &Site, processes: u32) {
        let mut command = site.program(self.program.to_str().unwrap());
        command.arg("--once").env("NO_LOG_SUCCESS", "1").stdout(Stdio::null());
        let children: Vec<_> = (0..processes).map(|_| command.spawn().unwrap()).collect();
        for mut child in children {
            assert!(child.wait().unwrap().success());
        }
    }
}
