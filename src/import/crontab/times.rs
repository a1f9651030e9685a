//! A line's times as a job's schedule. lancio's `cron` follows Debian's rules, so the others' are rewritten.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};
use toml_edit::{Item, value};

use super::CronDialect::{self, Bsd, Busybox, Cronie, Debian, Supercronic};
use super::line::CrontabEntry;
use crate::import::Result;
use crate::schedule::{CRON_FIELDS, CRON_NEVER_FIRES, CalendarRule, CronField};

/// Indexes among the five fields.
const DAY: usize = 2;
const WEEKDAY: usize = 4;

pub(super) struct TimesTranslator<'a> {
    dialect: CronDialect,
    entry: &'a CrontabEntry<'a>,
    pub notes: Vec<String>,
}

impl<'a> TimesTranslator<'a> {
    pub fn new(entry: &'a CrontabEntry<'a>, dialect: CronDialect) -> Self {
        Self { dialect, entry, notes: Vec::new() }
    }

    /// A job's key and its value. None for times that never come.
    pub fn schedule(&mut self) -> Result<Option<(&'static str, Item)>> {
        let times = match &*self.entry.times.to_lowercase() {
            "@reboot" => return Ok(Some(("on_start", value(true)))),
            "@every_second" => return Ok(Some(("every", value("1s")))),
            "@every_minute" => "* * * * *".into(),
            word => match word.strip_prefix('@').map(str::parse::<u32>) {
                Some(Ok(seconds @ 1..=86_400_000)) => {
                    return Ok(Some(("cooldown", value(format!("{seconds}s")))));
                }
                Some(_) => self.entry.times.clone(),
                None => self.fields()?,
            },
        };
        match CalendarRule::cron(&times) {
            Ok(_) => Ok(Some(("cron", value(times)))),
            // Cron accepts 30 February, and people use it to park a job.
            Err(cause) if cause == CRON_NEVER_FIRES => {
                self.notes.push(format!("{cause}, so the job runs only when triggered"));
                Ok(None)
            }
            Err(cause) => Err(cause),
        }
    }

    fn fields(&mut self) -> Result<String> {
        let mut written: Vec<_> = self.entry.times.split(' ').collect();
        if written.len() == 6 {
            self.notes.push(
                "to supercronic the sixth field is the year, so the first is the minute".into(),
            );
        }
        if written.len() > 5 && written.pop().is_some_and(|year| !["*", "?"].contains(&year)) {
            return Err(
                "lancio's cron has no year: write the job by hand, with `once` for each time"
                    .into(),
            );
        }
        let seconds = (written.len() == 6).then(|| written.remove(0).to_owned());
        let mut fields = Vec::new();
        for (index, (text, field)) in written.into_iter().zip(&CRON_FIELDS[1..]).enumerate() {
            let parts = text.split(',').map(|part| self.part(part, field, index));
            fields.push(parts.collect::<Result<Vec<_>>>()?.join(","));
        }
        if !self.dialect.is_vixie() {
            self.match_either_day(&mut fields);
        }
        let seconds = seconds.map(|text| self.part(&text, &CRON_FIELDS[0], 0)).transpose()?;
        Ok(seconds.into_iter().chain(fields).collect::<Vec<_>>().join(" "))
    }

