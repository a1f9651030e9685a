//! A job's keys that would do nothing, which is more likely a mistake than a wish.

use crate::model::{Job, JobCommand};
use crate::settings::table::TableReader;

use super::schedule::SCHEDULE_KEYS;

/// Those that an earlier release accepted are only warned of.
pub(super) fn report(table: &TableReader, job: &Job) {
    // A template may be given its schedule later.
    let has_none = !SCHEDULE_KEYS.iter().any(|key| table.has(key));
    let has_times = ["every", "at", "cron", "once"].iter().any(|key| table.has(key))
        || (has_none && table.has("template"));
    let refused = [
        (
            "when",
            !table.has("after"),
            "says how a step's parents must have ended, and this job has no `after`",
        ),
        ("spread", job.spread.is_some() && !has_times, "needs `every`, `at`, `cron` or `once`"),
        (
            "calendar",
            job.workdays.is_some() && !has_times && !table.has("cooldown"),
            "needs `every`, `cooldown`, `at`, `cron` or `once`",
        ),
        ("on_holiday", job.workdays.is_none() && !table.has("calendar"), "needs a `calendar`"),
    ];
    for (key, _, why) in
        refused.into_iter().filter(|(key, has_no_effect, _)| *has_no_effect && table.has(key))
    {
        table.error(key, format!("`{key}` {why}"));
    }

    let is_for_shell = matches!(job.command, JobCommand::Shell(_));
    table.warn_unless(has_times, "missed", "without `every`, `at`, `cron` or `once`");
    table.warn_unless(has_times, "overlap", "without `every`, `at`, `cron` or `once`");
    table.warn_unless(job.retries > 0, "retry_delay", "without `retries`");
    table.warn_unless(
        job.retries > 0 || job.retry_max_delay.is_none(),
        "retry_max_delay",
        "without `retries`",
    );
    table.warn_unless(
        is_for_shell || job.process.user.is_some(),
        "shell",
        "on a `command` that is a list",
    );
    let is_released_in_vain = job.limits.release_after_timeout && job.limits.timeout.is_none();
    table.warn_unless(!is_released_in_vain, "release_after_timeout", "without a `timeout`");

    let is_lancios = |name: &str| Job::VARIABLES.contains(&name) || name == "LANCIO_RESULT";
    for (name, _) in job.process.env.iter().filter(|(name, _)| is_lancios(name)) {
        let advice =
            if name == "LANCIO_LAST_SUCCESS" { "; `lancio watermark` sets it" } else { "" };
        let warning =
            format!("`env.{name}` has no effect, since lancio sets that variable{advice}");
        table.diagnostics.warn(table.place_within("env", name), warning);
    }
    let warn = |key: &str, warning: String| table.diagnostics.warn(table.place_of(key), warning);
    if job.process.requires.iter().any(|path| path.to_string_lossy().contains(['*', '?'])) {
        warn(
            "requires",
            "`requires` takes no pattern, so `*` and `?` are part of the name; `watch` takes one"
                .into(),
        );
    }
    if let JobCommand::Direct(words) = &job.command
        && let Some(word) = words.iter().find(|word| is_lone_variable(word))
    {
        let advice = if word.contains("LANCIO_FILE") { ", or write `{file}`" } else { "" };
        warn(
            "command",
            format!("a list has no shell to fill in `{word}`: make the command one string{advice}"),
        );
    }
    if let JobCommand::Shell(text) = &job.command
        && text.contains('\u{a0}')
    {
        warn("command", "the shell does not split words at a no-break space (U+00A0): put a plain space in its place".into());
    }
}

/// Whether it is one of lancio's variables as a shell would take it, and nothing else.
fn is_lone_variable(word: &str) -> bool {
    let name = word.strip_prefix('$').map(|rest| rest.trim_matches(['{', '}']));
    name.is_some_and(|name| Job::VARIABLES.contains(&name))
}
