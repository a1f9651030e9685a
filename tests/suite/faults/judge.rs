//! Holds the promises, and lancio's history, against the jobs' testimony.

use std::collections::{BTreeMap, BTreeSet};

use super::workload::{DOOMED, LONG, Note, SLOW};
use crate::support::*;

pub struct Case {
    pub testimony: Vec<Note>,
    pub history: Vec<Value>,
    /// The runs whose result was destroyed, with their shim or their journal. Only these may be `lost`.
    pub bereaved: BTreeSet<u64>,
    /// False if clocks were stepped or a backup restored, when the history's times and skips no
    /// longer show which occurrences merged.
    pub shows_merges: bool,
}

impl Case {
    /// A line for each broken promise.
    pub fn breaches(&self) -> Vec<String> {
        let mut breaches = [self.overlaps(), self.repeats(), self.false_results()].concat();
        breaches.extend(self.unaccounted("tick", 5, false));
        for job in ["long", "queued", "mover"].into_iter().filter(|_| self.shows_merges) {
            breaches.extend(self.unaccounted(job, 2, true));
        }
        breaches
    }

    pub fn begun(&self) -> impl Iterator<Item = &Note> {
        self.testimony.iter().filter(|note| note.word == "began")
    }

    fn overlaps(&self) -> Vec<String> {
        let is_complaint = |note: &&Note| ["overlapped", "crowded"].contains(&&*note.word);
        self.testimony.iter().filter(is_complaint).map(|note| format!("{note:?}")).collect()
    }

    fn repeats(&self) -> Vec<String> {
        let (mut runs, mut occurrences) = (BTreeSet::new(), BTreeSet::new());
        // Each of `child`'s is a success of its parent, and two can bear the same time.
        let repeats = self.begun().filter(|note| {
            let is_new = occurrences.insert((&note.job, note.scheduled, note.attempt));
            !(runs.insert(note.run) && (is_new || note.job == "child"))
        });
        repeats.map(|note| format!("begun twice: {note:?}")).collect()
    }

    fn false_results(&self) -> Vec<String> {
        let mut last_words: BTreeMap<_, _> =
            self.testimony.iter().map(|note| (note.run, note)).collect();
        let mut breaches = Vec::new();
        for row in self.history.iter().filter(|row| row["outcome"] != "skipped") {
            let run = row["run"].as_u64().unwrap();
            let note = last_words.remove(&run);
            let is_true = match (note, text(&row["outcome"])) {
                (Some(note), _) if row["job"] != note.job => false,
                (_, "timed_out") => row["job"] == SLOW,
                // Another host's reload moved it between the commit of its start and its beginning.
                (None, "cancelled") if row["job"] == "mover" => {
                    row["reason"] == "it left the configuration before it began"
                }
                (_, "cancelled") => row["job"] == DOOMED,
                (Some(_), "lost") => self.bereaved.contains(&run),
                (Some(note), _) => note.word.parse().ok() == row["exit_code"].as_i64().or(Some(-1)),
                // Until it executes, a job's process has its shim's name, and is killed with it.
                (None, "failed") if row["signal"] == 9 => self.bereaved.contains(&run),
                // Its folder hung just after it was executed, so sh could not open the script.
                (None, "failed") if row["exit_code"] == 2 => row["job"] == LONG,
                (None, outcome) => outcome != "succeeded" && row["reason"].is_string(),
            };
            breaches.extend((!is_true).then(|| format!("{row} against {note:?}")));
        }
        breaches.extend(last_words.values().map(|note| format!("not in the history: {note:?}")));
        breaches
    }

    /// For a job that is due every so many seconds. One that merges covers those that came while it waited.
    fn unaccounted(&self, job: &str, every: u8, merges: bool) -> Option<String> {
        let mut covered = BTreeSet::new();
        // Each row is borne out by the testimony, or else gives its reason.
        for row in self.history.iter().filter(|row| row["job"] == job) {
            let first = time(&row["scheduled"]).timestamp();
            let last = match &row["start"] {
                Value::Null => first + (row["count"].as_i64().unwrap() - 1) * i64::from(every),
                start if merges => time(start).timestamp(),
                _ => first,
            };
            covered.extend(first..=last);
        }
        let all = *covered.first().unwrap()..*covered.last().unwrap();
        let gaps = all.step_by(every.into()).filter(|second| !covered.contains(second));
        let gaps: Vec<_> = gaps.filter_map(|second| Time::from_timestamp(second, 0)).collect();
        (!gaps.is_empty()).then(|| format!("{job} has no account of {gaps:?}"))
    }
}

#[test]
fn the_judge_finds_each_kind_of_breach() {
    let at = |tick: i64| Time::from_timestamp(5 * tick, 0).unwrap();
    let breaches = |notes: &[(&str, u64, i64)], rows: &[(u64, i64, &str, Option<i32>)]| {
        let note = |&(word, run, tick): &(&str, _, _)| Note {
            word: word.into(),
            run,
            job: "tick".into(),
            scheduled: at(tick),
            attempt: 1,
        };
        let row = |&(run, tick, outcome, code)| {
            json!({ "run": run, "job": "tick", "scheduled": at(tick), "start": at(tick),
                    "outcome": outcome, "exit_code": code })
        };
        let (testimony, history) =
            (notes.iter().map(note).collect(), rows.iter().map(row).collect());
        Case { testimony, history, bereaved: [9].into(), shows_merges: false }.breaches().concat()
    };
    let (ran, failed) = ([("began", 1, 1), ("2", 1, 1)], (1, 1, "failed", Some(2)));
    let and = |notes: &[_]| [&ran, notes].concat();

    assert_eq!(breaches(&and(&[("began", 9, 2)]), &[failed, (9, 2, "lost", None)]), "");
    assert_contains(&breaches(&and(&[("overlapped", 2, 2)]), &[failed]), "overlapped");
    assert_contains(&breaches(&and(&[("began", 2, 1)]), &[failed]), "begun twice");
    assert_contains(&breaches(&and(&[("began", 2, 2)]), &[failed]), "not in the history");
    assert_contains(&breaches(&ran, &[(1, 1, "lost", None)]), "against");
    assert_contains(&breaches(&ran, &[(1, 1, "succeeded", Some(0))]), "against");
    assert_contains(
        &breaches(&and(&[("began", 9, 3)]), &[failed, (9, 3, "lost", None)]),
        "no account",
    );
}
