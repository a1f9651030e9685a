use std::collections::BTreeMap;

use serde::Serialize;

use super::failure::unless_reader_left;
use super::queue::items;
use super::{CliError, GlobalOptions, Result, print};
use crate::report::health::{HealthReport, health};
use crate::report::{Snapshot, with_store};
use crate::{host, runtime};

#[derive(Serialize)]
struct HealthWithQueues {
    #[serde(flatten)]
    health: HealthReport,
    /// For each of the file's queues.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    failed_items: BTreeMap<String, u64>,
}

pub(super) fn run(context: &GlobalOptions) -> Result {
    let settings = context.in_force_offline()?;
    settings.check_database()?;
    let mut failed_items = BTreeMap::new();
    let snapshot = with_store(&settings, async |store| {
        if let Some(store) = store {
            for queue in &settings.queues {
                failed_items.insert(queue.name.clone(), store.recent_failures(&queue.name).await?);
            }
        }
        Snapshot::take(&settings, store, host::now()).await
    });
    let report = HealthWithQueues {
        health: health(&settings, runtime::block_on(snapshot), host::now()),
        failed_items,
    };
    let shown = context.show(&report, |HealthWithQueues { health, failed_items }| {
        // As with a failed run, the scheduler is well all the same.
        for (queue, failed) in failed_items.iter().filter(|(_, failed)| **failed > 0) {
            print::note(format_args!("In queue {queue}, {} failed.", items(*failed)));
        }
        match &health.problems[..] {
            [] => print::line("healthy"),
            problems => problems.iter().try_for_each(print::line),
        }
    });
    unless_reader_left(shown)?;
    if report.health.healthy { Ok(()) } else { Err(CliError::Shown) }
}
