//! The command line: a file for each command. Data goes to stdout, and messages to stderr.

mod alert;
mod audit;
mod backfill;
mod backup;
mod check;
mod context;
mod control;
mod failure;
mod follow;
mod health;
mod help;
mod history;
mod import;
mod init;
mod job;
mod logs;
mod map;
mod next;
mod pipeline;
mod plan;
mod print;
mod queue;
mod run;
mod selection;
mod sending;
mod stats;
mod status;
mod timeline;
mod token;
mod trigger;
mod watermark;
mod web;
mod why;

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{FromArgMatches, Parser, Subcommand};

use crate::folder::{Folder, KEEPER_NAME};
use context::GlobalOptions;
use failure::{CliError, Result};

/// A job scheduler and supervisor: one binary, one TOML file.
#[derive(Parser)]
#[command(
    version,
    after_help = "`lancio COMMAND --help` has examples.\nExit status: 0; 1 if what was asked about failed; 2 for wrong usage or configuration."
)]
struct Cli {
    #[command(flatten)]
    context: GlobalOptions,
    #[command(subcommand)]
    command: LancioSubcommand,
}

#[derive(Subcommand)]
enum LancioSubcommand {
    /// Write a short lancio.toml to start from
    Init,
    /// Convert a crontab, or the jobs of AGLANCIO or Data-Coupler
    Import(import::ImportArgs),
    /// Check the configuration, and show each job's schedule in words
    Check,
    /// Show the coming occurrences of a job or a cron line
    Next(next::NextArgs),
    /// Show what will run when, queueing and standby included
    Plan(plan::PlanArgs),
    /// Run the jobs, until SIGTERM or Ctrl-C
    Run(run::RunArgs),
    /// Show the instances and jobs as they are now
    Status(status::StatusArgs),
    /// Explain why a job is not running now, and when it will
    Why(why::WhyArgs),
    /// Show a pipeline's steps for one window, or a grid of several
    Pipeline(pipeline::PipelineArgs),
    /// Show runs, newest first
    History(history::HistoryArgs),
    /// Print a run's output
    Logs(logs::LogsArgs),
    /// Show daily totals for jobs and instances
    Stats(stats::StatsArgs),
    /// Exit 1, with the cause, if lancio cannot do its work; a failed job does not count
    Health,
    /// Try the alerts and pings
    #[command(subcommand)]
    Alert(alert::AlertSubcommand),
    /// Print the link that signs in to the web page
    Web(web::WebArgs),
    /// Add, list or remove the tokens of the web page and the API
    #[command(subcommand)]
    Token(token::TokenSubcommand),
    /// Show who gave which command, and its answer
    Audit(audit::AuditArgs),
    /// Run jobs once, even if they are disabled; their later steps follow
    Trigger(trigger::TriggerArgs),
    /// Run jobs for the past days or hours that lack a success
    Backfill(backfill::BackfillArgs),
    /// Show or set the time that a job gets as its last success
    Watermark(watermark::WatermarkArgs),
    #[command(flatten)]
    Control(control::ControlSubcommand),
    /// Add, remove or print the jobs that are kept in the database
    #[command(subcommand)]
    Job(job::JobSubcommand),
    /// Save the database to a file, even while the daemon runs
    Backup {
        /// An earlier backup of this name is replaced
        #[arg(value_parser = backup::file_name)]
        file: PathBuf,
    },
    /// Put a backup into an empty database of either kind
    Restore {
        /// As `backup` wrote it
        #[arg(value_parser = backup::file_name)]
        file: PathBuf,
    },
    /// Run a command for each line of input, in parallel
    Map(map::MapArgs),
    /// Share a list of work between workers, processes and hosts
    Queue(queue::QueueArgs),
    /// A queue's worker starts this itself
    #[command(hide = true)]
    Guard,
    /// The checks of this host start this themselves
    #[command(hide = true)]
    Probe,
}

/// For the man pages and completions.
pub fn definition() -> clap::Command {
    help::by_task(<Cli as clap::CommandFactory>::command())
}

pub fn main() -> ExitCode {
    let mut words = std::env::args_os();
    // The keeper is this binary under another name. It skips clap, to keep its memory small.
    let result = match (words.next(), words.next()) {
        (Some(name), Some(folder)) if name.as_bytes() == KEEPER_NAME.to_bytes() => {
            crate::keeper::serve(Folder::at(folder.into())).map_err(CliError::from)
        }
        _ => {
            let cli = definition().try_get_matches().and_then(|it| Cli::from_arg_matches(&it));
            obey(cli.unwrap_or_else(|error| help::with_parameter_tip(error, &definition()).exit()))
        }
    };
    result.map_or_else(CliError::report, |()| ExitCode::SUCCESS)
}

fn obey(Cli { context, command }: Cli) -> Result {
    match command {
        LancioSubcommand::Init => init::run(&context),
        LancioSubcommand::Import(args) => import::run(&context, args),
        LancioSubcommand::Check => check::run(&context),
        LancioSubcommand::Next(args) => next::run(&context, &args),
        LancioSubcommand::Plan(args) => plan::run(&context, &args),
        LancioSubcommand::Run(args) => run::run(&context, args),
        LancioSubcommand::Status(args) => status::run(&context, &args),
        LancioSubcommand::Why(args) => why::run(&context, &args),
        LancioSubcommand::Pipeline(args) => pipeline::run(&context, &args),
        LancioSubcommand::Trigger(args) => trigger::run(&context, &args),
        LancioSubcommand::Backfill(args) => backfill::run(&context, &args),
        LancioSubcommand::Watermark(args) => watermark::run(&context, &args),
        LancioSubcommand::Stats(args) => stats::run(&context, &args),
        LancioSubcommand::Health => health::run(&context),
        LancioSubcommand::Alert(command) => alert::run(&context, &command),
        LancioSubcommand::Web(args) => web::run(&context, &args),
        LancioSubcommand::Token(command) => token::run(&context, command),
        LancioSubcommand::Audit(args) => audit::run(&context, args),
        LancioSubcommand::Control(command) => control::run(&context, command),
        LancioSubcommand::Job(command) => job::run(&context, command),
        LancioSubcommand::History(args) => history::run(&context, &args),
        LancioSubcommand::Logs(args) => logs::run(&context, &args),
        LancioSubcommand::Backup { file } => backup::backup(&context, &file),
        LancioSubcommand::Restore { file } => backup::restore(&context, &file),
        LancioSubcommand::Map(args) => map::run(&context, args),
        LancioSubcommand::Queue(args) => queue::run(&context, args),
        LancioSubcommand::Probe => crate::settings::probe::serve().map_err(CliError::from),
        LancioSubcommand::Guard => crate::queue::guard::serve().map_err(CliError::from),
    }
}
