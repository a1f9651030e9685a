//! How long a worker may go on with the items that it has claimed.
//!
//! Counted from just before its last renewal was sent, in tenths of the lease:
//!
//! | at | what happens |
//! |---|---|
//! | 2 | the worker renews again |
//! | 7 | if it could not, its commands get SIGTERM |
//! | by 8 | their guards kill them |
//! | by 9 | if a guard could not, the kernel does |
//! | 10 or later | another worker takes the items, having timed the silence on its own clock |

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::options::{Control, WorkPhase};
use crate::host;

const LONGEST_GRACE: Duration = Duration::from_secs(2);

/// The time since boot. It goes on during a suspend, and no one can set it.
pub(super) fn uptime() -> Duration {
    host::uptime().to_std().unwrap_or_default()
}

pub(super) fn renewal_interval(lease: Duration) -> Duration {
    lease / 5
}

/// From SIGTERM to SIGKILL.
pub(super) fn grace(lease: Duration) -> Duration {
    (lease / 10).min(LONGEST_GRACE)
}

/// Shared by the claims that are renewed together. After an eviction the worker takes a new one.
pub(super) struct ClaimLease {
    /// In milliseconds of [`uptime`].
    deadline: AtomicU64,
    control: Control,
}

impl ClaimLease {
    pub fn new(control: &Control) -> Arc<Self> {
        Arc::new(Self { deadline: AtomicU64::new(0), control: control.clone() })
    }

    pub fn renewed(&self, sent: Duration, length: Duration) {
        let deadline = (sent + length * 7 / 10).as_millis();
        self.deadline.store(deadline.try_into().unwrap_or(u64::MAX), Ordering::Relaxed);
    }

    pub fn revoke(&self) {
        self.deadline.store(0, Ordering::Relaxed);
    }

    /// The [`uptime`] at which work must stop.
    pub fn deadline(&self) -> Duration {
        match self.control.phase() {
            WorkPhase::Abandoning => Duration::ZERO,
            _ => Duration::from_millis(self.deadline.load(Ordering::Relaxed)),
        }
    }

    pub fn holds(&self) -> bool {
        uptime() < self.deadline()
    }
}

/// An item that a worker has claimed.
pub struct Item {
    pub(super) id: i64,
    pub(super) text: String,
    pub(super) attempt: u32,
    /// How many of the earlier attempts failed.
    pub(super) failures: u32,
    /// Its turn under the queue's rate, which is a moment away at most.
    pub(super) not_before: Option<Instant>,
    pub(super) lease: Arc<ClaimLease>,
}

impl Item {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// For an item that is not UTF-8, such as a file's name from `lancio queue add`.
    pub fn bytes(&self) -> Cow<'_, [u8]> {
        super::unescape(&self.text)
    }

    /// 1 the first time.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// False once the claim may run out, or the work is abandoned. An error returned then does
    /// not fail the item, but sends it back to the queue.
    pub fn is_held(&self) -> bool {
        self.lease.holds()
    }
}
