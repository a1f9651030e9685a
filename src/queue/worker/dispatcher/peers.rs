//! Finds the other workers that have died while they held claims.

use super::Dispatcher;
use crate::silence::SignStatus;
use crate::store::queue::{ClaimHolder, HeartbeatCount};
use crate::time::Duration;

impl Dispatcher<'_> {
    /// The holders that have provably ended, or have been silent for their whole lease.
    pub(super) fn find_dead(
        &mut self,
        mut holders: Vec<(ClaimHolder, HeartbeatCount)>,
    ) -> Vec<(ClaimHolder, HeartbeatCount)> {
        let now = Duration::from_std(self.began.elapsed()).unwrap_or_default();
        holders.retain(|(holder, _)| holder.id != self.presence.holder.id);
        self.peers.retain(now, |id, _| holders.iter().any(|(holder, _)| holder.id == *id));
        holders.retain(|(holder, beat)| {
            let is_silent = match self.peers.observe(holder.id, *beat, now) {
                SignStatus::Renewed => false,
                SignStatus::Unchanged(silence) => {
                    silence.to_std().is_ok_and(|it| it >= holder.lease)
                }
            };
            is_silent || self.presence.has_outlived(holder)
        });
        holders
    }
}
