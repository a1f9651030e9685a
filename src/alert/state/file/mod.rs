//! The state in the state folder, written in proportion to what changes. A stored format.
//!
//! One file has the whole state as a JSON object, which the first release reads too. Another has
//! that snapshot's id, and then a line for each list of later changes.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use super::{AlertState, AlertedRunEnd, OpenAlert};
use crate::alert::PendingAlert;
use crate::alert::spool::{AlertSpool, warn_if_damaged};
use crate::folder;
use crate::settings::DestinationId;

const SNAPSHOT: &str = "ledger";
const CHANGES: &str = "ledger-changes";
/// A state with no more records than this is always written whole.
const FEW_RECORDS: usize = 16;

/// None stands for a removal.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum AlertStateChange {
    Condition(String, Option<OpenAlert>),
    Event(String, Option<OpenAlert>),
    Alert(DestinationId, u64, Option<PendingAlert>),
    Posted(u64),
    LastEnd(String, Option<AlertedRunEnd>),
}

pub(in crate::alert) struct AlertStateFile {
    spool: AlertSpool,
    /// As the files have it.
    saved: AlertState,
    /// In the files, with those that later ones have replaced.
    records: usize,
    /// Of the changes. A file of any other length has a torn end, or is not the one that was written.
    length: u64,
}

impl AlertStateFile {
    /// What is damaged counts as absent: an alert too many is better than none ever again.
    pub fn open(spool: AlertSpool) -> (Self, AlertState) {
        let mut file = Self { spool, saved: AlertState::default(), records: 0, length: 0 };
        match file.read_snapshot() {
            Ok(()) => file.read_changes().unwrap_or_else(|error| file.warn(CHANGES, &error)),
            Err(error) => file.warn(SNAPSHOT, &error),
        }
        let state = file.saved.clone();
        (file, state)
    }

    pub fn save(&mut self, state: &AlertState) -> io::Result<()> {
        let changes = state.changes_since(&self.saved);
        if changes.is_empty() {
            return Ok(());
        }
        let records = state.records();
        let is_mostly_current = self.records + changes.len() <= 2 * records;
        // Changes do not tell of the order.
        let may_append = records > FEW_RECORDS
            && is_mostly_current
            && state.outbox.has_order_of(&self.saved.outbox);
        if may_append && self.append(&changes).is_ok() {
            self.replay(changes);
            return Ok(());
        }
        self.write_snapshot(state.clone())
    }

    /// Leaves all in the snapshot, since the next node on duty may be of the first release.
    pub fn compact(&mut self) -> io::Result<()> {
        let has_changes = self.length > self.saved.snapshot_id.len() as u64;
        if has_changes && self.open_changes().is_ok() {
            self.write_snapshot(self.saved.clone())?;
        }
        Ok(())
    }

    fn write_snapshot(&mut self, mut state: AlertState) -> io::Result<()> {
        state.snapshot_id = folder::random_id()?;
        self.spool.write(SNAPSHOT, &serde_json::to_vec(&state)?)?;
        (self.records, self.length, self.saved) = (state.records(), 0, state);
        let id = self.saved.snapshot_id.as_bytes();
        if self.records <= FEW_RECORDS {
            let _ = fs::remove_file(self.spool.path(CHANGES));
        } else if self.spool.write(CHANGES, id).is_ok() {
            self.length = id.len() as u64;
        }
        Ok(())
    }

    fn read_snapshot(&mut self) -> io::Result<()> {
        self.saved = serde_json::from_slice(&fs::read(self.spool.path(SNAPSHOT))?)?;
        self.records = self.saved.records();
        Ok(())
    }

    fn read_changes(&mut self) -> io::Result<()> {
        let content = fs::read(self.spool.path(CHANGES))?;
        let mut lines = content.split(|byte| *byte == b'\n');
        if lines.next() == Some(self.saved.snapshot_id.as_bytes()) {
            for line in lines.filter(|line| !line.is_empty()) {
                self.replay(serde_json::from_slice(line)?);
            }
            self.length = content.len() as u64;
        }
        Ok(())
    }

    fn warn(&self, name: &str, error: &io::Error) {
        warn_if_damaged(&self.spool.path(name), error);
    }

    fn open_changes(&self) -> io::Result<File> {
        let file = File::options().append(true).open(self.spool.path(CHANGES))?;
        if self.length == 0 || file.metadata()?.len() != self.length {
            return Err(io::Error::other("the file is not as it was left"));
        }
        Ok(file)
    }

    fn append(&mut self, changes: &[AlertStateChange]) -> io::Result<()> {
        let mut file = self.open_changes()?;
        let line = format!("\n{}", serde_json::to_string(changes)?);
        file.write_all(line.as_bytes())?;
        self.length += line.len() as u64;
        Ok(())
    }

    fn replay(&mut self, changes: Vec<AlertStateChange>) {
        self.records += changes.len();
        for change in changes {
            self.saved.replay(change);
        }
    }
}

impl AlertState {
    fn records(&self) -> usize {
        self.conditions.len()
            + self.events.len()
            + self.last_ends.len()
            + self.outbox.waiting().len()
    }

    fn changes_since(&self, old: &Self) -> Vec<AlertStateChange> {
        use AlertStateChange::{Alert, Condition, Event, LastEnd, Posted};

        let (old_alerts, alerts) = (old.outbox.waiting(), self.outbox.waiting());
        let alerts = differences(&old_alerts, &alerts)
            .map(|((to, number), alert)| Alert(to.clone(), number, alert.cloned()));
        let conditions = differences(&old.conditions, &self.conditions);
        let events = differences(&old.events, &self.events);
        (conditions.map(|(topic, open)| Condition(topic, open)))
            .chain(events.map(|(topic, open)| Event(topic, open)))
            .chain(differences(&old.last_ends, &self.last_ends).map(|(job, end)| LastEnd(job, end)))
            .chain(alerts)
            .chain((old.outbox.posted != self.outbox.posted).then_some(Posted(self.outbox.posted)))
            .collect()
    }

    fn replay(&mut self, change: AlertStateChange) {
        match change {
            AlertStateChange::Condition(topic, open) => set(&mut self.conditions, topic, open),
            AlertStateChange::Event(topic, open) => set(&mut self.events, topic, open),
            AlertStateChange::Alert(to, number, alert) => self.outbox.set(to, number, alert),
            AlertStateChange::LastEnd(job, end) => set(&mut self.last_ends, job, end),
            AlertStateChange::Posted(posted) => self.outbox.posted = posted,
        }
    }
}

fn set<V>(map: &mut BTreeMap<String, V>, key: String, value: Option<V>) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}

/// Each key whose value differs, with its new value.
fn differences<K: Ord + Clone, V: PartialEq + Clone>(
    old: &BTreeMap<K, V>,
    new: &BTreeMap<K, V>,
) -> impl Iterator<Item = (K, Option<V>)> {
    let removed = old.keys().filter(|key| !new.contains_key(key)).map(|key| (key.clone(), None));
    let set = new.iter().filter(|(key, value)| old.get(key) != Some(value));
    removed.chain(set.map(|(key, value)| (key.clone(), Some(value.clone()))))
}
