//! AGLANCIO's tables, from CSV exports.

mod company;
mod program;
mod row;
mod sheet;
mod tables;
mod topology;

use std::collections::BTreeMap;

pub use tables::AglancioTables;

use super::draft::ConfigDraft;
use super::names::{distinct, lower_case};
use super::{ImportCommandTemplate, ImportOptions, ImportedConfig, Result};
use company::AglancioCompany;
use program::{AglancioProgram, ProgramTiming};
use row::CsvRow;

pub const PLACEHOLDERS: [&str; 2] = ["{prg}", "{id}"];

pub fn import(
    tables: &AglancioTables,
    company: Option<&str>,
    command: &ImportCommandTemplate,
    requires: &[ImportCommandTemplate],
    options: &ImportOptions,
) -> Result<ImportedConfig> {
    let mut draft = ConfigDraft::new("AGLANCIO", options);
    let companies = sheet::rows(&tables.companies, &tables::COMPANIES, &mut draft)?;
    let company = AglancioCompany::choose(&tables.companies, companies, company)?;
    let programs = join(tables, &company, &mut draft)?;

    company.note_switch(&mut draft)?;
    if options.instance.is_some() {
        company.note_main_file_keys(&mut draft);
    } else {
        company.write(&mut draft)?;
        topology::write(&programs, &mut draft);
    }
    for program in &programs {
        let job = program.job(command, requires, &mut draft)?;
        draft.add_job(program.place(), job)?;
        program.note_pending_requests(&mut draft)?;
    }
    if let Some(first) =
        programs.iter().find(|p| matches!(p.timing, ProgramTiming::Cooldown { .. }))
    {
        let note = "past runs are not carried over: every enabled cooldown job is due at the \
                    first start, and finds LANCIO_LAST_SUCCESS empty";
        draft.note(first.place(), note);
    }
    Ok(draft.finish())
}

/// Each program with the company's rows for it, in order of id.
fn join<'a>(
    tables: &'a AglancioTables,
    company: &AglancioCompany<'a>,
    draft: &mut ConfigDraft,
) -> Result<Vec<AglancioProgram<'a>>> {
    let rows = by_id(sheet::rows(&tables.programs, &tables::PROGRAMS, draft)?, "a_proc_id")?;
    let settings = sheet::rows(&tables.settings, &tables::SETTINGS, draft)?;
    let mut settings = by_id(company.own_rows(settings, "a_stpr_azi", draft)?, "a_stpr_id")?;
    let times = sheet::rows(&tables.times, &tables::TIMES, draft)?;
    let mut times = live_times(company.own_rows(times, "a_prcs_azi", draft)?, draft)?;

    let mut programs = Vec::new();
    for (name, (id, row)) in names(&rows)?.into_iter().zip(rows) {
        let times = times.remove(&id).unwrap_or_default();
        programs.push(AglancioProgram::new((id, name), row, settings.remove(&id), &times, draft)?);
    }
    let stray_times = times.iter().flat_map(|(id, rows)| rows.iter().map(move |row| (id, row)));
    for (id, row) in settings.iter().chain(stray_times) {
        draft.note(row.place, format!("this row is left out: ARPPROC has no program {id}"));
    }
    Ok(programs)
}

fn by_id<'a>(rows: Vec<CsvRow<'a>>, column: &str) -> Result<BTreeMap<u32, CsvRow<'a>>> {
    let mut by_id = BTreeMap::new();
    for row in rows {
        let (id, place) = (row.id(column)?, row.place);
        if let Some(CsvRow { place: first, .. }) = by_id.insert(id, row) {
            return Err(place.error(format_args!("{column} {id} is on line {} too", first.line)));
        }
    }
    Ok(by_id)
}

fn live_times<'a>(
    rows: Vec<CsvRow<'a>>,
    draft: &mut ConfigDraft,
) -> Result<BTreeMap<u32, Vec<CsvRow<'a>>>> {
    let (mut live, mut dead) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for row in rows {
        if row.flag("a_prcs_fl_canc", "C", draft)? || row.flag("a_prcs_fl_attiva", "N", draft)? {
            dead.push(row.place);
        } else {
            live.entry(row.id("a_prcs_id")?).or_default().push(row);
        }
    }
    if let Some(first) = dead.first() {
        let lines = dead.iter().map(|place| place.line.to_string()).collect::<Vec<_>>().join(", ");
        draft.note(*first, format!("deleted and inactive times are left out, on lines {lines}"));
    }
    Ok(live)
}

/// Rows that share a program get their id added.
fn names(programs: &BTreeMap<u32, CsvRow>) -> Result<Vec<String>> {
    let wanted = programs.iter().map(|(id, row)| match lower_case(row.text("a_proc_prg")) {
        name if name.is_empty() => Err(row.refusal("a_proc_prg", "the name of a program")),
        name => Ok((name, id)),
    });
    Ok(distinct(&wanted.collect::<Result<Vec<_>>>()?))
}
