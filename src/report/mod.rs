//! What the reading commands say. Each report is data, which the command line or the web server prints.
//! Reports work with the daemon down, and create nothing.

pub mod attention;
pub mod audit;
pub mod backfill;
pub mod check;
pub mod forecast;
pub mod health;
pub mod history;
pub mod nodes;
pub mod pipeline;
mod presence;
pub mod queues;
mod snapshot;
pub mod stats;
pub mod status;
pub mod why;

use chrono::{DateTime, FixedOffset, SecondsFormat};
use serde::{Serialize, Serializer};

pub use presence::{AbsenceReason, has_daemon, instances_with_daemon, may_be_run};
pub use snapshot::Snapshot;

use crate::settings::Settings;
use crate::store::{self, Store};
use crate::time::{Time, Zone};

/// A time on some zone's clock. In JSON it is RFC 3339 with that zone's offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, schemars::JsonSchema)]
pub struct LocalTime(pub DateTime<FixedOffset>);

impl LocalTime {
    pub fn new(zone: &Zone, time: Time) -> Self {
        Self(zone.local(time))
    }

    /// The time of day, with the date if it is not that of `now`.
    pub fn clock(self, now: Self) -> String {
        let is_today = self.0.date_naive() == now.0.date_naive();
        self.0.format(if is_today { "%T" } else { "%F %T" }).to_string()
    }
}

impl Serialize for LocalTime {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.to_rfc3339_opts(SecondsFormat::AutoSi, false))
    }
}

/// Lends `read` the store, or none if no daemon has used it yet.
pub async fn with_store<T>(
    settings: &Settings,
    read: impl AsyncFnOnce(Option<&Store>) -> store::Result<T>,
) -> store::Result<T> {
    let store = Store::new(settings.database.clone(), &settings.company);
    store.closing(async { read(store.exists().await?.then_some(&store)).await }).await
}
