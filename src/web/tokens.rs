//! The two tokens, which live in the state folder.

use std::path::{Path, PathBuf};
use std::{fs, io};

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::folder::{self, Folder};

const SHORTEST: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessLevel {
    Full,
    ReadOnly,
}

/// Not `Debug`, so that it cannot end up in a log.
pub struct AccessTokens {
    full: String,
    read_only: String,
}

impl AccessTokens {
    pub fn read(folder: &Folder) -> Result<Self, String> {
        let [full, read_only] = paths(folder).map(|path| read(&path));
        let tokens = Self { full: full?, read_only: read_only? };
        if tokens.full == tokens.read_only {
            return Err(format!("the two tokens in {} are the same", folder.path().display()));
        }
        Ok(tokens)
    }

    /// Makes whichever is missing, or was left empty by a power cut.
    pub(super) fn provide(folder: &Folder) -> Result<Self, String> {
        for path in paths(folder) {
            if !fs::metadata(&path).is_ok_and(|file| file.len() > 0) {
                folder::random_id()
                    .and_then(|token| folder::replace(&path, token.as_bytes(), 0o600))
                    .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
            }
        }
        Self::read(folder)
    }

    pub fn of(&self, access: AccessLevel) -> &str {
        match access {
            AccessLevel::Full => &self.full,
            AccessLevel::ReadOnly => &self.read_only,
        }
    }

    pub(super) fn admit(&self, token: &str) -> Option<AccessLevel> {
        [AccessLevel::Full, AccessLevel::ReadOnly]
            .into_iter()
            .find(|access| same(self.of(*access), token))
    }

    /// Goes into each of our forms. Another site can make a browser post, but cannot know this.
    pub(super) fn form_key(&self, access: AccessLevel) -> String {
        let digest =
            Sha256::new().chain_update("form key").chain_update(self.of(access)).finalize();
        let number = digest.iter().take(16).fold(0, |number, byte| number << 8 | u128::from(*byte));
        format!("{number:032x}")
    }

    pub(super) fn is_form_key(&self, access: AccessLevel, key: &str) -> bool {
        same(&self.form_key(access), key)
    }
}

fn same(secret: &str, guess: &str) -> bool {
    secret.as_bytes().ct_eq(guess.as_bytes()).into()
}

fn paths(folder: &Folder) -> [PathBuf; 2] {
    ["web-token", "web-token-read-only"].map(|name| folder.path().join(name))
}

fn read(path: &Path) -> Result<String, String> {
    let text = fs::read_to_string(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => "there is no token yet: `lancio run` makes them".to_owned(),
        _ => format!("cannot read {}: {error}", path.display()),
    })?;
    let token = text.trim();
    if token.len() < SHORTEST || !token.chars().all(|c| c.is_ascii_alphanumeric()) {
        return Err(format!(
            "{} must hold {SHORTEST} or more letters and digits; delete it to get a new token",
            path.display()
        ));
    }
    Ok(token.to_owned())
}
