//! What has happened since an instance's last step, for the next to take in.

use std::collections::BTreeMap;

use crate::model::{Ending, RunId, Successes};

#[derive(Default)]
pub(super) struct StepInput {
    /// Each stays until the store has it.
    pub endings: BTreeMap<RunId, Ending>,
    pub parents: Vec<(String, Successes)>,
    /// Whether another instance may have changed something that only the store can tell.
    pub store_may_have_changed: bool,
}
