//! Reads an `env_file`, whether it was written for Docker, systemd or dotenv. No library takes all
//! three: each follows one, and misreads the others in silence.

use std::collections::HashMap;
use std::io;
use std::path::Path;

const BLANKS: [char; 3] = [' ', '\t', '\u{a0}'];
/// What may follow a backslash between double quotes.
const ESCAPES: [char; 6] = ['\\', '"', '\'', '$', ' ', 'n'];
/// How deep `${A:-${B:-…}}` may go, which bounds the recursion.
const MOST_NESTED: usize = 8;

/// `inherited` gives the variables that the command has already.
pub fn read_env_file(
    path: &Path,
    inherited: impl Fn(&str) -> Option<String>,
) -> io::Result<HashMap<String, String>> {
    parse(&super::read_text(path)?, inherited).map_err(io::Error::other)
}

fn parse(
    text: &str,
    inherited: impl Fn(&str) -> Option<String>,
) -> Result<HashMap<String, String>, String> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut variables, mut rest, mut number) = (HashMap::<String, String>::new(), &*text, 1);
    let mut size = 0;
    while !rest.is_empty() {
        let line = first_line(rest);
        let mut length = line.len();
        match EnvLine::of(line) {
            EnvLine::Nothing | EnvLine::Name => {}
            EnvLine::Assignment { name, value } => {
                let start = line.len() - value.len();
                let lookup = |name: &str| variables.get(name).cloned().or_else(|| inherited(name));
                let (value, taken) = read_value(&rest[start..], lookup)
                    .map_err(|fault| format!("line {number} has two readings: {fault}"))?;
                size += value.len() as u64;
                if size > super::MOST_BYTES {
                    return Err(format!("by line {number} its values expand to more than 1 MiB"));
                }
                variables.insert(name.to_owned(), value);
                length = start + taken;
            }
            EnvLine::Other => return Err(format!("line {number} is not NAME=value")),
        }
        number += rest[..length].matches('\n').count() + 1;
        rest = rest.get(length + 1..).unwrap_or_default();
    }
    Ok(variables)
}

enum EnvLine<'a> {
    /// A blank or a comment.
    Nothing,
    /// Alone, it passes on what the command has anyway.
    Name,
    Assignment {
        name: &'a str,
        value: &'a str,
    },
    Other,
}

impl<'a> EnvLine<'a> {
    fn of(line: &'a str) -> Self {
        let line = line.trim_start();
        let line = line
            .strip_prefix("export")
            .filter(|it| it.starts_with(BLANKS))
            .unwrap_or(line)
            .trim_start();
        let is_name = |text: &str, is_letter: fn(&char) -> bool| {
            text.starts_with(|c: char| is_letter(&c) || c == '_')
                && text.chars().all(|c| is_letter(&c) || c.is_ascii_digit() || "_.-".contains(c))
        };
        match line.split_once('=') {
            _ if line.is_empty() || line.starts_with(['#', ';']) => Self::Nothing,
            // From a unit file.
            Some(("Environment", value)) if value.contains('=') => Self::Other,
            Some((name, value)) if is_name(name.trim_end(), char::is_ascii_alphabetic) => {
                Self::Assignment { name: name.trim_end(), value }
            }
            None if is_name(line.trim_end(), char::is_ascii_uppercase) => Self::Name,
            _ => Self::Other,
        }
    }

    /// Whether it has a value. The `=` at the end of base64 has none.
    fn has_value(&self) -> bool {
        matches!(self, Self::Assignment { value, .. } if !value.trim_matches(['=', '"', '\'', ' ']).is_empty())
    }
}

