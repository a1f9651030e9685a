//! The options of a process that works on a queue.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use crate::cli::Result;
use crate::model::{CommandTemplate, QueueCommand, Rate, Terms};
use crate::queue::{Event, Options, Queue, escape};
use crate::time::parse_duration;

#[derive(clap::Args)]
pub(in crate::cli) struct WorkerArgs {
    /// How many commands run at once [default: the number of cores]
    #[arg(long, short = 'j', short_alias = 'P', visible_alias = "jobs", value_name = "N")]
    workers: Option<usize>,
    /// What stands for the item in the command
    #[arg(long, short = 'I', value_name = "TEXT", default_value = CommandTemplate::USUAL_PLACEHOLDER)]
    placeholder: String,
    /// End a command that takes longer, with all its processes, and fail its item
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    /// Begin no more items than this, such as 2/s, among all the queue's workers; `none` lifts it
    #[arg(long, value_name = "N/TIME", value_parser = rate)]
    rate: Option<RateChoice>,
    /// The exit codes that mean success
    #[arg(long, value_name = "N,N", value_delimiter = ',', default_value = "0")]
    success_codes: Vec<u8>,
    /// How often an item whose command fails is tried again
    #[arg(long, value_name = "N", default_value_t = Terms::default().retries)]
    retries: u32,
    /// The pause before the first retry, which doubles each time [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    retry_delay: Option<Duration>,
    /// How often an item may be begun by workers that then die, before it is lost
    #[arg(long, value_name = "N", default_value_t = Terms::default().attempts)]
    attempts: u32,
    /// How long the claims of a worker that has gone silent last [default: 15s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    lease: Option<Duration>,
    /// How often an idle worker looks for items that it was not told of [default: 500ms]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    poll: Option<Duration>,
    /// Say which worker takes and finishes which item, and how long it all took
    #[arg(long, short)]
    verbose: bool,
    /// The program and its arguments. {} stands for the item; without it the item comes last
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone)]
struct RateChoice(Option<Rate>);

/// Those options, checked.
#[derive(Clone)]
pub(in crate::cli) struct WorkerChoices {
    pub options: Options,
    pub command: QueueCommand,
    pub is_verbose: bool,
    rate: Option<RateChoice>,
}

fn duration(text: &str) -> std::result::Result<Duration, String> {
    parse_duration(text)?.to_std().map_err(|error| error.to_string())
}

fn rate(text: &str) -> std::result::Result<RateChoice, String> {
    Ok(RateChoice(if text.eq_ignore_ascii_case("none") { None } else { Some(text.parse()?) }))
}

impl WorkerArgs {
    pub fn check(self) -> Result<WorkerChoices> {
        let mut options = self.workers.map_or_else(Options::default, Options::with_workers);
        options.terms = Terms {
            retries: self.retries,
            retry_delay: self.retry_delay.unwrap_or(options.terms.retry_delay),
            attempts: self.attempts,
            lease: self.lease.unwrap_or(options.terms.lease),
            poll: self.poll.unwrap_or(options.terms.poll),
            ..options.terms
        };
        options.check()?;
        if self.timeout.is_some_and(|timeout| timeout.is_zero()) {
            return Err("--timeout must be at least 1ms".to_owned().into());
        }
        let words = self.command.iter().map(|word| escape(word.as_bytes())).collect();
        let command = QueueCommand::here(CommandTemplate::new(words, &self.placeholder)?);
        let command =
            QueueCommand { timeout: self.timeout, success_codes: self.success_codes, ..command };
        Ok(WorkerChoices { options, command, is_verbose: self.verbose, rate: self.rate })
    }
}

impl WorkerChoices {
    /// Without `--rate`, the queue keeps the one that it has.
    pub fn set_rate(&self, queue: &Queue) -> Result {
        Ok(self.rate.as_ref().map_or(Ok(()), |RateChoice(rate)| queue.set_rate(rate.as_ref()))?)
    }

    pub fn is_worth_telling(&self, event: Event) -> bool {
        match event {
            Event::Recorded(_) => false,
            Event::Began { .. } | Event::Ended { .. } => self.is_verbose,
            Event::RateChanged(rate) => self
                .rate
                .as_ref()
                .is_none_or(|RateChoice(own)| own.as_ref().map(Rate::to_string).as_deref() != rate),
            _ => true,
        }
    }
}
