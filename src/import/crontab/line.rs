//! What one line of a crontab says.

use super::times::is_time_field;
use super::{CronDialect, CrontabOwner};
use crate::import::Result;
use crate::import::input::quoted;

/// With the no-break spaces that come from a web page.
const BLANKS: [char; 4] = [' ', '\t', '\u{a0}', '\u{202f}'];

pub(super) enum CrontabLine<'a> {
    Blank,
    Comment(&'a str),
    Variable { name: &'a str, value: &'a str },
    Entry(CrontabEntry<'a>),
}

pub(super) struct CrontabEntry<'a> {
    /// The fields with one space between them, or a word such as `@daily`.
    pub times: String,
    /// None for the daemon's own.
    pub user: Option<&'a str>,
    /// The option `-n`.
    pub mails_only_failures: bool,
    /// The rest of the line, with its `%` signs.
    pub command: &'a str,
}

impl<'a> CrontabLine<'a> {
    pub fn parse(line: &'a str, owner: &'a CrontabOwner, dialect: CronDialect) -> Result<Self> {
        if line.contains('\0') {
            return Err("a crontab cannot hold NUL; for UTF-16 give --encoding utf-16le".into());
        }
        let line = line.trim_start();
        if line.is_empty() {
            Ok(Self::Blank)
        } else if line.starts_with('#') {
            Ok(Self::Comment(line.trim_start_matches('#').trim()))
        } else if let Some((name, value)) = variable(line) {
            let after_first_word =
                value.split_once(BLANKS).map_or("", |(_, rest)| rest.trim_start());
            if is_job(after_first_word) && after_first_word.split_whitespace().count() > 5 {
                return Err(format!(
                    "a job follows the value of {name}: give the variable a line of its own"
                ));
            }
            Ok(Self::Variable { name, value: unquoted(value).unwrap_or(value) })
        } else {
            CrontabEntry::parse(line, owner, dialect).map(Self::Entry)
        }
    }
}

/// Cron expands nothing in a value, and knows no escapes or comments there.
fn variable(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once('=')?;
    let (name, value) = (name.trim_matches(BLANKS), value.trim_matches(BLANKS));
    let name = unquoted(name).or(Some(name).filter(|name| !name.contains(BLANKS)))?;
    (!name.is_empty()).then_some((name, value))
}

fn unquoted(text: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

impl<'a> CrontabEntry<'a> {
    fn parse(line: &'a str, owner: &'a CrontabOwner, dialect: CronDialect) -> Result<Self> {
        // With cronie, a dash keeps the job out of syslog.
        let (mut times, mut rest) = split_times(line.strip_prefix('-').unwrap_or(line))
            .ok_or_else(|| {
                format!(
                    "{} is neither NAME=value, nor five time fields and a command",
                    quoted(line)
                )
            })?;
        let is_user = |word: &str| {
            matches!(
                (owner, nix::unistd::User::from_name(word)),
                (CrontabOwner::System, Ok(Some(_)))
            )
        };
        while let Some(field) =
            next_word_if(&mut rest, |word| is_time_field(word) && !is_user(word))
        {
            times = format!("{times} {field}");
            if times.starts_with('@') {
                return Err(format!(
                    "{}: a word with @ takes no time; write the five fields",
                    quoted(&times)
                ));
            } else if dialect != CronDialect::Supercronic || times.split(' ').count() > 7 {
                return Err(format!(
                    "{} has more than five time fields. For supercronic's, give --dialect supercronic. \
                     If seconds come first, write the job by hand: lancio's `cron` takes those six fields",
                    quoted(&times)
                ));
            }
        }
        let user = match owner {
            CrontabOwner::Daemon => None,
            CrontabOwner::User(name) => Some(&**name),
            CrontabOwner::System => {
                let name =
                    next_word(&mut rest).ok_or("a user and a command must follow the times")?;
                user_name(name).map_err(|cause| match name.split_once(':') {
                    Some(_) => format!(
                        "{cause}: a job runs with its user's own groups, so leave out the group"
                    ),
                    None => format!("{cause}: leave out --system if the lines name no user"),
                })?;
                Some(name)
            }
        };
        let mut mails_only_failures = false;
        while let Some(option) = next_word_if(&mut rest, |word| word.starts_with('-')) {
            // `-q` is about syslog, and `-s` forbids the overlap that lancio never allows.
            if !dialect.is_vixie()
                || option == "-"
                || !option[1..].chars().all(|c| "nqs".contains(c))
            {
                return Err(format!(
                    "the command begins with {}, which is not one of cron's options -n, -q and -s",
                    quoted(option)
                ));
            }
            mails_only_failures |= option.contains('n');
        }
        Ok(Self { times, user, mails_only_failures, command: rest })
    }
}

fn split_times(mut line: &str) -> Option<(String, &str)> {
    let count = match line.chars().next()? {
        '@' => 1,
        '*' | '~' | '?' | '0'..='9' => 5,
        _ => return None,
    };
    let fields: Vec<_> = (0..count).map(|_| next_word(&mut line)).collect::<Option<_>>()?;
    Some((fields.join(" "), line))
}

fn next_word_if<'a>(text: &mut &'a str, is_it: impl Fn(&str) -> bool) -> Option<&'a str> {
    next_word(&mut { *text }).filter(|word| is_it(word)).and_then(|_| next_word(text))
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
    !is_job(comment) && !comment.split_whitespace().take(3).eq(["m", "h", "dom"])
}

fn is_job(text: &str) -> bool {
    split_times(text).is_some_and(|(times, _)| {
        times == "@reboot" || crate::schedule::CalendarRule::cron(&times).is_ok()
    })
}
