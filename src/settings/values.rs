//! The kinds of value that a key can take. None is converted silently from another.

use std::ops::RangeInclusive;
use std::str::FromStr;

use bytesize::ByteSize;
use strum::VariantNames;

use super::table::TomlValue;
use crate::model::{InstanceId, is_value_name};
use crate::time::{Duration, Interval, Zone, exact_duration, parse_duration};

fn expected<T>(what: &str, value: &TomlValue) -> Result<T, String> {
    let found = value.type_str();
    let article = if found.starts_with(['a', 'i']) { "an" } else { "a" };
    Err(format!("expected {what}, found {article} {found}"))
}

pub(super) fn text(value: &TomlValue) -> Result<String, String> {
    match value.as_str() {
        // Neither a process nor PostgreSQL can be given one.
        Some(text) if text.contains('\0') => Err("text cannot hold a NUL character".into()),
        Some(text) => Ok(text.to_owned()),
        None => expected("text in quotes", value),
    }
}

pub(super) fn filled_text(value: &TomlValue) -> Result<String, String> {
    text(value)
        .and_then(|text| if text.trim().is_empty() { Err("it is empty".into()) } else { Ok(text) })
}

/// Text that identifies something in logs, tables and commands.
pub(super) fn name(value: &TomlValue) -> Result<String, String> {
    text(value).and_then(|name| check_name(&name).map(|()| name))
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
    if name.trim().is_empty() {
        Err("it is empty".into())
    } else if name.contains(char::is_control) || name.trim() != name {
        Err("a name cannot hold control characters, or begin or end with a space".into())
    } else if name.len() > 200 {
        Err("a name can have 200 bytes at most".into())
    } else {
        Ok(())
    }
}

/// `what` ends the words "cannot name".
pub(super) fn check_value_name(name: &str, what: &str) -> Result<(), String> {
    let rule = "use a letter, and then up to 63 letters, digits, `_` and `-`";
    if is_value_name(name) { Ok(()) } else { Err(format!("{name:?} cannot name {what}: {rule}")) }
}

pub(super) fn flag(value: &TomlValue) -> Result<bool, String> {
    value.as_bool().map_or_else(|| expected("true or false", value), Ok)
}

pub(super) fn integer(value: &TomlValue) -> Result<i64, String> {
    let Some(number) = value.as_integer() else { return expected("a whole number", value) };
    i64::from_str_radix(number.as_str(), number.radix())
        .map_err(|_| "the number is too large".into())
}

pub(super) fn count(value: &TomlValue) -> Result<u32, String> {
    integer(value)?.try_into().map_err(|_| format!("expected a number from 0 to {}", u32::MAX))
}

pub(super) fn instance(value: &TomlValue) -> Result<InstanceId, String> {
    integer(value)?.try_into()
}

/// Text, or a number, date or time as it was written.
pub(super) fn written(value: &TomlValue) -> Result<String, String> {
    match value {
        TomlValue::Integer(_) => integer(value).map(|number| number.to_string()),
        TomlValue::Float(number) => Ok(number.as_str().to_owned()),
        TomlValue::Datetime(datetime) => Ok(datetime.to_string()),
        _ => text(value),
    }
}

pub(super) fn parameter_value(value: &TomlValue) -> Result<String, String> {
    value.as_bool().map_or_else(|| written(value), |flag| Ok(flag.to_string()))
}

pub(super) fn duration(value: &TomlValue) -> Result<Duration, String> {
    parse_duration(&written(value)?)
}

pub(super) fn positive_duration(value: &TomlValue) -> Result<Duration, String> {
    at_least(Duration::milliseconds(1), duration(value)?)
}

pub(super) fn second_or_longer(value: &TomlValue) -> Result<Duration, String> {
    at_least(Duration::seconds(1), duration(value)?)
}

pub(super) fn interval(value: &TomlValue) -> Result<Interval, String> {
    Interval::parse(&written(value)?)
}

fn at_least(shortest: Duration, length: Duration) -> Result<Duration, String> {
    if length < shortest {
        Err(format!("it must be at least {}", exact_duration(shortest)))
    } else {
        Ok(length)
    }
}

pub(super) fn size(value: &TomlValue) -> Result<u64, String> {
    let text = written(value)?;
    match text.trim().parse::<ByteSize>() {
        Ok(size) if size <= ByteSize::pib(1) => Ok(size.as_u64()),
        _ => Err(format!("{text:?} is not a size such as \"10MiB\" or \"1 GB\"")),
    }
}

/// Anything that reads itself from text, from a TOML date or time too.
pub(super) fn parsed<T: FromStr<Err = String>>(value: &TomlValue) -> Result<T, String> {
    written(value)?.parse()
}

pub(super) fn choice<T: FromStr + VariantNames>(value: &TomlValue) -> Result<T, String> {
    let text = text(value)?;
    text.parse().map_err(|_| format!("{text:?} is not one of {}", T::VARIANTS.join(", ")))
}

pub(super) fn zone(value: &TomlValue) -> Result<Zone, String> {
    zone_named(&text(value)?)
}

pub fn host_zone() -> Result<Zone, String> {
    crate::host::zone().or_else(|name| {
        zone_named(name.trim_start_matches(':'))
            .map_err(|cause| format!("the variable TZ: {cause}"))
    })
}

pub fn zone_named(name: &str) -> Result<Zone, String> {
    jiff::tz::TimeZone::get(name.trim()).map(Zone::from).map_err(|_| {
        let known: Vec<_> = jiff::tz::db().available().collect();
        // By the city alone, or every zone of the continent would seem close.
        let city = |zone: &str| zone.rsplit('/').next().unwrap_or_default().to_lowercase();
        let distance = |zone| strsim::damerau_levenshtein(&city(name), &city(zone));
        let names = known.iter().map(jiff::tz::TimeZoneName::as_str);
        let nearest =
            names.map(|zone| (distance(zone), zone)).min().filter(|(typos, _)| *typos <= 1);
        let nearest =
            nearest.map(|(_, zone)| format!("; did you mean `{zone}`?")).unwrap_or_default();
        let advice = if known.is_empty() { "; install the tzdata package".into() } else { nearest };
        format!("{name:?} is not a time zone such as \"Europe/Rome\" or \"UTC\"{advice}")
    })
}

/// `5`, `"0-79"` or `"1-9,20"`.
pub(super) fn ranges(value: &TomlValue) -> Result<Vec<RangeInclusive<u32>>, String> {
    let text = written(value)?;
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
            .filter(|range| !range.is_empty())
    };
    let ranges: Option<_> = text.split(',').map(range).collect();
    ranges.ok_or_else(|| format!("{text:?} is not a number or a rising range such as \"0-79\""))
}