/// `text` goes on to the end of the file. Also returns how much of it the value's lines take.
fn read_value(
    text: &str,
    lookup: impl Fn(&str) -> Option<String>,
) -> Result<(String, usize), &'static str> {
    let line = first_line(text);
    let opening = line.len() - line.trim_start_matches(BLANKS).len();
    if let Some((inside, length)) = quoted(&text[opening..]) {
        let later_lines = || text[..opening + length].split('\n').skip(1).map(EnvLine::of);
        if later_lines().any(|it| it.has_value())
            && !later_lines().any(|it| matches!(it, EnvLine::Other))
        {
            return Err("its quote closes on a later line, which could be a variable of its own. \
                        Quote each value whole, and write a line break as \\n between double quotes");
        } else if line[opening..].starts_with('\'') {
            return Ok((inside.to_owned(), opening + length));
        }
        check_escapes(inside)?;
        return Ok((expand(inside, &ESCAPES, &lookup), opening + length));
    }

    let comment = line.match_indices('#').find(|(at, _)| line[..*at].ends_with(BLANKS));
    let value = line[..comment.map_or(line.len(), |(at, _)| at)].trim_matches(BLANKS);
    let next_line = first_line(text.get(line.len() + 1..).unwrap_or_default());
    let may_go_on = value.ends_with(" \\")
        || next_line.starts_with(BLANKS)
        || matches!(EnvLine::of(next_line), EnvLine::Name | EnvLine::Other);
    if value.starts_with('"') && value.ends_with("\\\"") {
        Err("its last backslash may escape the quote. Put the value in single quotes")
    } else if value.starts_with('\'') && (value.contains(r"'\''") || value.contains(r#"'"'"'"#)) {
        Err("a shell would join its quoted parts. Put the whole value in double quotes")
    } else if value.contains("; export ") {
        Err("a shell would read two variables in it. Give each a line of its own")
    } else if line.ends_with('\\') && comment.is_none() && may_go_on {
        Err(
            "its last backslash may continue the line. Write the value on one line, in single quotes",
        )
    } else {
        Ok((expand(value, &['$'], &lookup), line.len()))
    }
}

/// If quotes are around a whole value: what is between them, and the length to the end of its last line.
fn quoted(text: &str) -> Option<(&str, usize)> {
    let quote = text.chars().next().filter(|first| ['"', '\''].contains(first))?;
    let mut chars = text.char_indices().skip(1);
    let closing = loop {
        match chars.next()? {
            (at, c) if c == quote => break at,
            (_, '\\') if quote == '"' => drop(chars.next()),
            _ => {}
        }
    };
    let after = first_line(&text[closing + 1..]);
    let is_whole = after.trim().is_empty()
        || (after.starts_with(BLANKS) && after.trim_start().starts_with('#'));
    is_whole.then(|| (&text[1..closing], closing + 1 + after.len()))
}

/// Refuses what may as well be a Windows path or a pattern.
fn check_escapes(inside: &str) -> Result<(), &'static str> {
    let (mut chars, mut escaped) = (inside.chars(), Vec::new());
    while chars.any(|c| c == '\\') {
        escaped.extend(chars.next());
    }
    let known = escaped.iter().filter(|c| ESCAPES.contains(c)).count();
    let begins_as_path = inside.get(1..).is_some_and(|rest| rest.starts_with(":\\n"));
    if begins_as_path
        || (1..escaped.len()).contains(&known)
        || escaped.iter().any(|c| "tr\n".contains(*c))
    {
        return Err("a backslash between its double quotes may be an escape, or itself. \
                    Put the value in single quotes");
    }
    Ok(())
}

/// A `$` stays as it is unless it names a variable that is set, so that `pa$word` is kept.
fn expand(text: &str, escapes: &[char], lookup: &dyn Fn(&str) -> Option<String>) -> String {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some(at) = rest.find(['\\', '$']) {
        expanded += &rest[..at];
        let (sign, after) = rest[at..].split_at(1);
        let variable = || {
            let (inner, closing) =
                after.strip_prefix('{').map_or((after, ""), |inner| (inner, "}"));
            let end = inner.find(|c| !is_in_name(c) && (closing.is_empty() || c != '.'));
            let (name, after) = inner.split_at(end.unwrap_or(inner.len()));
            let value = Some(name).filter(|name| !name.is_empty()).map(lookup)?;
            match after.strip_prefix(":-").filter(|_| !closing.is_empty()) {
                Some(default) => split_at_closing_brace(default).map(|(default, after)| {
                    let value = value.filter(|value| !value.is_empty());
                    (after, value.unwrap_or_else(|| expand(default, escapes, lookup)))
                }),
                None => after.strip_prefix(closing).zip(value),
            }
        };
        let escape = || {
            let escaped = after.chars().next().filter(|c| escapes.contains(c))?;
            Some((&after[1..], if escaped == 'n' { '\n' } else { escaped }.to_string()))
        };
        let (after, value) =
            if sign == "$" { variable() } else { escape() }.unwrap_or((after, sign.into()));
        (expanded, rest) = (expanded + &value, after);
        // Variables that double each other would fill the memory.
        if expanded.len() as u64 > super::MOST_BYTES {
            break;
        }
    }
    expanded + rest
}

/// Passes over the brace of each `${…}` within.
fn split_at_closing_brace(text: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    for (at, brace) in text.match_indices(['{', '}']) {
        match brace {
            "}" if depth == 0 => return Some((&text[..at], &text[at + 1..])),
            "}" => depth -= 1,
            _ if !text[..at].ends_with('$') => {}
            _ if depth == MOST_NESTED => return None,
            _ => depth += 1,
        }
    }
    None
}

