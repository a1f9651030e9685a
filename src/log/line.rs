//! One event as one line, whatever text the users' names and output hold.

use std::borrow::Cow;
use std::fmt::{self, Write};

use chrono::{DateTime, FixedOffset, SecondsFormat};
use serde::Serializer;
use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::{Event, Level};

use crate::model::InstanceId;
use crate::settings::LogFormat;

/// Those of a span or an event, in the order in which they are written.
#[derive(Default)]
pub(super) struct LogFields {
    message: String,
    values: Vec<(&'static str, Value)>,
}

pub(super) struct LogLine {
    pub level: Level,
    fields: LogFields,
}

impl LogFields {
    fn get(&self, wanted: &str) -> Option<&Value> {
        self.values.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value)
    }

    /// Adds the span's fields that it lacks, at the front but after `event`.
    fn inherit(&mut self, span: &Self) {
        let start = usize::from(self.values.first().is_some_and(|(name, _)| *name == "event"));
        for (name, value) in span.values.iter().rev() {
            if self.get(name).is_none() {
                self.values.insert(start, (name, value.clone()));
            }
        }
    }

    fn add(&mut self, field: &Field, value: impl Into<Value>) {
        self.values.push((field.name(), value.into()));
    }
}

impl LogLine {
    pub fn of(event: &Event, span: Option<&LogFields>) -> Self {
        let mut fields = LogFields::default();
        event.record(&mut fields);
        if let Some(span) = span {
            fields.inherit(span);
        }
        Self { level: *event.metadata().level(), fields }
    }

    pub fn instance(&self) -> Option<InstanceId> {
        self.fields.get("instance")?.as_i64()?.try_into().ok()
    }

    pub fn render(
        self,
        format: LogFormat,
        time: DateTime<FixedOffset>,
        has_colour: bool,
    ) -> String {
        let time = time.to_rfc3339_opts(SecondsFormat::Millis, false);
        match format {
            LogFormat::Text => self.text(&time, has_colour) + "\n",
            LogFormat::Json => self.json(time) + "\n",
        }
    }

    fn text(&self, time: &str, has_colour: bool) -> String {
        let instance = self.instance().map(|id| format!("I{id:->2}: ")).unwrap_or_default();
        let level = format!("{:5}", self.level);
        let level = if has_colour { super::coloured(&level) } else { level };
        let mut text = format!("{time} {level} {instance}{} ", printable(&self.fields.message));
        for (name, value) in &self.fields.values {
            let is_bare = |c: char| c.is_alphanumeric() || "._-:/+@".contains(c);
            let _ = match value {
                Value::String(word) if !word.is_empty() && word.chars().all(is_bare) => {
                    write!(text, " {name}={word}")
                }
                Value::String(words) => write!(text, " {name}={words:?}"),
                Value::Number(seconds) if seconds.is_f64() => {
                    write!(text, " {name}={:.3}s", seconds.as_f64().unwrap_or_default())
                }
                other => write!(text, " {name}={other}"),
            };
        }
        text
    }

    fn json(self, time: String) -> String {
        let level = self.level.as_str().to_lowercase();
        let head = [("time", time.into()), ("level", level.into())];
        let LogFields { message, values } = self.fields;
        let fields = head.into_iter().chain(values).chain([("message", message.into())]);
        let mut json = Vec::new();
        let _ = serde_json::Serializer::new(&mut json).collect_map(fields);
        String::from_utf8(json).unwrap_or_default()
    }
}

impl Visit for LogFields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        match field.name() {
            "message" => self.message = format!("{value:?}"),
            _ => self.add(field, format!("{value:?}")),
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }

    /// Always a number of seconds.
    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }
}

/// "1 job", "2 jobs".
pub fn counted<N: Copy + std::fmt::Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1.into() { "" } else { "s" })
}

/// The first `most` of the names, and how many more there are.
pub fn some_of(names: &[impl ToString], most: usize) -> String {
    let named: Vec<_> = names.iter().take(most).map(ToString::to_string).collect();
    match names.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// Keeps lines and tabs, and spells out any other control character.
pub fn printable_lines(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(printable).collect::<Vec<_>>().join("\t");
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}

/// The text with line breaks and terminal escapes spelled out.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}');
    if !text.contains(is_active) {
        return text.into();
    }
    text.chars()
        .map(|c| if is_active(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}
