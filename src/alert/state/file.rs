//! The state in the state folder, written in proportion to what changes. A stored format.
//!
//! The file begins with the whole state as one JSON object. Each further line is a list of changes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use super::{AlertState, OpenAlert, SeenEnd};
use crate::alert::PendingAlert;
use crate::alert::spool::{AlertSpool, warn_if_damaged};
use crate::settings::DestinationId;

const NAME: &str = "ledger";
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
    LastEnd(String, Option<SeenEnd>),
}

pub(in crate::alert) struct AlertStateFile {
    spool: AlertSpool,
    /// As the file has it.
    saved: AlertState,
    /// In the file, with those that later ones have replaced.
    records: usize,
    /// A file of any other length has a torn end, or is not the one that was written.
    length: u64,
}

impl AlertStateFile {
    /// What is damaged counts as absent: an alert too many is better than none ever again.
    pub fn open(spool: AlertSpool) -> (Self, AlertState) {
        let mut file = Self { spool, saved: AlertState::default(), records: 0, length: 0 };
        if let Err(error) = file.read() {
            warn_if_damaged(&file.spool.path(NAME), &error);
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
        if records > FEW_RECORDS && is_mostly_current && self.append(&changes).is_ok() {
            self.replay(changes);
        } else {
            let json = serde_json::to_vec(state)?;
            self.spool.write(NAME, &json)?;
            (self.saved, self.records, self.length) = (state.clone(), records, json.len() as u64);
        }
        Ok(())
    }

    fn read(&mut self) -> io::Result<()> {
        let content = fs::read(self.spool.path(NAME))?;
        let mut lines = content.split(|byte| *byte == b'\n');
        self.saved = serde_json::from_slice(lines.next().unwrap_or_default())?;
        self.records = self.saved.records();
        for line in lines.filter(|line| !line.is_empty()) {
            self.replay(serde_json::from_slice(line)?);
        }
        self.length = content.len() as u64;
        Ok(())
    }

    fn append(&mut self, changes: &[AlertStateChange]) -> io::Result<()> {
        let mut file = File::options().append(true).open(self.spool.path(NAME))?;
        if self.length == 0 || file.metadata()?.len() != self.length {
            return Err(io::Error::other("the file is not as it was left"));
        }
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

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;
    use crate::alert::AlertContent;
    use crate::alert::state::upsert;
    use crate::settings::AlertKind;
    use crate::time::Time;

    fn fail(state: &mut AlertState, job: usize) {
        let (job, now) = (job.to_string(), Time::UNIX_EPOCH);
        let content = AlertContent::of_job(AlertKind::Failed, &job, "failed", now, "why");
        upsert(&mut state.conditions, job, &content);
        state.outbox.post(&serde_json::from_str("\"chat\"").unwrap(), content, false, now);
    }

    fn assert_is_stored(state: &AlertState, spool: &AlertSpool) {
        assert_eq!(AlertStateFile::open(spool.clone()).1.changes_since(state).len(), 0);
    }

    #[test]
    fn what_is_written_is_in_proportion_to_what_changes() {
        let folder = tempfile::tempdir().unwrap();
        let spool = AlertSpool(folder.path().into());
        let (mut file, mut state) = AlertStateFile::open(spool.clone());
        let (mut written, mut last) = (0, (0, 0));
        for step in 0..600 {
            match step {
                ..300 => fail(&mut state, step),
                _ => drop(state.conditions.pop_first()),
            }
            file.save(&state).unwrap();
            let now = spool.path(NAME).metadata().unwrap();
            written += now.len() - if now.ino() == last.0 { last.1 } else { 0 };
            last = (now.ino(), now.len());
            if step % 50 == 49 {
                assert_is_stored(&state, &spool);
            }
        }
        assert!(written < 600 * 1_000, "{written} bytes");
    }

    #[test]
    fn a_torn_end_costs_only_its_own_changes() {
        let folder = tempfile::tempdir().unwrap();
        let spool = AlertSpool(folder.path().into());
        let (mut file, mut state) = AlertStateFile::open(spool.clone());
        for job in 0..50 {
            fail(&mut state, job);
            file.save(&state).unwrap();
        }
        let torn = File::options().write(true).open(spool.path(NAME)).unwrap();
        torn.set_len(file.length - 5).unwrap();

        let (mut file, mut state) = AlertStateFile::open(spool.clone());
        assert_eq!(state.conditions.len(), 49);
        fail(&mut state, 50);
        file.save(&state).unwrap();
        assert_is_stored(&state, &spool);
    }
}
