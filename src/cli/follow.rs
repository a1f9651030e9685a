//! Prints a run's output as it comes.

use std::io::Write;
use std::time::{Duration, Instant};

use super::{CliError, Result};
use crate::keeper::StoredOutput;
use crate::model::Outcome;
use crate::report::has_daemon;
use crate::report::history::rows;
use crate::settings::Settings;
use crate::store::{HistoryFilter, RunRow, Store};

pub(super) const POLL: Duration = Duration::from_millis(50);
/// How long an instance may be without a daemon, as when it passes from one node to another.
const HANDOVER: Duration = Duration::from_secs(2);

/// Copies the output to `to` until the run has ended, and returns the run as it then is.
pub(super) async fn to_its_end(
    settings: &Settings,
    store: &Store,
    mut run: RunRow,
    to: &mut impl Write,
) -> Result<RunRow> {
    let (folder, mut position) = (settings.folder(), 0);
    let filter = HistoryFilter { run: Some(run.id), limit: 1, ..HistoryFilter::default() };
    let (is_here, mut without_daemon) =
        (folder.host_id().as_ref() == Some(&run.host), TimeWithoutDaemon::default());
    loop {
        if let Some(output) = StoredOutput::open(&folder, run.id)? {
            position = output.copy(position..u64::MAX, to)?;
            to.flush()?;
        }
        if !run.outcome.is_open() {
            return Ok(run);
        }
        // Once it has begun on this host, its journal tells of its end.
        let is_watched = (is_here && run.outcome == Outcome::Running)
            || has_daemon(&folder, store, Some(&run.host)).await?;
        if without_daemon.has_lasted(!is_watched) {
            return Err(CliError::Failed(format!(
                "no daemon runs instance {} on {}, so the end of run {} cannot be seen",
                run.instance, run.node, run.id
            )));
        }
        tokio::time::sleep(POLL).await;
        run = rows(settings, store, &filter)
            .await?
            .pop()
            .ok_or_else(|| CliError::Failed("the run is gone".into()))?;
    }
}

/// Since when there has been no daemon.
#[derive(Default)]
pub(super) struct TimeWithoutDaemon(Option<Instant>);

impl TimeWithoutDaemon {
    pub fn has_lasted(&mut self, is_absent: bool) -> bool {
        self.0 = is_absent.then(|| self.0.unwrap_or_else(Instant::now));
        self.0.is_some_and(|since| since.elapsed() > HANDOVER)
    }
}
