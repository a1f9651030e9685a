//! A crontab, read as Debian's cron reads it.

mod line;
mod mail;
mod name;
mod percent;

use std::mem;

use toml_edit::{InlineTable, Item, Table, value};

pub use line::user_name;

use super::draft::ConfigDraft;
use super::input::{ImportFile, ImportLocation, quoted};
use super::names::JobNameAllocator;
use super::{ImportOptions, ImportedConfig, Result};
use crate::model::Job;
use crate::schedule;
use crate::settings::zone_named;
use line::{CrontabEntry, CrontabLine};
use mail::JobsByRecipients;

/// Shorter than the login `PATH` that a job with a `user` would get.
const CRON_PATH: &str = "/usr/bin:/bin";

pub enum CrontabOwner {
    /// Each line names its user.
    System,
    User(String),
}

pub fn import(
    input: &ImportFile,
    owner: &CrontabOwner,
    target: &ImportOptions,
) -> Result<ImportedConfig> {
    let mut reader = CrontabReader::new(target);
    for (number, text) in (1..).zip(input.text.lines()) {
        let place = input.line(number);
        match CrontabLine::parse(text, owner).map_err(|cause| place.error(cause))? {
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
    reader.mailings.write(&mut reader.draft)?;
    Ok(reader.draft.finish())
}

/// What the lines so far mean for those below.
struct CrontabReader<'a> {
    target: &'a ImportOptions,
    draft: ConfigDraft<'a>,
    names: JobNameAllocator,
    env: InlineTable,
    /// The comment that a job on the next line would take as its description.
    comments: Vec<&'a str>,
    mailings: JobsByRecipients,
}

impl<'a> CrontabReader<'a> {
    fn new(target: &'a ImportOptions) -> Self {
        let mut env = InlineTable::from_iter([("PATH", CRON_PATH)]);
        env.set_dotted(true);
        let (draft, names) = (ConfigDraft::new("cron", target), JobNameAllocator::default());
        Self {
            target,
            draft,
            names,
            env,
            comments: Vec::new(),
            mailings: JobsByRecipients::default(),
        }
    }

    /// A comment that describes no job stays a comment.
    fn keep_comments(&mut self) {
        let comments = self.comments.drain(..).filter(|comment| !comment.is_empty());
        comments.for_each(|comment| self.draft.comment(comment));
    }

    fn set(&mut self, place: ImportLocation, name: &str, text: &str) -> Result {
        match name {
            "LOGNAME" => {
                self.draft.note(place, "LOGNAME is left out: cron lets no crontab change it");
                return Ok(());
            }
            "SHELL" | "HOME" if text.trim().is_empty() => return Err(format!("{name} is empty")),
            _ if text.is_empty() => {}
            "CRON_TZ" => {
                zone_named(text)?;
                let note = "CRON_TZ now sets the zone of the jobs below; Debian's cron ignores it";
                self.draft.note(place, note);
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
            "CONTENT_TYPE" | "CONTENT_TRANSFER_ENCODING" | "RANDOM_DELAY" => {
                self.draft.note(place, format!("{name} is carried over only as a variable"));
            }
            _ if text.starts_with(['"', '\'']) => {
                self.draft.note(place, format!("the quotes are part of the value of {name}"));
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
        let schedule = self.schedule(place, &entry.times)?;
        let split = percent::split(entry.command);
        if split.command.trim().is_empty() {
            return Err("the command is missing".into());
        }
        if entry.user.eq_ignore_ascii_case("none") {
            return Err("a user cannot be named \"none\", which stands for the daemon's own".into());
        }
        self.note_surprises(place, &split);

        let mut job = Table::new();
        let name = name::name(entry, &split.command, self.target.instance);
        let name = self.names.claim(name);
        // An empty MAILTO turns mail off, where an absent one means the job's user.
        let mailto = self.env.get("MAILTO").and_then(toml_edit::Value::as_str);
        self.mailings.add(mailto.unwrap_or(entry.user), &name);
        job["name"] = value(name);
        let comment = mem::take(&mut self.comments).join(" ");
        if !comment.trim().is_empty() {
            job["description"] = value(comment.split_whitespace().collect::<Vec<_>>().join(" "));
        }
        job["command"] = value(split.command);
        job.extend(split.input.filter(|input| !input.is_empty()).map(|input| ("stdin", input)));
        job.extend(schedule);
        job.extend(self.variable("CRON_TZ").map(|zone| ("timezone", zone)));
        job["missed"] = value("skip");
        job["user"] = value(entry.user);
        job["dir"] = value(self.variable("HOME").unwrap_or(Job::HOME));
        // The main file's `[defaults]` may name a stricter shell, as the starter file's does.
        let shell = self.variable("SHELL").or(self.target.instance.map(|_| "/bin/sh"));
        job.extend(shell.map(|shell| ("shell", shell)));
        job["env"] = value(self.env.clone());
        Ok(job)
    }

    fn schedule(
        &mut self,
        place: ImportLocation,
        times: &str,
    ) -> Result<Option<(&'static str, Item)>> {
        if times.eq_ignore_ascii_case("@reboot") {
            return Ok(Some(("on_start", value(true))));
        }
        match schedule::CalendarRule::cron(times) {
            Ok(_) => Ok(Some(("cron", value(times)))),
            // Cron accepts 30 February, and people use it to park a job.
            Err(cause) if cause.contains("never fire") => {
                self.draft.note(place, format!("{cause}, so the job runs only when triggered"));
                Ok(None)
            }
            Err(cause) => Err(cause),
        }
    }

    fn note_surprises(&mut self, place: ImportLocation, split: &percent::CommandWithInput) {
        if split.is_cut_short() {
            let command = quoted(&split.command);
            let advice = "the rest is its input, as under cron; `\\%` is a percent sign";
            self.draft.note(place, format!("a % ends the command at {command}: {advice}"));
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
