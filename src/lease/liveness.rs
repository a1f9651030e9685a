//! Tells a daemon that has died from one that lives on another machine with the same host id.

use std::collections::HashMap;

use crate::silence::{SignStatus, SilenceDetector};
use crate::time::{Duration, Time};

/// A live daemon that has lost its connection makes a new one within this time.
const RECONNECTION: Duration = Duration::seconds(2);
/// A daemon renews its row at least so often, however rare its heartbeat.
pub const LONGEST_RENEWAL: Duration = Duration::seconds(5);
const MISSED_RENEWALS: i32 = 3;

/// A daemon that the store has under this host's id, and whose socket is not in this state folder.
#[derive(Clone, Debug)]
pub struct SameHostDaemon {
    pub id: String,
    pub name: String,
    pub pid: u32,
    /// It ran in this boot and in this very folder, unless the machine's memory was cloned too.
    pub is_from_here: bool,
    /// The database has a connection of it, which may be left over from a power cut.
    pub is_connected: bool,
    /// Its latest heartbeat or renewal, and when the store was asked.
    pub seen: Time,
    pub now: Time,
    pub heartbeat: Duration,
    /// In a cluster.
    pub lease: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Alive,
    Dead,
    Unknown,
}

/// The earlier looks at each daemon, by its id.
#[derive(Default)]
pub struct LivenessMonitor {
    detector: SilenceDetector<String, Time>,
    renewals: HashMap<String, u32>,
}

impl LivenessMonitor {
    pub fn observe(&mut self, daemon: &SameHostDaemon, uptime: Duration) -> Liveness {
        let renewals = self.renewals.entry(daemon.id.clone()).or_default();
        match self.detector.observe(daemon.id.clone(), daemon.seen, uptime) {
            SignStatus::Unchanged(watched) if daemon.is_dead_after(watched) => Liveness::Dead,
            SignStatus::Unchanged(_) => Liveness::Unknown,
            SignStatus::Renewed => {
                *renewals += 1;
                if *renewals > daemon.late_renewals() { Liveness::Alive } else { Liveness::Unknown }
            }
        }
    }
}

impl SameHostDaemon {
    /// How many can land after its death, held up by a lock or by the network: one on the
    /// connection for its heartbeat, and one on that for its lease.
    fn late_renewals(&self) -> u32 {
        1 + u32::from(self.lease.is_some())
    }

    fn is_dead_after(&self, watched: Duration) -> bool {
        let silence = watched.max(self.now - self.seen);
        let is_overdue = silence > self.lease.unwrap_or(LONGEST_RENEWAL * MISSED_RENEWALS)
            || (!self.is_connected
                && silence > self.heartbeat.min(LONGEST_RENEWAL) * MISSED_RENEWALS);
        (self.is_from_here && !self.is_connected) || (is_overdue && watched >= RECONNECTION)
    }
}

#[cfg(test)]
mod tests {
    use super::Liveness::{Alive, Dead, Unknown};
    use super::*;

    fn at(second: i64) -> Time {
        Time::UNIX_EPOCH + Duration::seconds(second)
    }

    /// Last seen at second 0, and first looked at in second 1.
    fn daemon(is_from_here: bool, is_connected: bool) -> SameHostDaemon {
        SameHostDaemon {
            id: "id".into(),
            name: "name".into(),
            pid: 1,
            is_from_here,
            is_connected,
            seen: at(0),
            now: at(1),
            heartbeat: Duration::seconds(5),
            lease: None,
        }
    }

    fn seconds_until_dead(first: &SameHostDaemon) -> Option<i64> {
        let mut monitor = LivenessMonitor::default();
        (0..100).find(|&second| {
            let watched = Duration::seconds(second);
            monitor.observe(&SameHostDaemon { now: first.now + watched, ..first.clone() }, watched)
                == Dead
        })
    }

    #[test]
    fn a_restart_does_not_wait_and_a_reboot_waits_for_three_missed_renewals() {
        assert_eq!(seconds_until_dead(&daemon(true, false)), Some(0));
        assert_eq!(seconds_until_dead(&daemon(false, false)), Some(15));
        assert_eq!(seconds_until_dead(&daemon(false, true)), Some(15));
        assert_eq!(seconds_until_dead(&daemon(true, true)), Some(15));
    }

    #[test]
    fn the_watch_is_never_skipped_after_an_outage_nor_as_long_as_a_rare_heartbeat() {
        let long_unseen = SameHostDaemon { now: at(1000), ..daemon(false, false) };
        assert_eq!(seconds_until_dead(&long_unseen), Some(2));
        let rare = SameHostDaemon { heartbeat: Duration::hours(1), ..daemon(false, true) };
        assert_eq!(seconds_until_dead(&rare), Some(15));
    }

    #[test]
    fn only_more_renewals_than_can_land_late_prove_life() {
        let looks = |lease| {
            let mut monitor = LivenessMonitor::default();
            [0, 1, 2, 3].map(|second| {
                let (seen, now) = (at(second), at(second));
                let renewed = SameHostDaemon { seen, now, lease, ..daemon(true, true) };
                monitor.observe(&renewed, Duration::seconds(second))
            })
        };
        assert_eq!(looks(None), [Unknown, Unknown, Alive, Alive]);
        assert_eq!(looks(Some(Duration::seconds(15))), [Unknown, Unknown, Unknown, Alive]);
    }
}
