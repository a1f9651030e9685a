//! The arguments of `trigger`, `backfill` and `watermark`, as a command's row has them.

use std::fmt;
use std::str::FromStr;

use chrono::NaiveDate;
use serde_json::{Map, Value};

use super::{CommandText, NamedValues};
use crate::time::{Duration, TICK, Time, WrittenTime, Zone, parse_duration};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TriggerArguments {
    /// It waits out neither standby nor the switch.
    pub now: bool,
    /// No later step follows it.
    pub only: bool,
    pub window: Option<WindowTime>,
    /// Not yet validated.
    pub params: NamedValues,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BackfillArguments {
    pub jobs: Vec<String>,
    pub from: WindowTime,
    pub to: WindowTime,
    /// Also for the windows that have had their runs.
    pub redo: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatermarkChange {
    Set(WrittenTime),
    Back(Duration),
    Clear,
}

/// A moment, or a whole day on a job's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowTime {
    Moment(WrittenTime),
    Day(NaiveDate),
}

impl WindowTime {
    pub fn start(self, zone: &Zone) -> Time {
        match self {
            Self::Moment(time) => time.instant(zone),
            Self::Day(day) => zone.start_of(day),
        }
    }

    pub fn end(self, zone: &Zone) -> Time {
        match self {
            Self::Moment(time) => time.instant(zone),
            Self::Day(day) => zone.start_of(day + Duration::days(1)) - TICK,
        }
    }
}

impl FromStr for WindowTime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time: WrittenTime = text.parse()?;
        Ok(text.trim().parse().map_or(Self::Moment(time), Self::Day))
    }
}

impl fmt::Display for WindowTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Moment(WrittenTime::Exact(time)) => f.write_str(&Zone::UTC.rfc3339(*time)),
            Self::Moment(WrittenTime::Wall(wall)) => wall.fmt(f),
            Self::Day(day) => day.fmt(f),
        }
    }
}

/// Splits "now, for 2027-01-15" at its commas. Each clause is a keyword in lower case, and its value.
fn clauses(argument: Option<&str>) -> impl Iterator<Item = (String, &str)> {
    argument.into_iter().flat_map(|text| text.split(',')).map(|clause| {
        let (keyword, rest) = clause.trim().split_once([' ', '=']).unwrap_or((clause.trim(), ""));
        (keyword.to_lowercase(), rest.trim())
    })
}

/// The keyword may be in any letter case. The rest keeps its own, since `3M` is not `3m`.
pub(super) fn after_keyword<'a>(text: &'a str, keyword: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(keyword.len())?;
    start.eq_ignore_ascii_case(keyword).then_some(rest)
}

impl TriggerArguments {
    pub(super) fn parse(argument: Option<&str>, params: Option<&str>) -> Result<Self, String> {
        let params = params.map(read_params).transpose()?.unwrap_or_default();
        let mut order = Self { params, ..Self::default() };
        for (keyword, rest) in clauses(argument) {
            match (&*keyword, rest) {
                ("now", "") => order.now = true,
                ("only", "") => order.only = true,
                ("for", time) => order.window = Some(time.parse()?),
                _ => {
                    return Err(format!(
                        "trigger does not take {:?}: use `now`, `only` or `for TIME`, separated by commas",
                        argument.unwrap_or_default()
                    ));
                }
            }
        }
        Ok(order)
    }
}

/// `what` names the text in an error.
pub(super) fn json_object(json: &str, what: &str) -> Result<Map<String, Value>, String> {
    if json.len() > CommandText::LONGEST_JSON {
        return Err(format!("{what} can have 64 KiB at most"));
    }
    serde_json::from_str(json).map_err(|error| format!("{what} must be a JSON object: {error}"))
}

fn read_params(json: &str) -> Result<NamedValues, String> {
    let read = |(name, value)| match value {
        Value::String(text) => Ok((name, text)),
        // Any other number would not come out as it was written.
        _ if value.is_i64() || value.is_boolean() => Ok((name, value.to_string())),
        _ => {
            Err(format!("the parameter {name:?} must be text in quotes, an integer, true or false"))
        }
    };
    json_object(json, "params")?.into_iter().map(read).collect()
}

impl BackfillArguments {
    /// The target is a job's name, or a JSON list of names.
    pub(super) fn parse(target: &str, argument: Option<&str>) -> Result<Self, String> {
        const USAGE: &str =
            "backfill needs `from DATE, to DATE` as its argument, optionally followed by `, redo`";
        let (mut from, mut to, mut redo) = (None, None, false);
        for (keyword, rest) in clauses(argument) {
            match (&*keyword, rest) {
                ("from", time) => from = Some(time.parse()?),
                ("to", time) => to = Some(time.parse()?),
                ("redo", "") => redo = true,
                _ => return Err(USAGE.into()),
            }
        }
        let jobs = serde_json::from_str(target).ok().filter(|jobs: &Vec<_>| !jobs.is_empty());
        let (from, to) = from.zip(to).ok_or(USAGE)?;
        Ok(Self { jobs: jobs.unwrap_or_else(|| vec![target.to_owned()]), from, to, redo })
    }
}

impl FromStr for WatermarkChange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match after_keyword(text, "back") {
            Some(length) => parse_duration(length).map(Self::Back),
            None if text.eq_ignore_ascii_case("clear") => Ok(Self::Clear),
            None => text.parse().map(Self::Set),
        }
    }
}
