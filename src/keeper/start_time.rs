//! Holds a launch that is ready until the time at which its run is due.

use std::num::NonZeroU64;

use rustix::thread::{current_timer_slack, set_current_timer_slack};

use crate::host;
use crate::time::{Duration, Time};

/// A start is ordered only a moment ahead, so a longer wait means that the clock was set back.
const LONGEST_WAIT: Duration = Duration::seconds(1);
/// Waking from a sleep takes up to so long, and so the end of the wait is spent awake.
const SPIN: Duration = Duration::microseconds(200);

/// Zero if there is no such time, or it has passed.
pub(super) fn time_until(not_before: Option<Time>) -> Duration {
    let left = not_before.map(|time| time - host::now());
    left.unwrap_or_default().clamp(Duration::zero(), LONGEST_WAIT)
}

/// Returns whether it had to wait.
pub(super) fn wait_until(not_before: Option<Time>) -> bool {
    if time_until(not_before).is_zero() {
        return false;
    }
    let give_up_at = host::uptime() + LONGEST_WAIT;
    loop {
        let left = time_until(not_before).min(give_up_at - host::uptime());
        if left <= Duration::zero() {
            return true;
        } else if left > SPIN {
            sleep_without_slack(left - SPIN);
        }
    }
}

/// The slack is put back, since the job would inherit it.
fn sleep_without_slack(length: Duration) {
    let slack = current_timer_slack().ok().and_then(NonZeroU64::new);
    let _ = set_current_timer_slack(Some(NonZeroU64::MIN));
    std::thread::sleep(length.to_std().unwrap_or_default());
    let _ = set_current_timer_slack(slack);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_never_ends_early_and_leaves_the_timer_slack() {
        let slack = current_timer_slack();
        for micros in [-1_000, 0, 50, 300, 5_000] {
            let time = host::now() + Duration::microseconds(micros);
            wait_until(Some(time));
            assert!(host::now() >= time);
        }
        assert_eq!(current_timer_slack(), slack);
    }

    #[test]
    fn a_time_far_ahead_is_not_waited_for() {
        let time = host::now() + Duration::hours(1);
        assert!(wait_until(Some(time)));
        assert!(host::now() < time);
    }
}
