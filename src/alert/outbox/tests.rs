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
        self.push(notice);
    }

    fn post_without_job(&mut self, kind: AlertKind) {
        self.push(AlertContent::new(kind, kind.to_string(), self.now, ""));
    }

    fn push(&mut self, notice: AlertContent) {
        self.posted += 1;
        let (number, raised) = (self.posted, self.now);
        self.queue.push(PendingAlert { number, raised, is_reminder: false, notice, digest: None });
    }

    fn try_next(&mut self, is_delivered: bool) -> Option<PendingAlert> {
        self.dropped += self.queue.tidy(self.now);
        let alert = self.queue.next(self.now)?.clone();
        if is_delivered {
            self.queue.take(alert.number);
        } else {
            self.queue.put_back(alert.number);
        }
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
    queue.post("other", Recovered);
    queue.post(500, Recovered);
    assert_eq!(queue.deliver_after(0), ["other recovered"]);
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

#[test]
fn nothing_is_held_back_while_a_critical_alert_waits() {
    for (held, job) in [(Failed, None), (Failed, Some(7)), (Recovered, None)] {
        let mut queue = QueueOnClock::default();
        (0..20).for_each(|job| queue.post(job, held));
        queue.post_without_job(held);
        assert_eq!(queue.deliver_after(0), [""; 0]);
        match job {
            Some(job) => queue.post(job, Critical),
            None => queue.post_without_job(Critical),
        }
        assert_eq!(queue.queue.next_release(queue.now), None);
        let sent = std::iter::from_fn(|| queue.try_next(true));
        let sent: Vec<_> = sent.map(|alert| (alert.notice.kind, alert.count())).collect();
        assert_eq!(sent, [(held, 21), (Critical, 1)]);
    }
}

#[test]
fn a_refused_digest_lets_other_jobs_pass_but_not_its_own() {
    let mut queue = QueueOnClock::default();
    (0..20).for_each(|job| queue.post(job, Failed));
    queue.post(7, Recovered);
    queue.post("other", Recovered);
    queue.post_without_job(Critical);
    assert_eq!(queue.try_next(false).unwrap().count(), 20);
    let sent = queue.deliver_after(5_000);
    assert_eq!(sent, ["other recovered", "critical", "20 failures", "7 recovered"]);
}

#[test]
fn a_digest_is_as_old_as_its_newest_alert() {
    let mut queue = QueueOnClock::default();
    queue.post("old", Failed);
    queue.now += Duration::days(6);
    (0..20).for_each(|job| queue.post(job, Failed));
    for days in [1, 5] {
        queue.now += Duration::days(days) - Duration::hours(1);
        assert_eq!(queue.try_next(false).unwrap().count(), 21);
    }
    queue.now += Duration::days(2);
    assert_eq!((queue.try_next(false), queue.dropped), (None, 21));
}

#[test]
fn each_job_s_alerts_arrive_in_order_through_any_bursts_and_refusals() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut below = |limit| random.usize(..limit);
        let mut queue = QueueOnClock::default();
        let (mut posted, mut sent) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for step in 0..60 {
            if step < 30 {
                let (kind, first) = ([Failed, Recovered, Critical][below(5) / 2], below(30));
                for job in first..first + [1, 3, 15][below(3)] {
                    queue.post(job, kind);
                    posted.entry(Some(job.to_string())).or_default().push(kind);
                }
            }
            queue.now += Duration::seconds([0, 1, 3, 6][below(4)]);
            for _ in 0..if step < 30 { below(4) } else { 100 } {
                let is_delivered = below(3) > 0;
                let Some(alert) = queue.try_next(is_delivered) else { break };
                for job in alert.jobs().filter(|_| is_delivered) {
                    sent.entry(job.clone()).or_default().push(alert.notice.kind);
                }
            }
        }
        // A digest names a job once, however many of its alerts it has.
        posted.values_mut().chain(sent.values_mut()).for_each(Vec::dedup);
        assert_eq!(sent, posted, "seed {seed}");
    }
}
