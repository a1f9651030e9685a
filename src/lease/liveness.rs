//! Tells a daemon that has died from one that lives on another machine with the same host id.

use crate::silence::{SignOfLife, SignStatus, SilenceDetector};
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

impl SignOfLife for SameHostDaemon {
    /// A dead daemon's last commit can land late, but not with a later time in it.
    fn is_renewal_of(&self, earlier: &Self) -> bool {
        self.seen != earlier.seen && self.seen > earlier.now
    }
}

impl SameHostDaemon {
    /// `detector` has the earlier looks at it, by its id.
    pub fn liveness(
        &self,
        detector: &mut SilenceDetector<String, Self>,
        uptime: Duration,
    ) -> Liveness {
        let SignStatus::Unchanged(watched) =
            detector.observe(self.id.clone(), self.clone(), uptime)
        else {
            return Liveness::Alive;
        };
        let silence = watched.max(self.now - self.seen);
        let is_overdue = silence > self.lease.unwrap_or(LONGEST_RENEWAL * MISSED_RENEWALS)
            || (!self.is_connected
                && silence > self.heartbeat.min(LONGEST_RENEWAL) * MISSED_RENEWALS);
        if (self.is_from_here && !self.is_connected) || (is_overdue && watched >= RECONNECTION) {
            Liveness::Dead
        } else {
            Liveness::Unknown
        }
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
        let mut detector = SilenceDetector::default();
        (0..100).find(|&second| {
            let watched = Duration::seconds(second);
            SameHostDaemon { now: first.now + watched, ..first.clone() }
                .liveness(&mut detector, watched)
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
    fn only_a_heartbeat_from_after_the_first_look_proves_life() {
        let first = SameHostDaemon { now: at(2), ..daemon(true, true) };
        let seen_at = |second| {
            let mut detector = SilenceDetector::default();
            first.liveness(&mut detector, Duration::zero());
            SameHostDaemon { seen: at(second), now: at(3), ..first.clone() }
                .liveness(&mut detector, Duration::seconds(1))
        };
        assert_eq!([seen_at(1), seen_at(3)], [Unknown, Alive]);
    }
}
