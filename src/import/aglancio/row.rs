//! The kinds of value that AGLANCIO's columns hold. What could be read two ways is refused.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use chrono::{NaiveTime, Timelike, Weekday};

use crate::import::Result;
use crate::import::draft::ConfigDraft;
use crate::import::input::{ImportLocation, quoted, without_nul};

pub(super) struct CsvRow<'a> {
    pub place: ImportLocation<'a>,
    cells: HashMap<&'static str, String>,
}

impl<'a> CsvRow<'a> {
    pub fn new(
        place: ImportLocation<'a>,
        mut cells: HashMap<&'static str, String>,
    ) -> Result<Self> {
        for (column, cell) in &mut cells {
            // COBOL pads a field with spaces or with NULs.
            let text = without_nul(cell.trim_end_matches(['\0', ' ']));
            *cell = text.map_err(|cause| place.error(format_args!("{column}: {cause}")))?.into();
        }
        Ok(Self { place, cells })
    }

    pub fn text(&self, column: &str) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    pub fn refusal(&self, column: &str, expected: &str) -> String {
        let found = quoted(self.text(column));
        self.place.error(format_args!("{column} is {found}: expected {expected}"))
    }

    /// A short code, in capitals.
    pub fn code(&self, column: &str) -> Result<String> {
        let text = self.text(column);
        if text.contains(char::is_control) || text.len() > 200 {
            return Err(self.refusal(column, "a short code on one line"));
        }
        Ok(text.to_uppercase())
    }

    /// Whether a one-letter column holds `letter`.
    pub fn flag(&self, column: &str, letter: &str, draft: &mut ConfigDraft) -> Result<bool> {
        let code = self.code(column)?;
        if code.len() > 1 {
            return Err(self.refusal(column, &format!("one letter, such as {letter}")));
        }
        if !["", "S", "N", "C"].contains(&code.as_str()) {
            draft.note(self.place, format!("{column} is {code}, which does not count as {letter}"));
        }
        Ok(code == letter)
    }

    pub fn id(&self, column: &str) -> Result<u32> {
        whole_number(self.text(column)).map_err(|expected| self.refusal(column, expected))
    }

    /// An empty cell is a NULL, which COBOL reads as 0.
    pub fn number(&self, column: &str, allowed: RangeInclusive<u32>) -> Result<u32> {
        let number = if self.text(column).is_empty() { 0 } else { self.id(column)? };
        if !allowed.contains(&number) {
            let (least, most) = allowed.into_inner();
            return Err(self.refusal(column, &format!("a number from {least} to {most}")));
        }
        Ok(number)
    }

    /// HHMM, or a time as a spreadsheet shows it.
    pub fn time(&self, column: &str) -> Result<NaiveTime> {
        let text = self.text(column);
        // Italians write five o'clock as 5.00, and so does a spreadsheet the HHMM of 00:05.
        let dotted = NaiveTime::parse_from_str(&text.replace(',', "."), "%H.%M");
        let time = if text.contains(':') {
            text.parse().ok().filter(|time: &NaiveTime| time.second() == 0)
        } else if text.is_empty() || dotted.is_ok_and(|time| time != NaiveTime::MIN) {
            None
        } else {
            let hhmm = self.id(column)?;
            NaiveTime::from_hms_opt(hhmm / 100, hhmm % 100, 0)
        };
        time.ok_or_else(|| self.refusal(column, "a time of day such as 500 or 05:00"))
    }

    /// A digit for each day, 1 for Monday. Spaces and zeros are padding.
    pub fn weekdays(&self, column: &str) -> Result<Vec<String>> {
        let refusal = || self.refusal(column, "weekdays as digits from 1 to 7, such as 67");
        let number = match self.text(column).replace(' ', "").as_str() {
            "" => 0,
            digits => whole_number(digits).map_err(|_| refusal())?,
        };
        let mut days: Vec<_> = number.to_string().chars().filter_map(|c| c.to_digit(10)).collect();
        days.retain(|day| *day != 0);
        days.sort_unstable();
        days.dedup();
        days.into_iter().map(|day| weekday(day).ok_or_else(refusal)).collect()
    }
}

/// `mon` for 1, up to `sun` for 7.
pub(super) fn weekday(number: u32) -> Option<String> {
    let day = Weekday::try_from(u8::try_from(number).ok()?.checked_sub(1)?).ok()?;
    Some(day.to_string().to_lowercase())
}

/// Takes `0012`, `12.0` and `12,00`. The error is what was expected instead.
fn whole_number(text: &str) -> std::result::Result<u32, &'static str> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    if fraction.len() == 3 && (1..=3).contains(&whole.len()) {
        return Err("a whole number with no thousands separator or decimals");
    }
    let number = whole.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'));
    number.ok_or("a whole number in plain digits")
}
