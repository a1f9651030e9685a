//! A backup's file: lines of JSON, and a stored format.
//!
//! ```text
//! {"lancio_backup":1,"schema":2,"company":"ACME",…}
//! {"table":"lancio_stored_runs","columns":["id","job",…]}
//! [812,7,…]
//! {"sha256":"…of all the lines above…"}
//! ```

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::store::schema;
use crate::time::Time;

const FORMAT: u32 = 1;
const BEGINNING: &[u8] = br#"{"lancio_backup":"#;
/// A commit of the daemon's on the same disk may have to wait for so much to be written.
const MOST_UNSYNCED_BYTES: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
pub struct BackupHeader {
    lancio_backup: u32,
    pub(super) schema: usize,
    pub company: String,
    pub taken: Time,
    pub rows: u64,
    pub(super) counters: IdCounters,
}

/// The highest ids that had been given out, which pruning may have left no row of.
#[derive(Serialize, Deserialize)]
pub(super) struct IdCounters {
    pub run: i64,
    pub command: i64,
    pub item: i64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct TableHeading {
    pub table: String,
    pub columns: Vec<String>,
}

pub(super) enum BackupLine<'a> {
    Heading(TableHeading),
    /// A JSON array.
    Row(&'a str),
    End,
}

impl BackupHeader {
    pub(super) fn new(
        schema: usize,
        company: &str,
        taken: Time,
        rows: u64,
        counters: IdCounters,
    ) -> Self {
        Self { lancio_backup: FORMAT, schema, company: company.into(), taken, rows, counters }
    }
}

/// The file is its owner's alone, and takes its name only once it is whole.
pub struct BackupWriter {
    file: BufWriter<NamedTempFile>,
    path: PathBuf,
    hash: Sha256,
    unsynced_bytes: usize,
}

impl BackupWriter {
    pub fn create(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        if let Ok(old) = path.metadata()
            && !(old.is_file() && (old.len() == 0 || begins_as_backup(&mut File::open(&path)?)?))
        {
            return Err(io::Error::other("it exists, and only a backup is replaced"));
        }
        let file =
            tempfile::Builder::new().prefix(".lancio-backup-").tempfile_in(folder_of(&path))?;
        Ok(Self { file: BufWriter::new(file), path, hash: Sha256::new(), unsynced_bytes: 0 })
    }

    pub(super) fn write_json(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.write_line(&serde_json::to_string(value)?)
    }

    pub(super) fn write_line(&mut self, line: &str) -> io::Result<()> {
        for part in [line, "\n"] {
            self.hash.update(part);
            self.file.write_all(part.as_bytes())?;
        }
        self.unsynced_bytes += line.len();
        if self.unsynced_bytes > MOST_UNSYNCED_BYTES {
            self.unsynced_bytes = 0;
            self.file.get_ref().as_file().sync_data()?;
        }
        Ok(())
    }

    /// Returns the file's size.
    pub fn finish(mut self) -> io::Result<u64> {
        self.file.write_all(last_line(self.hash).as_bytes())?;
        let file = self.file.into_inner()?;
        file.as_file().sync_all()?;
        let size = file.persist(&self.path)?.metadata()?.len();
        File::open(folder_of(&self.path))?.sync_all().map(|()| size)
    }
}

pub struct BackupReader {
    pub header: BackupHeader,
    file: BufReader<File>,
    line: String,
}

impl BackupReader {
    /// Reads the file to its end first, so that nothing is restored from one that is damaged.
    pub fn open(path: &Path) -> io::Result<Self> {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut file = BufReader::new(File::open(path)?);
        if !begins_as_backup(&mut file)? {
            return Err(io::Error::other(
                "it is not a backup of lancio's; if it is compressed, unpack it",
            ));
        }
        file.rewind()?;
        verify(&mut file)?;
        file.rewind()?;

        let mut line = String::new();
        file.read_line(&mut line)?;
        let header = serde_json::from_str::<BackupHeader>(&line).ok();
        let header = header
            .filter(|it| it.lancio_backup == FORMAT && (1..=schema::LATEST).contains(&it.schema));
        let header =
            header.ok_or_else(|| io::Error::other("a newer lancio wrote it: upgrade lancio"))?;
        Ok(Self { header, file, line })
    }

    pub(super) fn next_line(&mut self) -> io::Result<BackupLine<'_>> {
        self.line.clear();
        self.file.read_line(&mut self.line)?;
        Ok(if self.line.starts_with('[') {
            BackupLine::Row(&self.line)
        } else if self.line.starts_with(r#"{"sha256":"#) {
            BackupLine::End
        } else {
            BackupLine::Heading(serde_json::from_str(&self.line)?)
        })
    }
}

fn verify(file: &mut impl BufRead) -> io::Result<()> {
    let (mut hash, mut line, mut next) = (Sha256::new(), Vec::new(), Vec::new());
    while file.read_until(b'\n', &mut next)? > 0 {
        hash.update(&line);
        line.clear();
        std::mem::swap(&mut line, &mut next);
    }
    if line == last_line(hash).as_bytes() {
        Ok(())
    } else {
        Err(io::Error::other("it is damaged or cut off: its checksum is wrong or missing"))
    }
}

fn last_line(hash: Sha256) -> String {
    format!("{}\n", serde_json::json!({ "sha256": BASE64_STANDARD.encode(hash.finalize()) }))
}

fn begins_as_backup(file: &mut impl Read) -> io::Result<bool> {
    let mut beginning = Vec::new();
    file.take(BEGINNING.len() as u64).read_to_end(&mut beginning)?;
    Ok(beginning == BEGINNING)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
