//! Writes a backup's file, which is its owner's alone and takes its name only once it is whole.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use tempfile::NamedTempFile;

use super::file::Checksum;
use super::{BackupHeader, BackupReader};

const UNFINISHED_PREFIX: &str = ".lancio-backup-";
/// A commit of the daemon's on the same disk may have to wait for so much to be written.
const MOST_UNSYNCED_BYTES: usize = 4 << 20;

pub struct BackupWriter {
    file: BufWriter<NamedTempFile>,
    path: PathBuf,
    earlier: Option<BackupHeader>,
    checksum: Checksum,
    unsynced_bytes: usize,
}

impl BackupWriter {
    pub fn create(path: &Path) -> io::Result<Self> {
        let earlier = match path.metadata() {
            Ok(old) if !old.is_file() || old.len() > 0 => Some(BackupReader::header_of(path)?),
            _ => None,
        };
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        remove_unfinished(folder_of(&path))?;
        let file =
            tempfile::Builder::new().prefix(UNFINISHED_PREFIX).tempfile_in(folder_of(&path))?;
        let _ = file.as_file().try_lock();
        let (checksum, unsynced_bytes) = Default::default();
        Ok(Self { file: BufWriter::new(file), path, earlier, checksum, unsynced_bytes })
    }

    /// After a lost disk, a nightly job must not write over the one backup that could bring it back.
    pub(super) fn write_header(&mut self, header: &BackupHeader) -> io::Result<()> {
        let refusal = match &self.earlier {
            Some(earlier) if earlier.company != header.company => {
                format!("it is a backup of the company {:?}", earlier.company)
            }
            Some(BackupHeader { hosts, .. }) if !hosts.is_empty() && hosts.is_disjoint(&header.hosts) => {
                "it is a backup with another history than this database has; restore it, or move it away".into()
            }
            _ => return self.write_json(header),
        };
        Err(io::Error::other(refusal))
    }

    pub(super) fn write_json(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.write_line(&serde_json::to_string(value)?)
    }

    pub(super) fn write_line(&mut self, line: &str) -> io::Result<()> {
        self.checksum.add_line(line.as_bytes());
        writeln!(self.file, "{line}")?;
        self.unsynced_bytes += line.len();
        if self.unsynced_bytes > MOST_UNSYNCED_BYTES {
            self.unsynced_bytes = 0;
            self.file.get_ref().as_file().sync_data()?;
        }
        Ok(())
    }

    /// Returns the file's size.
    pub fn finish(mut self) -> io::Result<u64> {
        writeln!(self.file, "{}", self.checksum.last_line())?;
        let file = self.file.into_inner()?;
        file.as_file().sync_all()?;
        let size = file.persist(&self.path)?.metadata()?.len();
        File::open(folder_of(&self.path))?.sync_all().map(|()| size)
    }
}

/// Removes the temporary files of backups that were killed, which nobody has locked any more.
fn remove_unfinished(folder: &Path) -> io::Result<()> {
    // A folder may take files without listing them.
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    for entry in entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_file())) {
        if entry.file_name().to_string_lossy().starts_with(UNFINISHED_PREFIX)
            && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
    // A missing folder fails here, where the error does not name a temporary file.
    folder.metadata().map(drop)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
