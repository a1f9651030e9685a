//! The command line: a file for each command. Data goes to stdout, and messages to stderr.

mod alert;
mod check;
mod context;
mod control;
mod failure;
mod follow;
mod health;
mod history;
mod import;
mod init;
mod logs;
mod map;
mod next;
mod plan;
mod print;
mod queue;
mod run;
mod stats;
mod status;
mod timeline;
mod web;
mod why;

use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::folder::{Folder, KEEPER_NAME};
use context::Context;
use failure::{Failure, Result};

/// A job scheduler and supervisor: one binary, one TOML file.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0; 1 if what was asked about failed; 2 for wrong usage or configuration."
)]
struct Cli {
    #[command(flatten)]
    context: Context,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a short lancio.toml to start from
    Init,
    /// Print a configuration made from a crontab, AGLANCIO or Data-Coupler
    Import(import::Args),
    /// Check the configuration, and show each job's schedule in words
    Check,
    /// Show the coming occurrences of a job or a cron line
    Next(next::Args),
    /// Show what will run when, queueing and standby included
    Plan(plan::Args),
    /// Run the jobs, until SIGTERM or Ctrl-C
    Run(run::Args),
    /// Show the instances and jobs as they are now
    Status(status::Args),
    /// Explain why a job is not running now, and when it will
    Why(why::Args),
    /// Show runs, newest first
    History(history::Args),
    /// Print a run's output
    Logs(logs::Args),
    /// Show daily totals for jobs and instances
    Stats(stats::Args),
    /// Exit 1, with the cause, if anything needs a person
    Health,
    /// Try the alerts and pings
    #[command(subcommand)]
    Alert(alert::Command),
    /// Print the link that signs in to the web page
    Web(web::Args),
    #[command(flatten)]
    Control(control::Command),
    /// Run a command for each line of standard input, in parallel, and print the results in order
    Map(map::Args),
    /// Share a list of work between workers, processes and hosts
    Queue(queue::Args),
    /// A queue's worker starts this itself
    #[command(hide = true)]
    Guard,
    /// The checks of this host start this themselves
    #[command(hide = true)]
    Probe,
}

/// For the man pages and completions.
pub fn definition() -> clap::Command {
    <Cli as clap::CommandFactory>::command()
}

pub fn main() -> ExitCode {
    let mut words = std::env::args_os();
    // The daemon starts it under that name. It lives long, and so is spared the parser's memory.
    let result = match (words.next(), words.next()) {
        (Some(name), Some(folder)) if name.as_bytes() == KEEPER_NAME.to_bytes() => {
            crate::keeper::serve(Folder::at(folder.into())).map_err(Failure::from)
        }
        _ => obey(Cli::parse()),
    };
    result.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn obey(Cli { context, command }: Cli) -> Result {
    match command {
        Command::Init => init::run(&context),
        Command::Import(args) => import::run(&context, args),
        Command::Check => check::run(&context),
        Command::Next(args) => next::run(&context, &args),
        Command::Plan(args) => plan::run(&context, &args),
        Command::Run(args) => run::run(&context, args),
        Command::Status(args) => status::run(&context, &args),
        Command::Why(args) => why::run(&context, &args),
        Command::Stats(args) => stats::run(&context, &args),
        Command::Health => health::run(&context),
        Command::Alert(command) => alert::run(&context, &command),
        Command::Web(args) => web::run(&context, &args),
        Command::Control(command) => control::run(&context, command),
        Command::History(args) => history::run(&context, &args),
        Command::Logs(args) => logs::run(&context, &args),
        Command::Map(args) => map::run(&context, args),
        Command::Queue(args) => queue::run(&context, args),
        Command::Probe => crate::settings::probe::serve().map_err(Failure::from),
        Command::Guard => crate::queue::guard::serve().map_err(Failure::from),
    }
}
