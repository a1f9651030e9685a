//! Times the silence of other hosts on this node's own clock. When the database's clock steps
//! forward, every lease looks over and every timeout past, until each host has renewed.

use std::collections::BTreeMap;

use super::{Lease, RENEWALS};
use crate::time::Duration;

/// A host that has missed so many renewals did not merely fall behind a clock.
const MISSED_RENEWALS: i32 = 2;

/// All its durations are this host's uptimes.
#[derive(Default)]
pub struct LeaseMonitor {
    /// By node: its lease, and when that was first seen as it is.
    heard: BTreeMap<String, (Lease, Duration)>,
    /// Whatever was heard later than this was heard lately.
    long_ago: Duration,
    last_look: Option<Duration>,
}

impl LeaseMonitor {
    pub fn look(&mut self, leases: Vec<Lease>, lease_length: Duration, uptime: Duration) {
        self.long_ago = uptime - lease_length * MISSED_RENEWALS / RENEWALS;
        // A look that comes late was held up by something that may have held up the others too.
        if let Some(last) = self.last_look.replace(uptime).filter(|last| *last < self.long_ago) {
            let unwatched = uptime - last - lease_length / RENEWALS;
            self.heard.values_mut().for_each(|(_, since)| *since = uptime.min(*since + unwatched));
        }
        // After a step of days, a live node may have been struck off as long silent.
        self.heard.retain(|node, (_, since)| {
            *since > self.long_ago || leases.iter().any(|lease| lease.node == *node)
        });
        for lease in leases {
            if self.heard.get(&lease.node).is_none_or(|(seen, _)| *seen != lease) {
                self.heard.insert(lease.node.clone(), (lease, uptime));
            }
        }
    }

    /// While this node cannot reach the database, the silence of others proves nothing.
    pub fn interrupt(&mut self, uptime: Duration) {
        self.heard.values_mut().for_each(|(_, since)| *since = uptime);
        self.last_look = Some(uptime);
    }

    pub fn confirms_silence_of(&self, node: &str) -> bool {
        self.heard.get(node).is_none_or(|(_, since)| *since <= self.long_ago)
    }

    pub fn confirms_silence(&self, host: &str) -> bool {
        self.heard.values().all(|(lease, since)| lease.host != host || *since <= self.long_ago)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::Time;

    #[test]
    fn a_host_is_silent_once_it_was_seen_to_miss_two_renewals() {
        let (mut monitor, seconds) = (LeaseMonitor::default(), Duration::seconds);
        let look = |monitor: &mut LeaseMonitor, until, uptime| {
            let (until, eligible) = (Time::UNIX_EPOCH + seconds(until), [].into());
            let lease = Lease { node: "1".into(), host: "a".into(), until, eligible };
            monitor.look(vec![lease], seconds(15), seconds(uptime));
            monitor.confirms_silence("a")
        };
        let answers = [(1, 0), (1, 5), (2, 7), (2, 12), (2, 13)]
            .map(|(until, uptime)| look(&mut monitor, until, uptime));
        assert_eq!(answers, [false, false, false, false, true]);

        monitor.interrupt(seconds(20));
        assert_eq!([25, 26].map(|uptime| look(&mut monitor, 2, uptime)), [false, true]);

        look(&mut monitor, 3, 30);
        let struck_off = [31, 36].map(|uptime| {
            monitor.look(Vec::new(), seconds(15), seconds(uptime));
            monitor.confirms_silence("a")
        });
        assert_eq!(struck_off, [false, true]);

        look(&mut monitor, 4, 40);
        let after_a_gap = [60, 63].map(|uptime| look(&mut monitor, 4, uptime));
        assert_eq!(after_a_gap, [false, true]);
    }
}
