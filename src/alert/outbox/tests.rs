use super::*;
use crate::settings::AlertKind::{Critical, Failed, Output, Recovered};
use crate::time::Duration;

/// One destination's queue, on a virtual clock.
#[derive(Default)]
struct QueueOnClock {
    queue: DestinationQueue,
    now: Time,
    posted: u64,
    dropped: usize,
}

impl QueueOnClock {
    fn post(&mut self, job: impl std::fmt::Display, kind: AlertKind) {
        let notice = AlertContent::of_job(kind, &job.to_string(), &kind.to_string(), self.now, "");
        self.posted += 1;
        let (number, raised) = (self.posted, self.now);
        self.queue.push(PendingAlert { number, raised, is_reminder: false, notice, digest: None });
    }

    fn try_next(&mut self, is_delivered: bool) -> Option<PendingAlert> {
        self.dropped += self.queue.tidy(self.now);
        let alert = self.queue.next(self.now)?.clone();
        self.queue.settle(alert.number, is_delivered);
        Some(alert)
    }

    /// The summaries of all that can go once that time has passed.
    fn deliver_after(&mut self, millis: i64) -> Vec<String> {
        self.now += Duration::milliseconds(millis);
        std::iter::from_fn(|| self.try_next(true)).map(|alert| alert.notice.summary).collect()
    }
}

#[test]
fn a_refused_alert_lets_other_jobs_pass_but_not_its_own() {
    let mut queue = QueueOnClock::default();
    queue.post("a", Failed);
    queue.post("a", Recovered);
    queue.post("b", Failed);
    queue.try_next(false);
    assert_eq!(queue.deliver_after(0), ["b failed", "a failed", "a recovered"]);
}

#[test]
fn a_burst_is_one_digest_after_its_first_ten_however_fast_the_destination() {
    let (mut queue, mut sent) = (QueueOnClock::default(), Vec::new());
    for job in 0..1_200 {
        queue.post(job, Failed);
        sent.extend(queue.deliver_after(40));
    }
    assert_eq!(sent.len(), 10);
    queue.post("database", Critical);
    queue.post(500, Recovered);
    assert_eq!(queue.deliver_after(0), ["database critical"]);
    let digest = "1200 failures in all, 1190 of them in this alert";
    assert_eq!(queue.deliver_after(5_000), [digest, "500 recovered"]);

    queue.post("later", Failed);
    assert_eq!((queue.deliver_after(0), queue.dropped), (vec!["later failed".into()], 0));
}

#[test]
fn a_burst_that_goes_on_gets_a_digest_each_minute() {
    let (mut queue, mut sent) = (QueueOnClock::default(), Vec::new());
    for job in 0..200 {
        queue.post(job, Failed);
        sent.extend(queue.deliver_after(1_000));
    }
    assert_eq!(sent.len(), 10 + 3, "{sent:?}");
}

#[test]
fn one_busy_job_is_never_held_back() {
    let mut queue = QueueOnClock::default();
    for kind in [Failed, Output, Recovered].repeat(200) {
        queue.post("a", kind);
        assert_eq!(queue.deliver_after(1).len(), 1);
    }
}

#[test]
fn digests_keep_a_jobs_alerts_in_order_and_lose_none() {
    for jobs in [20, 10_000] {
        let mut queue = QueueOnClock::default();
        for kind in [Failed, Recovered, Failed] {
            (0..jobs).for_each(|job| queue.post(job, kind));
        }
        queue.now += Duration::minutes(1);
        let sent = std::iter::from_fn(|| queue.try_next(true));
        let sent: Vec<_> = sent.map(|alert| (alert.notice.kind, alert.count())).collect();
        assert_eq!(sent, [(Failed, jobs), (Recovered, jobs), (Failed, jobs)]);
    }
}

#[test]
fn an_alert_on_its_way_joins_no_digest() {
    let mut queue = QueueOnClock::default();
    queue.post("first", Failed);
    let first = queue.queue.next(queue.now).cloned();
    (0..5_000).for_each(|job| queue.post(job, Failed));
    assert_eq!(queue.try_next(true), first);
    assert_eq!(queue.deliver_after(5_000), ["5001 failures in all, 5000 of them in this alert"]);
}

#[test]
fn a_full_queue_that_cannot_be_merged_loses_output_first() {
    let mut queue = QueueOnClock::default();
    for kind in [Failed, Output, Recovered, Output].repeat(500) {
        queue.post("a", kind);
    }
    assert_eq!(queue.deliver_after(0), ["a failed", "a recovered"].repeat(500));
    assert_eq!(queue.dropped, 1_000);
}