fn first_line(text: &str) -> &str {
    text.split('\n').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<HashMap<String, String>, String> {
        parse(text, |name| (name == "HOME").then(|| "/home/erp".into()))
    }

    #[track_caller]
    fn assert_values(cases: &[(&str, &str)]) {
        for (text, value) in cases {
            assert_eq!(
                read(text).map(|variables| variables["A"].clone()).as_deref(),
                Ok(*value),
                "{text}"
            );
        }
    }

    #[test]
    fn a_value_runs_to_the_end_of_its_line() {
        for value in [
            "-Xms1g -Xmx2g",
            "Host=db;User Id=x",
            "D'Angelo",
            r"C:\dati\new",
            r"\\server\share\",
            r#"{"a": "b c"}"#,
            r#""a" and "b""#,
            "'tis",
            "#fff",
            "a#b",
            "pa$$word$",
            "${PATH:?x}",
            "",
        ] {
            assert_values(&[(&format!("A={value}\nB=o'clock\n"), value)]);
        }
    }

    #[test]
    fn quotes_count_around_a_whole_value() {
        assert_values(&[
            ("A=' a # b ' # note", " a # b "),
            (r"A='C:\new\'", r"C:\new\"),
            (r#"A="C:\dati\x""#, r"C:\dati\x"),
            (r#"A="a\n\"b\"\\""#, "a\n\"b\"\\"),
            ("A=\"-----BEGIN\nYWI=\n-----END\"\nB=1", "-----BEGIN\nYWI=\n-----END"),
            ("A='YWJj\nYQ=='", "YWJj\nYQ=="),
            ("A=\"first\n# Title\"", "first\n# Title"),
            ("A=C:\\dir\\\nB=\n", "C:\\dir\\"),
        ]);
    }

    #[test]
    fn comments_export_and_line_ends_are_no_part_of_a_value() {
        assert_values(&[
            ("# a='b\n; c\n\nexport A = a b # note", "a b"),
            ("A= # note", ""),
            ("PASSED_ON\nexport B\nA=1\rB=2\r", "1"),
            ("A=1\r\nA=2\r\n", "2"),
        ]);
    }

    #[test]
    fn only_variables_that_the_job_has_are_expanded() {
        assert_values(&[
            ("A=$HOME/bin", "/home/erp/bin"),
            ("export A=\"${HOME}x\" # note", "/home/erpx"),
            ("HOME=/srv\nA=$HOME", "/srv"),
            ("MY_DIR=/srv\nA=$MY_DIR/x", "/srv/x"),
            ("A='$HOME'", "$HOME"),
            ("A=\\$HOME", "$HOME"),
            ("A=$PATH", "$PATH"),
            ("A=${DIR:-$HOME}/${HOME:-x}", "/home/erp//home/erp"),
        ]);
    }

    #[test]
    fn a_default_may_hold_a_variable_in_braces() {
        assert_values(&[
            ("A=${DIR:-${HOME}}/x", "/home/erp/x"),
            ("A=${HOME:-${DIR}}/x", "/home/erp/x"),
            ("A=${DIR:-${OTHER:-/srv}/x}", "/srv/x"),
        ]);
        let too_deep = format!("A={}{}", "${B:-".repeat(50_000), "}".repeat(50_000));
        assert!(read(&too_deep).unwrap()["A"].starts_with("${B:-"));
    }

    #[test]
    fn values_that_double_each_other_are_refused() {
        let text = "A=x\n".to_owned() + &"A=$A$A\n".repeat(99);
        assert!(read(&text).unwrap_err().contains("1 MiB"));
    }

    #[test]
    fn a_bad_line_is_named_and_not_quoted() {
        for line in [
            r#"P="C:\sesame\new""#,
            r#"P="C:\new sesame""#,
            r#"P="C:\temp sesame""#,
            r#"P="C:\sesame\""#,
            r"P='sesame'\''s'",
            "P='sesame\nB=db\nC=dogs'",
            "P=sesame \\\n  -Dx=y",
            "P='sesame\nB=\nLANG\n; note\nC=dogs'",
            "P=\"sesame\nB=db\nC=\"",
            "export P=sesame; export Q=1",
            "Environment=\"P=sesame\"",
            "P: sesame",
            "open sesame=1",
            "sesame",
        ] {
            let error = read(&format!("A='1\n2'\n{line}\n")).unwrap_err();
            assert!(error.starts_with("line 3 ") && !error.contains("sesame"), "{line}: {error}");
        }
    }
}
