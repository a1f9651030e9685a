//! A value that the configuration either has, or says where to find.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ConfigValue<T> {
    Written(T),
    /// A secret, which is read each time that it is needed.
    External(Arc<ValueSource>),
}

/// A later entry wins.
pub type EnvEntries = Vec<(String, ConfigValue<String>)>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ValueSource {
    /// One of the daemon's variables.
    Env(String),
    /// As written, so it may start at the main file's folder.
    File(PathBuf),
}

impl<T> ConfigValue<T> {
    pub fn written(&self) -> Option<&T> {
        if let Self::Written(value) = self { Some(value) } else { None }
    }

    pub fn source(&self) -> Option<&ValueSource> {
        if let Self::External(source) = self { Some(source) } else { None }
    }
}

impl ConfigValue<String> {
    /// With a file's whole path.
    #[must_use]
    pub fn under(&self, folder: &Path) -> Self {
        match self.source() {
            Some(ValueSource::File(path)) => {
                Self::External(ValueSource::File(folder.join(path)).into())
            }
            _ => self.clone(),
        }
    }
}

impl<T> From<T> for ConfigValue<T> {
    fn from(value: T) -> Self {
        Self::Written(value)
    }
}

impl<T: fmt::Display> fmt::Display for ConfigValue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Written(value) => value.fmt(f),
            Self::External(source) => source.fmt(f),
        }
    }
}

impl fmt::Display for ValueSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Env(name) => write!(f, "${name}"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}
