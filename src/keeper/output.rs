//! A run's output on disk. A stored format.
//!
//! Up to the limit the file is the output, byte for byte. Past it the first half stays, the
//! second half becomes a ring, and a `.cut` file holds how many bytes were written in all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::folder::{self, Folder};
use crate::model::RunId;
use crate::time::Time;

/// Where each byte of the stream lies in the file.
#[derive(Clone, Copy)]
struct Layout {
    limit: u64,
    written: u64,
}

impl Layout {
    fn of(file: &File, path: &Path) -> io::Result<Self> {
        let length = file.metadata()?.len();
        let cut = fs::read_to_string(cut_path(path)).ok().and_then(|text| text.trim().parse().ok());
        Ok(Self { limit: length, written: cut.unwrap_or(0).max(length) })
    }

    fn head(self) -> u64 {
        self.limit / 2
    }

    /// The place of the stream's byte `position`, and how many bytes can follow it there.
    fn place(self, position: u64) -> (u64, u64) {
        let ring = (self.limit - self.head()).max(1);
        let past_head = position.checked_sub(self.head());
        let offset = past_head.map_or(position, |past| self.head() + past % ring);
        (offset, self.limit.saturating_sub(offset))
    }

    /// The part of the stream that was written over.
    fn gap(self) -> Range<u64> {
        self.head()..self.head() + self.written.saturating_sub(self.limit)
    }
}

fn cut_path(output: &Path) -> PathBuf {
    output.with_extension("cut")
}

/// The keeper's end.
pub(super) struct Sink {
    file: File,
    path: PathBuf,
    cut: Option<File>,
    layout: Layout,
}

impl Sink {
    /// Goes on from wherever an earlier keeper stopped.
    pub fn open(path: PathBuf, limit: u64) -> io::Result<Self> {
        let file = folder::open_private(&path)?;
        let layout = Layout { limit, ..Layout::of(&file, &path)? };
        Ok(Self { file, path, cut: None, layout })
    }

    /// Lets `put` write at most so many bytes at an offset, and returns how many it wrote.
    pub fn append(
        &mut self,
        put: impl FnOnce(&File, u64, usize) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let (offset, room) = self.layout.place(self.layout.written);
        let count = put(&self.file, offset, usize::try_from(room).unwrap_or(usize::MAX))?;
        self.layout.written += count as u64;
        if self.layout.written > self.layout.limit {
            let cut =
                self.cut.take().map_or_else(|| folder::open_private(&cut_path(&self.path)), Ok)?;
            self.cut
                .insert(cut)
                .write_all_at(format!("{:20}\n", self.layout.written).as_bytes(), 0)?;
        }
        Ok(count)
    }
}

/// A reader's view, as of when it was opened.
pub struct Output {
    file: File,
    layout: Layout,
}

impl Output {
    /// None if the run printed nothing, or its output has been pruned.
    pub fn open(folder: &Folder, run: RunId) -> io::Result<Option<Self>> {
        let path = folder.output(run);
        match File::open(&path) {
            Ok(file) => Ok(Some(Self { layout: Layout::of(&file, &path)?, file })),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub fn remove(folder: &Folder, run: RunId) {
        let path = folder.output(run);
        let _ = fs::remove_file(cut_path(&path));
        // The folder goes with its last file.
        let _ = fs::remove_file(&path).map(|()| path.parent().map(fs::remove_dir));
    }

    /// The bytes kept, and when the last was written.
    pub(super) fn measure(folder: &Folder, run: RunId) -> (u64, Option<Time>) {
        let metadata = fs::metadata(folder.output(run));
        metadata.map_or((0, None), |metadata| {
            (metadata.len(), metadata.modified().ok().map(Time::from))
        })
    }

    /// How many bytes the run has printed, kept or not.
    pub fn written(&self) -> u64 {
        self.layout.written
    }

    /// Copies a range of the stream, with a mark where some of it was not kept.
    pub fn copy(&self, range: Range<u64>, to: &mut impl Write) -> io::Result<u64> {
        const MARK_ROOM: u64 = 64;
        let (mut gap, mut end) = (self.layout.gap(), range.end.min(self.written()));
        if gap.is_empty() || end <= gap.start || range.start >= gap.end {
            self.copy_kept(range.start..end, to)?;
            return Ok(end);
        }
        // The mark counts towards the limit, unless that would leave little else.
        if self.layout.limit >= 4 * MARK_ROOM {
            gap.end += MARK_ROOM;
        }
        end = end.max(gap.end);
        self.copy_kept(range.start..gap.start, to)?;
        write!(to, "\n[lancio: {} bytes left out]\n", gap.end - gap.start.max(range.start))?;
        self.copy_kept(gap.end..end, to)?;
        Ok(end)
    }

    /// The last bytes, as text.
    pub fn tail(&self, most: u64) -> io::Result<String> {
        let mut bytes = Vec::new();
        self.copy(self.written().saturating_sub(most)..self.written(), &mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).trim_end().to_owned())
    }

    fn copy_kept(&self, mut range: Range<u64>, to: &mut impl Write) -> io::Result<()> {
        let mut buffer = [0; 16 << 10];
        while !range.is_empty() {
            let (offset, room) = self.layout.place(range.start);
            let count = room.min(range.end - range.start).min(buffer.len() as u64);
            let part = &mut buffer[..usize::try_from(count).unwrap_or(0)];
            self.file.read_exact_at(part, offset)?;
            to.write_all(part)?;
            range.start += count.max(1);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn head_and_tail_are_kept_whatever_the_chunks_and_however_often_it_is_reopened() {
        let state = tempfile::tempdir().unwrap();
        let folder = Folder::at(state.path().into());
        let mut random = fastrand::Rng::with_seed(1);
        for run in (1..300).map(RunId) {
            let limit = random.usize(256..600);
            let stream: Vec<u8> =
                (0..random.usize(1..2_000)).map(|_| random.alphabetic() as u8).collect();
            let mut rest = &stream[..];
            while !rest.is_empty() {
                let mut sink = Sink::open(folder.output(run), limit as u64).unwrap();
                let chunk = &rest[..random.usize(1..=rest.len())];
                let put = |file: &File, offset, room: usize| {
                    file.write_at(&chunk[..room.min(chunk.len())], offset)
                };
                rest = &rest[sink.append(put).unwrap()..];
            }

            let mut kept = Vec::new();
            Output::open(&folder, run).unwrap().unwrap().copy(0..u64::MAX, &mut kept).unwrap();
            if stream.len() <= limit {
                assert_eq!(kept, stream);
                continue;
            }
            assert!(kept.len() <= limit);
            let kept = String::from_utf8(kept).unwrap();
            let [head, mark, tail] = kept.split('\n').collect::<Vec<_>>()[..] else {
                panic!("{kept}")
            };
            assert!(stream.starts_with(head.as_bytes()) && stream.ends_with(tail.as_bytes()));
            assert_eq!(head.len(), limit / 2);
            assert_eq!(
                mark,
                format!("[lancio: {} bytes left out]", stream.len() - head.len() - tail.len())
            );
        }
    }
}
