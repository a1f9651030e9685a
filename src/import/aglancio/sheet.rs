//! One table's CSV file, as a database or a spreadsheet wrote it.

use std::collections::HashMap;

use csv::{ReaderBuilder, StringRecord, Trim};

use super::row::CsvRow;
use crate::import::Result;
use crate::import::draft::ConfigDraft;
use crate::import::input::{ImportFile, ImportLocation};

const SEPARATORS: [u8; 4] = *b",;\t|";

pub(super) struct CsvColumns {
    /// The first is the one by which the header is found.
    pub required: &'static [&'static str],
    pub optional: &'static [&'static str],
}

/// The rows below the header that are not empty.
pub(super) fn rows<'a>(
    input: &'a ImportFile,
    columns: &CsvColumns,
    draft: &mut ConfigDraft,
) -> Result<Vec<CsvRow<'a>>> {
    let key = columns.required[0];
    // Titles may stand above the header, and only the right separator makes the key a cell.
    let table = SEPARATORS.into_iter().find_map(|separator| {
        let mut records = records(input, separator);
        let header = records.find(|(_, cells)| cells.iter().any(|cell| plain(cell) == key))?;
        Some((header, records))
    });
    let ((place, header), records) = table.ok_or_else(|| no_header(input, key))?;
    let positions = positions(place, &header, columns, draft)?;
    let width = filled_width(&header);
    let rows = records.filter(|(_, cells)| filled_width(cells) > 0).map(|(place, cells)| {
        if cells.len() < width || filled_width(&cells) > header.len() {
            return Err(place.error(format_args!(
                "the header has {width} cells, and this row {}: a cell that holds the separator \
                 needs quotes, with no space before them",
                cells.len()
            )));
        }
        let cells = positions.iter().map(|(name, index)| (*name, cells[*index].to_owned()));
        CsvRow::new(place, cells.collect())
    });
    rows.collect()
}

fn records(
    input: &ImportFile,
    separator: u8,
) -> impl Iterator<Item = (ImportLocation<'_>, StringRecord)> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    // Valid text in memory, in rows of any length, leaves the reader nothing to fail on.
    builder.from_reader(input.text.as_bytes()).into_records().flatten().map(|cells| {
        let (line, byte) = cells.position().map_or((1, 0), |start| (start.line(), start.byte()));
        // A record's position is before the blank lines that precede it.
        let size = |number| usize::try_from(number).unwrap_or_default();
        let blank_lines = input.text[size(byte)..].bytes().take_while(|b| *b == b'\n').count();
        (input.line(size(line) + blank_lines), cells)
    })
}

fn positions(
    place: ImportLocation,
    header: &StringRecord,
    CsvColumns { required, optional }: &CsvColumns,
    draft: &mut ConfigDraft,
) -> Result<HashMap<&'static str, usize>> {
    let (mut positions, mut others) = (HashMap::new(), Vec::new());
    for (index, cell) in header.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
        match required.iter().chain(*optional).find(|name| **name == plain(cell)) {
            Some(name) if positions.insert(*name, index).is_some() => {
                return Err(place.error(format_args!("two columns are named {name}")));
            }
            Some(_) => {}
            None => others.push(cell),
        }
    }
    if let Some(name) = required.iter().find(|name| !positions.contains_key(*name)) {
        return Err(place.error(format_args!("the column {name} is missing")));
    }
    if !others.is_empty() {
        draft.note(place, format!("these columns are not carried over: {}", others.join(", ")));
    }
    Ok(positions)
}

/// COBOL writes `A-PROC-ID` where SQL has `a_proc_id`.
fn plain(heading: &str) -> String {
    heading.to_ascii_lowercase().replace(['-', ' '], "_")
}

/// The number of cells, less the empty ones at the end.
fn filled_width(cells: &StringRecord) -> usize {
    cells.len() - cells.iter().rev().take_while(|cell| cell.is_empty()).count()
}

fn no_header(input: &ImportFile, key: &str) -> String {
    input.line(1).error(if input.text.trim().is_empty() {
        "the file is empty".into()
    } else if input.text.contains('\0') {
        "no header was found among the NUL characters; for UTF-16 give --encoding utf-16le".into()
    } else {
        format!("no row has the column name {key}: export the table as CSV with its header")
    })
}
