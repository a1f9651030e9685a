//! Times the silence of other hosts on this node's own clock. When the database's clock steps
//! forward, every lease looks over and every timeout past, until each host has renewed.

use std::collections::BTreeMap;

use super::{Lease, RENEWALS};
use crate::time::Duration;

/// A host that has missed so many renewals did not merely fall behind a clock.
const MISSED_RENEWALS: i32 = 2;

/// All its durations are this host's uptimes.
#[derive(Default)]
pub struct Vigil {
    /// By node: its lease, and when that was first seen as it is.
    heard: BTreeMap<String, (Lease, Duration)>,
    last_look: Duration,
}

impl Vigil {
    pub fn look(&mut self, leases: Vec<Lease>, uptime: Duration) {
        let note = |lease: Lease| {
            let unchanged = self.heard.get(&lease.node).filter(|(seen, _)| *seen == lease);
            (lease.node.clone(), (lease, unchanged.map_or(uptime, |(_, since)| *since)))
        };
        (self.heard, self.last_look) = (leases.into_iter().map(note).collect(), uptime);
    }

    /// While this node cannot reach the database, the silence of others proves nothing.
    pub fn interrupt(&mut self, uptime: Duration) {
        self.heard.values_mut().for_each(|(_, since)| *since = uptime);
        self.last_look = uptime;
    }

    pub fn confirms_silence(&self, host: &str, lease_length: Duration) -> bool {
        let patience = lease_length * MISSED_RENEWALS / RENEWALS;
        let mut nodes = self.heard.values().filter(|(lease, _)| lease.host == host);
        nodes.all(|(_, since)| self.last_look - *since >= patience)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::Time;

    #[test]
    fn a_host_is_silent_once_it_was_seen_to_miss_two_renewals() {
        let (mut vigil, seconds) = (Vigil::default(), Duration::seconds);
        let look = |vigil: &mut Vigil, until, uptime| {
            let (until, eligible) = (Time::UNIX_EPOCH + seconds(until), [].into());
            let lease = Lease { node: "1".into(), host: "a".into(), until, eligible };
            vigil.look(vec![lease], seconds(uptime));
            vigil.confirms_silence("a", seconds(15))
        };
        let verdicts = [(1, 0), (1, 5), (2, 7), (2, 12), (2, 13)]
            .map(|(until, uptime)| look(&mut vigil, until, uptime));
        assert_eq!(verdicts, [false, false, false, false, true]);

        vigil.interrupt(seconds(20));
        assert_eq!([25, 26].map(|uptime| look(&mut vigil, 2, uptime)), [false, true]);
        assert!(vigil.confirms_silence("a host without a node", seconds(15)));
    }
}
