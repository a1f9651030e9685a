//! Puts stalled steps into words. Those with one cause make one alert.

use std::collections::BTreeMap;

use tracing::error;

use super::waits::{AwaitedStep, Wait, Waiter};
use crate::log::{printable, some_of};
use crate::model::{HealthProblem, HeldUp};

const MOST_NAMED: usize = 3;

/// By step, and by the cause that they were first reported with.
#[derive(Default)]
pub(super) struct Stalls(BTreeMap<(AwaitedStep, String), Stall>);

struct Stall {
    waiters: Vec<Waiter>,
    /// As it is now.
    cause: String,
}

impl Stalls {
    pub fn add(&mut self, wait: &mut Wait, cause: String) {
        if wait.reported.is_none() {
            log(wait, &Stall { waiters: vec![wait.waiter.clone()], cause: cause.clone() });
        }
        let key = (wait.step, wait.reported.get_or_insert_with(|| cause.clone()).clone());
        let stall = self.0.entry(key).or_insert(Stall { waiters: Vec::new(), cause });
        stall.waiters.push(wait.waiter.clone());
    }

    /// Each with a name that stays the same for as long as it lasts. Those with one cause share it.
    pub fn problems(&self) -> impl Iterator<Item = (String, HealthProblem)> {
        self.0.iter().map(|((step, cause), stall)| (cause.clone(), stall.problem(*step)))
    }
}

impl Stall {
    fn problem(&self, step: AwaitedStep) -> HealthProblem {
        let (mut instances, mut jobs) = (Vec::new(), Vec::new());
        for waiter in &self.waiters {
            match waiter {
                Waiter::Node => {}
                Waiter::Instance(id) => instances.push(*id),
                Waiter::Run { job, .. } => jobs.push(job.clone()),
            }
        }
        let what = match step {
            AwaitedStep::Obey => "commands are not being obeyed".into(),
            AwaitedStep::Decide => {
                format!("nothing can start on instance {}", some_of(&instances, MOST_NAMED))
            }
            AwaitedStep::Begin => format!("{} cannot start", some_of(&jobs, MOST_NAMED)),
            AwaitedStep::Stop => format!("{} cannot be stopped", some_of(&jobs, MOST_NAMED)),
            AwaitedStep::End => format!("{} cannot be followed", some_of(&jobs, MOST_NAMED)),
        };
        let holds_up = match step {
            AwaitedStep::Obey => HeldUp::Everything,
            AwaitedStep::Decide => HeldUp::Instances(instances),
            AwaitedStep::Begin | AwaitedStep::Stop | AwaitedStep::End => HeldUp::Jobs(jobs),
        };
        HealthProblem { holds_up, text: printable(&format!("{what}: {}", self.cause)).into_owned() }
    }
}

fn log(Wait { waiter, step, .. }: &Wait, stall: &Stall) {
    let text = stall.problem(*step).text;
    let (instance, run, job) = match waiter {
        Waiter::Node => (None, None, None),
        Waiter::Instance(id) => (Some(id.number()), None, None),
        Waiter::Run { instance, run, job } => (Some(instance.number()), Some(run.0), Some(job)),
    };
    if run.is_some() {
        error!(event = "run.held", instance, job, run, critical = true, lasting = true, "{text}");
    } else {
        error!(event = "daemon.stalled", instance, critical = true, lasting = true, "{text}");
    }
}
