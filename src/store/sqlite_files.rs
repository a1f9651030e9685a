//! An SQLite database's three files. SQLite goes on with those that it has open, whatever becomes
//! of their names, and would apply a log that it finds to any database of that name.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

/// What is added to the name for the database itself, its log and the log's index.
const SUFFIXES: [&str; 3] = ["", "-wal", "-shm"];
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

/// Device and inode.
pub(super) type FileId = (u64, u64);

/// The files of one connection. While it is open, no other file can get their ids.
pub(super) struct OpenFiles {
    ids: [Option<FileId>; 3],
    /// The database's length and time of change when it was last found sound.
    sound: Option<(u64, SystemTime)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileChange {
    Removed,
    Replaced,
    /// The database is there, but not the log that has its latest commits, or that log's index.
    LogRemoved,
}

impl OpenFiles {
    pub fn of(path: &Path) -> Self {
        let sound = fs::metadata(path).ok().as_ref().and_then(length_and_time);
        Self { ids: names(path).map(|name| id(&name)), sound }
    }

    pub fn database(&self) -> Option<FileId> {
        self.ids[0]
    }

    pub fn change(&mut self, path: &Path) -> Option<FileChange> {
        let [database, log @ ..] =
            names(path).map(|name| fs::metadata(name).map_err(|error| error.kind()));
        match database {
            Ok(file) if Some(id_of(&file)) != self.ids[0] => return Some(FileChange::Replaced),
            Err(io::ErrorKind::NotFound) => return Some(FileChange::Removed),
            _ => {}
        }
        // SQLite may make these two only with the first transaction.
        let is_gone = self.ids[1..].iter_mut().zip(log).any(|(ours, file)| match file {
            Ok(file) => *ours.get_or_insert(id_of(&file)) != id_of(&file),
            Err(error) => ours.is_some() && error == io::ErrorKind::NotFound,
        });
        is_gone.then_some(FileChange::LogRemoved)
    }

    /// Whether the database was cut short or overwritten, which the log can hide for a long time.
    /// It reads the file only after a change, as by a checkpoint.
    pub fn is_damaged(&mut self, path: &Path) -> bool {
        let now = fs::metadata(path).ok().as_ref().and_then(length_and_time);
        let Some((length, _)) = now.filter(|_| now != self.sound) else { return false };
        let is_damaged = match length_in_header(path) {
            // A checkpoint writes the header before it makes the file longer.
            Ok(Some(whole)) => length < whole && self.sound.is_some_and(|(was, _)| length < was),
            Ok(None) => true,
            Err(_) => return false,
        };
        if !is_damaged {
            self.sound = now;
        }
        is_damaged
    }

    /// Takes this connection's log away from the database that has replaced its own.
    pub fn set_log_aside(&self, path: &Path) -> io::Result<()> {
        let names = names(path);
        set_aside_those(path, |index| index > 0 && id(&names[index]) == self.ids[index]).map(drop)
    }
}

/// Whether it begins as a database does, and is as long as it says there. True if it cannot be read.
pub(super) fn is_whole(path: &Path) -> bool {
    let (Ok(whole), Ok(file)) = (length_in_header(path), fs::metadata(path)) else { return true };
    whole.is_some_and(|whole| file.len() >= whole)
}

pub(super) fn id(path: &Path) -> Option<FileId> {
    fs::metadata(path).ok().as_ref().map(id_of)
}

fn id_of(file: &Metadata) -> FileId {
    (file.dev(), file.ino())
}

fn length_and_time(file: &Metadata) -> Option<(u64, SystemTime)> {
    Some((file.len(), file.modified().ok()?))
}

/// SQLite follows links, and keeps the log beside the file that they lead to.
pub(super) fn followed(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 40;
    let target = |link: &PathBuf| Some(link.with_file_name("").join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), target).take(MOST_LINKS).last().unwrap_or_default()
}

fn names(path: &Path) -> [PathBuf; 3] {
    SUFFIXES.map(|suffix| with_suffix(path, suffix))
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// None if the file does not begin as a database does.
fn length_in_header(path: &Path) -> io::Result<Option<u64>> {
    // Kept open, since closing any descriptor of a file drops all of this process's locks on it.
    static OPEN: Mutex<BTreeMap<PathBuf, File>> = Mutex::new(BTreeMap::new());
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    let held = open.get(path).map(File::metadata).transpose()?;
    if held.is_none_or(|file| Some(id_of(&file)) != id(path)) {
        open.insert(path.to_owned(), File::open(path)?);
    }
    let mut header = [0; 32];
    let _ = open[path].read_at(&mut header, 0)?;
    let number = |bytes: &[u8]| bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte));
    let page_size = match number(&header[16..18]) {
        1 => 1 << 16,
        size => size,
    };
    Ok(header.starts_with(b"SQLite format 3\0").then(|| page_size * number(&header[28..])))
}

/// Held, until dropped, by whoever makes or moves a database in that folder.
pub(super) async fn lock_folder(path: &Path) -> io::Result<File> {
    let (folder, began) = (File::open(path.parent().unwrap_or(path))?, Instant::now());
    loop {
        match folder.try_lock() {
            Err(fs::TryLockError::WouldBlock) if began.elapsed() < LOCK_TIMEOUT => {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            result => return Ok(result.map(|()| folder)?),
        }
    }
}

/// Makes an empty database if there is none, and leaves it no log of an earlier one.
pub(super) async fn create(path: &Path) -> io::Result<()> {
    // In this order, since a new database is written to before it gets an index.
    let is_truncated =
        || names(path)[2].exists() && fs::metadata(path).is_ok_and(|file| file.len() == 0);
    let is_needed = || !path.exists() || is_truncated();
    if is_needed() {
        let _lock = lock_folder(path).await?;
        if is_needed() {
            start_afresh(path)?;
        }
    }
    Ok(())
}

/// As [`set_aside`], and leaves an empty database.
pub(super) fn start_afresh(path: &Path) -> io::Result<PathBuf> {
    let aside = set_aside(path)?;
    // Made here, since SQLite would let everyone read it.
    File::options().write(true).create_new(true).mode(0o600).open(path)?;
    Ok(aside)
}

/// Renames whichever of the three files are there, and returns the database's new name.
pub(super) fn set_aside(path: &Path) -> io::Result<PathBuf> {
    set_aside_those(path, |_| true)
}

fn set_aside_those(path: &Path, is_selected: impl Fn(usize) -> bool) -> io::Result<PathBuf> {
    let mut unused = (1..u32::MAX).map(|number| with_suffix(path, &format!(".old-{number}")));
    let aside =
        unused.find(|aside| !names(aside).iter().any(|name| name.exists())).unwrap_or_default();
    for (index, (from, to)) in names(path).into_iter().zip(names(&aside)).enumerate() {
        if is_selected(index) && from.exists() {
            fs::rename(from, to)?;
        }
    }
    Ok(aside)
}
