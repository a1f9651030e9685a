//! Reads a backup's file, whatever a transfer has done to its line ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::path::Path;

use super::BackupHeader;
use super::file::{Checksum, FORMAT, TableHeading};
use crate::store::schema;

const BOM: &[u8] = b"\xef\xbb\xbf";
const BEGINNING: &[u8] = br#"{"lancio_backup":"#;
const DAMAGED: &str = "it is damaged or cut off: its checksum is wrong or missing";

pub struct BackupReader {
    pub header: BackupHeader,
    lines: BackupLines,
}

pub(super) enum BackupLine<'a> {
    Heading(TableHeading),
    /// A JSON array.
    Row(&'a str),
    End,
}

impl BackupReader {
    /// Reads the file to its end first, so that nothing is restored from one that is damaged.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut lines = BackupLines::open(path)?;
        let (mut checksum, mut last) = (Checksum::default(), lines.read()?.to_vec());
        while !lines.read()?.is_empty() {
            checksum.add_line(&last);
            lines.line.trim_ascii().clone_into(&mut last);
        }
        if last != checksum.last_line().as_bytes() {
            return Err(io::Error::other(DAMAGED));
        }
        lines.rewind()?;
        Ok(Self { header: lines.read_header()?, lines })
    }

    pub(super) fn header_of(path: &Path) -> io::Result<BackupHeader> {
        BackupLines::open(path)?.read_header()
    }

    pub(super) fn next_line(&mut self) -> io::Result<BackupLine<'_>> {
        let line = str::from_utf8(self.lines.read()?).map_err(io::Error::other)?;
        Ok(if line.starts_with('[') {
            BackupLine::Row(line)
        } else if line.starts_with(r#"{"sha256":"#) {
            BackupLine::End
        } else {
            BackupLine::Heading(serde_json::from_str(line)?)
        })
    }
}

struct BackupLines {
    file: BufReader<File>,
    line: Vec<u8>,
}

impl BackupLines {
    fn open(path: &Path) -> io::Result<Self> {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("a backup must be a file, and not a folder or a pipe"));
        }
        let mut lines = Self { file: BufReader::new(File::open(path)?), line: Vec::new() };
        lines.rewind()?;
        if !lines.file.fill_buf()?.starts_with(BEGINNING) {
            return Err(io::Error::other(
                "it is not a backup; if it is compressed, decompress it first",
            ));
        }
        Ok(lines)
    }

    fn rewind(&mut self) -> io::Result<()> {
        self.file.rewind()?;
        if self.file.fill_buf()?.starts_with(BOM) {
            self.file.consume(BOM.len());
        }
        Ok(())
    }

    /// Skips blank lines, and so is empty only at the end.
    fn read(&mut self) -> io::Result<&[u8]> {
        self.line.clear();
        while self.line.trim_ascii().is_empty() {
            if self.file.read_until(b'\n', &mut self.line)? == 0 {
                break;
            }
        }
        Ok(self.line.trim_ascii())
    }

    fn read_header(&mut self) -> io::Result<BackupHeader> {
        let header: serde_json::Value =
            serde_json::from_slice(self.read()?).map_err(|_| io::Error::other(DAMAGED))?;
        let header = serde_json::from_value::<BackupHeader>(header).ok();
        header
            .filter(|it| it.lancio_backup == FORMAT && (1..=schema::LATEST).contains(&it.schema))
            .ok_or_else(|| io::Error::other("a newer lancio wrote it: upgrade lancio"))
    }
}
