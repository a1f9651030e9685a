//! Writes results one after another, so that no list of them need fit in memory.

use std::borrow::Cow;
use std::io::{self, BufWriter, Stdout, Write};

use crate::cli::print::maybe;
use crate::cli::{CliError, GlobalOptions, Result};
use crate::queue::{Entry, is_plain, readable, unescape};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::cli) enum ResultFormat {
    /// Just the results, as the commands printed them.
    Plain,
    Json,
    Csv,
}

impl ResultFormat {
    pub fn chosen(context: &GlobalOptions, csv: bool) -> Result<Self> {
        match (context.json, csv) {
            (true, true) => Err(CliError::Usage("choose one of --json and --csv".into())),
            (true, false) => Ok(Self::Json),
            (false, true) => Ok(Self::Csv),
            (false, false) => Ok(Self::Plain),
        }
    }
}

pub(in crate::cli) enum ResultWriter {
    Plain(BufWriter<Stdout>),
    Json { out: BufWriter<Stdout>, is_empty: bool },
    Csv(Box<csv::Writer<Stdout>>),
}

impl ResultWriter {
    pub fn begin(format: ResultFormat) -> io::Result<Self> {
        let mut out = BufWriter::new(io::stdout());
        Ok(match format {
            ResultFormat::Plain => Self::Plain(out),
            ResultFormat::Json => {
                out.write_all(b"[")?;
                Self::Json { out, is_empty: true }
            }
            ResultFormat::Csv => {
                let mut out = csv::Writer::from_writer(io::stdout());
                let header =
                    ["item", "outcome", "result", "worker", "seconds", "attempts", "error"];
                out.write_record(header)?;
                Self::Csv(Box::new(out))
            }
        })
    }

    pub fn write(&mut self, entry: &Entry) -> io::Result<()> {
        let result = entry.result.as_deref().unwrap_or_default();
        match self {
            Self::Plain(_) if result.is_empty() => Ok(()),
            Self::Plain(out) if is_plain(result) => writeln!(out, "{result}"),
            Self::Plain(out) => out.write_all(&unescape(result)),
            _ if !is_plain(&entry.item) || !is_plain(result) => {
                let result = entry.result.as_deref().map(|result| readable(result).into());
                self.write(&Entry { item: readable(&entry.item).into(), result, ..entry.clone() })
            }
            // The comma comes first, so that each line is whole as soon as it is written.
            Self::Json { out, is_empty } => {
                out.write_all(if std::mem::take(is_empty) { b"\n  " } else { b", " })?;
                serde_json::to_writer(&mut *out, entry)?;
                writeln!(out)
            }
            Self::Csv(out) => {
                let cells: [&str; _] = [
                    &entry.item,
                    &entry.outcome.to_string(),
                    result,
                    entry.worker.as_deref().unwrap_or_default(),
                    &maybe(entry.seconds),
                    &entry.attempts.to_string(),
                    entry.error.as_deref().unwrap_or_default(),
                ];
                out.write_record(cells.map(escape_formula).iter().map(AsRef::<str>::as_ref))
                    .map_err(to_io_error)
            }
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(out) | Self::Json { out, .. } => out.flush(),
            Self::Csv(out) => out.flush(),
        }
    }

    pub fn end(mut self) -> io::Result<()> {
        if let Self::Json { out, .. } = &mut self {
            writeln!(out, "]")?;
        }
        self.flush()
    }
}

/// A spreadsheet would run a cell that begins like a formula; after an apostrophe it is text.
fn escape_formula(cell: &str) -> Cow<'_, str> {
    let is_number = || cell.parse().is_ok_and(f64::is_finite);
    if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_number() {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}

/// csv's own conversion hides the kind of error, by which a closed pipe is known.
fn to_io_error(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}
