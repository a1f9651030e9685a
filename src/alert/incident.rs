//! The events that are both logged and alerted. What goes on holding up jobs is not among them:
//! it is raised as a health problem, and alerted for as long as it lasts.

use std::path::Path;

use tracing::{error, info};

use super::event::{AlertContent, AlertEvent, as_operand};
use crate::model::{InstanceId, OpenRun, RunId};
use crate::settings::AlertKind;
use crate::time::{Duration, Time, rounded_duration};

#[derive(Clone, Copy)]
pub enum Incident<'a> {
    /// The store has the configuration, and so it answers.
    DaemonReady {
        jobs: usize,
        instances: usize,
    },
    DaemonFailed {
        cause: &'a str,
    },
    DaemonFrozen {
        seconds: u64,
    },
    DatabaseLost {
        cause: &'a str,
    },
    DatabaseRecovered,
    DatabaseReplaced {
        message: &'a str,
    },
    DatabaseRestored {
        runs: usize,
    },
    FolderRemade {
        path: &'a Path,
    },
    /// `stored` is the time that is ahead of the clock.
    ClockMistake {
        instance: InstanceId,
        stored: &'a str,
    },
    InstanceUnreadable {
        instance: InstanceId,
    },
    RunStuck {
        run: &'a OpenRun,
        job: &'a str,
        age: Duration,
        has_begun: bool,
    },
    /// One whose failure holds up no job.
    ActorFailed {
        actor: &'a str,
        run: Option<(InstanceId, RunId)>,
        message: &'a str,
    },
    QueueFailed {
        queue: &'a str,
        message: &'a str,
    },
    ItemsFailed {
        queue: &'a str,
        message: &'a str,
    },
    ItemStuck {
        queue: &'a str,
        message: &'a str,
    },
    WebFailed {
        message: &'a str,
    },
}

/// Incidents that agree in these are repeats of each other, however their words differ.
#[derive(Default)]
struct Topic<'a> {
    instance: Option<u8>,
    actor: Option<&'a str>,
    queue: Option<&'a str>,
}

