//! How far each queue has got.

use crate::settings::Settings;
use crate::store::queue::Summary;
use crate::store::{self, Store};

/// Those in the store and those in the file, in order of name.
pub async fn queues(settings: &Settings, store: Option<&Store>) -> store::Result<Vec<Summary>> {
    let mut all = match store {
        Some(store) => store.queue_summaries(None).await?,
        None => Vec::new(),
    };
    all.extend(
        settings.queues.iter().map(|it| Summary { queue: it.name.clone(), ..Summary::default() }),
    );
    all.sort_by(|a, b| a.queue.cmp(&b.queue));
    all.dedup_by(|later, earlier| later.queue == earlier.queue);
    Ok(all)
}
