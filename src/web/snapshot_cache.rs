//! Shares one snapshot among all clients, and has another taken only when one of them needs it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::timeout;

/// A snapshot serves for so many times as long as it took, so that a large site rests more.
const REST_PER_EFFORT: u32 = 3;
const SHORTEST_REST: Duration = Duration::from_millis(500);
const LONGEST_REST: Duration = Duration::from_secs(3);
/// Less than the page's script waits before it says that lancio is not answering.
const PATIENCE_WHEN_STALE: Duration = Duration::from_secs(2);

pub(super) struct SnapshotCache<T> {
    latest: watch::Sender<Option<CachedSnapshot<T>>>,
    request: watch::Sender<RefreshRequest>,
}

struct CachedSnapshot<T> {
    snapshot: Arc<T>,
    validity: SnapshotValidity,
}

#[derive(Clone, Copy)]
struct SnapshotValidity {
    began: Instant,
    expires: Instant,
}

#[derive(Clone, Copy)]
struct RefreshRequest {
    asked: Option<Instant>,
    /// When a command from here last took effect. Whoever gave it expects to see that.
    changed: Instant,
}

impl SnapshotValidity {
    fn meets(self, request: RefreshRequest) -> bool {
        self.began >= request.changed && Some(self.expires) > request.asked
    }
}

impl<T> SnapshotCache<T> {
    pub fn new() -> Self {
        Self {
            latest: watch::Sender::new(None),
            request: watch::Sender::new(RefreshRequest { asked: None, changed: Instant::now() }),
        }
    }

    /// The wait is bounded by the store's deadlines.
    pub async fn current(&self) -> Arc<T> {
        let request = RefreshRequest { asked: Some(Instant::now()), ..*self.request.borrow() };
        let mut latest = self.latest.subscribe();
        loop {
            if let Some(cached) =
                latest.borrow_and_update().as_ref().filter(|it| it.validity.meets(request))
            {
                return cached.snapshot.clone();
            }
            self.request.send_modify(|wanted| wanted.asked = wanted.asked.max(request.asked));
            // The sender is ours, so it cannot have gone.
            let _ = latest.changed().await;
        }
    }

    /// Settles for the latest snapshot if a current one takes longer than `patience`. It waits
    /// longer than that if the latest is stale, counting from when the page was `asked` for.
    pub async fn current_within(&self, patience: Duration, asked: Instant) -> Arc<T> {
        let request = *self.request.borrow();
        let is_recent = self.latest.borrow().as_ref().is_some_and(|it| {
            it.validity.began >= request.changed && it.validity.expires.elapsed() < LONGEST_REST
        });
        let left = PATIENCE_WHEN_STALE.saturating_sub(asked.elapsed());
        let patience = if is_recent { patience } else { patience.max(left) };
        let latest = || Some(self.latest.borrow().as_ref()?.snapshot.clone());
        match timeout(patience, self.current()).await.ok().or_else(latest) {
            Some(snapshot) => snapshot,
            None => self.current().await,
        }
    }

    pub fn note_change(&self) {
        self.request.send_modify(|request| request.changed = Instant::now());
    }

    /// None is taken unasked: at the daemon's start it would show instances with no heartbeat yet.
    pub async fn keep_current(&self, mut take: impl AsyncFnMut() -> T) -> Infallible {
        let mut request = self.request.subscribe();
        let _ = request.wait_for(|request| request.asked.is_some()).await;
        loop {
            let began = Instant::now();
            let snapshot = Arc::new(take().await);
            let rest = (began.elapsed() * REST_PER_EFFORT).clamp(SHORTEST_REST, LONGEST_REST);
            let validity = SnapshotValidity { began, expires: Instant::now() + rest };
            self.latest.send_replace(Some(CachedSnapshot { snapshot, validity }));
            let _ = request.wait_for(|request| !validity.meets(*request)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clients_that_ask_together_share_a_snapshot_and_a_command_calls_for_another() {
        let (cache, mut taken) = (SnapshotCache::new(), 0);
        let builder = async || {
            tokio::task::yield_now().await;
            taken += 1;
            taken
        };
        let clients = async {
            let together =
                || async { tokio::join!(cache.current(), cache.current(), cache.current()) };
            let before = together().await;
            cache.note_change();
            [before, together().await].map(|(a, b, c)| [*a, *b, *c])
        };
        let seen = crate::runtime::block_on(async {
            tokio::select! { seen = clients => seen, never = cache.keep_current(builder) => match never {} }
        });
        assert_eq!(seen, [[1; 3], [2; 3]]);
    }
}
