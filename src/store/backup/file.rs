//! A backup's file: lines of JSON, and a stored format.
//!
//! ```text
//! {"lancio_backup":1,"schema":2,"company":"ACME",…}
//! {"table":"lancio_stored_runs","columns":["id","job",…]}
//! [812,7,…]
//! {"sha256":"…of all the lines above…"}
//! ```

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::model::RunId;
use crate::time::Time;

pub(super) const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct BackupHeader {
    pub(super) lancio_backup: u32,
    pub(super) schema: usize,
    pub company: String,
    pub taken: Time,
    pub rows: u64,
    /// The ids of the state folders that its runs were in.
    pub hosts: BTreeSet<String>,
    pub(super) counters: IdCounters,
}

/// The highest ids that had been given out, which pruning may have left no row of.
#[derive(Serialize, Deserialize)]
pub(super) struct IdCounters {
    pub run: i64,
    pub command: i64,
    pub item: i64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct TableHeading {
    pub table: String,
    pub columns: Vec<String>,
}

impl BackupHeader {
    pub fn highest_run(&self) -> RunId {
        RunId(self.counters.run)
    }
}

#[derive(Default)]
pub(super) struct Checksum(Sha256);

impl Checksum {
    pub fn add_line(&mut self, line: &[u8]) {
        self.0.update(line);
        self.0.update("\n");
    }

    pub fn last_line(self) -> String {
        serde_json::json!({ "sha256": BASE64_STANDARD.encode(self.0.finalize()) }).to_string()
    }
}
