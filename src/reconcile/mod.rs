//! Brings the state folder and the store back into agreement, after either was removed, copied or
//! restored from a backup.

mod backup;
mod evidence;
mod folder;
mod host_id;
mod restore;

pub use backup::{follow_backup, unfinished_fresh_run, was_used_after_backup};
pub use evidence::gather_evidence;
pub use folder::{FolderRepair, RepairOutcome, prepare_folder};
pub use host_id::claim_host_id;
pub use restore::{copy_controls, latest_definitions, restore, sweep_journals};
