//! Moves a run's output from its FIFO to its file, for as long as any process holds the FIFO.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use rustix::event::PollFd;
use rustix::fs::{CWD, Mode, mkfifoat, rename, stat};
use rustix::io::{Errno, ioctl_fionread};
use rustix::pipe::{SpliceFlags, splice};
use rustix::process::geteuid;

use super::output::OutputWriter;
use super::poller::readable;
use super::shim::Shim;
use crate::folder::{Folder, Pipe};
use crate::host::ProcStat;
use crate::secrets::{self, SecretMasker};

const OWNER_ONLY: Mode = Mode::RUSR.union(Mode::WUSR);

pub(super) struct OutputDrain {
    folder: &'static Folder,
    pipe: Pipe,
    /// Locked, to show other shims that it is drained. None once no process writes to it.
    reader: Option<File>,
    output_total: u64,
    /// Opened at the first byte, so that a silent run leaves no file.
    writer: Option<OutputWriter<'static>>,
    pub masker: Option<SecretMasker>,
    /// Whether the next bytes are the first since an earlier shim died.
    is_resumed: bool,
    pub received: usize,
    /// Why some output could not be kept.
    pub loss: Option<io::Error>,
}

impl OutputDrain {
    /// Also returns the job's end. That can read too, so a write never lacks a reader.
    pub fn create(
        folder: &'static Folder,
        pipe: Pipe,
        output_total: u64,
        masker: Option<SecretMasker>,
    ) -> io::Result<(Self, File)> {
        let pipe = Pipe { is_masked: masker.is_some(), ..pipe };
        let path = folder.pipe(pipe);
        let made = rename(folder.spare_pipe(), &path).or_else(|_| mkfifoat(CWD, &path, OWNER_ONLY));
        match made {
            // A shim that died before it began the run may have got this far.
            Ok(()) | Err(Errno::EXIST) => {}
            Err(error) => return Err(error.into()),
        }
        let drain = Self { masker, ..Self::open(folder, pipe, &path, output_total)? };
        Ok((drain, File::options().read(true).write(true).open(path)?))
    }

    /// Fails if the FIFO is gone, or another shim drains it.
    pub fn adopt(shim: &Shim, pipe: Pipe) -> io::Result<Self> {
        Self::resume(shim, pipe, &shim.folder.pipe(pipe))
    }

    /// Reaches a FIFO that has lost its name, or has moved with its folder, through a process that has it.
    pub fn adopt_from(shim: &Shim, pipe: Pipe, holder: &ProcStat) -> Option<Self> {
        let path = shim.folder.pipe(pipe);
        let name = path.strip_prefix(shim.folder.path()).ok()?.to_str()?;
        let is_it = |target: &str| target.trim_end_matches(" (deleted)").ends_with(name);
        let (descriptor, _) =
            holder.descriptors().find(|(_, it)| it.to_str().is_some_and(is_it))?;
        Self::resume(shim, pipe, &descriptor).ok()
    }

    fn resume(shim: &Shim, pipe: Pipe, path: &Path) -> io::Result<Self> {
        Ok(Self {
            is_resumed: true,
            ..Self::open(shim.folder, pipe, path, shim.context.output_total)?
        })
    }

    fn open(
        folder: &'static Folder,
        pipe: Pipe,
        path: &Path,
        output_total: u64,
    ) -> io::Result<Self> {
        let reader = Some(open_and_lock(path)?);
        Ok(Self {
            folder,
            pipe,
            reader,
            output_total,
            writer: None,
            masker: None,
            is_resumed: false,
            received: 0,
            loss: None,
        })
    }

    /// Whether it must mask secrets that it does not know, and so keeps nothing.
    pub fn lacks_secrets(&self) -> bool {
        self.pipe.is_masked && self.masker.is_none()
    }

    /// Takes the secrets from the run's own processes, provided that none of the variables is missing.
    pub fn find_secrets(&mut self, names: &[String], processes: &[ProcStat]) {
        let variables: Vec<_> = processes.iter().flat_map(ProcStat::environment).collect();
        let secrets_in = |name: &String| {
            let values = variables.iter().filter(|(known, _)| known == name.as_bytes());
            let found: Vec<_> = values.flat_map(|(_, value)| secrets::all_in(value)).collect();
            Some(found).filter(|found| !found.is_empty())
        };
        let found: Option<Vec<_>> = names.iter().map(secrets_in).collect();
        self.masker = found.and_then(|found| SecretMasker::new(&found.concat()));
    }

    pub fn is_open(&self) -> bool {
        self.reader.is_some()
    }

