//! The settings of a work queue.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{CommandTemplate, EnvEntries};
use crate::time::parse_duration;

/// A `[[queue]]`: workers that the daemon keeps running.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueWorkers {
    pub name: String,
    pub command: QueueCommand,
    pub terms: Terms,
    pub rate: Option<Rate>,
    pub stuck_after: Duration,
}

/// How the command for each item is run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueCommand {
    pub template: CommandTemplate,
    pub dir: PathBuf,
    pub user: Option<String>,
    pub env_file: Option<PathBuf>,
    pub env: EnvEntries,
    pub secrets: Vec<String>,
    pub not_secret: Vec<String>,
    pub timeout: Option<Duration>,
    pub success_codes: Vec<u8>,
}

impl QueueCommand {
    /// In this process's folder and environment.
    pub fn here(template: CommandTemplate) -> Self {
        Self {
            template,
            dir: ".".into(),
            user: None,
            env_file: None,
            env: Vec::new(),
            secrets: Vec::new(),
            not_secret: Vec::new(),
            timeout: None,
            success_codes: vec![0],
        }
    }
}

/// How many of a queue's items may begin in a length of time, as in `2/s` or `5/10m`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rate {
    /// As it was written, and as it is stored.
    text: String,
    /// From one start to the next.
    pub interval: Duration,
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let interval = || {
            let (count, length) = text.split_once('/')?;
            let one = if length.trim().starts_with(char::is_alphabetic) { "1" } else { "" };
            let length = parse_duration(&format!("{one}{}", length.trim())).ok()?;
            Duration::try_from_secs_f64(length.as_seconds_f64() / count.trim().parse::<f64>().ok()?)
                .ok()
        };
        let interval = interval()
            .ok_or_else(|| format!("{text:?} is not a rate such as \"2/s\" or \"100/h\""))?;
        if !(Duration::from_micros(1)..=Duration::from_hours(24)).contains(&interval) {
            return Err("a rate must be from 1/d to 1000000/s".into());
        }
        Ok(Self { text: text.trim().to_owned(), interval })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// How one process works on a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    /// How many items are worked on at once. Default: 1.
    pub workers: usize,
    /// How often an item may be begun by workers that then die, before it is `lost`. Default: 3.
    pub attempts: u32,
    /// How often an item that failed is tried again. Default: 0.
    pub retries: u32,
    /// The pause before a failed item is tried again, which doubles each time. Default: 1 s.
    pub retry_delay: Duration,
    /// How long the claims of a worker that has gone silent last. Default: 15 s.
    pub lease: Duration,
    /// How often an idle worker looks for items that it was not told of. Default: 500 ms.
    pub poll: Duration,
}

impl Terms {
    pub const MOST_WORKERS: usize = 256;

    pub(crate) fn pause_after(&self, failures: u32) -> Duration {
        let first = crate::time::Duration::from_std(self.retry_delay).unwrap_or_default();
        super::retry_pause(first, None, failures).to_std().unwrap_or_default()
    }

    /// The name of the first term that is out of its range, and that range.
    pub fn fault(&self) -> Option<(&'static str, &'static str)> {
        let up_to_a_day = |least| least..=Duration::from_hours(24);
        let rules = [
            ((1..=Self::MOST_WORKERS).contains(&self.workers), "workers", "from 1 to 256"),
            (self.attempts > 0, "attempts", "at least 1"),
            (up_to_a_day(Duration::ZERO).contains(&self.retry_delay), "retry_delay", "24h at most"),
            (up_to_a_day(Duration::from_secs(1)).contains(&self.lease), "lease", "from 1s to 24h"),
            (
                up_to_a_day(Duration::from_millis(10)).contains(&self.poll),
                "poll",
                "from 10ms to 24h",
            ),
        ];
        rules.into_iter().find(|(holds, ..)| !holds).map(|(_, name, range)| (name, range))
    }
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            workers: 1,
            attempts: 3,
            retries: 0,
            retry_delay: Duration::from_secs(1),
            lease: Duration::from_secs(15),
            poll: Duration::from_millis(500),
        }
    }
}
