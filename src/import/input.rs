//! The text of a file to import, and places in it.

use std::fmt::Display;
use std::fs::File;
use std::io;
use std::path::Path;

use encoding_rs::Encoding;

use super::Result;
use crate::text_file::{MalformedText, decode, read_at_most, with_unix_line_ends};

const MOST_BYTES: u64 = 16 << 20;

pub struct ImportFile {
    name: String,
    /// Every line end is `\n`, whatever system saved the file.
    pub(super) text: String,
}

#[derive(Clone, Copy)]
pub(super) struct ImportLocation<'a> {
    pub file: &'a str,
    pub line: usize,
}

impl ImportFile {
    /// `-` is standard input. A byte-order mark overrules `encoding`.
    pub fn read(path: &Path, encoding: &'static Encoding) -> Result<Self> {
        let (name, bytes) = if path == Path::new("-") {
            ("stdin".to_owned(), read_at_most(io::stdin(), MOST_BYTES))
        } else {
            (
                path.display().to_string(),
                File::open(path).and_then(|it| read_at_most(it, MOST_BYTES)),
            )
        };
        let bytes = bytes
            .map_err(|error| format!("cannot read {name}: {error}"))?
            .ok_or_else(|| format!("{name} is past the limit of 16 MiB for a file to import"))?;
        let text = decode(&bytes, encoding).map_err(|MalformedText { line, encoding }| {
            ImportLocation { file: &name, line }.error(format_args!(
                "this is not {} text: name its encoding, as in --encoding windows-1252 \
                 for a file from Windows in western Europe",
                encoding.name()
            ))
        })?;
        Ok(Self { name, text: with_unix_line_ends(&text) })
    }

    pub(super) fn line(&self, line: usize) -> ImportLocation<'_> {
        ImportLocation { file: &self.name, line }
    }
}

impl ImportLocation<'_> {
    pub fn error(self, cause: impl Display) -> String {
        format!("{}:{}: {cause}", self.file, self.line)
    }
}

/// Neither a process nor a configuration can be given a NUL.
pub(super) fn without_nul(text: &str) -> Result<&str> {
    if text.contains('\0') { Err("text cannot hold a NUL character".into()) } else { Ok(text) }
}

/// The start of a value, in quotes, for a message.
pub(super) fn quoted(value: &str) -> String {
    let start = &value[..value.floor_char_boundary(80)];
    format!("{start:?}{}", if start.len() < value.len() { "…" } else { "" })
}
