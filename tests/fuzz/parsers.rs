//! Gives bytes to each parser as lancio would, and uses what comes out.

use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::ValueEnum;
use sha2::{Digest, Sha256};

use crate::folder::Folder;
use crate::import::crontab::{self, CronDialect, CrontabOwner};
use crate::import::{ImportFile, ImportOptions};
use crate::keeper::{Journal, RunResult, ledger};
use crate::model::{CommandText, Database, Rate, RunId, WatermarkChange, WindowTime};
use crate::report::check::check;
use crate::schedule::{CalendarRule, CalendarSchedule, DateRule, Schedule, StandbyOverride};
use crate::secrets::SecretMasker;
use crate::settings::{self, ConfigErrors, LoadedSettings, SettingsOverrides, zone_named};
use crate::store::{BackupReader, Store};
use crate::time::{Duration, PastTime, Time, Zone, exact_duration, parse_duration};
use crate::{runtime, variables};

/// Shortly before the clocks change in [`rome`].
fn now() -> Time {
    "2027-03-27T22:00:00Z".parse().unwrap()
}

fn rome() -> Zone {
    zone_named("Europe/Rome").unwrap()
}

fn saved(folder: &Path, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.join("input");
    fs::write(&path, bytes).unwrap();
    path
}

fn load(folder: &Path, bytes: &[u8]) -> Result<LoadedSettings, ConfigErrors> {
    settings::load(&saved(folder, bytes), &SettingsOverrides::default(), None)
}

pub fn configuration(bytes: &[u8], folder: &Path) -> bool {
    // Its patterns would have all of this machine's files read.
    if memchr::memmem::find(bytes, b"include").is_some() {
        return false;
    }
    load(folder, bytes)
        .map(|loaded| serde_json::to_string(&check(&loaded, now())).unwrap())
        .map_err(|errors| assert!(!errors.to_string().is_empty()))
        .is_ok()
}

pub fn values(bytes: &[u8], _: &Path) -> bool {
    let (text, zone) = (&*String::from_utf8_lossy(bytes), &rome());
    let command = |name| CommandText::new(name, Some("1".into()), Some(text.into())).parse();
    let commands = ["trigger", "backfill", "pause", "set-interval", "heartbeat", "put-job"];
    let taken = [
        parse_duration(text)
            .map(|it| assert_eq!(parse_duration(&exact_duration(it)), Ok(it)))
            .is_ok(),
        text.parse::<PastTime>().map(|it| zone.rfc3339(it.start(zone, now()))).is_ok(),
        text.parse::<WindowTime>().map(|it| zone.rfc3339(it.end(zone))).is_ok(),
        text.parse::<WatermarkChange>().is_ok(),
        text.parse::<Rate>().is_ok(),
        text.parse::<DateRule>().is_ok(),
        text.parse::<StandbyOverride>().is_ok(),
        commands.map(command).iter().any(Result::is_ok),
    ];
    taken.contains(&true)
}

/// As an `at` entry, or else as a cron line.
pub fn schedule(bytes: &[u8], _: &Path) -> bool {
    let text = &*String::from_utf8_lossy(bytes);
    let Ok(rule) = CalendarRule::at(text).or_else(|_| CalendarRule::cron(text)) else {
        return false;
    };
    let lines = vec![rule.into()];
    let schedule = Schedule::At(CalendarSchedule { lines, zone: rome(), workdays: None });
    assert!(!schedule.words(&rome()).is_empty());
    if let Some(next) = schedule.next(now(), now()) {
        assert!(next > now());
        assert_eq!(schedule.latest(now(), next), Some(next));
    }
    true
}

/// Whatever is imported must load.
pub fn crontab(bytes: &[u8], folder: &Path) -> bool {
    let Ok(file) = ImportFile::read(&saved(folder, bytes), encoding_rs::UTF_8) else {
        return false;
    };
    let options = ImportOptions { zone: Some(rome()), instance: None };
    let mut is_taken = false;
    for owner in [CrontabOwner::System, CrontabOwner::Daemon] {
        for dialect in CronDialect::value_variants() {
            if let Ok(imported) = crontab::import(&file, &owner, *dialect, &options) {
                let errors = load(folder, imported.config.as_bytes()).err();
                assert!(errors.is_none(), "{}\n{}", imported.config, errors.unwrap());
                is_taken = true;
            }
        }
    }
    is_taken
}

pub fn env_file(bytes: &[u8], folder: &Path) -> bool {
    let read = variables::read_env_file(&saved(folder, bytes), |name| Some(name.repeat(2)));
    for (name, value) in read.iter().flatten() {
        assert!(!name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0'));
    }
    read.is_ok()
}

pub fn result(bytes: &[u8], folder: &Path) -> bool {
    const SECRET: &str = "secret-word";
    let result = RunResult::take(&saved(folder, bytes));
    let (outputs, note) = result.outputs(SecretMasker::new(&[SECRET.into()]).as_ref(), true);
    assert!(result.records().is_none_or(|count| count >= 0));
    assert!(outputs.values().all(|value| !value.contains(SECRET) && !value.contains(['\n', '\0'])));
    note.is_none()
}

/// As a journal, and as a file of the ledger.
pub fn journal(bytes: &[u8], path: &Path) -> bool {
    let (folder, run) = (Folder::at(path.into()), RunId(1));
    for file in [folder.journal(run), folder.ledger(run)] {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, bytes).unwrap();
    }
    for part in ledger::parts(&folder) {
        assert!(part.runs(&folder).is_sorted_by(|a, b| a.run.id < b.run.id));
    }
    let Some(record) = Journal::read(&folder, run).unwrap() else { return false };
    let _ = (record.kill_at(), record.must_stop(Duration::days(1)), record.why_unfollowed());
    true
}

/// With a right checksum in place of its last line, since nothing else gets far.
pub fn backup(bytes: &[u8], folder: &Path) -> bool {
    let mut lines: Vec<_> = bytes.trim_ascii().split_inclusive(|byte| *byte == b'\n').collect();
    lines.pop();
    let body = lines.concat();
    let last = serde_json::json!({ "sha256": BASE64_STANDARD.encode(Sha256::digest(&body)) });
    let path = saved(folder, [body, last.to_string().into()].concat());
    let Ok(mut file) = BackupReader::open(&path) else { return false };
    let empty = tempfile::tempdir_in(folder).unwrap();
    let database = Database::Sqlite(empty.path().join("lancio.db"));
    runtime::block_on(Store::load_backup(database, &mut file, false, |_, _| {})).is_ok()
}
