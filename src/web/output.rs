//! Reads and searches a run's output, a bounded part at a time.

use std::io;

use super::{HttpError, terminal};
use crate::keeper::{OUTPUT_NOT_KEPT, StoredOutput};
use crate::settings::Settings;
use crate::store::RunRow;

const BYTES_PER_PART: u64 = 256 << 10;
/// One search reads no more, and says where to go on.
const MOST_BYTES_SEARCHED: u64 = 64 << 20;
const MOST_MATCHES: usize = 100;

/// None inside for a run that has printed nothing.
pub(super) struct RunOutput(Option<StoredOutput>);

#[derive(Default)]
pub(super) struct OutputChunk {
    pub bytes: Vec<u8>,
    pub from: u64,
    pub next: u64,
}

impl OutputChunk {
    /// A mark for what was left out shifts the bytes.
    fn is_as_stored(&self) -> bool {
        self.next - self.from == self.bytes.len() as u64
    }
}

#[derive(Default)]
pub(super) struct OutputMatches {
    /// Each line as a terminal shows it, with where it begins.
    pub lines: Vec<(u64, String)>,
    /// Where the search stopped short of the end.
    pub rest: Option<u64>,
}

pub(super) fn is_here(settings: &Settings, run: &RunRow) -> bool {
    settings.folder().host_id().as_ref() == Some(&run.host)
}

/// Where the page of the run's own host has it, if that is known.
pub(super) fn link_elsewhere(settings: &Settings, run: &RunRow) -> Option<String> {
    Some(format!("{}/run?id={}", settings.web.as_ref()?.url_of(&run.node)?, run.id))
}

impl RunOutput {
    pub fn open(settings: &Settings, run: &RunRow) -> Result<Self, HttpError> {
        if !is_here(settings, run) {
            let link =
                link_elsewhere(settings, run).map(|it| format!(": {it}")).unwrap_or_default();
            return Err(HttpError::not_found(format_args!("its output is on {}{link}", run.node)));
        }
        let stored = StoredOutput::open(&settings.folder(), run.id)?;
        if let Some(fate) = run.fate_of_output().filter(|_| stored.is_none()) {
            return Err(HttpError::not_found(format_args!("its output {fate}")));
        }
        Ok(Self(stored))
    }

    pub fn length(&self) -> u64 {
        self.0.as_ref().map_or(0, StoredOutput::written)
    }

    /// Why it is not all that the run has printed, if it is not.
    pub fn why_incomplete(&self, run: &RunRow) -> Option<&'static str> {
        let has_lost_some = run.reason.as_ref().is_some_and(|it| it.contains(OUTPUT_NOT_KEPT));
        if self.0.as_ref().is_some_and(StoredOutput::is_cut) {
            Some("Its middle was not kept, to stay within output_limit or the room that there was")
        } else if has_lost_some || Some(self.length()) < run.output_bytes {
            Some("Some of this output was not kept")
        } else {
            None
        }
    }

    pub fn read(&self, from: u64, most: u64) -> io::Result<OutputChunk> {
        let Some(output) = &self.0 else { return Ok(OutputChunk::default()) };
        let (from, mut bytes) = (from.min(self.length()), Vec::new());
        let next = output.copy(from..from + most, &mut bytes)?;
        Ok(OutputChunk { bytes, from, next })
    }

    /// Likewise, but up to the end of a line if it has one and more follows.
    pub fn read_lines(&self, from: u64, most: u64) -> io::Result<OutputChunk> {
        let mut chunk = self.read(from, most)?;
        let end = memchr::memrchr(b'\n', &chunk.bytes);
        if let Some(end) = end.filter(|_| chunk.is_as_stored() && chunk.next < self.length()) {
            chunk.bytes.truncate(end + 1);
            chunk.next = chunk.from + chunk.bytes.len() as u64;
        }
        Ok(chunk)
    }

    /// What stands before `end`, from the beginning of a line if it has one and more precedes.
    pub fn read_lines_before(&self, end: u64, most: u64) -> io::Result<OutputChunk> {
        let end = end.min(self.length());
        let mut chunk = self.read(end.saturating_sub(most), most.min(end))?;
        let start = memchr::memchr(b'\n', &chunk.bytes)
            .map(|at| at + 1)
            .filter(|at| *at < chunk.bytes.len());
        if let Some(start) = start.filter(|_| chunk.is_as_stored() && chunk.from > 0) {
            chunk.bytes.drain(..start);
            chunk.from += start as u64;
        }
        Ok(chunk)
    }

    pub fn into_parts(self, from: u64) -> impl Iterator<Item = io::Result<OutputChunk>> {
        let mut position = Some(from);
        std::iter::from_fn(move || {
            let from = position.take().filter(|from| *from < self.length())?;
            Some(self.read_lines(from, BYTES_PER_PART).inspect(|part| position = Some(part.next)))
        })
    }

    /// Letter case and colours do not count.
    pub fn search(self, text: &str, from: u64) -> io::Result<OutputMatches> {
        let (wanted, mut found) = (text.to_lowercase(), OutputMatches::default());
        for part in self.into_parts(from) {
            let part = part?;
            // Counted from the end, which a mark for what was left out does not shift.
            let mut rest = part.bytes.len() as u64;
            for line in part.bytes.split_inclusive(|byte| *byte == b'\n') {
                let start = part.next.saturating_sub(rest).max(part.from);
                rest -= line.len() as u64;
                if found.lines.len() == MOST_MATCHES || start - from > MOST_BYTES_SEARCHED {
                    return Ok(OutputMatches { rest: Some(start), ..found });
                }
                let shown = terminal::plain_text(line);
                if shown.to_lowercase().contains(&wanted) {
                    found.lines.push((start, shown.into_owned()));
                }
            }
        }
        Ok(found)
    }
}
