use serde::Serialize;

use super::queue::items;
use super::{CliError, GlobalOptions, Result, print};
use crate::queue::Summary;
use crate::report::health::{HealthReport, health};
use crate::report::{Snapshot, with_store};
use crate::{host, runtime};

#[derive(Serialize)]
struct HealthWithQueues {
    #[serde(flatten)]
    health: HealthReport,
    /// The file's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    queues: Vec<Summary>,
}

pub(super) fn run(context: &GlobalOptions) -> Result {
    let settings = context.in_force_here()?;
    settings.check_database()?;
    let mut queues = Vec::new();
    let snapshot = with_store(&settings, async |store| {
        for (store, queue) in store.into_iter().cycle().zip(&settings.queues) {
            queues.extend(store.queue_summaries(Some(&queue.name)).await?);
        }
        Snapshot::take(&settings, store, host::now()).await
    });
    let report = HealthWithQueues {
        health: health(&settings, runtime::block_on(snapshot), host::now()),
        queues,
    };
    context.show(&report, |HealthWithQueues { health, queues }| {
        // As with a failed run, the scheduler is well all the same.
        for Summary { queue, failed, .. } in queues.iter().filter(|queue| queue.failed > 0) {
            print::note(format_args!("In queue {queue}, {} failed.", items(*failed)));
        }
        match &health.problems[..] {
            [] => print::line("healthy"),
            problems => problems.iter().try_for_each(print::line),
        }
    })?;
    if report.health.healthy { Ok(()) } else { Err(CliError::Shown) }
}
