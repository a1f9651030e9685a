//! One row of ARPPROC, with the company's settings and times for it.

use toml_edit::{Array, Table, value};

use super::row::{CsvRow, weekday};
use crate::import::draft::ConfigDraft;
use crate::import::input::{ImportLocation, quoted};
use crate::import::{ImportCommandTemplate, Result};
use crate::schedule::ScheduleClass;

/// For a program that neither table gives a pause.
const DEFAULT_MINUTES: u32 = 60;
const FIRST_UNUSED_ID: u32 = 100_000;
/// A hundred years, which is the longest duration.
const MOST_MINUTES: u32 = 36_500 * 24 * 60;

pub(super) struct AglancioProgram<'a> {
    pub id: u32,
    pub name: String,
    pub row: CsvRow<'a>,
    /// Its row of ARPSTPRC.
    settings: Option<CsvRow<'a>>,
    /// The one that it asks for, before routes.
    pub instance: u32,
    pub timing: ProgramTiming,
}

pub(super) enum ProgramTiming {
    Cooldown { minutes: u32 },
    At(Vec<String>),
    Manual,
}

impl ProgramTiming {
    pub fn class(&self) -> Option<ScheduleClass> {
        match self {
            Self::Cooldown { .. } => Some(ScheduleClass::Interval),
            Self::At(_) => Some(ScheduleClass::Fixed),
            Self::Manual => None,
        }
    }
}

impl<'a> AglancioProgram<'a> {
    /// `times` are its live rows of ARPPRCSCHED.
    pub fn new(
        (id, name): (u32, String),
        row: CsvRow<'a>,
        settings: Option<CsvRow<'a>>,
        times: &[CsvRow],
        draft: &mut ConfigDraft,
    ) -> Result<Self> {
        let setting =
            |column, most| settings.as_ref().map_or(Ok(0), |row| row.number(column, 0..=most));
        let instance = setting("a_stpr_istanza", 99)?;
        let timing = match row.code("a_proc_modo_sched")?.as_str() {
            "T" => {
                let own = setting("a_stpr_tempo_attesa", MOST_MINUTES)?;
                let standard = row.number("a_proc_tempo_std", 0..=MOST_MINUTES)?;
                let minutes = [own, standard].into_iter().find(|minutes| *minutes > 0);
                ProgramTiming::Cooldown { minutes: minutes.unwrap_or(DEFAULT_MINUTES) }
            }
            "O" if !times.is_empty() => {
                ProgramTiming::At(times.iter().map(at).collect::<Result<_>>()?)
            }
            mode => {
                let cause = match mode {
                    "O" => "it has no live time in ARPPRCSCHED".into(),
                    _ => format!("its mode {} is neither T nor O", quoted(mode)),
                };
                draft.note(row.place, format!("{name} runs only when triggered: {cause}"));
                ProgramTiming::Manual
            }
        };
        if !matches!(timing, ProgramTiming::At(_)) {
            for time in times {
                draft.note(time.place, format!("this time is left out: {name} is not in mode O"));
            }
        }
        Ok(Self { id, name, row, settings, instance, timing })
    }

    pub fn place(&self) -> ImportLocation<'a> {
        self.row.place
    }

    pub fn job(
        &self,
        command: &ImportCommandTemplate,
        requires: &[ImportCommandTemplate],
        draft: &mut ConfigDraft,
    ) -> Result<Table> {
        let Self { name, row, .. } = self;
        let filled = |key, text: String| (!text.is_empty()).then_some((key, text));
        let mut job = Table::from_iter([("name", value(name)), ("id", value(i64::from(self.id)))]);
        job.extend(filled("description", self.description()));
        if let parent @ 1.. = row.number("a_proc_padre_id", 0..=u32::MAX)? {
            job["tags"] = value(Array::from_iter([format!("group-{parent}")]));
        }
        let fill = |template: &ImportCommandTemplate| {
            template
                .fill(&[row.text("a_proc_prg"), &self.id.to_string()])
                .map_err(|cause| row.place.error(cause))
        };
        job["command"] = value(fill(command)?);
        let paths: Array =
            requires.iter().map(fill).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        job.extend((!paths.is_empty()).then_some(("requires", paths)));
        job.extend(filled("operation", row.code("a_proc_operazione")?));
        if let Some(settings) = &self.settings {
            job.extend(filled("direction", settings.code("a_stpr_direzione")?));
        }
        if self.instance != 0 {
            job["instance"] = value(i64::from(self.instance));
        }
        if !self.is_enabled(draft)? {
            job["enabled"] = value(false);
        }
        match &self.timing {
            ProgramTiming::Cooldown { minutes } => job["cooldown"] = value(format!("{minutes}m")),
            ProgramTiming::At(times) => job["at"] = value(Array::from_iter(times)),
            ProgramTiming::Manual => {}
        }
        Ok(job)
    }

    fn description(&self) -> String {
        let mut parts = vec![self.row.text("a_proc_nome"), self.row.text("a_proc_des")];
        parts.retain(|part| !part.is_empty());
        parts.dedup();
        parts.join(": ")
    }

    fn is_enabled(&self, draft: &mut ConfigDraft) -> Result<bool> {
        if self.id >= FIRST_UNUSED_ID {
            draft.note(
                self.place(),
                format!(
                    "{} is disabled: AGLANCIO never runs an id of {FIRST_UNUSED_ID} or more",
                    self.name
                ),
            );
            return Ok(false);
        }
        let Some(settings) = &self.settings else {
            let note = format!("{} is disabled: the company has no ARPSTPRC row for it", self.name);
            draft.note(self.place(), note);
            return Ok(false);
        };
        settings.flag("a_stpr_fl_attivazione", "S", draft)
    }

    /// Requests are state, which a configuration does not hold.
    pub fn note_pending_requests(&self, draft: &mut ConfigDraft) -> Result {
        let Some(settings) = &self.settings else { return Ok(()) };
        for (column, request, command) in [
            ("a_stpr_esporta_tutto", "a full export", "export-all"),
            ("a_stpr_forzo_ese", "a forced run", "trigger"),
        ] {
            if settings.flag(column, "S", draft)? {
                let name = shlex::try_quote(&self.name).unwrap_or_default();
                let note = format!("{request} is pending: run `lancio {command} {name}`");
                draft.note(settings.place, note);
            }
        }
        Ok(())
    }
}

/// A row of ARPPRCSCHED as an `at` entry.
fn at(row: &CsvRow) -> Result<String> {
    let weekday = weekday(row.number("a_prcs_day_of_week", 0..=7)?);
    let day = Some(row.number("a_prcs_day_of_month", 0..=31)?).filter(|day| *day != 0);
    let time = row.time("a_prcs_ora")?.format("%R").to_string();
    let words = [weekday, day.map(|day| format!("day {day}")), Some(time)];
    Ok(words.into_iter().flatten().collect::<Vec<_>>().join(" "))
}
