//! Lists the files that a pattern matches.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::model::{FileName, FileVersion, WatchedFile};
use crate::schedule::WatchRule;

const MOST_FILES: usize = 200_000;

pub(super) struct FolderListing {
    pub files: Vec<WatchedFile>,
    /// A folder below the watched one that cannot be read. The others' files are listed all the same.
    pub fault: Option<String>,
}

/// `entering` hears of each folder before it is read, and `progress` rises with each entry.
pub(super) fn list(
    rule: &WatchRule,
    entering: impl Fn(&Path),
    progress: &AtomicU64,
) -> Result<FolderListing, String> {
    let (mut files, mut fault, mut unread) = (Vec::new(), None, vec![(PathBuf::new(), 0)]);
    while let Some((within, depth)) = unread.pop() {
        let (folder, is_last): (PathBuf, _) =
            (rule.folder.join(&within).components().collect(), depth + 1 == rule.parts.len());
        let unreadable =
            |error: io::Error| format!("its folder {} cannot be read: {error}", folder.display());
        entering(&folder);
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound && depth > 0 => continue,
            Err(error) if depth > 0 => {
                fault = fault.or(Some(unreadable(error)));
                continue;
            }
            entries => entries.map_err(unreadable)?,
        };
        for entry in entries {
            progress.fetch_add(1, Ordering::Relaxed);
            let entry = entry.map_err(unreadable)?;
            let name = entry.file_name();
            let text = name.to_string_lossy();
            if text.starts_with('.')
                || !rule.parts[depth].matches(&text)
                || (is_last && rule.ignores(&text))
            {
                continue;
            }
            let metadata = match entry.metadata() {
                // Links to folders are not followed, or a sender could have any folder's files moved.
                Ok(link) if link.is_symlink() && is_last => fs::metadata(entry.path()).ok(),
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                Err(error) => {
                    fault = fault.or(Some(unreadable(error)));
                    None
                }
                Ok(metadata) => Some(metadata),
            };
            match metadata {
                Some(it) if it.is_file() && is_last => {
                    files.push(WatchedFile {
                        version: FileVersion::of(&it),
                        name: FileName::of(&rule.prefix.join(&within).join(&name)),
                    });
                }
                Some(it) if it.is_dir() && !is_last => unread.push((within.join(&name), depth + 1)),
                Some(it) if it.is_dir() && rule.parts[depth].as_str() == text => {
                    return Err(format!(
                        "{} is a folder: write `watch = \"{}/*\"`",
                        entry.path().display(),
                        rule.pattern
                    ));
                }
                _ => {}
            }
            if files.len() + unread.len() > MOST_FILES {
                return Err(format!(
                    "over 200,000 files match {}: move the old ones away",
                    rule.pattern
                ));
            }
        }
    }
    Ok(FolderListing { files, fault })
}
