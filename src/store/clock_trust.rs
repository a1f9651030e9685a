//! Which reading of the clock pruning may go by, since a clock far ahead would have it erase
//! the history. After a step forward it waits until it has watched the clock run for a day.

use super::session::Session;
use super::values::params;
use super::{Result, Store, StoreError};
use crate::time::{Duration, Time};

/// A longer absence counts as a step: a wrong clock at boot looks just the same.
const LONGEST_TRUSTED_GAP: Duration = Duration::hours(3);
const PROBATION: Duration = Duration::days(1);

#[derive(Default)]
struct ClockTrust {
    seen: Option<Time>,
    /// The first reading after a step, and how long the clock has been seen to run since.
    doubt: Option<(Time, Duration)>,
}

impl ClockTrust {
    fn judge(&mut self, now: Time, stepped: bool) -> Option<Time> {
        let gap = now - self.seen.replace(now).unwrap_or(now);
        let stepped = stepped || gap > LONGEST_TRUSTED_GAP;
        // A clock that has gone back has been put right.
        let Some((doubted, mut watched)) = self.doubt.take().filter(|(time, _)| *time <= now)
        else {
            self.doubt = stepped.then_some((now, Duration::zero()));
            return (!stepped).then_some(now);
        };
        if !stepped {
            watched += gap.max(Duration::zero());
        }
        if watched < PROBATION {
            self.doubt = Some((doubted, watched));
            None
        } else if now - doubted > watched {
            // Later steps get a wait of their own, or a host that is off each night would never prune.
            self.doubt = Some((now, Duration::zero()));
            Some(doubted)
        } else {
            Some(now)
        }
    }
}

impl Store {
    /// Notes the time, and returns the one from which runs' ages may be counted, if any.
    pub async fn trusted_time(&self, now: Time, stepped: bool) -> Result<Option<Time>> {
        let update = "update lancio_stored_companies
             set clock_seen = $2, clock_doubted = $3, clock_watched = $4 where company = $1";
        let row = self.read(Session::company_row).await?;
        let row = row.ok_or(StoreError::Unregistered)?;
        let mut trust = ClockTrust {
            seen: row.maybe("clock_seen")?,
            doubt: row.maybe("clock_doubted")?.zip(row.maybe("clock_watched")?),
        };
        let trusted = trust.judge(now, stepped);
        let (doubted, watched) = trust.doubt.unzip();
        let mut transaction = self.transaction();
        transaction.push(update, params![now, doubted, watched]);
        self.submit(&transaction).await.map(|_| trusted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks at the clock at these hours, and returns each look that may prune, with its "now".
    fn prunings(hours: impl IntoIterator<Item = i64>) -> Vec<(i64, i64)> {
        let mut trust = ClockTrust::default();
        let look = |hour| {
            let trusted = trust.judge(Time::UNIX_EPOCH + Duration::hours(hour), false)?;
            Some((hour, (trusted - Time::UNIX_EPOCH).num_hours()))
        };
        hours.into_iter().filter_map(look).collect()
    }

    #[test]
    fn a_step_is_trusted_after_a_day() {
        assert_eq!(prunings((0..1).chain(100..=125)), [(0, 0), (124, 124), (125, 125)]);
    }

    #[test]
    fn a_clock_put_right_is_trusted_at_once() {
        assert_eq!(prunings([0, 9_000, 90_000, 1]), [(0, 0), (1, 1)]);
    }

    #[test]
    fn a_host_that_is_off_each_night_still_prunes() {
        let office_hours = (0..7 * 24).filter(|hour| (9..=17).contains(&(hour % 24)));
        assert_eq!(prunings(office_hours)[9..], [(89, 33), (161, 89)]);
    }
}
