//! The file named by `LANCIO_RESULT`.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;

use super::launch_error::LaunchError;
use super::prepare::UserAccount;
use crate::folder::Folder;
use crate::model::{NamedValues, RunId, is_value_name, variable_part};
use crate::secrets::SecretMasker;

const BYTES_READ: u64 = 64 << 10;
/// Keeps a day's sum far from overflow.
const MOST_RECORDS: i64 = 10_000_000_000_000;
const NAME_IN_OWN_FOLDER: &str = "result";

/// Another user cannot enter the state folder, and so gets a temporary folder of its own.
pub(super) fn prepare(
    folder: &Folder,
    run: RunId,
    account: Option<&UserAccount>,
) -> Result<PathBuf, LaunchError> {
    let Some(account) = account else { return Ok(folder.result(run)) };
    own_folder(account).map(|own| own.join(NAME_IN_OWN_FOLDER)).map_err(|error| {
        LaunchError::Shortage(format!("cannot make a folder for its result in /tmp: {error}"))
    })
}

fn own_folder(account: &UserAccount) -> io::Result<PathBuf> {
    let private = Permissions::from_mode(0o700);
    let own = tempfile::Builder::new().prefix("lancio-").permissions(private).tempdir_in("/tmp")?;
    chown(own.path(), Some(account.uid.as_raw()), Some(account.gid.as_raw()))?;
    Ok(own.keep())
}

/// What a run has written there.
#[derive(Default)]
pub struct RunResult {
    /// Of a longer file, only the end.
    bytes: Vec<u8>,
    is_too_long: bool,
}

impl RunResult {
    /// Removes the file.
    pub fn take(path: &Path) -> Self {
        let result = Self::read(path);
        let is_missing =
            result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
        if !is_missing || path.ends_with(NAME_IN_OWN_FOLDER) {
            remove(path);
        }
        result.unwrap_or_default()
    }

    /// The job chose what is at this path, so it is neither followed nor waited for.
    fn read(path: &Path) -> io::Result<Self> {
        let mut file = File::options()
            .read(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(path)?;
        let (excess, mut bytes) = (file.metadata()?.len().saturating_sub(BYTES_READ), Vec::new());
        file.seek(SeekFrom::Start(excess))?;
        file.take(BYTES_READ).read_to_end(&mut bytes)?;
        Ok(Self { bytes, is_too_long: excess > 0 })
    }

    /// From the last `records=N` line.
    pub fn records(&self) -> Option<i64> {
        UTF_8.decode(&self.bytes).0.lines().rev().find_map(|line| records_in(line.split_once('=')?))
    }

    /// The other lines, of which the last with each name counts, and a note on what could not be read.
    pub fn outputs(
        &self,
        masker: Option<&SecretMasker>,
        has_secrets: bool,
    ) -> (NamedValues, Option<String>) {
        let (mut outputs, mut unread) = (BTreeMap::new(), Vec::new());
        let text = UTF_8.decode(&self.bytes).0;
        let masked = masker.filter(|_| !text.is_empty()).map(|masker| masker.mask(text.as_bytes()));
        let text = masked.as_deref().map_or(text, String::from_utf8_lossy);
        let lines = (1..).zip(text.lines().map(str::trim)).skip(self.is_too_long.into());
        for (number, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
            match line.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
                Some(pair) if records_in(pair).is_some() => {}
                Some((name, value)) if is_output(name, value) => {
                    outputs.insert(variable_part(name), (name.to_owned(), value.to_owned()));
                }
                _ => unread.push(number),
            }
        }
        let lost = |why| (NamedValues::new(), Some(format!("its outputs were not kept: {why}")));
        // The end of a long file is enough if all that it has is the count.
        let has_nothing_to_lose = outputs.is_empty()
            && unread.is_empty()
            && (!self.is_too_long || self.records().is_some());
        if has_nothing_to_lose {
            Default::default()
        } else if self.is_too_long {
            lost("LANCIO_RESULT can have 64 KiB at most")
        } else if has_secrets && masker.is_none() {
            lost("the secrets to mask in them were no longer known")
        } else {
            (outputs.into_values().collect(), unread_note(&unread))
        }
    }
}

fn records_in((name, number): (&str, &str)) -> Option<i64> {
    let number = number.trim().parse().ok().filter(|number| (0..=MOST_RECORDS).contains(number));
    number.filter(|_| name.trim().eq_ignore_ascii_case("records"))
}

fn is_output(name: &str, value: &str) -> bool {
    let is_unreadable = |c: char| (c.is_control() && c != '\t') || c == char::REPLACEMENT_CHARACTER;
    is_value_name(name) && !name.eq_ignore_ascii_case("records") && !value.contains(is_unreadable)
}

fn unread_note(lines: &[usize]) -> Option<String> {
    let more = match lines.len() {
        0 | 1 => String::new(),
        2 => ", nor is 1 more".into(),
        count => format!(", nor are {} more", count - 1),
    };
    Some(format!("line {} of LANCIO_RESULT is not a readable name=value{more}", lines.first()?))
}

pub(super) fn remove(path: &Path) {
    let _ = match path.parent().filter(|_| path.ends_with(NAME_IN_OWN_FOLDER)) {
        Some(own) => fs::remove_dir_all(own),
        None => fs::remove_file(path),
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_count_is_read_however_the_job_wrote_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("7");
        for (text, records) in [
            ("records=12", Some(12)),
            ("\u{feff}RECORDS = 0000012\r\n\r\n", Some(12)),
            ("records=1\nnote=x\nrecords=12\n", Some(12)),
            ("records=-3\n", None),
            ("records=many\n", None),
            ("other_records=5\n", None),
        ] {
            fs::write(&path, text).unwrap();
            assert_eq!(RunResult::take(&path).records(), records, "{text:?}");
            assert!(!path.exists());
        }
    }

    #[test]
    fn outputs_are_read_however_the_job_wrote_them_and_a_bad_line_is_named() {
        let read =
            |text: &[u8]| RunResult { bytes: text.into(), is_too_long: false }.outputs(None, false);
        let file = NamedValues::from([("file".into(), "a b=c.csv".into())]);
        assert_eq!(
            read(b"\xef\xbb\xbfFILE=old\r\n\r\n# done\r\nrecords=3\r\nfile = a b=c.csv\r\n"),
            (file.clone(), None)
        );
        for bad in [&b"no sign"[..], b"=x", b"A B=x", b"x=\xff", b"x=a\0", b"records=many"] {
            let note = "line 2 of LANCIO_RESULT is not a readable name=value";
            assert_eq!(
                read(&[b"file=a b=c.csv\n", bad].concat()),
                (file.clone(), Some(note.into()))
            );
        }
    }
}
