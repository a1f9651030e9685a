//! `include`

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::source::SourceFile;
use super::table::TableReader;
use super::values;

/// Each file once. `bytes` is the size of the main file, which counts towards the limit.
pub(super) fn read(main: &mut TableReader, main_file: &Path, mut bytes: usize) -> Vec<SourceFile> {
    let folder = main_file.parent().unwrap_or(main_file);
    let matches =
        main.list("include", |value| matching_files(folder, &values::filled_text(value)?));
    let mut seen = HashSet::from([main_file.to_owned()]);
    let mut sources = Vec::new();
    for path in matches.into_iter().flatten().flatten().filter(|path| seen.insert(path.clone())) {
        match SourceFile::read(&path, &path, bytes) {
            Ok(source) => {
                bytes += source.text.len();
                sources.push(source);
            }
            Err(error) => main.error("include", error),
        }
    }
    sources
}

/// In order of name. A pattern may match nothing, but a plain path must exist.
fn matching_files(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>, String> {
    if !pattern.contains(['*', '?', '[']) {
        return Ok(vec![folder.join(pattern).components().collect()]);
    }
    let pattern = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
    // As in a shell, `*` leaves out hidden files, such as an editor's locks.
    let options =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let paths = glob::glob_with(&pattern.to_string_lossy(), options)
        .map_err(|error| error.msg.to_owned())?;
    paths.map(|path| path.map_err(|error| error.to_string())).collect()
}
