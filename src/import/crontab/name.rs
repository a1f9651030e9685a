//! A name for a crontab's line, such as `cron10-backup-3fa2`.

use sha2::{Digest, Sha256};

use super::line::CrontabEntry;
use crate::import::names::slug;
use crate::model::InstanceId;

/// Commands that only guard or prepare the real one.
const PRELUDES: [&str; 9] = ["test", "[", "[[", "command", "cd", ".", "source", "sleep", "export"];
/// Words that stand before the program in the same command.
const PREFIXES: [&str; 17] = [
    "if", "then", "else", "!", "{", "exec", "env", "nice", "ionice", "nohup", "timeout", "sh",
    "bash", "perl", "php", "python", "python3",
];

/// The name depends on no other line, so it lasts while the crontab around it is edited. Each
/// crontab in a configuration has an instance of its own, which keeps their names apart.
pub(super) fn name(entry: &CrontabEntry, command: &str, instance: Option<InstanceId>) -> String {
    let instance = instance.map(|id| id.to_string()).unwrap_or_default();
    let program = main_program(command).unwrap_or_else(|| "job".into());
    let hash = Sha256::digest(
        [&entry.times, entry.user.unwrap_or_default(), entry.command.trim_end()].join("\n"),
    );
    format!("cron{instance}-{program}-{:02x}{:02x}", hash[0], hash[1])
}

fn main_program(command: &str) -> Option<String> {
    let is_prefix = |word: &str| {
        let is_argument = word.starts_with(|c: char| c == '-' || c.is_ascii_digit());
        PREFIXES.contains(&word) || is_argument || word.contains('=')
    };
    let outside_quotes: String = command.split('\'').step_by(2).collect();
    let programs = outside_quotes.split([';', '&', '|', '(', ')']).filter_map(|simple| {
        let mut words = simple.split_whitespace().filter_map(|word| word.rsplit('/').next());
        words.find(|word| !is_prefix(word))
    });
    programs.filter(|program| !PRELUDES.contains(program)).map(slug).find(|name| !name.is_empty())
}
