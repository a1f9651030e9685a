//! Reads a run's output, a bounded part at a time.

use super::{HttpError, WebState};
use crate::keeper::StoredOutput;
use crate::model::RunId;
use crate::report::history;
use crate::settings::Settings;
use crate::store::{HistoryFilter, RunRow};

#[derive(Default)]
pub(super) struct OutputChunk {
    pub bytes: Vec<u8>,
    /// Where it begins and ends, and how much the run has printed so far.
    pub from: u64,
    pub next: u64,
    pub written: u64,
}

pub(super) async fn find_run(site: &WebState, id: RunId) -> Result<RunRow, HttpError> {
    let filter = HistoryFilter { run: Some(id), limit: 1, ..HistoryFilter::default() };
    let run = history::rows(&site.settings(), site.store(), &filter).await?.pop();
    run.ok_or_else(|| HttpError::not_found(format_args!("the history has no run {id}")))
}

/// Up to `most` bytes, from `from` or else the last ones.
pub(super) fn read(
    settings: &Settings,
    run: &RunRow,
    from: Option<u64>,
    most: u64,
) -> Result<OutputChunk, HttpError> {
    let folder = settings.folder();
    if folder.host_id().as_ref() != Some(&run.host) {
        return Err(HttpError::not_found(format_args!("its output is on {}", run.node)));
    }
    let output = match StoredOutput::open(&folder, run.id)? {
        Some(output) => output,
        None if run.output_is_pruned => {
            return Err(HttpError::not_found(
                "its output was removed, to stay within `output_total` or to keep room on the disk",
            ));
        }
        None => return Ok(OutputChunk::default()),
    };
    let (written, mut bytes) = (output.written(), Vec::new());
    let from = from.unwrap_or(written.saturating_sub(most)).min(written);
    let next = output.copy(from..from + most, &mut bytes)?;
    Ok(OutputChunk { bytes, from, next, written })
}
