//! Windows, parameters, steps and backfills.

mod backfill;
mod conditions;
mod example;
mod joins;
mod params;
mod reruns;
mod rescheduled;
mod unscheduled;
mod windows;

use crate::support::*;

/// `./step` notes its job, its date and its parents' outputs in `ran`, and gives its date as an output.
/// It waits while there is a file `hold-JOB`, and then fails if there is a file `broken-JOB`.
const STEP: &str = r#"#!/bin/sh
inputs=$(env | sed -n 's/^LANCIO_OUT_\(.*\)_DAY=/ \1=/p' | sort | tr -d '\n')
echo "$LANCIO_JOB $LANCIO_DATE$inputs" >> ran
while [ -e "hold-$LANCIO_JOB" ] && [ -e hold ]; do sleep 0.05; done
echo "day=$LANCIO_DATE" > "$LANCIO_RESULT"
test ! -e "broken-$LANCIO_JOB"
"#;

fn step(name: &str, keys: &str) -> String {
    format!("\n[[job]]\nname = '{name}'\ncommand = ['./step']\n{}\n", keys.replace(';', "\n"))
}

/// Its clock stands at noon on 10 January 2027.
fn site(db: Db, config: &str) -> Site {
    let site = Site::on(db, config).with_clock("2027-01-10T12:00:00Z");
    site.script("step", STEP);
    site
}

/// `time` is a day of January 2027 and a time, such as "11T02:00".
fn moment(time: &str) -> String {
    format!("2027-01-{time}:00+00:00")
}

impl Site {
    fn go_to(&self, daemon: &Daemon, time: &str) {
        self.set_clock(&moment(time));
        daemon.signal(Signal::HUP);
    }

    /// The lines of that job in `ran`, without its name and the year and month.
    fn ran(&self, job: &str) -> Vec<String> {
        let own =
            |line: String| Some(line.strip_prefix(&format!("{job} "))?.replace("2027-01-", ""));
        self.lines("ran").into_iter().filter_map(own).collect()
    }

    #[track_caller]
    fn wait_to_run(&self, job: &str, count: usize) -> Vec<String> {
        wait_for(&format!("{count} runs of {job}"), || {
            Some(self.ran(job)).filter(|ran| ran.len() >= count)
        })
    }

    /// Of the job's latest window, once that has the outcome.
    #[track_caller]
    fn wait_for_window(&self, job: &str, outcome: &str) -> Value {
        wait_for(&format!("a window that is {outcome}"), || {
            let window = self.json(&format!("pipeline {job}"))["windows"][0].clone();
            let is_over =
                |step: &Value| step["outcome"] != "waiting" && step["outcome"] != "running";
            let is_settled =
                outcome == "running" || window["steps"].as_array()?.iter().all(is_over);
            (window["outcome"] == outcome && is_settled).then_some(window)
        })
    }

    /// Once the daemon has had a heartbeat by the clock as it is now.
    #[track_caller]
    fn explanation(&self, job: &str) -> Value {
        wait_for("a heartbeat", || {
            Some(self.json(&format!("why {job}"))).filter(|why| why["reason"] != "no_daemon")
        })
    }

    fn remove(&self, name: &str) {
        std::fs::remove_file(self.path(name)).unwrap();
    }
}

/// Each step's name with its outcome.
fn outcomes(window: &Value) -> String {
    let steps = window["steps"].as_array().unwrap().iter();
    steps
        .map(|step| format!("{} {}", text(&step["job"]), text(&step["outcome"])))
        .collect::<Vec<_>>()
        .join(", ")
}
