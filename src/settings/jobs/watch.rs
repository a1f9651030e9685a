//! `watch`, and the keys that go with it.

use std::path::{Path, PathBuf};

use super::family::FamilyMember;
use crate::schedule::WatchRule;
use crate::settings::table::{TableReader, TomlValue};
use crate::settings::values;

pub(super) const WATCH_KEYS: [&str; 4] = ["settle", "marker", "move_to", "move_failed_to"];

pub(super) fn read(
    table: &mut TableReader,
    folder: &Path,
    member: &FamilyMember,
) -> Option<WatchRule> {
    let text = |value: &TomlValue| as_path(member.fill(values::filled_text(value)?));
    let rule = table.get("watch", |value| WatchRule::new(text(value)?, folder));
    if !table.has("watch") {
        table.forbid(&WATCH_KEYS, "goes with `watch`, which this job lacks");
        return None;
    }
    let (settle, marker_suffix) =
        (table.get("settle", values::duration), table.get("marker", marker_suffix));
    let destination = |value: &TomlValue| {
        let path = PathBuf::from(text(value)?);
        let is_watched = rule.as_ref().is_some_and(|rule| rule.takes_in(&folder.join(&path)));
        Some(path)
            .filter(|_| !is_watched)
            .ok_or("the job watches that folder, and would run for each file again".into())
    };
    let (move_to, move_failed_to) =
        (table.get("move_to", destination), table.get("move_failed_to", destination));
    let rule = rule?;
    let rule = WatchRule {
        settle: settle.unwrap_or(rule.settle),
        marker_suffix,
        move_to,
        move_failed_to,
        ..rule
    };
    if rule.marker_suffix.as_ref().is_some_and(|suffix| rule.pattern.ends_with(suffix)) {
        table.error(
            "marker",
            "`watch` matches only the markers: it must match the files that they stand for",
        );
    }
    Some(rule)
}

/// Refuses what a shell would expand, since taken as it stands it would go wrong unnoticed.
fn as_path(text: String) -> Result<String, String> {
    if text.starts_with('~') {
        Err("`~` is not supported: write the folder in full".into())
    } else if text.replace("[{]", "").contains('{') {
        Err("only a key of `each` can stand in braces here; for several patterns, make a job for each".into())
    } else {
        Ok(text)
    }
}

fn marker_suffix(value: &TomlValue) -> Result<String, String> {
    let suffix = values::text(value)?.strip_prefix("{file}").map(str::to_owned);
    let suffix = suffix.filter(|suffix| !suffix.is_empty() && !suffix.contains(['/', '{']));
    suffix.ok_or("expected {file} and an ending, such as \"{file}.done\"".into())
}
