//! Tables, JSON and messages. Unlike `println!`, none of these panics on a closed pipe.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use comfy_table::{Cell, Color, presets};
use indicatif::ProgressStyle;
use serde::Serialize;

use super::Result;
use crate::log::{colour_of, coloured, has_colour, printable};
use crate::model::NamedValues;
use crate::queue::shortened;

/// Column widths are found for this many rows at a time, so a long table takes little memory.
const ROWS_PER_PART: usize = 10_000;

pub(super) fn json(value: &impl Serialize) -> Result {
    let mut out = BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut out, value).map_err(io::Error::from)?;
    writeln!(out)?;
    Ok(out.flush()?)
}

pub(super) fn line(text: impl Display) -> Result {
    Ok(writeln!(io::stdout(), "{}", printable(&text.to_string()))?)
}

pub(super) fn message(text: &str) {
    let has_colour = has_colour(&io::stderr());
    let line = |line: &str| match line.split_once(": ") {
        Some((word @ ("error" | "warning"), rest)) if has_colour => {
            format!("{}: {rest}", coloured(word))
        }
        _ => line.to_owned(),
    };
    let _ = writeln!(io::stderr(), "{}", text.split('\n').map(line).collect::<Vec<_>>().join("\n"));
}

pub(super) fn note(text: impl Display) {
    message(&printable(&text.to_string()));
}

/// Columns that are empty in every row are left out. No cell is wrapped, since a name or a time
/// in pieces can be neither read nor copied.
pub(super) fn table<'a>(
    header: impl AsRef<[&'a str]>,
    rows: impl IntoIterator<Item: AsRef<[String]>>,
) -> Result {
    let (header, mut rows) = (header.as_ref(), rows.into_iter().peekable());
    while rows.peek().is_some() {
        let part: Vec<_> = rows.by_ref().take(ROWS_PER_PART).collect();
        let used: Vec<_> = (0..header.len())
            .filter(|&column| part.iter().any(|row| !row.as_ref()[column].is_empty()))
            .collect();
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING);
        if has_colour(&io::stdout()) {
            table.enforce_styling()
        } else {
            table.force_no_tty()
        };
        table.style_text_only();
        table.set_header(used.iter().map(|&column| printable(header[column])));
        for row in &part {
            table.add_row(used.iter().map(|&column| cell(&row.as_ref()[column])));
        }
        for column in table.column_iter_mut() {
            column.set_padding((0, 2));
        }
        writeln!(io::stdout(), "{}", table.trim_fmt())?;
    }
    Ok(())
}

/// An outcome or a state has its colour.
fn cell(text: &str) -> Cell {
    let cell = Cell::new(printable(text));
    match colour_of(text) {
        Some(colour) => cell.fg(Color::AnsiValue(anstyle::Ansi256Color::from_ansi(colour).0)),
        None => cell,
    }
}

/// A cell for a value that may be absent.
pub(super) fn maybe(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// "customer=c12 format=csv", cut to fit a cell. None if there are none.
pub(super) fn values(values: &NamedValues) -> Option<String> {
    const LONGEST: usize = 80;
    let pairs = values.iter().map(|(name, value)| format!("{name}={value}"));
    let text = pairs.reduce(|text, pair| format!("{text} {pair}"))?;
    Some(shortened(&text, LONGEST))
}

pub(super) fn bar_style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}
