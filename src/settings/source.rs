//! The text of the configuration files.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use encoding_rs::UTF_8;
use sha2::{Digest, Sha256};

use crate::text_file::{MalformedText, decode, read_at_most, with_unix_line_ends};

pub const MOST_BYTES: usize = 64 << 20;

#[derive(serde::Serialize, serde::Deserialize)]
pub struct SourceFile {
    pub path: PathBuf,
    pub text: String,
    /// Indexed only when there is something to report.
    #[serde(skip)]
    line_starts: OnceLock<Vec<usize>>,
}

/// A range of one file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceSpan {
    /// The main file is 0.
    pub file: usize,
    pub span: Range<usize>,
}

impl SourceSpan {
    /// `span` is within a text that begins at `offset` of the file.
    pub fn shifted(file: usize, span: Range<usize>, offset: usize) -> Self {
        Self { file, span: span.start + offset..span.end + offset }
    }
}

impl SourceFile {
    pub fn empty(path: PathBuf) -> Self {
        Self { path, text: String::new(), line_starts: OnceLock::new() }
    }

    /// Reads one more file, after `bytes_so_far` in others. Messages call it `path`.
    pub fn read(file: &Path, path: &Path, bytes_so_far: usize) -> Result<Self, String> {
        let room = MOST_BYTES.saturating_sub(bytes_so_far) as u64;
        let name = path.display();
        let bytes = File::open(file)
            .and_then(|file| read_at_most(file, room))
            .map_err(|error| format!("cannot read {name}: {error}"))?
            .ok_or_else(|| format!("{name} takes the configuration past its limit of 64 MiB"))?;
        let text = decode(&bytes, UTF_8).map_err(|MalformedText { line, .. }| {
            format!("{name}:{line}: this is not UTF-8 text; save the file as UTF-8")
        })?;
        // Or a command of several lines would hand the shell a carriage return on each.
        let text = with_unix_line_ends(&text);
        Ok(Self { path: path.to_owned(), text, line_starts: OnceLock::new() })
    }

    /// The number, from 1, and the extent of the line that holds `offset`.
    pub fn line_at(&self, offset: usize) -> (usize, Range<usize>) {
        let starts = self.line_starts.get_or_init(|| {
            let breaks = self.text.match_indices('\n').map(|(index, _)| index + 1);
            std::iter::once(0).chain(breaks).collect()
        });
        let number = starts.partition_point(|start| *start <= offset);
        let start = starts[number - 1];
        let line = self.text[start..].lines().next().unwrap_or_default();
        (number, start..start + line.len())
    }
}

pub fn digest(sources: &[&SourceFile]) -> String {
    let hash = sources.iter().fold(Sha256::new(), |hash, source| hash.chain_update(&source.text));
    let head = hash.finalize().into_iter().take(8);
    format!("{:016x}", head.fold(0, |number, byte| number << 8 | u64::from(byte)))
}
