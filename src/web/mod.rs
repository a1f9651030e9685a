//! The second face: the page, the JSON API, `/metrics` and `/healthz`.
//!
//! Nothing here runs on the scheduler's thread or uses its connections. One thread takes a
//! [`SiteSnapshot`] of the whole site when a client wants one, and another answers requests
//! from the latest. So clients that ask the same share the store's work, and with no client
//! there is none. Changes go through `lancio_commands`, like anyone else's.

mod access;
mod api;
mod commands;
mod error;
mod metrics;
mod openapi;
mod output;
mod pages;
mod permission;
mod queries;
mod search;
mod server;
mod snapshot;
mod snapshot_builder;
mod snapshot_cache;
mod terminal;
mod timeline_data;
mod tokens;

use std::sync::Arc;

use actix_web::middleware::from_fn;
use actix_web::web::{self, ServiceConfig, get, post};
use tokio::sync::watch;

pub use server::{WebListener, WebServer, last_address};
pub use tokens::{HostTokens, new_token};

use crate::model::CommandText;
use crate::settings::Settings;
use crate::store::Store;
use error::HttpError;
use snapshot::SiteSnapshot;
use snapshot_cache::SnapshotCache;
use timeline_data::TimelineData;

/// Plenty for a command without its JSON.
const LARGEST_BODY: usize = 4096;

/// What every request can reach.
struct WebState {
    settings: watch::Receiver<Arc<Settings>>,
    tokens: HostTokens,
    /// Browsers tell cookies apart by host but not by port, so the name has the port in it.
    cookie_name: String,
    snapshots: SnapshotCache<SiteSnapshot>,
    days: SnapshotCache<TimelineData>,
    /// For tokens and commands. Snapshots are taken with another.
    store: Store,
    /// A search may read the whole history, and must not hold those up.
    search_store: Store,
}

impl WebState {
    fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    fn store(&self) -> &Store {
        self.store.close_when_idle(self.settings().close_database);
        &self.store
    }

    fn store_for_searches(&self) -> &Store {
        self.search_store.close_when_idle(self.settings().close_database);
        &self.search_store
    }
}

/// A narrowed token gets nowhere else, so a new route is closed to it until it is listed here.
const FOR_NARROWED_TOKENS: [&str; 23] = [
    "/jobs",
    "/job",
    "/job/trigger",
    "/job/edit",
    "/job/preview",
    "/runs",
    "/run",
    "/pipelines",
    "/pipeline",
    "/audit",
    "/preview",
    "/commands",
    "/sign-out",
    "/api/jobs",
    "/api/why",
    "/api/history",
    "/api/logs",
    "/api/logs/download",
    "/api/audit",
    "/api/commands",
    "/api/commands/{id}",
    "/api/openapi.json",
    "/",
];

fn routes(config: &mut ServiceConfig) {
    // Whatever is added to this scope needs a token.
    let guarded = web::scope("")
        .wrap(from_fn(access::guard))
        .route("/", get().to(pages::overview))
        .route("/jobs", get().to(pages::jobs))
        .route("/job", get().to(pages::job))
        .route("/job/trigger", get().to(pages::trigger_form))
        .route("/job/edit", get().to(pages::job_form))
        .route("/job/edit", post().to(commands::from_job_form))
        .route("/job/preview", post().to(pages::job_preview))
        .route("/runs", get().to(pages::runs))
        .route("/run", get().to(pages::run))
        .route("/pipelines", get().to(pages::pipelines))
        .route("/pipeline", get().to(pages::pipeline))
        .route("/queues", get().to(pages::queues))
        .route("/queue", get().to(pages::queue))
        .route("/queue", post().to(commands::retry_items))
        .route("/nodes", get().to(pages::nodes))
        .route("/audit", get().to(pages::audit))
        .route("/preview", get().to(pages::preview))
        .route("/commands", post().to(commands::from_form))
        .route("/sign-out", post().to(access::sign_out))
        .route("/metrics", get().to(metrics::scrape))
        .configure(openapi::routes)
        .default_service(web::to(async || -> Result<String, _> {
            Err(HttpError::not_found("there is nothing at this address"))
        }));
    let largest = LARGEST_BODY + CommandText::LONGEST_JSON;
    config
        .app_data(web::QueryConfig::default().error_handler(HttpError::unreadable))
        .app_data(web::PathConfig::default().error_handler(HttpError::unreadable))
        .app_data(web::JsonConfig::default().limit(largest).error_handler(HttpError::unreadable))
        .app_data(web::FormConfig::default().limit(largest))
        .service(web::resource("/healthz").get(api::healthz).head(api::healthz))
        .service(web::resource("/sign-in").get(access::sign_in_by_link).post(access::sign_in))
        .configure(pages::assets)
        .service(guarded);
}
