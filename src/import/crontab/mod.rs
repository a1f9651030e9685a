//! A crontab, read as its cron reads it.

mod dialect;
mod line;
mod mail;
mod name;
mod percent;
mod times;

use std::mem;

use toml_edit::{InlineTable, Table, value};

pub use dialect::CronDialect;
pub use line::user_name;

use super::draft::ConfigDraft;
use super::input::{ImportFile, ImportLocation, quoted};
use super::names::JobNameAllocator;
use super::{ImportOptions, ImportedConfig, Result};
use crate::model::Job;
use crate::settings::zone_named;
use line::{CrontabEntry, CrontabLine};
use mail::MailAlerts;
use times::TimesTranslator;

pub enum CrontabOwner {
    /// Each line names its user.
    System,
    User(String),
    /// The jobs run as the daemon's user, with its environment.
    Daemon,
}

pub fn import(
    input: &ImportFile,
    owner: &CrontabOwner,
    dialect: CronDialect,
    options: &ImportOptions,
) -> Result<ImportedConfig> {
    let (texts, mut lines) = (whole_lines(&input.text, dialect), Vec::new());
    for (number, text) in &texts {
        let place = input.line(*number);
        lines.push((
            place,
            CrontabLine::parse(text, owner, dialect).map_err(|cause| place.error(cause))?,
        ));
    }
    // Supercronic's variables hold for the jobs above them too.
    if dialect == CronDialect::Supercronic {
        lines.sort_by_key(|(_, line)| !matches!(line, CrontabLine::Variable { .. }));
    }
    let mut reader = CrontabReader::new(options, dialect);
    for (place, line) in lines {
        match line {
            CrontabLine::Comment(comment) if line::is_prose(comment) => {
                reader.comments.push(comment)
            }
            CrontabLine::Comment(comment) => {
                reader.keep_comments();
                reader.draft.comment(comment);
            }
            CrontabLine::Blank => reader.keep_comments(),
            CrontabLine::Variable { name, value } => {
                reader.keep_comments();
                reader.set(place, name, value).map_err(|cause| place.error(cause))?;
            }
            CrontabLine::Entry(entry) => {
                let job = reader.job(place, &entry).map_err(|cause| place.error(cause))?;
                reader.draft.add_job(place, job)?;
            }
        }
    }
    reader.keep_comments();
    reader.alerts.write(&mut reader.draft)?;
    Ok(reader.draft.finish())
}

/// Each with the number of its first line. `BusyBox` joins the next to one that ends in a backslash.
fn whole_lines(text: &str, dialect: CronDialect) -> Vec<(usize, String)> {
    let mut lines = Vec::<(usize, String)>::new();
    for (number, line) in (1..).zip(text.lines()) {
        match lines
            .last_mut()
            .filter(|(_, last)| dialect == CronDialect::Busybox && last.ends_with('\\'))
        {
            Some((_, last)) => last.replace_range(last.len() - 1.., line),
            None => lines.push((number, line.to_owned())),
        }
    }
    lines
}

/// What the lines so far mean for those below.
struct CrontabReader<'a> {
    options: &'a ImportOptions,
    dialect: CronDialect,
    draft: ConfigDraft<'a>,
    names: JobNameAllocator,
    env: InlineTable,
    /// The comment that a job on the next line would take as its description.
    comments: Vec<&'a str>,
    alerts: MailAlerts,
}

impl<'a> CrontabReader<'a> {
    fn new(options: &'a ImportOptions, dialect: CronDialect) -> Self {
        let mut env = InlineTable::from_iter(dialect.path().map(|path| ("PATH", path)));
        env.set_dotted(true);
        let (draft, names) = (ConfigDraft::new("cron", options), JobNameAllocator::default());
        Self {
            options,
            dialect,
            draft,
            names,
            env,
            comments: Vec::new(),
            alerts: MailAlerts::default(),
        }
    }

    /// A comment that describes no job stays a comment.
    fn keep_comments(&mut self) {
        let comments = self.comments.drain(..).filter(|comment| !comment.is_empty());
        comments.for_each(|comment| self.draft.comment(comment));
    }

    fn set(&mut self, place: ImportLocation, name: &str, text: &str) -> Result {
        match name {
            _ if self.dialect == CronDialect::Busybox
                && !["MAILTO", "SHELL", "PATH"].contains(&name) =>
            {
                self.draft.note(
                    place,
                    format!("{name} is left out: BusyBox reads only MAILTO, SHELL and PATH"),
                );
                return Ok(());
            }
            "LOGNAME" => {
                self.draft.note(place, "LOGNAME is left out: cron lets no crontab change it");
                return Ok(());
            }
            "SHELL" | "HOME" if text.trim().is_empty() => return Err(format!("{name} is empty")),
            _ if text.is_empty() => {}
            "CRON_TZ" => {
                zone_named(text)?;
                let note = "CRON_TZ now sets the zone of the jobs below; Debian's cron ignores it";
                if self.dialect == CronDialect::Debian {
                    self.draft.note(place, note);
                }
            }
            "MAILTO" => {
                for part in mail::recipients(text).1 {
                    self.draft.note(
                        place,
                        format!("{} is not a mail address, and gets no mail", quoted(part)),
                    );
                }
            }
            "MAILFROM" => self
                .draft
                .note(place, "MAILFROM is carried over only as a variable: set `from` in [mail]"),
            "RANDOM_DELAY" => self.draft.note(
                place,
                "RANDOM_DELAY is carried over only as a variable: `spread` delays a start",
            ),
            "CONTENT_TYPE" | "CONTENT_TRANSFER_ENCODING" | "CRON_WITHIN" => {
                self.draft.note(place, format!("{name} is carried over only as a variable"));
            }
            _ if text.starts_with(['"', '\'']) => {
                self.draft.note(place, format!("the quotes are part of the value of {name}"));
            }
            "PATH" if text.contains('$') => {
                self.draft
                    .note(place, "no variable is expanded in PATH, as under cron: write it out");
            }
            _ => {}
        }
        self.env.insert(name, text.into());
        Ok(())
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.env.get(name)?.as_str().filter(|text| !text.is_empty())
    }

