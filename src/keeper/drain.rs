//! Moves a run's output from its FIFO to its file, for as long as any process holds the FIFO.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::io::{Errno, ioctl_fionread};
use rustix::pipe::{SpliceFlags, splice};

use super::output::Sink;
use crate::folder::Folder;
use crate::model::RunId;

pub(super) struct Drain {
    /// Locked, to show other keepers that it is looked after.
    pipe: File,
    pipe_path: PathBuf,
    output_path: PathBuf,
    limit: u64,
    /// Opened at the first byte, so that a silent run leaves no file.
    sink: Option<Sink>,
    /// Why some output could not be kept.
    pub loss: Option<io::Error>,
}

impl Drain {
    /// Also returns the job's end. That can read too, so a write never lacks a reader.
    pub fn create(folder: &Folder, run: RunId, limit: u64) -> io::Result<(Self, File)> {
        let path = folder.pipe(run, limit);
        match mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR) {
            // A keeper that died before it began the run may have got this far.
            Ok(()) | Err(Errno::EXIST) => {}
            Err(error) => return Err(error.into()),
        }
        let pipe = open_and_lock(&path)?;
        let for_job = File::options().read(true).write(true).open(&path)?;
        Ok((Self::new(pipe, folder, run, limit), for_job))
    }

    /// Fails if the FIFO is gone, or another keeper drains it.
    pub fn adopt(folder: &Folder, run: RunId, limit: u64) -> io::Result<Self> {
        Ok(Self::new(open_and_lock(&folder.pipe(run, limit))?, folder, run, limit))
    }

    fn new(pipe: File, folder: &Folder, run: RunId, limit: u64) -> Self {
        let (pipe_path, output_path) = (folder.pipe(run, limit), folder.output(run));
        Self { pipe, pipe_path, output_path, limit, sink: None, loss: None }
    }

    /// Moves what the FIFO holds now. Returns false if no more can come.
    pub fn pull(&mut self) -> bool {
        let mut waiting = self.waiting();
        if waiting == 0 {
            // Only a read can tell an idle FIFO from one that has no writer.
            let mut byte = [0];
            match (&self.pipe).read(&mut byte) {
                Ok(0) => return false,
                Ok(_) => self.store(&byte),
                Err(_) => {}
            }
        }
        while waiting > 0 {
            match self.splice(waiting).or_else(|_| self.copy(waiting)) {
                Ok(moved @ 1..) => waiting -= moved,
                _ => break,
            }
        }
        true
    }

    /// Closes it, and returns the FIFO that is left to remove.
    pub fn close(self) -> PathBuf {
        self.pipe_path
    }

    fn waiting(&self) -> usize {
        ioctl_fionread(&self.pipe).map_or(0, |bytes| usize::try_from(bytes).unwrap_or(0))
    }

    /// The bytes never pass through this process, so its death loses none.
    fn splice(&mut self, most: usize) -> io::Result<usize> {
        let sink = Self::sink(&mut self.sink, &self.output_path, self.limit)?;
        sink.append(|file, mut offset, room| {
            Ok(splice(
                &self.pipe,
                None,
                file,
                Some(&mut offset),
                most.min(room),
                SpliceFlags::NONBLOCK,
            )?)
        })
    }

    /// Empties the FIFO even when the bytes cannot be kept, so that the job is not held up.
    fn copy(&mut self, most: usize) -> io::Result<usize> {
        let mut bytes = vec![0; most];
        let count = (&self.pipe).read(&mut bytes)?;
        self.store(&bytes[..count]);
        Ok(count)
    }

    fn store(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && self.limit > 0 {
            let stored =
                Self::sink(&mut self.sink, &self.output_path, self.limit).and_then(|sink| {
                    sink.append(|file, offset, room| {
                        file.write_at(&bytes[..room.min(bytes.len())], offset)
                    })
                });
            match stored {
                Ok(count) => bytes = &bytes[count..],
                Err(error) => return self.loss = Some(error),
            }
        }
    }

    fn sink<'a>(sink: &'a mut Option<Sink>, path: &Path, limit: u64) -> io::Result<&'a mut Sink> {
        match sink {
            Some(sink) => Ok(sink),
            None if limit == 0 => Err(io::ErrorKind::QuotaExceeded.into()),
            None => Ok(sink.insert(Sink::open(path.to_owned(), limit)?)),
        }
    }
}

impl AsFd for Drain {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}

fn open_and_lock(path: &Path) -> io::Result<File> {
    let pipe = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    pipe.try_lock()?;
    Ok(pipe)
}

/// Whether any process has the run's FIFO open. This holds across PID namespaces.
pub(super) fn is_held(folder: &Folder, run: RunId, limit: u64) -> bool {
    File::options().write(true).custom_flags(libc::O_NONBLOCK).open(folder.pipe(run, limit)).is_ok()
}