impl Incident<'_> {
    /// Its `event` in the log.
    fn name(self) -> &'static str {
        match self {
            Self::DaemonReady { .. } => "daemon.ready",
            Self::DaemonFailed { .. } => "daemon.failed",
            Self::DaemonFrozen { .. } => "daemon.frozen",
            Self::DatabaseLost { .. } => "database.lost",
            Self::InstanceUnreadable { .. } => "instance.unreadable",
            Self::DatabaseRecovered => "database.recovered",
            Self::DatabaseReplaced { .. } => "database.replaced",
            Self::DatabaseRestored { .. } => "database.restored",
            Self::FolderRemade { .. } => "folder.remade",
            Self::ClockMistake { .. } => "clock.mistake",
            Self::RunStuck { .. } => "run.stuck",
            Self::ActorFailed { .. } => "actor.failed",
            Self::QueueFailed { .. } => "queue.failed",
            Self::ItemsFailed { .. } => "item.failed",
            Self::ItemStuck { .. } => "item.stuck",
            Self::WebFailed { .. } => "web.failed",
        }
    }

    fn message(self) -> String {
        match self {
            Self::DaemonReady { .. } => "the configuration is loaded".into(),
            Self::DaemonFailed { cause } => format!("lancio cannot run: {cause}"),
            Self::DaemonFrozen { seconds } => {
                format!("nothing could start for over {seconds}s, since the daemon was frozen")
            }
            Self::DatabaseLost { cause } => format!("nothing can start: {cause}"),
            Self::DatabaseRecovered => "the database answers again".into(),
            Self::DatabaseRestored { runs } => format!(
                "the database was older than the state folder: {runs} runs of this host, the \
                 switch, stopped instances and overrides have been put back; other changes since \
                 its backup have not"
            ),
            Self::FolderRemade { path } => format!(
                "the state folder {} was removed or moved, and is made anew; open runs go on, but \
                 earlier output is not copied to the new folder",
                path.display()
            ),
            Self::ClockMistake { .. } => "a stored time is more than 3 hours ahead of the clock; \
                                          the schedule goes on from now"
                .into(),
            Self::InstanceUnreadable { instance } => format!(
                "the database's record of instance {instance} cannot be read, so its turn begins \
                 again with its first job"
            ),
            Self::RunStuck { job, age, has_begun, .. } => {
                let what = if has_begun { "running" } else { "waiting to begin" };
                format!("{job} has been {what} for {}", rounded_duration(age))
            }
            Self::DatabaseReplaced { message }
            | Self::ActorFailed { message, .. }
            | Self::QueueFailed { message, .. }
            | Self::ItemsFailed { message, .. }
            | Self::ItemStuck { message, .. }
            | Self::WebFailed { message } => message.into(),
        }
    }

    /// Outside any span: whichever actor comes upon an incident, it is the same one.
    pub(super) fn log(self) {
        let (event, message) = (self.name(), self.message());
        macro_rules! critical {
            ($($fields:tt)*) => {
                error!(parent: None, event, $($fields)* critical = true, "{message}")
            };
        }
        match self {
            Self::DaemonReady { jobs, instances } => {
                info!(parent: None, event, jobs, instances, "{message}");
            }
            Self::DatabaseRecovered => info!(parent: None, event, "{message}"),
            Self::DaemonFrozen { seconds } => critical!(duration = seconds,),
            Self::DatabaseRestored { runs } => critical!(runs,),
            Self::ClockMistake { instance, stored } => {
                critical!(instance = instance.number(), stored,);
            }
            Self::InstanceUnreadable { instance } => critical!(instance = instance.number(),),
            Self::RunStuck { run, job, age, .. } => {
                let (instance, run) = (run.instance.number(), run.id.0);
                critical!(instance, job, run, duration = age.as_seconds_f64(),);
            }
            Self::ActorFailed { actor, run, .. } => {
                let (instance, run) = run.map(|(id, run)| (id.number(), run.0)).unzip();
                critical!(actor, instance, run,);
            }
            Self::QueueFailed { queue, .. } | Self::ItemStuck { queue, .. } => critical!(queue,),
            // Each has been logged as it failed.
            Self::ItemsFailed { .. } => {}
            Self::DaemonFailed { .. }
            | Self::DatabaseLost { .. }
            | Self::DatabaseReplaced { .. }
            | Self::FolderRemade { .. }
            | Self::WebFailed { .. } => critical!(),
        }
    }

    pub(super) fn alert_event(self, now: Time) -> AlertEvent {
        let mut topic = Topic::default();
        let mut notice = AlertContent::new(AlertKind::Critical, self.message(), now, "health");
        match self {
            Self::DaemonReady { .. } | Self::DatabaseRecovered => {
                return AlertEvent::DatabaseAnswers;
            }
            Self::DatabaseLost { .. } => return AlertEvent::DatabaseLost(notice),
            Self::RunStuck { run, job, age, has_begun } => {
                let what = if has_begun {
                    "is stuck: it is still running"
                } else {
                    "is stuck: it is still waiting to begin"
                };
                let stuck =
                    AlertContent::of_job(AlertKind::Stuck, job, what, now - age, "logs --follow");
                return AlertEvent::Stuck(AlertContent { run: Some(run.id), ..stuck });
            }
            Self::ClockMistake { instance, .. } | Self::InstanceUnreadable { instance } => {
                topic.instance = Some(instance.number())
            }
            Self::ActorFailed { actor, run, .. } => {
                topic.actor = Some(actor);
                (topic.instance, notice.run) = run.map(|(id, run)| (id.number(), run)).unzip();
            }
            Self::QueueFailed { queue, .. } => topic.queue = Some(queue),
            Self::ItemsFailed { queue, .. } | Self::ItemStuck { queue, .. } => {
                let (kind, option) = match self {
                    Self::ItemsFailed { .. } => (AlertKind::Failed, "--failed "),
                    _ => (AlertKind::Stuck, ""),
                };
                notice.next = format!("queue results {option}{}", as_operand(queue));
                (notice.kind, topic.queue) = (kind, Some(queue));
            }
            _ => {}
        }
        // This text is stored. The two nulls are a job and a node.
        let Topic { instance, actor, queue } = topic;
        let topic = serde_json::json!([self.name(), instance, null, null, actor, queue]);
        AlertEvent::Critical { topic: topic.to_string(), notice }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stuck_run_is_said_to_be_running_only_if_it_has_begun() {
        let summary = |has_begun| {
            let (run, age) = (&OpenRun::example(1), Duration::hours(1));
            let stuck = Incident::RunStuck { run, job: "sync", age, has_begun };
            let AlertEvent::Stuck(content) = stuck.alert_event(Time::UNIX_EPOCH) else { panic!() };
            content.summary
        };
        assert_eq!(summary(true), "sync is stuck: it is still running");
        assert_eq!(summary(false), "sync is stuck: it is still waiting to begin");
    }
}
