//! `lancio --help` by task, and examples in each command's own help.

use std::fmt::Write;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, Command};

type Examples = &'static [&'static str];

/// An example begins with its command's name.
const TASKS: [(&str, &[Examples]); 8] = [
    (
        "Set up",
        &[
            &["init"],
            &[
                "import crontab /etc/crontab",
                "import aglancio exports/ --command './sync {prg}'",
                "import data-coupler schedules.json",
            ],
            &["check"],
            &["next backup", "next --cron '30 2 * * 1-5' -n 3"],
            &["plan --for 2h"],
            &["alert test"],
        ],
    ),
    (
        "Run the daemon",
        &[&["run", "run --instance 5"], &["reload"], &["stop", "stop 5"], &["start 5"]],
    ),
    (
        "See what is going on",
        &[
            &["status --watch"],
            &["why backup"],
            &["history --failed --since 12h", "history backup -n 5"],
            &["logs backup --follow", "logs --run 812"],
            &["pipeline load --last 7"],
            &["stats --days 7"],
            &["health"],
            &["audit backup --since 7d"],
        ],
    ),
    (
        "Run jobs by hand",
        &[
            &["trigger backup --wait", "trigger export customer=c12 --for 2026-03-05"],
            &["backfill orders --from 2026-03-01 --to 2026-03-31 --dry-run"],
            &["cancel backup"],
            &["watermark customers --back 2d"],
            &["export-all customers"],
            &["release backup"],
        ],
    ),
    (
        "Hold jobs back",
        &[
            &["pause --tag erp --for 2h --reason 'ERP upgrade'"],
            &["resume --tag erp"],
            &["disable backup --reason 'the disk is full'"],
            &["enable backup"],
            &["off"],
            &["on"],
        ],
    ),
    (
        "Override the file",
        &[
            &["set-interval customers 15m"],
            &["reset customers"],
            &["standby --hours 23:15-05:00"],
            &["heartbeat 10s"],
            &[
                "job put clients --template coupler --every 5m profile=3",
                "job remove clients",
                "job export",
            ],
        ],
    ),
    (
        "Give access, and keep the state safe",
        &[
            &["web"],
            &[
                "token add anna --role operator --tag shops --expires 90d",
                "token list",
                "token remove anna",
            ],
            &["backup lancio.backup"],
            &["restore lancio.backup"],
        ],
    ),
    (
        "Process a list of items",
        &[
            &["map -j 4 -- gzip -9 {}"],
            &[
                "queue add mail a b c",
                "queue work mail -- ./send",
                "queue results mail",
                "queue list",
                "queue retry mail b",
                "queue drop mail",
            ],
        ],
    ),
];

pub(super) fn by_task(mut lancio: Command) -> Command {
    let (heading, literal) =
        (*lancio.get_styles().get_header(), *lancio.get_styles().get_literal());
    let mut list = String::new();
    for (task, commands) in TASKS {
        let _ = write!(list, "\n{heading}{task}:{heading:#}\n");
        for examples in commands {
            let name = name_of(examples);
            let about = lancio.find_subcommand(name).and_then(Command::get_about);
            let _ = writeln!(
                list,
                "  {literal}{name:12}{literal:#}  {}",
                about.cloned().unwrap_or_default()
            );
            lancio = lancio.mut_subcommand(name, |command| with_examples(command, examples, 0));
        }
    }
    lancio.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n{list}\n{heading}Options:{heading:#}\n{{options}}{{after-help}}"
    ))
}

/// Gives a command, and each command within it, the examples whose word at `depth` names it.
fn with_examples(command: Command, examples: &[&str], depth: usize) -> Command {
    let is_own = |example: &&str| example.split(' ').nth(depth) == Some(command.get_name());
    let own: Vec<_> = examples.iter().copied().filter(is_own).collect();
    let heading = *command.get_styles().get_header();
    let text = format!("{heading}Examples:{heading:#}\n  lancio {}", own.join("\n  lancio "));
    command.after_help(text).mut_subcommands(|inner| with_examples(inner, &own, depth + 1))
}

fn name_of(examples: Examples) -> &'static str {
    examples[0].split(' ').next().unwrap_or_default()
}

/// Where a command takes parameters, an unknown `--name` is more likely one than a value after `--`.
pub(super) fn with_parameter_tip(mut error: clap::Error, lancio: &Command) -> clap::Error {
    let told = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let usage = told(ContextKind::Usage);
    let command = usage.split(' ').find_map(|word| lancio.find_subcommand(word));
    let positionals = command.into_iter().flat_map(Command::get_positionals);
    let mut forms = positionals.filter_map(Arg::get_value_names).flatten();
    if error.kind() == ErrorKind::UnknownArgument
        && error.get(ContextKind::SuggestedArg).is_none()
        && forms.any(|form| form.ends_with("NAME=VALUE"))
        && let Some(name) = told(ContextKind::InvalidArg).strip_prefix("--")
    {
        let tip = format!("give a job's parameter as {name}=VALUE");
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_stands_under_one_task_with_examples_that_parse() {
        let lancio = crate::cli::definition();
        let all = TASKS.iter().flat_map(|(_, commands)| *commands);
        let mut listed: Vec<_> = all.clone().map(|examples| name_of(examples)).collect();
        let mut shown: Vec<_> = lancio
            .get_subcommands()
            .filter(|it| !it.is_hide_set())
            .map(Command::get_name)
            .collect();
        listed.sort_unstable();
        shown.sort_unstable();
        assert_eq!(listed, shown);
        for example in all.copied().flatten() {
            let words = shlex::split(&format!("lancio {example}")).unwrap();
            lancio.clone().try_get_matches_from(words).unwrap_or_else(|error| panic!("{error}"));
        }
        for command in lancio.get_subcommands() {
            for inner in command.get_subcommands() {
                let words = format!("lancio {} {}", command.get_name(), inner.get_name());
                assert!(inner.get_after_help().unwrap().to_string().contains(&words), "{words}");
            }
        }
    }
}
