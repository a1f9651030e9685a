//! Shares one picture among all clients, and has another taken only when one of them needs it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::timeout;

/// A picture serves for so many times as long as it took, so that a large site rests more.
const REST_PER_EFFORT: u32 = 3;
const SHORTEST_REST: Duration = Duration::from_millis(500);
const LONGEST_REST: Duration = Duration::from_secs(3);

pub(super) struct SnapshotCache<T> {
    latest: watch::Sender<Option<CachedSnapshot<T>>>,
    demand: watch::Sender<RefreshRequest>,
}

struct CachedSnapshot<T> {
    picture: Arc<T>,
    term: CacheValidity,
}

#[derive(Clone, Copy)]
struct CacheValidity {
    began: Instant,
    expires: Instant,
}

#[derive(Clone, Copy)]
struct RefreshRequest {
    asked: Instant,
    /// When a command from here last took effect. Whoever gave it expects to see that.
    changed: Instant,
}

impl CacheValidity {
    fn meets(self, demand: RefreshRequest) -> bool {
        self.began >= demand.changed && self.expires > demand.asked
    }
}

impl<T> SnapshotCache<T> {
    pub fn new() -> Self {
        let now = Instant::now();
        Self {
            latest: watch::Sender::new(None),
            demand: watch::Sender::new(RefreshRequest { asked: now, changed: now }),
        }
    }

    /// The wait is bounded by the store's deadlines.
    pub async fn current(&self) -> Arc<T> {
        let demand = RefreshRequest { asked: Instant::now(), ..*self.demand.borrow() };
        let mut latest = self.latest.subscribe();
        loop {
            if let Some(hung) =
                latest.borrow_and_update().as_ref().filter(|it| it.term.meets(demand))
            {
                return hung.picture.clone();
            }
            self.demand.send_modify(|wanted| wanted.asked = wanted.asked.max(demand.asked));
            // The sender is ours, so it cannot have gone.
            let _ = latest.changed().await;
        }
    }

    /// Settles for the latest picture if a current one takes longer than `patience`.
    pub async fn current_within(&self, patience: Duration) -> Arc<T> {
        let latest = || Some(self.latest.borrow().as_ref()?.picture.clone());
        match timeout(patience, self.current()).await.ok().or_else(latest) {
            Some(picture) => picture,
            None => self.current().await,
        }
    }

    pub fn note_change(&self) {
        self.demand.send_modify(|demand| demand.changed = Instant::now());
    }

    /// The first is taken unasked, so that there is always one to settle for.
    pub async fn keep_current(&self, mut take: impl AsyncFnMut() -> T) -> Infallible {
        let mut demand = self.demand.subscribe();
        loop {
            let began = Instant::now();
            let picture = Arc::new(take().await);
            let rest = (began.elapsed() * REST_PER_EFFORT).clamp(SHORTEST_REST, LONGEST_REST);
            let term = CacheValidity { began, expires: Instant::now() + rest };
            self.latest.send_replace(Some(CachedSnapshot { picture, term }));
            let _ = demand.wait_for(|demand| !term.meets(*demand)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clients_that_ask_together_share_a_picture_and_a_command_calls_for_another() {
        let (gallery, mut taken) = (SnapshotCache::new(), 0);
        let camera = async || {
            tokio::task::yield_now().await;
            taken += 1;
            taken
        };
        let clients = async {
            let together =
                || async { tokio::join!(gallery.current(), gallery.current(), gallery.current()) };
            let before = together().await;
            gallery.note_change();
            [before, together().await].map(|(a, b, c)| [*a, *b, *c])
        };
        let seen = crate::actors::block_on(async {
            tokio::select! { seen = clients => seen, never = gallery.keep_current(camera) => match never {} }
        });
        assert_eq!(seen, [[1; 3], [2; 3]]);
    }
}
