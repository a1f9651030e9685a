//! The jobs' own records, which judge lancio without relying on its history.

use std::collections::{HashMap, HashSet};

use super::Site;

/// `./work SECONDS [EXIT]` notes its beginning and end in `diary`, and prints before and after.
/// Its exit status is the run's id modulo 3 unless given.
const WORK: &str = r#"#!/bin/sh
echo "begin $LANCIO_JOB $LANCIO_INSTANCE $LANCIO_RUN $LANCIO_SCHEDULED#$LANCIO_ATTEMPT" >> diary
echo "first words of $LANCIO_RUN"
sleep "$1"
echo "last words of $LANCIO_RUN" >&2
echo "end $LANCIO_JOB $LANCIO_INSTANCE $LANCIO_RUN -" >> diary
exit "${2:-$((LANCIO_RUN % 3))}"
"#;

#[derive(Clone, Debug)]
pub struct Entry {
    pub job: String,
    pub instance: u8,
    pub run: u64,
    /// The time and the attempt.
    pub occurrence: String,
}

impl Site {
    #[must_use]
    pub fn with_diary(self) -> Self {
        self.script("work", WORK);
        self
    }

    /// The runs that have begun, in order.
    pub fn begun(&self) -> Vec<Entry> {
        self.diary().into_iter().filter_map(|(begins, entry)| begins.then_some(entry)).collect()
    }

    /// Asserts that every run that began also ended, that none began twice or overlapped one of
    /// its job, and that no instance went past its slots.
    #[track_caller]
    pub fn judge_diary(&self, slots: impl Fn(u8) -> usize) {
        let (mut running, mut occurrences, mut runs) =
            (HashMap::new(), HashSet::new(), HashSet::new());
        for (begins, Entry { job, instance, run, occurrence }) in self.diary() {
            if !begins {
                assert_eq!(running.remove(&job), Some((instance, run)));
                continue;
            }
            assert!(runs.insert(run), "run {run} began twice");
            assert!(
                occurrences.insert((job.clone(), occurrence.clone())),
                "{job} ran twice for {occurrence}"
            );
            assert_eq!(
                running.insert(job.clone(), (instance, run)),
                None,
                "run {run} of {job} overlaps"
            );
            let busy = running.values().filter(|(other, _)| *other == instance).count();
            assert!(
                busy <= slots(instance),
                "run {run} makes {busy} at once on instance {instance}"
            );
        }
        assert!(running.is_empty(), "these never ended: {running:?}");
    }

    fn diary(&self) -> Vec<(bool, Entry)> {
        let entry = |line: String| {
            let [word, job, instance, run, occurrence] = line.split(' ').collect::<Vec<_>>()[..]
            else {
                panic!("{line}")
            };
            let (instance, run) = (instance.parse().unwrap(), run.parse().unwrap());
            (
                word == "begin",
                Entry { job: job.into(), instance, run, occurrence: occurrence.into() },
            )
        };
        self.lines("diary").into_iter().map(entry).collect()
    }
}
