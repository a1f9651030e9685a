//! Takes a file away once its last step has ended, overwriting nothing.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use sha2::{Digest, Sha256};

use crate::model::{FileVersion, WatchedFile};
use crate::schedule::WatchRule;

const LONGEST_NAME: usize = 255;
const BYTES_PER_SYNC: u64 = 8 << 20;

/// Returns where it went, or none if that version is no longer there.
/// It keeps its path below the watched folder.
pub(super) fn take_away(
    rule: &WatchRule,
    file: &WatchedFile,
    to: &Path,
    progress: &AtomicU64,
) -> io::Result<Option<PathBuf>> {
    let source = file.name.path_from(&rule.base);
    let Some(within) = source.strip_prefix(&rule.folder).ok().filter(|_| rule.matches(&source))
    else {
        return Ok(None);
    };
    let is_as_it_was = |path: &Path| match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => io::Result::Ok(false),
        metadata => Ok(FileVersion::of(&metadata?) == file.version),
    };
    // No sender replaces it under this name, and it is found again there after a crash.
    let hidden = source.with_file_name(hidden_name(file));
    let is_hidden = hidden.symlink_metadata().is_ok();
    if !is_hidden && !is_as_it_was(&source)? {
        return Ok(None);
    }
    let wanted = to.join(within);
    fs::create_dir_all(wanted.parent().unwrap_or(to))?;
    if fs::canonicalize(to)? == fs::canonicalize(&rule.folder)? {
        return Err(io::Error::other("that is the folder that the job watches"));
    } else if !is_hidden {
        fs::rename(&source, &hidden)?;
    }
    let finish = || {
        let free = free_name(&wanted);
        let marker = rule.marker_of(&source).filter(|it| it.exists() && !source.exists());
        if let Some((marker, moved)) = marker.zip(rule.marker_of(&free)) {
            move_file(&marker, &free_name(&moved), progress)?;
        }
        move_file(&hidden, &free, progress).map(|()| Some(free))
    };
    let moved = is_as_it_was(&hidden).and_then(|is_so| if is_so { finish() } else { Ok(None) });
    if !matches!(moved, Ok(Some(_))) {
        // If yet another version has taken the name, this one is kept beside it.
        move_file(&hidden, &free_name(&source), progress)?;
    }
    moved
}

/// Differs for each version of each name in a folder, and is short however long that name is.
fn hidden_name(WatchedFile { version, name }: &WatchedFile) -> String {
    let name = name.0.rsplit('/').next().unwrap_or_default();
    let hash = Sha256::digest(format!("{name}/{}/{}", version.size, version.modified));
    format!(
        ".lancio-{:x}",
        hash[..16].iter().fold(0, |number, byte| number << 8 | u128::from(*byte))
    )
}

/// `a.csv`, or else `a.2.csv`, `a.3.csv` and so on. A binary search, since there may be many.
fn free_name(wanted: &Path) -> PathBuf {
    let name = wanted.file_name().unwrap_or_default().as_bytes();
    let (stem, ending) = name.split_at(wanted.file_stem().map_or(0, OsStr::len));
    let numbered = |number: u64| {
        let number = if number == 1 { String::new() } else { format!(".{number}") };
        let room = LONGEST_NAME.saturating_sub(number.len() + ending.len()).min(stem.len());
        wanted
            .with_file_name(OsStr::from_bytes(&[&stem[..room], number.as_bytes(), ending].concat()))
    };
    let is_taken = |number| numbered(number).symlink_metadata().is_ok();
    let (mut taken, mut free) = (0, 1);
    while is_taken(free) {
        (taken, free) = (free, free * 2);
    }
    while taken + 1 < free {
        let middle = taken.midpoint(free);
        (taken, free) = if is_taken(middle) { (middle, free) } else { (taken, middle) };
    }
    numbered(free)
}

/// If it fails, nothing is left at `target`.
fn move_file(source: &Path, target: &Path, progress: &AtomicU64) -> io::Result<()> {
    let before = FileVersion::of(&source.symlink_metadata()?);
    if source.is_symlink() && source.parent() != target.parent() {
        std::os::unix::fs::symlink(fs::canonicalize(source)?, target)?;
    } else {
        match renameat_with(CWD, source, CWD, target, RenameFlags::NOREPLACE) {
            // Network file systems lack the flag.
            Err(Errno::INVAL | Errno::NOSYS) => {
                fs::hard_link(source, target).or_else(|_| copy(source, target, progress))?;
            }
            Err(Errno::XDEV) => copy(source, target, progress)?,
            renamed => return Ok(renamed?),
        }
    }
    let removed = source.symlink_metadata().and_then(|now| {
        if FileVersion::of(&now) == before {
            fs::remove_file(source)
        } else {
            Err(io::Error::other("it changed while it was being copied"))
        }
    });
    match removed {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            fs::remove_file(target).and(Err(error))
        }
        _ => Ok(()),
    }
}

/// It is on the disk, and whole, before it has its name.
fn copy(source: &Path, target: &Path, progress: &AtomicU64) -> io::Result<()> {
    let (original, folder) = (File::open(source)?, target.parent().unwrap_or(target));
    let metadata = original.metadata()?;
    // The same name each time, so that what a crash has left is replaced.
    let name = format!(".lancio-{}-{}", metadata.dev(), metadata.ino());
    let _ = fs::remove_file(folder.join(&name));
    let copy = tempfile::Builder::new().prefix(&name).rand_bytes(0).tempfile_in(folder)?;
    while io::copy(&mut (&original).take(BYTES_PER_SYNC), &mut copy.as_file())? == BYTES_PER_SYNC {
        copy.as_file().sync_data()?;
        progress.fetch_add(1, Ordering::Relaxed);
    }
    // Not every file system or user may set these.
    let _ = std::os::unix::fs::fchown(copy.as_file(), Some(metadata.uid()), Some(metadata.gid()));
    let _ = copy.as_file().set_permissions(fs::Permissions::from_mode(metadata.mode() & 0o777));
    let _ = copy.as_file().set_modified(metadata.modified()?);
    copy.as_file().sync_all()?;
    copy.persist_noclobber(target)?;
    File::open(folder)?.sync_all()
}
