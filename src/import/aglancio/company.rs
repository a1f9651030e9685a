//! ARPAZIEN: the company, its switch and its standby.

use std::collections::BTreeMap;

use chrono::NaiveTime;
use toml_edit::{Array, Table, value};

use super::row::CsvRow;
use crate::import::draft::ConfigDraft;
use crate::import::input::quoted;
use crate::import::{ImportFile, Result};
use crate::log::counted;
use crate::time::Duration;

pub(super) struct AglancioCompany<'a> {
    row: CsvRow<'a>,
    code: String,
}

impl<'a> AglancioCompany<'a> {
    pub fn choose(
        input: &ImportFile,
        mut rows: Vec<CsvRow<'a>>,
        wanted: Option<&str>,
    ) -> Result<Self> {
        let codes: Vec<_> = rows.iter().map(|row| row.code("razi_azi")).collect::<Result<_>>()?;
        if let Some(index) = codes.iter().position(String::is_empty).filter(|_| wanted.is_none()) {
            return Err(rows[index].refusal("razi_azi", "a code"));
        }
        let refusal = |cause: String| Err(input.line(1).error(cause));
        let code = match (wanted, &codes[..]) {
            (_, []) => return refusal("the table has no company".into()),
            (Some(wanted), _) => wanted.trim().to_uppercase(),
            (None, [first, others @ ..]) if others.iter().all(|code| code == first) => {
                first.clone()
            }
            (None, _) => return refusal(format!("choose with --company: {}", codes.join(", "))),
        };
        let mut matches = (0..codes.len()).filter(|index| codes[*index] == code);
        match (matches.next(), matches.next()) {
            (None, _) => refusal(format!("there is no company {code}, only {}", codes.join(", "))),
            (_, Some(again)) => Err(rows[again].place.error(format!("{code} has a row already"))),
            (Some(index), _) if code.is_empty() => Err(rows[index].refusal("razi_azi", "a code")),
            (Some(index), _) => Ok(Self { row: rows.swap_remove(index), code }),
        }
    }

    /// This company's rows of another table.
    pub fn own_rows(
        &self,
        rows: Vec<CsvRow<'a>>,
        column: &str,
        draft: &mut ConfigDraft,
    ) -> Result<Vec<CsvRow<'a>>> {
        let (mut own, mut others) = (Vec::new(), BTreeMap::new());
        for row in rows {
            match row.code(column)? {
                code if code == self.code => own.push(row),
                code => others.entry(code).or_insert((row.place, 0)).1 += 1,
            }
        }
        for (code, (first, count)) in others {
            let (rows, code) = (counted(count, "row"), quoted(&code));
            draft.note(first, format!("left out from here on: {rows} of the company {code}"));
        }
        Ok(own)
    }

    pub fn note_switch(&self, draft: &mut ConfigDraft) -> Result {
        if !self.row.flag("razi_attiva_sincro", "S", draft)? {
            let note = "the master switch is off: run `lancio off` before the first `lancio run`";
            draft.note(self.row.place, note);
        }
        Ok(())
    }

    /// Writes `company` and `[standby]`.
    pub fn write(&self, draft: &mut ConfigDraft) -> Result {
        draft.set("company", value(self.row.text("razi_azi")));
        let (first, last) = self.standby_hours()?;
        let weekdays = self.row.weekdays("razi_gg_week_stop")?;
        if last + Duration::minutes(1) == first || weekdays.len() == 7 {
            return Err(self.row.place.error("this standby never ends, so nothing could start"));
        }
        let mut standby = Table::new();
        if (first, last) != (NaiveTime::MIN, NaiveTime::MIN) {
            standby["hours"] = value(format!("{}-{}", first.format("%R"), last.format("%R")));
        }
        if !weekdays.is_empty() {
            standby["weekdays"] = value(Array::from_iter(weekdays));
        }
        if !standby.is_empty() {
            draft.set("standby", standby.into());
        }
        Ok(())
    }

    /// One empty cell beside a time is more likely lost than midnight.
    fn standby_hours(&self) -> Result<(NaiveTime, NaiveTime)> {
        let (first, last) = ("razi_standby_inizio", "razi_standby_fine");
        if self.row.text(first).is_empty() && self.row.text(last).is_empty() {
            return Ok((NaiveTime::MIN, NaiveTime::MIN));
        }
        Ok((self.row.time(first)?, self.row.time(last)?))
    }

    pub fn note_main_file_keys(&self, draft: &mut ConfigDraft) {
        let note = "with --instance, the company, its standby and AGLANCIO's instances and routes \
                    are not carried over, and the main file's routes apply to these jobs' ids";
        draft.note(self.row.place, note);
    }
}
