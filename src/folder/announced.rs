//! How far this host has logged and alerted each instance's commits. It keeps a restart from
//! announcing one again, and shows when the database has gone back in time.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use super::{Folder, open_private};
use crate::model::InstanceId;

pub(super) const ANNOUNCED: &str = "announced";
/// Each instance has a line of its own, which is overwritten in place.
const LINE_BYTES: u8 = 21;

impl Folder {
    pub fn note_announced(&self, id: InstanceId, commit: u64) {
        // A node that has answered a command for the instance may hear of that late.
        if commit <= self.announced(id) {
            return;
        }
        let file = open_private(&self.path.join(ANNOUNCED));
        let _ = file
            .and_then(|file| file.write_all_at(format!("{commit:20}\n").as_bytes(), offset(id)));
    }

    pub fn announced(&self, id: InstanceId) -> u64 {
        let (mut line, file) = ([0; LINE_BYTES as usize], File::open(self.path.join(ANNOUNCED)));
        let _ = file.and_then(|file| file.read_exact_at(&mut line, offset(id)));
        number(&line).unwrap_or(0)
    }

    pub fn all_announced(&self) -> BTreeMap<InstanceId, u64> {
        let bytes = fs::read(self.path.join(ANNOUNCED)).unwrap_or_default();
        let entry = |(id, line): (i64, &[u8])| Some((id.try_into().ok()?, number(line)?));
        (0..).zip(bytes.chunks(LINE_BYTES.into())).filter_map(entry).collect()
    }
}

fn offset(id: InstanceId) -> u64 {
    u64::from(id.number()) * u64::from(LINE_BYTES)
}

fn number(line: &[u8]) -> Option<u64> {
    str::from_utf8(line).ok()?.trim().parse().ok()
}