    /// One item of a field's list.
    fn part(&mut self, part: &str, field: &CronField, index: usize) -> Result<String> {
        let (range, step) =
            part.split_once('/').map_or((part, None), |(range, step)| (range, step.parse().ok()));
        let (name, span) = (field.name, usize::from(field.last - field.first) + 1);
        if step.is_some_and(|step| step > span) {
            self.notes.push(format!(
                "the {name} field begins again after {span}, so {part} matches its first value alone; \
                 for a longer interval, use `every`"
            ));
        }
        let is_random = part.contains('~') || part.starts_with('?');
        let bounds =
            range.split_once('-').and_then(|(from, to)| number(field, from).zip(number(field, to)));
        match (self.dialect, number(field, range), bounds) {
            (Supercronic, ..) if part == "?" => Ok("*".into()),
            (Debian, ..) if part == "?" && index >= DAY => Err(format!(
                "a ? is any {name} to supercronic, and a random one to NetBSD: say which with --dialect"
            )),
            (Debian | Bsd | Cronie, ..) if is_random => self.pick(part, range, step, field, index),
            (Busybox, Some(only), _) if step.is_some() => {
                self.notes.push(format!("to BusyBox {part} is just {only}"));
                Ok(only.to_string())
            }
            (_, Some(from), _) if let Some(step) = step => {
                Ok(format!("{from}-{}/{step}", field.last.max(from)))
            }
            (Busybox, _, Some((from, to))) if from > to => {
                let around =
                    (from..=field.last).chain(field.first..=to).step_by(step.unwrap_or(1).max(1));
                Ok(around.map(|it| it.to_string()).collect::<Vec<_>>().join(","))
            }
            // BusyBox counts the days from 0.
            (Busybox, ..)
                if index == DAY
                    && range == "*"
                    && let Some(step @ 2..) = step =>
            {
                Ok(format!("{step}-31/{step}"))
            }
            (Busybox, Some(7), _) | (Busybox, _, Some((_, 7))) if index == WEEKDAY => {
                self.notes.push(
                    "BusyBox does not know weekday 7, and ran this on every day; it is now Sunday"
                        .into(),
                );
                Ok(part.into())
            }
            (Debian | Bsd, _, Some((1.., 0))) if index == WEEKDAY => {
                self.notes.push(format!("this cron never runs the weekdays {range}; the job now runs on them, up to Sunday"));
                Ok(part.into())
            }
            _ => Ok(part.into()),
        }
    }

    /// `0~30`, `~/10` and `?2-5`. The value comes from the line's text, so importing again gives the same.
    fn pick(
        &mut self,
        part: &str,
        range: &str,
        step: Option<usize>,
        field: &CronField,
        index: usize,
    ) -> Result<String> {
        let (from, to) = range
            .trim_start_matches('?')
            .split_once(['~', '-'])
            .unwrap_or((range.trim_start_matches('?'), ""));
        // Every month has the days up to 28.
        let last = if index == DAY && step.is_none() { 28 } else { field.last };
        let bound =
            |text: &str, usual| if text.is_empty() { Some(usual) } else { number(field, text) };
        let bounds = bound(from, field.first).zip(bound(to, last)).filter(|(from, to)| from <= to);
        let (from, to) = bounds
            .filter(|_| step.is_some() == part.contains('/') && step != Some(0))
            .ok_or_else(|| field.refusal(part))?;
        let choices = step.unwrap_or(usize::MAX).min(usize::from(to - from) + 1);
        let hash = Sha256::digest(format!("{} {}", self.entry.times, self.entry.command));
        let first = usize::from(from) + usize::from(hash[index]) % choices;
        let picked = step.map_or(first.to_string(), |step| format!("{first}-{to}/{step}"));
        self.notes.push(format!(
            "the random {} {part} is now {picked} for good; `spread` varies a start by job",
            field.name
        ));
        Ok(picked)
    }

    /// Debian needs both day fields to match if either begins with `*`. `BusyBox` and supercronic
    /// do so only if one allows all of its values, so their fields are rewritten to keep that.
    fn match_either_day(&self, fields: &mut [String]) {
        for index in [DAY, WEEKDAY] {
            let (field, text) = (&CRON_FIELDS[index + 1], &mut fields[index]);
            let listed = text.split(',').filter_map(|part| {
                let (from, to) = part.split_once('-').unwrap_or((part, part));
                Some(number(field, from)?..=number(field, to)?)
            });
            let listed: BTreeSet<_> = listed.flatten().collect();
            // No list has the day 0 that BusyBox counts among all.
            let is_all =
                index == WEEKDAY && (field.first..=field.last).all(|it| listed.contains(&it));
            if self.dialect == Busybox && (is_all || text == "*/1") {
                *text = "*".into();
            } else if text.starts_with("*/") {
                *text = format!("{}-{}{}", field.first, field.last, &text[1..]);
            }
        }
    }
}

fn number(field: &CronField, text: &str) -> Option<u8> {
    field.number(&text.to_lowercase())
}

/// Whether a word is more likely a time field than a program or a user.
pub(super) fn is_time_field(word: &str) -> bool {
    let is_value = |text: &str| {
        let bare = text.trim_end_matches(['L', 'W']);
        ["*", "?", "~", "L", "LW"].contains(&text)
            || bare.split(['~', ':']).all(|it| it.parse::<u16>().is_ok())
            || bare.parse::<chrono::Weekday>().is_ok()
    };
    word.split([',', '-', '/', '#']).all(is_value)
}
