//! The tokens themselves: each state folder's own two, and how a named one looks.

use std::path::{Path, PathBuf};
use std::{fs, io};

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::folder::{self, Folder};
use crate::model::{Grant, HOST_TOKEN_NAMES, Role};

const SHORTEST: usize = 20;
/// No token of a state folder has a `_`.
const NAMED_PREFIX: &str = "lancio_";

pub fn new_token() -> io::Result<String> {
    Ok(format!("{NAMED_PREFIX}{}", folder::random_id()?))
}

/// Whether the database may know it.
pub(super) fn is_named(token: &str) -> bool {
    token.starts_with(NAMED_PREFIX)
}

/// They work without the database. Not `Debug`, so that they cannot end up in a log.
pub struct HostTokens {
    pub admin: String,
    pub read_only: String,
}

impl HostTokens {
    pub fn read(folder: &Folder) -> Result<Self, String> {
        let [admin, read_only] = paths(folder).map(|path| read(&path));
        let tokens = Self { admin: admin?, read_only: read_only? };
        if tokens.admin == tokens.read_only {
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

    pub(super) fn grant_of(&self, token: &str) -> Option<Grant> {
        let own = [(&self.admin, Role::Admin), (&self.read_only, Role::Viewer)];
        let (name, (_, role)) =
            HOST_TOKEN_NAMES.into_iter().zip(own).find(|(_, (own, _))| same(own, token))?;
        Some(Grant::unrestricted(name, role))
    }
}

/// Goes into each of our forms. Another site can make a browser post, but cannot know this.
pub(super) fn form_key(token: &str) -> String {
    digest(&["form key", token])
}

pub(super) fn digest(parts: &[&str]) -> String {
    let digest = Sha256::digest(parts.join("\0"));
    let number = digest.iter().take(16).fold(0, |number, byte| number << 8 | u128::from(*byte));
    format!("{number:032x}")
}

pub(super) fn same(secret: &str, guess: &str) -> bool {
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