    pub fn poll_fd(&self) -> Option<PollFd<'_>> {
        self.reader.as_ref().map(readable)
    }

    /// Moves what the FIFO holds now. Returns false if no more can come.
    pub fn pull(&mut self) -> bool {
        let Some(reader) = self.reader.take() else { return false };
        let mut waiting =
            ioctl_fionread(&reader).map_or(0, |bytes| usize::try_from(bytes).unwrap_or(0));
        while waiting > 0 {
            match self.splice(&reader, waiting).or_else(|_| self.copy(&reader, waiting)) {
                Ok(moved @ 1..) => waiting -= moved,
                _ => break,
            }
        }
        // Only a read can tell an idle FIFO from one that has no writer.
        if matches!(self.copy(&reader, 1), Ok(0)) {
            let rest = self.masker.as_mut().map(SecretMasker::finish);
            self.store(&rest.unwrap_or_default());
        } else {
            self.reader = Some(reader);
        }
        self.is_open()
    }

    /// Gives its room back, and lets the file be pruned. The next byte opens it again.
    pub fn close_file(&mut self) {
        self.writer = None;
    }

    /// After the state folder has been made anew.
    pub fn put_back(&mut self) {
        let _ = self.writer.take().map(OutputWriter::put_back);
    }

    pub fn remove(self) {
        let _ = fs::remove_file(self.folder.pipe(self.pipe));
    }

    /// Keeps a FIFO that has no writer for the next run, since some file systems are slow to find
    /// a free inode in a burst.
    pub fn leave_for_reuse(self) {
        let path = self.folder.pipe(self.pipe);
        let is_as_made = stat(&path).is_ok_and(|fifo| {
            fifo.st_uid == geteuid().as_raw() && Mode::from_raw_mode(fifo.st_mode) == OWNER_ONLY
        });
        if !is_as_made || rename(path, self.folder.spare_pipe()).is_err() {
            self.remove();
        }
    }

    /// Tells the daemon, with no need of space, that the output has grown since the run ended.
    pub fn leave_to_be_counted(self) {
        let _ = fs::rename(self.folder.pipe(self.pipe), self.folder.uncounted(self.pipe.run));
    }

    /// The bytes never pass through this process, so its death loses none.
    fn splice(&mut self, reader: &File, most: usize) -> io::Result<usize> {
        if self.pipe.is_masked {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let count = self.writer()?.append(|file, mut offset, room| {
            Ok(splice(
                reader,
                None,
                file,
                Some(&mut offset),
                most.min(room),
                SpliceFlags::NONBLOCK,
            )?)
        })?;
        self.received += count;
        Ok(count)
    }

    /// Empties the FIFO even when the bytes cannot be kept, so that the job is not held up.
    fn copy(&mut self, mut reader: &File, most: usize) -> io::Result<usize> {
        let mut bytes = vec![0; most];
        let count = reader.read(&mut bytes)?;
        bytes.truncate(count);
        self.received += count;
        if count > 0 && self.lacks_secrets() {
            let cause = "its shim died, and the new one does not know which secrets to mask";
            if std::mem::take(&mut self.is_resumed) {
                self.store(format!("\n[lancio: the rest is left out: {cause}]\n").as_bytes());
            }
            self.loss = Some(io::Error::other(cause));
            return Ok(count);
        }
        let shown = match &mut self.masker {
            Some(masker) if std::mem::take(&mut self.is_resumed) => masker.resume(&bytes),
            Some(masker) => masker.feed(&bytes),
            None => bytes,
        };
        self.store(&shown);
        Ok(count)
    }

    fn store(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && self.pipe.limit > 0 {
            let put = |file: &File, offset, room: usize| {
                file.write_at(&bytes[..room.min(bytes.len())], offset)
            };
            match self.writer().and_then(|writer| writer.append(put)) {
                Ok(count) => bytes = &bytes[count..],
                Err(error) => return self.loss = Some(error),
            }
        }
    }

    fn writer(&mut self) -> io::Result<&mut OutputWriter<'static>> {
        let Pipe { run, limit, .. } = self.pipe;
        let writer = match self.writer.take() {
            Some(writer) => writer,
            None if limit == 0 => return Err(io::ErrorKind::QuotaExceeded.into()),
            None => OutputWriter::open(self.folder, run, limit, self.output_total)?,
        };
        Ok(self.writer.insert(writer))
    }
}

fn open_and_lock(path: &Path) -> io::Result<File> {
    let reader = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    reader.try_lock()?;
    Ok(reader)
}

/// Whether no shim drains the FIFO.
pub(super) fn is_unattended(folder: &Folder, pipe: Pipe) -> bool {
    open_and_lock(&folder.pipe(pipe)).is_ok()
}

/// Whether any process has the FIFO open. This holds across PID namespaces.
pub(super) fn is_held(folder: &Folder, pipe: Pipe) -> bool {
    File::options().write(true).custom_flags(libc::O_NONBLOCK).open(folder.pipe(pipe)).is_ok()
}
