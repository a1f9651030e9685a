use std::path::PathBuf;
use std::time::Duration;

use super::CommandTemplate;

/// A `[[queue]]`: workers that the daemon keeps running.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueWorkers {
    pub name: String,
    pub command: CommandTemplate,
    pub dir: PathBuf,
    pub env: Vec<(String, String)>,
    pub terms: Terms,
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
    /// How long the claims of a worker that has gone silent last. Default: 15 s.
    pub lease: Duration,
    /// How often an idle worker looks for items that it was not told of. Default: 500 ms.
    pub poll: Duration,
}

impl Terms {
    pub const MOST_WORKERS: usize = 256;

    /// The name of the first term that is out of its range, and that range.
    pub fn fault(&self) -> Option<(&'static str, &'static str)> {
        let up_to_a_day = |least| least..=Duration::from_hours(24);
        let rules = [
            ((1..=Self::MOST_WORKERS).contains(&self.workers), "workers", "from 1 to 256"),
            (self.attempts > 0, "attempts", "at least 1"),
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
        let (lease, poll) = (Duration::from_secs(15), Duration::from_millis(500));
        Self { workers: 1, attempts: 3, retries: 0, lease, poll }
    }
}
