//! The second face: the page, the JSON API, `/metrics` and `/healthz`.
//!
//! Nothing here runs on the scheduler's thread or uses its connections. One thread takes a
//! [`SiteSnapshot`] of the whole site when a client wants one, and another answers requests
//! from the latest. So the store's work does not grow with the number of clients, and with none
//! there is none. Changes go through `lancio_commands`, like anyone else's.

mod access;
mod api;
mod commands;
mod error;
mod metrics;
mod output;
mod pages;
mod search;
mod server;
mod snapshot;
mod snapshot_builder;
mod snapshot_cache;
mod timeline_data;
mod tokens;

use std::sync::Arc;

use actix_web::middleware::from_fn;
use actix_web::web::{self, ServiceConfig, get, post};
use tokio::sync::watch;

pub use server::{WebListener, WebServer, last_address};
pub use tokens::{AccessLevel, AccessTokens};

use crate::model::CommandText;
use crate::settings::Settings;
use crate::store::Store;
use error::HttpError;
use snapshot::SiteSnapshot;
use snapshot_cache::SnapshotCache;
use timeline_data::TimelineData;

/// Plenty for a command or a token.
const LARGEST_BODY: usize = 4096;

/// What every request can reach.
struct WebState {
    settings: watch::Receiver<Arc<Settings>>,
    tokens: AccessTokens,
    /// Browsers tell cookies apart by host but not by port, so the name has the port in it.
    cookie_name: String,
    snapshots: SnapshotCache<SiteSnapshot>,
    days: SnapshotCache<TimelineData>,
    /// For commands and one job's history. Snapshots are taken with another.
    store: Store,
}

impl WebState {
    fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    fn store(&self) -> &Store {
        self.store.close_when_idle(self.settings().close_database);
        &self.store
    }
}

fn routes(config: &mut ServiceConfig) {
    // Whatever is added to this scope needs a token.
    let guarded = web::scope("")
        .wrap(from_fn(access::guard))
        .route("/", get().to(pages::overview))
        .route("/jobs", get().to(pages::jobs))
        .route("/job", get().to(pages::job))
        .route("/job/edit", get().to(pages::job_form))
        .route("/job/edit", post().to(commands::from_job_form))
        .route("/queues", get().to(pages::queues))
        .route("/nodes", get().to(pages::nodes))
        .route("/commands", post().to(commands::from_form))
        .route("/sign-out", post().to(access::sign_out))
        .route("/metrics", get().to(metrics::scrape))
        .route("/api/status", get().to(api::status))
        .route("/api/health", get().to(api::health))
        .route("/api/jobs", get().to(api::jobs))
        .route("/api/why", get().to(api::why))
        .route("/api/history", get().to(api::history))
        .route("/api/logs", get().to(api::logs))
        .route("/api/plan", get().to(api::plan))
        .route("/api/stats", get().to(api::stats))
        .route("/api/queues", get().to(api::queues))
        .route("/api/commands", post().to(commands::from_json))
        .route("/api/commands/{id}", get().to(commands::look_up))
        .default_service(web::to(pages::not_found));
    config
        .app_data(web::QueryConfig::default().error_handler(HttpError::unreadable))
        .app_data(web::PathConfig::default().error_handler(HttpError::unreadable))
        .app_data(
            web::JsonConfig::default()
                .limit(LARGEST_BODY + CommandText::LONGEST_JSON)
                .error_handler(HttpError::unreadable),
        )
        .app_data(web::FormConfig::default().limit(LARGEST_BODY))
        .service(web::resource("/healthz").get(api::healthz).head(api::healthz))
        .service(web::resource("/sign-in").get(access::sign_in_by_link).post(access::sign_in))
        .configure(pages::assets)
        .service(guarded);
}
