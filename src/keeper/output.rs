//! A run's output on disk. A stored format.
//!
//! Up to the limit the file is the output, byte for byte. Past it the first half stays, the
//! second half becomes a ring, and a `.cut` file holds how many bytes were written in all. A file
//! that has no room to grow takes the length that it has for its limit.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::quota::{OutputQuota, spare_bytes};
use crate::folder::{self, Folder};
use crate::model::RunId;
use crate::time::Time;

/// In the reason of a run whose shim had to drop output.
pub const OUTPUT_NOT_KEPT: &str = "some output was not kept";
/// So much of a run's output is kept however much of `output_total` the others have taken.
const ALWAYS_GRANTED: u64 = 16 << 10;
const GROWTH: u64 = 64 << 10;

/// Where each byte of the stream lies in the file.
#[derive(Clone, Copy)]
struct OutputLayout {
    limit: u64,
    written: u64,
}

impl OutputLayout {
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

/// A shim's handle on the file.
pub(super) struct OutputWriter<'a> {
    folder: &'a Folder,
    run: RunId,
    file: File,
    cut: Option<File>,
    layout: OutputLayout,
    /// The length that the file may have.
    granted: u64,
    /// The part of that which needs no quota.
    unshared: u64,
    quota: Option<OutputQuota>,
    output_total: u64,
}

impl<'a> OutputWriter<'a> {
    /// Goes on from wherever an earlier writer stopped.
    pub fn open(folder: &'a Folder, run: RunId, limit: u64, output_total: u64) -> io::Result<Self> {
        let path = folder.output(run);
        if spare_bytes(folder) <= 0 && !path.exists() {
            return Err(io::Error::other("the state folder's disk is nearly full"));
        }
        let file = folder::open_private(&path)?;
        let found = OutputLayout::of(&file, &path)?;
        let layout = if found.gap().is_empty() { OutputLayout { limit, ..found } } else { found };
        let granted = found.limit.max(ALWAYS_GRANTED);
        Ok(Self {
            folder,
            run,
            file,
            cut: None,
            layout,
            granted,
            unshared: granted,
            quota: None,
            output_total,
        })
    }

    /// Lets `put` write at most so many bytes at an offset, and returns how many it wrote.
    pub fn append(
        &mut self,
        put: impl FnOnce(&File, u64, usize) -> io::Result<usize>,
    ) -> io::Result<usize> {
        if self.layout.written == self.granted && self.granted < self.layout.limit && !self.grow() {
            self.layout.limit = self.granted;
        }
        let (offset, room) = self.layout.place(self.layout.written);
        let room = usize::try_from(room.min(self.granted - offset)).unwrap_or(usize::MAX);
        let count = put(&self.file, offset, room)?;
        self.layout.written += count as u64;
        self.note_cut().map(|()| count)
    }

    /// Copies the file into a state folder that has lost it.
    pub fn put_back(mut self) -> io::Result<()> {
        let mut copy = folder::open_private(&self.folder.output(self.run))?;
        if copy.metadata()?.len() == 0 {
            io::copy(&mut self.file, &mut copy)?;
        }
        self.cut = None;
        self.note_cut()
    }

    /// Returns false if there is no more room.
    fn grow(&mut self) -> bool {
        let spare = u64::try_from(spare_bytes(self.folder)).unwrap_or(0);
        let wanted = (self.granted + GROWTH.min(spare)).min(self.layout.limit);
        self.quota = self
            .quota
            .take()
            .or_else(|| OutputQuota::new(self.folder, self.run, self.output_total).ok());
        let shared = self.quota.as_mut().map_or(0, |quota| quota.grow_to(wanted - self.unshared));
        let before = self.granted;
        self.granted = wanted.min(self.unshared + shared);
        self.granted > before
    }

    fn note_cut(&mut self) -> io::Result<()> {
        if self.layout.written <= self.layout.limit {
            return Ok(());
        }
        let open = || folder::open_private(&cut_path(&self.folder.output(self.run)));
        let cut = self.cut.take().map_or_else(open, Ok)?;
        self.cut.insert(cut).write_all_at(format!("{:20}\n", self.layout.written).as_bytes(), 0)
    }
}

/// A reader's view, as of when it was opened.
pub struct StoredOutput {
    file: File,
    layout: OutputLayout,
}

impl StoredOutput {
    /// None if the run printed nothing, or its output has been pruned.
    pub fn open(folder: &Folder, run: RunId) -> io::Result<Option<Self>> {
        let path = folder.output(run);
        match File::open(&path) {
            Ok(file) => Ok(Some(Self { layout: OutputLayout::of(&file, &path)?, file })),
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

    pub fn rename(folder: &Folder, run: RunId, new_id: RunId) -> io::Result<()> {
        let (from, to) = (folder.output(run), folder.output(new_id));
        for (from, to) in [(cut_path(&from), cut_path(&to)), (from, to)] {
            if from.exists() {
                folder::create_private_folder(to.parent().unwrap_or(&to))?;
                fs::rename(from, to)?;
            }
        }
        Ok(())
    }

    /// The bytes kept, and when the last was written.
    pub fn measure(folder: &Folder, run: RunId) -> (u64, Option<Time>) {
        let metadata = fs::metadata(folder.output(run));
        metadata.map_or((0, None), |metadata| {
            (metadata.len(), metadata.modified().ok().map(Time::from))
        })
    }

    /// How many bytes the run has printed, kept or not.
    pub fn written(&self) -> u64 {
        self.layout.written
    }

    /// Whether its middle was not kept.
    pub fn is_cut(&self) -> bool {
        !self.layout.gap().is_empty()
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
                let mut writer = OutputWriter::open(&folder, run, limit as u64, 1 << 20).unwrap();
                let chunk = &rest[..random.usize(1..=rest.len())];
                let put = |file: &File, offset, room: usize| {
                    file.write_at(&chunk[..room.min(chunk.len())], offset)
                };
                rest = &rest[writer.append(put).unwrap()..];
            }

            let mut kept = Vec::new();
            StoredOutput::open(&folder, run)
                .unwrap()
                .unwrap()
                .copy(0..u64::MAX, &mut kept)
                .unwrap();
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
