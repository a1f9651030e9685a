//! How far this host has logged and alerted each instance's commits. It keeps a restart from
//! announcing one again, and shows when the database has gone back in time.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::FileExt;

use super::{Folder, open_private};
use crate::model::InstanceId;

/// Each instance has a line of its own, which is overwritten in place.
const LINE_BYTES: u8 = 21;

impl Folder {
    pub fn note_announced(&self, id: InstanceId, commit: u64) {
        let (line, offset) =
            (format!("{commit:20}\n"), u64::from(id.number()) * u64::from(LINE_BYTES));
        let file = open_private(&self.path.join("announced"));
        let _ = file.and_then(|file| file.write_all_at(line.as_bytes(), offset));
    }

    pub fn announced(&self, id: InstanceId) -> u64 {
        self.all_announced().get(&id).copied().unwrap_or(0)
    }

    pub fn all_announced(&self) -> BTreeMap<InstanceId, u64> {
        let bytes = fs::read(self.path.join("announced")).unwrap_or_default();
        let entry = |(id, line): (i64, &[u8])| {
            Some((id.try_into().ok()?, str::from_utf8(line).ok()?.trim().parse().ok()?))
        };
        (0..).zip(bytes.chunks(LINE_BYTES.into())).filter_map(entry).collect()
    }
}
