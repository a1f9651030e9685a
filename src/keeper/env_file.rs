//! Reads a job's `env_file`.
//!
//! dotenvy would expand `$NAME` from the daemon's own environment, which has the database's
//! password, and would turn `pa$word` into `pa`. So each `$` is hidden from it, and expanded
//! here from the job's environment, and only if it names a variable that is set.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::launch::LaunchError;

const MOST_BYTES: u64 = 1 << 20;
/// Follows each hidden `$`. No variable can hold it, so no file has a use for it.
const MARK: char = '\0';

/// Appends the file's variables to `env`. An error never quotes the file, which holds secrets.
pub(super) fn read_into(
    env: &mut Vec<(String, String)>,
    path: &Path,
    inherited: impl Fn(&str) -> Option<String>,
) -> Result<(), LaunchError> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes));
    let failure = |cause: &dyn std::fmt::Display| {
        LaunchError::failed(format!("cannot read its env_file {}: {cause}", path.display()))
    };
    read.map_err(|error| LaunchError::shortage(&error).unwrap_or_else(|| failure(&error)))?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if bytes.len() as u64 > MOST_BYTES {
        return Err(failure(&"it is larger than 1 MiB"));
    } else if malformed || text.contains(MARK) {
        return Err(failure(&"it is not UTF-8 text"));
    }
    parse_into(env, &text.replace("\r\n", "\n"), inherited).map_err(|cause| failure(&cause))
}

fn parse_into(
    env: &mut Vec<(String, String)>,
    text: &str,
    inherited: impl Fn(&str) -> Option<String>,
) -> Result<(), String> {
    let hidden = hide_dollars(text);
    for pair in dotenvy::from_read_iter(hidden.as_bytes()) {
        let (name, value) = pair.map_err(|error| {
            let quoted = if let dotenvy::Error::LineParse(quoted, _) = &error { quoted.trim() } else { "" };
            let line = hidden[..hidden.find(quoted).unwrap_or(0)].matches('\n').count() + 1;
            format!("line {line} is not NAME=value; put a value with spaces or backslashes in single quotes")
        })?;
        let own = |name: &str| {
            env.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.clone())
        };
        let value = expand(&value, |name| own(name).or_else(|| inherited(name)));
        env.push((name, value));
    }
    Ok(())
}

/// Escapes and marks each `$` that is not escaped already.
fn hide_dollars(text: &str) -> String {
    let (mut hidden, mut is_escaped) = (String::new(), false);
    for c in text.chars() {
        if c == '$' && !is_escaped {
            hidden.extend(['\\', '$', MARK]);
        } else {
            hidden.push(c);
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    hidden
}

fn expand(value: &str, lookup: impl Fn(&str) -> Option<String>) -> String {
    // Within single quotes dotenvy has left the backslash in.
    let value = value.replace(&format!("\\${MARK}"), "$");
    let dollar = format!("${MARK}");
    let mut parts = value.split(&dollar);
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let bare = || {
            part.split_at(
                part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len()),
            )
        };
        let (name, rest) =
            part.strip_prefix('{').and_then(|inner| inner.split_once('}')).unwrap_or_else(bare);
        match Some(name).filter(|name| !name.is_empty()).and_then(&lookup) {
            Some(value) => expanded.extend([&value, rest]),
            None => expanded.extend(["$", part]),
        }
    }
    expanded
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last_value(text: &str) -> Result<String, String> {
        let mut env = Vec::new();
        parse_into(&mut env, text, |name| (name == "HOME").then(|| "/home/erp".into()))?;
        Ok(env.pop().unwrap().1)
    }

    #[test]
    fn only_variables_that_the_job_has_are_expanded() {
        for (text, value) in [
            ("A=$HOME/bin", "/home/erp/bin"),
            ("export A=\"${HOME}x\" # note", "/home/erpx"),
            ("HOME=/srv\nA=$HOME", "/srv"),
            ("MY_DIR=/srv\nA=$MY_DIR/x", "/srv/x"),
            ("A='$HOME'", "$HOME"),
            ("A=\\$HOME", "$HOME"),
            ("A=pa$$word$", "pa$$word$"),
            ("A=$PATH", "$PATH"),
        ] {
            assert_eq!(last_value(text).as_deref(), Ok(value), "{text}");
        }
    }

    #[test]
    fn a_bad_line_is_named_and_not_quoted() {
        let error = last_value("A=1\n\nPASSWORD=open sesame\n").unwrap_err();
        assert!(error.starts_with("line 3 ") && !error.contains("sesame"), "{error}");
    }
}
