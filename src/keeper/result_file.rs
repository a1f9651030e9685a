//! The file named by `LANCIO_RESULT`.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use super::launch::LaunchError;
use super::prepare::UserAccount;
use crate::folder::Folder;
use crate::model::RunId;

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

/// Reads the last `records=N` line, and removes the file.
pub(super) fn collect(path: &Path) -> Option<i64> {
    let text = read_end(path);
    let is_missing = text.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
    if !is_missing || path.ends_with(NAME_IN_OWN_FOLDER) {
        remove(path);
    }
    text.ok()?.lines().rev().find_map(|line| {
        let (key, number) = line.split_once('=')?;
        let number =
            number.trim().parse().ok().filter(|number| (0..=MOST_RECORDS).contains(number));
        number.filter(|_| key.trim().eq_ignore_ascii_case("records"))
    })
}

pub(super) fn remove(path: &Path) {
    let _ = match path.parent().filter(|_| path.ends_with(NAME_IN_OWN_FOLDER)) {
        Some(own) => fs::remove_dir_all(own),
        None => fs::remove_file(path),
    };
}

/// The job chose what is at this path, so it is neither followed nor waited for.
fn read_end(path: &Path) -> io::Result<String> {
    let mut file =
        File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(BYTES_READ)))?;
    let mut bytes = Vec::new();
    file.take(BYTES_READ).read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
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
            assert_eq!(collect(&path), records, "{text:?}");
            assert!(!path.exists());
        }
    }
}
