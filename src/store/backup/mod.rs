//! A company's rows, to a file and back, between either kind of database.

mod file;
mod load;
mod reader;
mod save;
mod tables;
mod writer;

pub use file::BackupHeader;
pub use reader::BackupReader;
pub use writer::BackupWriter;
