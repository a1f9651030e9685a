//! Steering a live daemon, and asking it what it does.

mod aglancio_examples;
mod commands;
mod control_files;
mod explanations;
mod following;
mod manual;
mod pruning;
mod reload;
mod totals;
mod unattended;

use crate::support::*;

const FAST: &str = "heartbeat = '1s'\n";
const TWO_INSTANCES: &str = "instance = [{ id = 0 }, { id = 5 }]\n";

fn project_file(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

impl Site {
    #[track_caller]
    fn order(&self, command: &str) -> String {
        self.lancio(command).succeeded().trim_end().to_owned()
    }

    #[track_caller]
    fn reason(&self, job: &str) -> String {
        text(&self.json(&format!("why {job}"))["reason"]).to_owned()
    }

    /// Each command as "state: answer", oldest first, once none is pending.
    #[track_caller]
    fn answers(&self) -> Vec<String> {
        let select =
            "select state || ': ' || coalesce(answer, '') from lancio_commands order by id";
        wait_for("the commands to be answered", || {
            let rows: Vec<_> = self.sql(select).lines().map(str::to_owned).collect();
            rows.iter().all(|row| !row.starts_with("pending")).then_some(rows)
        })
    }

    #[track_caller]
    fn wait_for_instance(&self, id: u8, state: &str) {
        wait_until(&format!("instance {id} to be {state}"), || {
            let status = self.json("status");
            let mut instances = status["instances"].as_array().unwrap().iter();
            instances.any(|instance| instance["id"] == id && instance["state"] == state)
        });
    }

    #[track_caller]
    fn wait_for_rewriting(&self, file: &str) {
        let before = self.read(file);
        wait_until(&format!("{file} to be rewritten"), || self.read(file) != before);
    }
}

/// Asserts that the runs are for one second after another.
#[track_caller]
pub fn assert_every_tick(runs: &[Value]) {
    let ticks: Vec<_> = runs.iter().map(|run| time(&run["scheduled"])).collect();
    assert!(ticks.windows(2).all(|pair| (pair[1] - pair[0]).num_seconds() == 1), "{runs:#?}");
    assert!(runs.iter().all(|run| run["outcome"] == "succeeded"), "{runs:#?}");
}
