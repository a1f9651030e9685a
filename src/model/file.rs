//! The files of a job with `watch`.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use percent_encoding::{percent_decode_str, percent_encode_byte};
use serde::{Deserialize, Serialize};

/// One version of one file. They sort oldest first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WatchedFile {
    pub version: FileVersion,
    pub name: FileName,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileVersion {
    /// In nanoseconds since 1970.
    pub modified: i64,
    pub size: u64,
}

/// Its path as the pattern has it: a relative one may start elsewhere on another host or in the next
/// release. `%`, control characters and bytes that are not UTF-8 are percent-encoded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileName(pub String);

/// What a scan of the folder has found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileOffer {
    /// The oldest of those that are ready and have had no run.
    pub ready: Vec<WatchedFile>,
    pub unready: UnreadyFiles,
}

/// The files that are still settling, or lack their marker. It is stored, for `why`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnreadyFiles {
    pub oldest: Vec<FileName>,
    pub count: usize,
}

impl WatchedFile {
    pub const PLACEHOLDER: &str = "file";
    pub const VARIABLE: &str = "LANCIO_FILE";
}

impl FileVersion {
    pub fn of(metadata: &impl MetadataExt) -> Self {
        let seconds = metadata.mtime().saturating_mul(1_000_000_000);
        Self { modified: seconds.saturating_add(metadata.mtime_nsec()), size: metadata.size() }
    }
}

impl FileName {
    pub fn of(path: &Path) -> Self {
        let mut text = String::with_capacity(path.as_os_str().len());
        for chunk in path.as_os_str().as_bytes().utf8_chunks() {
            for c in chunk.valid().chars() {
                match u8::try_from(c) {
                    Ok(byte @ (b'%' | ..b' ' | 0x7f)) => text.push_str(percent_encode_byte(byte)),
                    _ => text.push(c),
                }
            }
            text.extend(chunk.invalid().iter().copied().map(percent_encode_byte));
        }
        Self(text)
    }

    /// `base` is where the relative ones start.
    pub fn path_from(&self, base: &Path) -> PathBuf {
        let bytes: Vec<_> = percent_decode_str(&self.0).collect();
        base.join(OsStr::from_bytes(&bytes)).components().collect()
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.replace("%25", "%"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_comes_back_as_it_was() {
        for name in [&b"a b.csv"[..], b"50%25", b"new\nline", b"caf\xe9", "caffè/x".as_bytes()] {
            let name = Path::new(OsStr::from_bytes(name));
            assert_eq!(FileName::of(name).path_from("/in".as_ref()), Path::new("/in").join(name));
        }
    }
}
