//! The options of a process that works on a queue.

use std::time::Duration;

use crate::cli::Result;
use crate::model::{CommandTemplate, Terms};
use crate::queue::Options;
use crate::time::parse_duration;

#[derive(clap::Args)]
pub(in crate::cli) struct WorkerArgs {
    /// How many commands run at once [default: the number of cores]
    #[arg(long, short = 'j', visible_alias = "jobs", value_name = "N")]
    workers: Option<usize>,
    /// How often an item whose command fails is tried again
    #[arg(long, value_name = "N", default_value_t = Terms::default().retries)]
    retries: u32,
    /// How often an item may be begun by workers that then die, before it is lost
    #[arg(long, value_name = "N", default_value_t = Terms::default().attempts)]
    attempts: u32,
    /// How long the claims of a worker that has gone silent last [default: 15s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    lease: Option<Duration>,
    /// How often an idle worker looks for items that it was not told of [default: 500ms]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    poll: Option<Duration>,
    /// The program and its arguments. {} stands for the item; without it the item comes last
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

fn duration(text: &str) -> std::result::Result<Duration, String> {
    parse_duration(text)?.to_std().map_err(|error| error.to_string())
}

impl WorkerArgs {
    pub fn check(self) -> Result<(Options, CommandTemplate)> {
        let mut options = self.workers.map_or_else(Options::default, Options::with_workers);
        options.terms = Terms {
            retries: self.retries,
            attempts: self.attempts,
            lease: self.lease.unwrap_or(options.terms.lease),
            poll: self.poll.unwrap_or(options.terms.poll),
            ..options.terms
        };
        options.check()?;
        Ok((options, CommandTemplate::new(self.command)?))
    }
}
