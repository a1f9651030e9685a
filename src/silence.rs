//! Times how long others have given no new sign of life, on the observer's own clock. So no
//! other clock needs to be right, and silence counts only while somebody was there to hear it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;

use crate::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignStatus {
    Renewed,
    /// For no time at all when it is first observed.
    Unchanged(Duration),
}

/// A sign is something that its owner keeps changing for as long as it lives, such as a lease.
/// Every `now` is a reading of one clock that never goes back.
#[derive(Clone)]
pub struct SilenceDetector<Key, Sign> {
    /// Each one's latest sign, and when that was first observed.
    signs: HashMap<Key, (Sign, Duration)>,
}

impl<Key, Sign> Default for SilenceDetector<Key, Sign> {
    fn default() -> Self {
        Self { signs: HashMap::new() }
    }
}

impl<Key: Eq + Hash, Sign: PartialEq> SilenceDetector<Key, Sign> {
    pub fn observe(&mut self, key: Key, sign: Sign, now: Duration) -> SignStatus {
        match self.signs.entry(key) {
            Entry::Occupied(mut known) if sign != known.get().0 => {
                known.insert((sign, now));
                SignStatus::Renewed
            }
            entry => SignStatus::Unchanged(now - entry.or_insert((sign, now)).1),
        }
    }

    /// Each one's latest sign, with how long it has been silent since.
    pub fn silences(&self, now: Duration) -> impl Iterator<Item = (&Sign, Duration)> {
        self.signs.values().map(move |(sign, since)| (sign, now - *since))
    }

    /// `keep` is given each key with how long it has been silent.
    pub fn retain(&mut self, now: Duration, mut keep: impl FnMut(&Key, Duration) -> bool) {
        self.signs.retain(|key, (_, since)| keep(key, now - *since));
    }

    pub fn is_empty(&self) -> bool {
        self.signs.is_empty()
    }

    /// The observer was cut off, and perhaps the others too, so every silence begins again.
    pub fn interrupt(&mut self, now: Duration) {
        self.signs.values_mut().for_each(|(_, since)| *since = now);
    }

    /// Takes a time in which nobody was observing off every silence.
    pub fn discount(&mut self, unobserved: Duration, now: Duration) {
        self.signs.values_mut().for_each(|(_, since)| *since = now.min(*since + unobserved));
    }
}

#[cfg(test)]
mod tests {
    use super::SignStatus::{Renewed, Unchanged};
    use super::*;

    const SECONDS: fn(i64) -> Duration = Duration::seconds;

    #[test]
    fn each_silence_counts_from_the_first_look_or_the_latest_renewal() {
        let mut detector = SilenceDetector::<char, u8>::default();
        let mut observe = |key, sign, now| detector.observe(key, sign, SECONDS(now));
        assert_eq!(observe('a', 5, 10), Unchanged(SECONDS(0)));
        assert_eq!(observe('b', 5, 11), Unchanged(SECONDS(0)));
        assert_eq!(observe('a', 5, 12), Unchanged(SECONDS(2)));
        assert_eq!(observe('a', 5, 13), Unchanged(SECONDS(3)));
        assert_eq!(observe('a', 6, 14), Renewed);
        assert_eq!(observe('a', 6, 15), Unchanged(SECONDS(1)));
        assert_eq!(observe('b', 5, 15), Unchanged(SECONDS(4)));
    }

    #[test]
    fn time_without_an_observer_does_not_count() {
        let mut detector = SilenceDetector::<char, u8>::default();
        detector.observe('a', 1, SECONDS(0));
        detector.discount(SECONDS(7), SECONDS(10));
        assert_eq!(detector.observe('a', 1, SECONDS(10)), Unchanged(SECONDS(3)));
        detector.discount(SECONDS(60), SECONDS(11));
        assert_eq!(detector.observe('a', 1, SECONDS(12)), Unchanged(SECONDS(1)));
        detector.interrupt(SECONDS(20));
        assert_eq!(detector.observe('a', 1, SECONDS(22)), Unchanged(SECONDS(2)));
    }
}
