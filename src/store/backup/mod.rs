//! A company's rows, to a file and back, between either kind of database.

mod file;
mod load;
mod save;
mod tables;

pub use file::{BackupHeader, BackupReader, BackupWriter};
