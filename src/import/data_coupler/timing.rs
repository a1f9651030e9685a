//! `ScheduleType` and the fields that go with each.

use chrono::{Datelike, NaiveTime, Timelike, Weekday};
use toml_edit::{Table, value};

use super::record::{DataCouplerRecord, RecordField};
use crate::import::Result;
use crate::import::draft::ConfigDraft;
use crate::import::input::quoted;
use crate::schedule::{IntervalSchedule, Schedule};
use crate::time::{Interval, WrittenTime, Zone};

/// The least and the greatest date of .NET, which stand for none.
const NEVER: [&str; 2] = ["0001-01-01", "9999-12-31"];

/// Gives the job its schedule. `zone` is the clock of the times that have no offset.
pub(super) fn write(
    record: &DataCouplerRecord,
    zone: &Zone,
    job: &mut Table,
    draft: &mut ConfigDraft,
) -> Result {
    let kind = record.require("ScheduleType")?;
    match kind.text.to_lowercase().as_str() {
        "once" => {
            let field = record.require("ScheduledDateTime")?;
            job["once"] = value(written_time(field).map(|_| &field.text)?);
        }
        "daily" => job["at"] = value(time(record)?),
        "weekly" => job["at"] = value(format!("{} {}", weekday(record)?, time(record)?)),
        "monthly" => {
            let field = record.require("DayOfMonth")?;
            let day = field.number(1..=31)?;
            if day > 28 {
                let note = format!("months with no day {day} are skipped; `day last` skips none");
                draft.note(field.place, note);
            }
            job["at"] = value(format!("day {day} {}", time(record)?));
        }
        "interval" => {
            let (text, interval) = interval(record)?;
            job["every"] = value(text);
            job.extend(start(record, interval, zone)?.map(|start| ("start", start)));
        }
        other => {
            let note = "is not carried over, so the job runs only when triggered";
            draft.note(kind.place, format!("the ScheduleType {} {note}", quoted(other)));
        }
    }
    Ok(())
}

fn time(record: &DataCouplerRecord) -> Result<String> {
    let field = record.require("DailyTime")?;
    let time = field.text.parse().ok().filter(|time: &NaiveTime| time.nanosecond() == 0);
    let time = time.ok_or_else(|| field.refusal("a time of day such as \"07:30\" or \"19:30\""))?;
    Ok(time.format(if time.second() == 0 { "%R" } else { "%T" }).to_string())
}

/// .NET writes a weekday as its name or its number, 0 for Sunday.
fn weekday(record: &DataCouplerRecord) -> Result<String> {
    let field = record.require("DayOfWeek")?;
    let by_number = |_| field.number(0..=6).map(|n| (0..n).fold(Weekday::Sun, |day, _| day.succ()));
    Ok(field.text.parse().or_else(by_number)?.to_string().to_lowercase())
}

fn interval(record: &DataCouplerRecord) -> Result<(String, Interval)> {
    let (count, unit) = (record.require("IntervalValue")?, record.require("IntervalUnit")?);
    let suffix = match unit.text.to_lowercase().trim_end_matches('s') {
        "second" => "s",
        "minute" => "m",
        "hour" => "h",
        "day" => "d",
        "week" => "w",
        "month" => "mo",
        _ => return Err(unit.refusal("seconds, minutes, hours, days, weeks or months")),
    };
    let text = format!("{}{suffix}", count.number(1..=u32::MAX)?);
    let interval = Interval::parse(&text).map_err(|_| count.refusal("100 years at most"))?;
    Ok((text, interval))
}

/// The next run that Data-Coupler had planned, so that the job keeps its rhythm.
fn start(record: &DataCouplerRecord, interval: Interval, zone: &Zone) -> Result<Option<String>> {
    let is_real = |field: &&RecordField| !NEVER.iter().any(|date| field.text.starts_with(date));
    let known = |key| record.get(key).map(|field| field.filter(is_real));
    if let Some(next) = known("NextExecutionTime")? {
        return written_time(next).map(|_| Some(next.text.clone()));
    }
    let Some(field) = known("LastExecutionTime")? else { return Ok(None) };
    let last = written_time(field)?;
    let grid = Schedule::Every(IntervalSchedule {
        interval,
        start: Some(last),
        zone: zone.clone(),
        workdays: None,
    });
    let ran = last.instant(zone);
    let next = grid.next(ran, ran).filter(|next| zone.wall(*next).year() <= 9999);
    let next = next.ok_or_else(|| field.refusal("a time in the past"))?;
    Ok(Some(match last {
        WrittenTime::Exact(_) => zone.rfc3339(next),
        WrittenTime::Wall(_) => zone.wall(next).format("%FT%T%.f").to_string(),
    }))
}

fn written_time(field: &RecordField) -> Result<WrittenTime> {
    field.text.parse().map_err(|_| field.refusal("a date and time such as \"2027-01-15T10:00:00\""))
}
