//! Which runs of its parents a step goes by, and whether it runs, waits or is skipped.
//!
//! The history is the only truth about other jobs. A step says in a [`Lookup`] what it needs to know,
//! gets [`Records`] from one snapshot, and judges by those. News of a change is only a hint to look
//! again, and judging twice does no harm. So a crash, a move or a restore needs no path of its own.

mod backfill;
mod coverage;
mod graph;
mod judge;
mod news;
mod pacing;
mod pairing;
mod preview;
mod records;
mod retention;
mod standing;
mod survey;

pub use backfill::{BackfillPlan, BackfillWindow};
pub use graph::{GraphJob, PipelineGraph};
pub use judge::{StepJudge, StepVerdict, is_wide};
pub use news::{first_cursor, tasks_after};
pub use pacing::EarlierWindows;
pub use pairing::{Pairing, Timelines};
pub use preview::preview_trigger;
pub use records::{
    JobRecords, Lookup, RecordSource, Records, RunRecord, WindowRange, now_or_never,
};
pub use retention::{NeededHistory, needed_history};
pub use survey::{StepProgress, latest_runs, latest_windows, survey};
