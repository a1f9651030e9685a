//! An alert as its recipient reads it. Whatever a job's name, description or output holds, it is
//! plain, printable text from here on.

use std::fmt::Write;
use std::path::Path;

use serde::Serialize;

use super::PendingAlert;
use crate::folder::Folder;
use crate::keeper::StoredOutput;
use crate::log::{printable, printable_lines};
use crate::model::RunId;
use crate::settings::{AlertKind, Settings};
use crate::time::{Duration, rounded_duration, whole_second};

/// How much of the output's end is shown: enough for a stack trace, and little enough for a chat.
pub(super) const SHORT_OUTPUT_BYTES: usize = 2_000;
/// In an alert that is about the output itself.
const LONG_OUTPUT_BYTES: usize = 64 << 10;
const LONGEST_LINE_BYTES: usize = 500;

#[derive(Serialize)]
pub(super) struct AlertMessage {
    pub id: String,
    #[serde(rename = "alert")]
    pub kind: AlertKind,
    reminder: bool,
    pub subject: String,
    summary: String,
    pub job: Option<String>,
    description: Option<String>,
    host: String,
    company: String,
    since: String,
    time: String,
    pub run: Option<RunId>,
    failures: u64,
    /// How many alerts it stands for.
    pub count: usize,
    examples: Vec<String>,
    output: Option<String>,
    next: String,
    /// From `since` to `time`.
    #[serde(skip)]
    lasted: Duration,
}

impl AlertMessage {
    pub fn of(alert: &PendingAlert, settings: &Settings, host: &str) -> Self {
        let notice = &alert.notice;
        let job = settings.jobs.iter().find(|job| Some(&job.name) == notice.job.as_ref());
        let (summary, host) = (one_line(&notice.summary), one_line(host));
        let reminder = if alert.is_reminder { "reminder: " } else { "" };
        let is_about_output = notice.kind == AlertKind::Output;
        let most = if is_about_output { LONG_OUTPUT_BYTES } else { SHORT_OUTPUT_BYTES };
        let time = |time| settings.zone.rfc3339(whole_second(time));
        let examples = alert.digest.iter().flat_map(|digest| &digest.examples);
        Self {
            id: alert.id(),
            kind: notice.kind,
            reminder: alert.is_reminder,
            subject: format!("[lancio {host}] {reminder}{summary}"),
            summary,
            job: notice.job.as_deref().map(one_line),
            description: job.and_then(|job| job.description.as_deref()).map(one_line),
            host,
            company: one_line(&settings.company),
            since: time(notice.since),
            time: time(alert.raised),
            run: notice.run,
            failures: notice.failures,
            count: alert.count(),
            examples: examples.map(|example| one_line(example)).collect(),
            output: notice.run.and_then(|run| output_end(&settings.folder(), run, most)),
            next: printable(&command_line(&settings.file, &notice.next)).into(),
            lasted: whole_second(alert.raised) - whole_second(notice.since),
        }
    }

    /// For a mail's body.
    pub fn full_text(&self) -> String {
        self.text(LONG_OUTPUT_BYTES * 2, self.examples.len())
    }

    pub fn short_text(&self) -> String {
        self.text(SHORT_OUTPUT_BYTES, self.examples.len())
    }

    /// What `wrap` makes of as much of the text as keeps that within `most_bytes`.
    /// The output is cut first, then the examples, and then the end of the rest.
    pub fn fitted(&self, most_bytes: usize, wrap: impl Fn(&str) -> String) -> String {
        let shrinking = |from: usize| {
            std::iter::successors(Some(from), |size| Some(size * 7 / 8).filter(|_| *size > 0))
        };
        let (examples, barest) = (self.examples.len(), self.text(0, 0));
        let mut texts = (shrinking(SHORT_OUTPUT_BYTES).map(|output| self.text(output, examples)))
            .chain(shrinking(examples).map(|examples| self.text(0, examples)))
            .chain(
                shrinking(barest.len())
                    .map(|size| format!("{}…\n", &barest[..barest.floor_char_boundary(size)])),
            );
        texts
            .find_map(|text| Some(wrap(&text)).filter(|it| it.len() <= most_bytes))
            .unwrap_or_default()
    }

    fn text(&self, output_bytes: usize, examples: usize) -> String {
        let output = self
            .output
            .as_deref()
            .filter(|_| output_bytes > 0)
            .map(|all| end_of(all, output_bytes));
        let since = if self.lasted < Duration::minutes(1) {
            self.since.clone()
        } else {
            format!("{} ({})", self.since, rounded_duration(self.lasted))
        };
        let facts = [
            ("Job:", self.job.clone()),
            ("About:", self.description.clone()),
            ("Host:", Some(self.host.clone())),
            ("Company:", Some(self.company.clone()).filter(|company| company != "default")),
            (if self.kind == AlertKind::Recovered { "Began:" } else { "Since:" }, Some(since)),
            ("Ended:", (self.kind == AlertKind::Recovered).then(|| self.time.clone())),
            ("Failures:", (self.failures > 1).then(|| self.failures.to_string())),
            ("Next:", Some(self.next.clone())),
        ];
        let reminder = if self.reminder { "Reminder: " } else { "" };
        let mut text = format!("{reminder}{}\n\n", self.summary);
        if examples > 0 {
            let _ = writeln!(text, "{}", self.examples[..examples].join("\n"));
            if let more @ 1.. = self.count.saturating_sub(examples) {
                let _ = writeln!(text, "and {more} more; the command under Next lists them");
            }
            text.push('\n');
        }
        for (label, fact) in facts.into_iter().filter_map(|(label, fact)| Some((label, fact?))) {
            let _ = writeln!(text, "{label:10}{fact}");
        }
        if let Some((run, output)) = self.run.zip(output) {
            let _ = writeln!(text, "\nOutput of run {run}:\n{output}");
        }
        text
    }
}

/// The end of a run's output, with its line breaks and tabs but no other control character.
pub(super) fn output_end(folder: &Folder, run: RunId, most: usize) -> Option<String> {
    // More is read than is shown, so that `end_of` sees that there was more.
    let raw = StoredOutput::open(folder, run).ok()??.tail(2 * most as u64).ok()?;
    let text = printable_lines(&raw);
    (!text.is_empty()).then(|| end_of(&text, most))
}

fn end_of(text: &str, most: usize) -> String {
    match text.ceil_char_boundary(text.len().saturating_sub(most)) {
        0 => text.into(),
        start => format!("…{}", &text[start..]),
    }
}

fn one_line(text: &str) -> String {
    let line = printable(text);
    let (kept, rest) = line.split_at(line.floor_char_boundary(LONGEST_LINE_BYTES));
    if rest.is_empty() { kept.into() } else { format!("{kept}…") }
}

/// One that works from any folder.
fn command_line(file: &Path, arguments: &str) -> String {
    if file == Path::new("/etc/lancio/lancio.toml") {
        return format!("lancio {arguments}");
    }
    let file = file.to_string_lossy();
    format!("lancio -c {} {arguments}", shlex::try_quote(&file).unwrap_or_default())
}
