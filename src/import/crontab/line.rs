//! What one line of a crontab says.

use super::CrontabOwner;
use crate::import::Result;
use crate::import::input::quoted;

const BLANKS: [char; 2] = [' ', '\t'];

pub(super) enum CrontabLine<'a> {
    Blank,
    Comment(&'a str),
    Variable { name: &'a str, value: &'a str },
    Entry(CrontabEntry<'a>),
}

pub(super) struct CrontabEntry<'a> {
    /// Five fields with one space between them, or a word such as `@daily`.
    pub times: String,
    pub user: &'a str,
    /// The rest of the line, with its `%` signs.
    pub command: &'a str,
}

impl<'a> CrontabLine<'a> {
    pub fn parse(line: &'a str, owner: &'a CrontabOwner) -> Result<Self> {
        if line.contains('\0') {
            return Err("a crontab cannot hold NUL; for UTF-16 give --encoding utf-16le".into());
        }
        let line = line.trim_start();
        if line.is_empty() {
            Ok(Self::Blank)
        } else if line.starts_with('#') {
            Ok(Self::Comment(line.trim_start_matches('#').trim()))
        } else {
            variable(line).map_or_else(|| CrontabEntry::parse(line, owner).map(Self::Entry), Ok)
        }
    }
}

/// Cron expands nothing in a value, and knows no escapes or comments there.
fn variable(line: &str) -> Option<CrontabLine<'_>> {
    let (name, value) = line.split_once('=')?;
    let (name, value) = (name.trim_matches(BLANKS), value.trim_matches(BLANKS));
    let name = unquoted(name).or(Some(name).filter(|name| !name.contains(BLANKS)))?;
    (!name.is_empty())
        .then(|| CrontabLine::Variable { name, value: unquoted(value).unwrap_or(value) })
}

fn unquoted(text: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

impl<'a> CrontabEntry<'a> {
    fn parse(line: &'a str, owner: &'a CrontabOwner) -> Result<Self> {
        let (times, mut rest) = split_times(line).ok_or_else(|| {
            format!("{} is neither NAME=value, nor five time fields and a command", quoted(line))
        })?;
        let user = match owner {
            CrontabOwner::User(name) => name,
            CrontabOwner::System => {
                let name =
                    next_word(&mut rest).ok_or("a user and a command must follow the times")?;
                user_name(name).map_err(|cause| {
                    format!("{cause}: leave out --system if the lines name no user")
                })?;
                name
            }
        };
        Ok(Self { times, user, command: rest })
    }
}

fn split_times(mut line: &str) -> Option<(String, &str)> {
    let count = match line.chars().next()? {
        '@' => 1,
        '*' | '0'..='9' => 5,
        _ => return None,
    };
    let fields: Vec<_> = (0..count).map(|_| next_word(&mut line)).collect::<Option<_>>()?;
    Some((fields.join(" "), line))
}

fn next_word<'a>(text: &mut &'a str) -> Option<&'a str> {
    let (word, rest) = text.split_once(BLANKS).unwrap_or((text, ""));
    *text = rest.trim_start_matches(BLANKS);
    Some(word).filter(|word| !word.is_empty())
}

pub fn user_name(text: &str) -> Result<String> {
    let is_allowed = |c: char| c.is_alphanumeric() || "._-@$\\".contains(c);
    if (1..=200).contains(&text.len()) && text.chars().all(is_allowed) {
        Ok(text.to_owned())
    } else {
        Err(format!("{} is not a user's name", quoted(text)))
    }
}

/// A job that was commented out, or the usual heading of the columns, describes no job.
pub(super) fn is_prose(comment: &str) -> bool {
    let is_job = split_times(comment).is_some_and(|(times, _)| {
        times == "@reboot" || crate::schedule::CalendarRule::cron(&times).is_ok()
    });
    !is_job && !comment.split_whitespace().take(3).eq(["m", "h", "dom"])
}
