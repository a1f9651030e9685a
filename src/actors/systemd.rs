//! Tells systemd how the daemon is doing, when it runs as a `Type=notify` service.

use sd_notify::NotifyState;

/// Ready is said without waiting for the database, since the daemon rides out its absence.
/// The watchdog then hears from the actors' own thread, whatever the heartbeat is set to.
pub(super) async fn serve() {
    let _ = sd_notify::notify(&[NotifyState::Ready]);
    let Some(patience) = sd_notify::watchdog_enabled() else { return };
    loop {
        tokio::time::sleep(patience / 3).await;
        let _ = sd_notify::notify(&[NotifyState::Watchdog]);
    }
}