    fn job(&mut self, place: ImportLocation, entry: &CrontabEntry<'a>) -> Result<Table> {
        let mut times = TimesTranslator::new(entry, self.dialect);
        let schedule = times.schedule()?;
        times.notes.into_iter().for_each(|note| self.draft.note(place, note));
        let split = percent::split(self.without_comment(place, entry), self.dialect);
        if split.command.trim().is_empty() {
            return Err("the command is missing".into());
        } else if entry.command.bytes().rev().take_while(|it| *it == b'\\').count() % 2 == 1 {
            return Err("only BusyBox continues a line after a backslash: join the lines, or give --dialect busybox".into());
        } else if entry.user.is_some_and(|user| user.eq_ignore_ascii_case("none")) {
            return Err("a user cannot be named \"none\", which stands for the daemon's own".into());
        }
        self.note_likely_mistakes(place, &split);

        let mut job = Table::new();
        let name = name::name(entry, &split.command, self.options.instance);
        let name = self.names.claim(name);
        // An empty MAILTO turns mail off, where an absent one may mean the job's user.
        let mailto = self.env.get("MAILTO").and_then(toml_edit::Value::as_str);
        let mailto = mailto.or(entry.user.filter(|_| self.dialect.is_vixie()));
        if let Some(mailto) = mailto.filter(|_| self.dialect != CronDialect::Supercronic) {
            self.alerts.add(
                if entry.mails_only_failures { "failed" } else { "output" },
                mailto,
                &name,
            );
        }
        job["name"] = value(name);
        let comment = mem::take(&mut self.comments).join(" ");
        if !comment.trim().is_empty() {
            job["description"] = value(comment.split_whitespace().collect::<Vec<_>>().join(" "));
        }
        job["command"] = value(split.command);
        job.extend(split.input.filter(|input| !input.is_empty()).map(|input| ("stdin", input)));
        let has_times = schedule.as_ref().is_some_and(|(key, _)| ["cron", "every"].contains(key));
        job.extend(schedule);
        job.extend(self.variable("CRON_TZ").map(|zone| ("timezone", zone)));
        job.extend(has_times.then_some(("missed", "skip")));
        if let Some(user) = entry.user {
            job["user"] = value(user);
            job["dir"] = value(self.variable("HOME").unwrap_or(Job::HOME));
        }
        // The main file's `[defaults]` may name a stricter shell, as the starter file's does.
        let shell = self.variable("SHELL").or(self.options.instance.map(|_| "/bin/sh"));
        job.extend(shell.map(|shell| ("shell", shell)));
        job.extend((!self.env.is_empty()).then(|| ("env", self.env.clone())));
        Ok(job)
    }

    /// To `BusyBox` a `#` begins a comment anywhere, even within quotes.
    fn without_comment(&mut self, place: ImportLocation, entry: &CrontabEntry<'a>) -> &'a str {
        let has_comments = self.dialect == CronDialect::Busybox && !entry.times.starts_with('@');
        let Some((command, _)) = entry.command.split_once('#').filter(|_| has_comments) else {
            return entry.command;
        };
        if !command.ends_with([' ', '\t']) || shlex::split(command).is_none() {
            self.draft.note(
                place,
                format!("a # ends the command at {}, as under BusyBox", quoted(command)),
            );
        }
        command
    }

    fn note_likely_mistakes(&mut self, place: ImportLocation, split: &percent::CommandWithInput) {
        if split.is_cut_short() {
            let command = quoted(&split.command);
            let advice = "the rest is its input, as under cron; `\\%` is a percent sign. \
                          If the crontab is BusyBox's or supercronic's, give --dialect";
            self.draft.note(place, format!("a % ends the command at {command}: {advice}"));
        }
        if split.command.contains('\u{a0}') {
            self.draft.note(place, "the command has a no-break space (U+00A0), at which the shell does not split words");
        }
        // Some users are named as programs are, such as `sync` and `mail`.
        let is_user = |word: &&str| {
            let search_path = std::env::var_os("PATH").unwrap_or_default();
            matches!(nix::unistd::User::from_name(word), Ok(Some(_)))
                && crate::host::find_program(word, "/".as_ref(), &search_path).is_err()
        };
        if let Some(user) = split.command.split_whitespace().next().filter(is_user) {
            self.draft.note(place, format!("the command begins with {user}: is --system missing?"));
        }
    }
}
