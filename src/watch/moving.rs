//! Takes a file away once its last step has ended, overwriting nothing.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::model::{FileVersion, WatchedFile};
use crate::schedule::WatchRule;

/// Returns where it went; none if that version is no longer there. Folders within the watched one are kept.
pub(super) fn take_away(
    rule: &WatchRule,
    WatchedFile { version, name }: &WatchedFile,
    to: &Path,
) -> io::Result<Option<PathBuf>> {
    let (source, wanted) = (name.path_in(&rule.folder), name.path_in(to));
    let is_as_it_was = |path: &Path| match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => io::Result::Ok(false),
        metadata => Ok(FileVersion::of(&metadata?) == *version),
    };
    if !is_as_it_was(&source)? {
        return Ok(None);
    }
    fs::create_dir_all(wanted.parent().unwrap_or(to))?;
    let (is_link, free) = (source.is_symlink(), free_name(&wanted));
    // First, so that it never vouches for a later file of this name.
    if let Some((marker, moved)) =
        rule.marker_of(&source).zip(rule.marker_of(&free)).filter(|(it, _)| it.exists())
    {
        move_file(&marker, &free_name(&moved))?;
    }
    move_file(&source, &free)?;
    // A new version may have come between the look and the move.
    if !is_link
        && fs::metadata(&free).is_ok_and(|it| {
            it.len() != version.size
                || FileVersion::of(&it).modified > version.modified + COARSEST_TIME
        })
    {
        return move_file(&free, &source).map(|()| None);
    }
    Ok(Some(free))
}

/// In nanoseconds: by so much another file system may round a time up.
const COARSEST_TIME: i64 = 2_000_000_000;

/// `a.csv`, or else `a.2.csv`, `a.3.csv` and so on. It looks at few, however many there are.
fn free_name(wanted: &Path) -> PathBuf {
    let numbered = |number: u64| match (number, wanted.extension()) {
        (1, _) => wanted.to_owned(),
        (_, Some(ending)) => wanted.with_extension(number.to_string()).with_added_extension(ending),
        (_, None) => wanted.with_added_extension(number.to_string()),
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

fn move_file(source: &Path, target: &Path) -> io::Result<()> {
    match renameat_with(CWD, source, CWD, target, RenameFlags::NOREPLACE) {
        // Network file systems lack the flag.
        Err(Errno::INVAL | Errno::NOSYS) => {
            fs::hard_link(source, target).or_else(|_| copy(source, target))?
        }
        Err(Errno::XDEV) => copy(source, target)?,
        renamed => return Ok(renamed?),
    }
    fs::remove_file(source)
}

/// It is on the disk, and whole, before it has its name.
fn copy(source: &Path, target: &Path) -> io::Result<()> {
    if let Ok(link) = fs::read_link(source) {
        return std::os::unix::fs::symlink(link, target);
    }
    let (mut original, folder) = (File::open(source)?, target.parent().unwrap_or(target));
    let (metadata, mut copy) = (original.metadata()?, tempfile::NamedTempFile::new_in(folder)?);
    io::copy(&mut original, &mut copy)?;
    if FileVersion::of(&fs::metadata(source)?) != FileVersion::of(&metadata) {
        return Err(io::Error::other("it changed while it was being copied"));
    }
    // Not every file system or user may set these.
    let _ = std::os::unix::fs::fchown(copy.as_file(), Some(metadata.uid()), Some(metadata.gid()));
    let _ = copy.as_file().set_permissions(fs::Permissions::from_mode(metadata.mode() & 0o777));
    let _ = copy.as_file().set_modified(metadata.modified()?);
    copy.as_file().sync_all()?;
    copy.persist_noclobber(target)?;
    File::open(folder)?.sync_all()
}
