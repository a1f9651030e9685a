//! Puts stalled steps into words. Those with one cause make one alert.

use std::collections::BTreeMap;

use tracing::error;

use super::waits::{Step, Subject, Wait};
use crate::log::printable;
use crate::model::{HealthProblem, HeldUp};

const MOST_NAMED: usize = 3;

/// By step, and by the cause that they were first reported with.
#[derive(Default)]
pub(super) struct Stalls(BTreeMap<(Step, String), Stall>);

struct Stall {
    subjects: Vec<Subject>,
    /// As it is now.
    cause: String,
}

impl Stalls {
    pub fn add(&mut self, wait: &mut Wait, cause: String) {
        if wait.reported.is_none() {
            log(wait, &Stall { subjects: vec![wait.subject.clone()], cause: cause.clone() });
        }
        let key = (wait.step, wait.reported.get_or_insert_with(|| cause.clone()).clone());
        let stall = self.0.entry(key).or_insert(Stall { subjects: Vec::new(), cause });
        stall.subjects.push(wait.subject.clone());
    }

    /// Each with a name that stays the same for as long as it lasts. Those with one cause share it.
    pub fn troubles(&self) -> impl Iterator<Item = (String, HealthProblem)> {
        self.0.iter().map(|((step, cause), stall)| (cause.clone(), stall.trouble(*step)))
    }
}

impl Stall {
    fn trouble(&self, step: Step) -> HealthProblem {
        let (mut instances, mut jobs) = (Vec::new(), Vec::new());
        for subject in &self.subjects {
            match subject {
                Subject::Node => {}
                Subject::Instance(id) => instances.push(*id),
                Subject::Run { job, .. } => jobs.push(job.clone()),
            }
        }
        let what = match step {
            Step::Obey => "commands are not being obeyed".into(),
            Step::Decide => format!("nothing can start on instance {}", some_of(&instances)),
            Step::Begin => format!("{} cannot start", some_of(&jobs)),
            Step::Stop => format!("{} cannot be stopped", some_of(&jobs)),
            Step::End => format!("{} cannot be followed", some_of(&jobs)),
        };
        let holds_up = match step {
            Step::Obey => HeldUp::Everything,
            Step::Decide => HeldUp::Instances(instances),
            Step::Begin | Step::Stop | Step::End => HeldUp::Jobs(jobs),
        };
        HealthProblem { holds_up, text: printable(&format!("{what}: {}", self.cause)).into_owned() }
    }
}

fn some_of(names: &[impl ToString]) -> String {
    let named: Vec<_> = names.iter().take(MOST_NAMED).map(ToString::to_string).collect();
    match names.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

fn log(Wait { subject, step, .. }: &Wait, stall: &Stall) {
    let text = stall.trouble(*step).text;
    let (instance, run, job) = match subject {
        Subject::Node => (None, None, None),
        Subject::Instance(id) => (Some(id.number()), None, None),
        Subject::Run { instance, run, job } => (Some(instance.number()), Some(run.0), Some(job)),
    };
    if run.is_some() {
        error!(event = "run.held", instance, job, run, critical = true, lasting = true, "{text}");
    } else {
        error!(event = "daemon.stalled", instance, critical = true, lasting = true, "{text}");
    }
}
