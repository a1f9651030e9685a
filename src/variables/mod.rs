//! Values that are kept outside the configuration: in env files, variables and files of their own.
//! They hold secrets, so no error quotes one.

mod env_file;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

pub use env_file::read_env_file;

use crate::model::ValueSource;
use crate::text_file::{decode, read_at_most};

const MOST_BYTES: u64 = 1 << 20;

/// A file's path starts at `folder`, and the line breaks at its end are no part of the value.
pub fn read_value(
    source: &ValueSource,
    folder: &Path,
    variable: impl Fn(&str) -> Option<String>,
) -> io::Result<String> {
    match source {
        ValueSource::Env(name) => variable(name)
            .ok_or_else(|| io::Error::new(ErrorKind::NotFound, "the variable is not set")),
        ValueSource::File(path) => {
            let path = folder.join(path);
            // A pipe would wait for a writer.
            if !path.metadata()?.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            Ok(read_text(&path)?.trim_end_matches(['\r', '\n']).to_owned())
        }
    }
}

/// UTF-8, or UTF-16 with a byte order mark.
fn read_text(path: &Path) -> io::Result<String> {
    let bytes = read_at_most(File::open(path)?, MOST_BYTES)?
        .ok_or_else(|| io::Error::other("it is larger than 1 MiB"))?;
    let not_text = |line| io::Error::other(format!("line {line} is not UTF-8 text"));
    let text = decode(&bytes, encoding_rs::UTF_8).map_err(|malformed| not_text(malformed.line))?;
    match text.lines().position(|line| line.contains('\0')) {
        Some(index) => Err(not_text(index + 1)),
        None => Ok(text.into_owned()),
    }
}
