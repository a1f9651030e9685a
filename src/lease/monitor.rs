//! Times the silence of other hosts on this node's own clock. When the database's clock steps
//! forward, every lease looks over and every timeout past, until each host has renewed.

use super::{Lease, RENEWALS};
use crate::silence::SilenceDetector;
use crate::time::Duration;

/// A host that has missed so many renewals did not merely fall behind a clock.
const MISSED_RENEWALS: i32 = 2;

/// Which nodes this one has itself seen to stop renewing their leases.
#[derive(Clone, Default)]
pub struct LeaseMonitor {
    by_node: SilenceDetector<String, Lease>,
    /// A shorter silence proves nothing.
    threshold: Duration,
    /// An uptime.
    last_look: Option<Duration>,
}

impl LeaseMonitor {
    pub fn look(&mut self, leases: Vec<Lease>, lease_length: Duration, uptime: Duration) {
        self.threshold = lease_length * MISSED_RENEWALS / RENEWALS;
        // A look that comes late was held up by something that may have held up the others too.
        let gap = self.last_look.replace(uptime).map(|last| uptime - last);
        if let Some(gap) = gap.filter(|gap| *gap > self.threshold) {
            self.by_node.discount(gap - lease_length / RENEWALS, uptime);
        }
        // After a step of days, a live node may have been removed as long silent.
        self.by_node.retain(uptime, |node, silence| {
            silence < self.threshold || leases.iter().any(|lease| lease.node == *node)
        });
        for lease in leases {
            self.by_node.observe(lease.node.clone(), lease, uptime);
        }
    }

    /// While this node cannot reach the database, the silence of others proves nothing.
    pub fn interrupt(&mut self, uptime: Duration) {
        self.by_node.interrupt(uptime);
        self.last_look = Some(uptime);
    }

    pub fn is_node_silent(&self, node: &str) -> bool {
        self.recently_renewed().all(|lease| lease.node != node)
    }

    pub fn is_host_silent(&self, host: &str) -> bool {
        self.recently_renewed().all(|lease| lease.host != host)
    }

    /// As of the last look.
    fn recently_renewed(&self) -> impl Iterator<Item = &Lease> {
        let silences = self.by_node.silences(self.last_look.unwrap_or_default());
        silences.filter(|(_, silence)| *silence < self.threshold).map(|(lease, _)| lease)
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
            monitor.is_host_silent("a")
        };
        let answers = [(1, 0), (1, 5), (2, 7), (2, 12), (2, 13)]
            .map(|(until, uptime)| look(&mut monitor, until, uptime));
        assert_eq!(answers, [false, false, false, false, true]);

        monitor.interrupt(seconds(20));
        assert_eq!([25, 26].map(|uptime| look(&mut monitor, 2, uptime)), [false, true]);

        look(&mut monitor, 3, 30);
        let after_removal = [31, 36].map(|uptime| {
            monitor.look(Vec::new(), seconds(15), seconds(uptime));
            monitor.is_host_silent("a")
        });
        assert_eq!(after_removal, [false, true]);

        look(&mut monitor, 4, 40);
        let after_a_gap = [60, 63].map(|uptime| look(&mut monitor, 4, uptime));
        assert_eq!(after_a_gap, [false, true]);
    }
}
