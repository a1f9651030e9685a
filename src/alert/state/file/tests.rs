use std::os::unix::fs::MetadataExt;

use super::*;
use crate::alert::state::upsert;
use crate::alert::{AlertContent, DeliveryResult};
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
    let (mut written, mut last) = (0, [(0, 0); 2]);
    for step in 0..600 {
        match step {
            ..300 => fail(&mut state, step),
            _ => drop(state.conditions.pop_first()),
        }
        file.save(&state).unwrap();
        for (name, last) in [SNAPSHOT, CHANGES].into_iter().zip(&mut last) {
            let Ok(now) = spool.path(name).metadata() else { continue };
            written += now.len() - if now.ino() == last.0 { last.1 } else { 0 };
            *last = (now.ino(), now.len());
        }
        if step % 50 == 49 {
            assert_is_stored(&state, &spool);
        }
    }
    assert!(written < 600 * 1_000, "{written} bytes");
}

/// The last of them are stored as changes.
fn fifty_failures() -> (tempfile::TempDir, AlertSpool, AlertStateFile, AlertState) {
    let folder = tempfile::tempdir().unwrap();
    let spool = AlertSpool(folder.path().into());
    let (mut file, mut state) = AlertStateFile::open(spool.clone());
    for job in 0..50 {
        fail(&mut state, job);
        file.save(&state).unwrap();
    }
    (folder, spool, file, state)
}

#[test]
fn the_snapshot_is_always_one_object_and_has_everything_after_a_handover() {
    let (_folder, spool, mut file, _) = fifty_failures();
    let snapshot = || fs::read(spool.path(SNAPSHOT)).unwrap();
    let posted = || serde_json::from_slice::<AlertState>(&snapshot()).unwrap().outbox.posted;
    assert!((1..50).contains(&posted()));
    file.compact().unwrap();
    assert_eq!(posted(), 50);
}

#[test]
fn changes_to_another_snapshot_are_ignored() {
    let (_folder, spool, ..) = fifty_failures();
    spool.write(SNAPSHOT, b"{}").unwrap();
    assert_is_stored(&AlertState::default(), &spool);
}

#[test]
fn the_order_after_a_refusal_is_stored() {
    let (_folder, spool, mut file, mut state) = fifty_failures();
    let destination = serde_json::from_str("\"chat\"").unwrap();
    state.outbox.settle(&DeliveryResult {
        destination,
        number: 1,
        outcome: crate::alert::DeliveryOutcome::Failed(std::time::Duration::ZERO),
    });
    fail(&mut state, 50);
    file.save(&state).unwrap();
    assert!(AlertStateFile::open(spool).1.outbox.has_order_of(&state.outbox));
}

#[test]
fn a_torn_end_costs_only_its_own_changes() {
    let (_folder, spool, file, _) = fifty_failures();
    let torn = File::options().write(true).open(spool.path(CHANGES)).unwrap();
    torn.set_len(file.length - 5).unwrap();

    let (mut file, mut state) = AlertStateFile::open(spool.clone());
    assert_eq!(state.conditions.len(), 49);
    fail(&mut state, 50);
    file.save(&state).unwrap();
    assert_is_stored(&state, &spool);
}
