//! `watch`: which files a job runs for, and where they go afterwards.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use glob::Pattern;
use serde::Serialize;

use crate::time::Duration;

/// Its paths are as written, so that hosts with different folders agree on it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WatchRule {
    pub pattern: String,
    pub settle: Duration,
    /// A file's name with this added is that of its marker.
    pub marker_suffix: Option<String>,
    pub move_to: Option<PathBuf>,
    pub move_failed_to: Option<PathBuf>,
    /// Where the relative paths start.
    #[serde(skip)]
    pub base: Arc<Path>,
    /// The pattern's folders up to the first wildcard, and where that is on this host.
    #[serde(skip)]
    pub prefix: PathBuf,
    #[serde(skip)]
    pub folder: PathBuf,
    /// The rest of the pattern: a part for each folder, and the last for the file.
    #[serde(skip)]
    pub parts: Vec<Pattern>,
}

impl WatchRule {
    pub fn new(pattern: String, base: &Path) -> Result<Self, String> {
        let path = Path::new(&pattern);
        if pattern.ends_with('/') || path.file_name().is_none() {
            return Err(format!("{pattern:?} is a folder: write which files, as in \"in/*.csv\""));
        } else if pattern.contains("**") {
            return Err(
                "`**` is not supported: write a `*` for each level, as in \"in/*/*.csv\"".into()
            );
        }
        let text = |part: Component| part.as_os_str().to_string_lossy().into_owned();
        let fixed = path.parent().into_iter().flat_map(Path::components);
        let fixed = fixed.take_while(|part| !text(*part).contains(['*', '?', '['])).count();
        let part = |part| match text(part) {
            name if name.starts_with('.') => {
                Err(format!("{name:?} is hidden, and hidden files are never ready"))
            }
            name => Pattern::new(&name)
                .map_err(|error| format!("{name:?} is not a valid pattern: {}", error.msg)),
        };
        let prefix: PathBuf =
            path.components().take(fixed).filter(|part| *part != Component::CurDir).collect();
        let rule = Self {
            parts: path.components().skip(fixed).map(part).collect::<Result<_, _>>()?,
            folder: base.join(&prefix).components().collect(),
            prefix,
            base: base.into(),
            pattern,
            settle: Duration::seconds(10),
            marker_suffix: None,
            move_to: None,
            move_failed_to: None,
        };
        if rule.ignores(&rule.pattern) {
            return Err("a file that ends in .tmp, .part or .filepart is never ready".into());
        }
        Ok(rule)
    }

    /// Whether a file of that name is by its nature unfinished, or a marker.
    pub fn ignores(&self, name: &str) -> bool {
        let is_unfinished = |(_, ending): (_, &str)| {
            ["tmp", "part", "filepart"].iter().any(|it| ending.eq_ignore_ascii_case(it))
        };
        name.rsplit_once('.').is_some_and(is_unfinished)
            || self.marker_suffix.as_ref().is_some_and(|suffix| name.ends_with(suffix))
    }

    /// Whether a change to a file or folder of that name could make a file ready.
    pub fn is_affected_by(&self, name: &str) -> bool {
        let marked = self.marker_suffix.as_ref().and_then(|suffix| name.strip_suffix(suffix));
        let name = marked.unwrap_or(name);
        !name.starts_with('.')
            && !self.ignores(name)
            && self.parts.iter().any(|part| part.matches(name))
    }

    /// Whether a file that is moved there, with the folders that it is in, would match again.
    pub fn takes_in(&self, folder: &Path) -> bool {
        folder.components().eq(self.folder.components())
    }

    pub fn matches(&self, file: &Path) -> bool {
        let Ok(rest) = file.strip_prefix(&self.folder) else { return false };
        rest.iter().count() == self.parts.len()
            && rest
                .iter()
                .zip(&self.parts)
                .all(|(name, part)| part.matches(&name.to_string_lossy()))
    }

    pub fn marker_of(&self, file: &Path) -> Option<PathBuf> {
        let mut path = file.as_os_str().to_owned();
        path.push(self.marker_suffix.as_ref()?);
        Some(path.into())
    }

    pub fn destination(&self, has_succeeded: bool) -> Option<PathBuf> {
        let written = if has_succeeded { &self.move_to } else { &self.move_failed_to };
        written.as_ref().map(|folder| self.base.join(folder).components().collect())
    }
}
