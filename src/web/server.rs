//! The server's threads, from the bound socket to their end.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::{fs, io, thread};

use actix_web::middleware::DefaultHeaders;
use actix_web::web::Data;
use actix_web::{App, HttpServer};
use tokio::sync::{oneshot, watch};
use tracing::info;

use super::snapshot_builder::SnapshotBuilder;
use super::snapshot_cache::SnapshotCache;
use super::timeline_data::TimelineData;
use super::{HostTokens, WebState, routes};
use crate::alert::{AlertInbox, Incident};
use crate::folder::{self, Folder, Lock};
use crate::settings::Settings;
use crate::store::Store;

/// A third of the scheduler's share of a busy core. Much less, and the page would stall on an
/// overloaded host, which is just when it is wanted.
const NICENESS: i32 = 5;
/// Leaves the daemon most of the usual 1,024 descriptors, whatever clients do.
const MOST_CONNECTIONS: usize = 200;
const ADDRESS_FILE: &str = "web-address";

/// Should markup ever slip through, it can run nothing, fetch nothing and be framed by nobody.
const CONTENT_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; \
    img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// All that can go wrong for a reason that a person must hear of.
pub struct WebListener {
    pub address: SocketAddr,
    listener: TcpListener,
    tokens: HostTokens,
}

impl WebListener {
    pub fn open(listen: SocketAddr, folder: &Folder) -> Result<Self, String> {
        let tokens = HostTokens::provide(folder)?;
        let cannot_listen = |error| format!("cannot listen on {listen}: {error}");
        let listener = TcpListener::bind(listen).map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        // Without it, `lancio web` goes by the file.
        let _ = folder::replace(
            &folder.path().join(ADDRESS_FILE),
            address.to_string().as_bytes(),
            0o600,
        );
        Ok(Self { address, listener, tokens })
    }
}

/// Where this host's server listens, or last did.
pub fn last_address(folder: &Folder) -> Option<SocketAddr> {
    fs::read_to_string(folder.path().join(ADDRESS_FILE)).ok()?.parse().ok()
}

/// Dropping it stops the server.
pub struct WebServer {
    #[cfg_attr(
        not(debug_assertions),
        expect(dead_code, reason = "it serves until this is dropped")
    )]
    keep_going: Option<oneshot::Sender<()>>,
}

impl WebServer {
    /// The future is ready once the server has ended, for whatever reason.
    pub fn start(
        listener: WebListener,
        lock: Lock,
        settings: watch::Receiver<Arc<Settings>>,
        alerts: &AlertInbox,
    ) -> (Self, impl Future<Output = ()> + use<>) {
        let (keep_going, stopped) = oneshot::channel();
        let (alive, ended) = oneshot::channel::<()>();
        let its_alerts = alerts.clone();
        let run = move || {
            let (_alive, folder) = (alive, settings.borrow().folder());
            // On Linux this concerns one thread, and those that it starts.
            let _ = rustix::process::nice(NICENESS);
            let system = actix_rt::System::new();
            let result = system.block_on(serve(listener, settings, stopped));
            // The port is free by now, so whichever node serves next can have both.
            drop(lock);
            folder.wake_nodes(None);
            match result {
                Ok(()) => info!(event = "web.stopped", "the web server has stopped"),
                Err(cause) => report(&its_alerts, &cause),
            }
        };
        if let Err(cause) = thread::Builder::new().name("lancio-web".into()).spawn(run) {
            report(alerts, &cause);
        }
        (Self { keep_going: Some(keep_going) }, async { drop(ended.await) })
    }

    #[cfg(debug_assertions)]
    pub fn stop(&mut self) {
        self.keep_going.take();
    }
}

fn report(alerts: &AlertInbox, cause: &io::Error) {
    alerts.report(Incident::WebFailed { message: &format!("the web server has failed: {cause}") });
}

/// Takes the snapshots on this thread, so that the worker that answers requests never waits for one
/// longer than it chooses to.
async fn serve(
    WebListener { address, listener, tokens }: WebListener,
    settings: watch::Receiver<Arc<Settings>>,
    stopped: oneshot::Receiver<()>,
) -> io::Result<()> {
    let [store, search_store, builder_store] = [(); 3].map(|()| {
        let settings = settings.borrow();
        Store::new(settings.database.clone(), &settings.company)
    });
    let mut builder = SnapshotBuilder::new(settings.clone(), &builder_store);
    let cookie_name = format!("lancio-{}", address.port());
    let (snapshots, days) = (SnapshotCache::new(), SnapshotCache::new());
    let site =
        Data::new(WebState { settings, tokens, cookie_name, snapshots, days, store, search_store });
    let day = async || TimelineData::around(site.snapshots.current().await, &builder_store).await;

    let snapshots = async {
        builder.begin_counting().await;
        site.snapshots.keep_current(async || builder.take().await).await
    };

    let shared = site.clone();
    let app = move || {
        let headers = DefaultHeaders::new()
            .add(("content-security-policy", CONTENT_POLICY))
            .add(("x-content-type-options", "nosniff"))
            .add(("referrer-policy", "no-referrer"))
            .add(("cache-control", "no-store"));
        App::new().app_data(shared.clone()).wrap(headers).configure(routes)
    };
    let server = HttpServer::new(app)
        .workers(1)
        .max_connections(MOST_CONNECTIONS)
        .tcp_nodelay(true)
        .disable_signals()
        .listen(listener)?
        .run();
    // A server that is dropped stops its worker, and closes the socket before it returns.
    tokio::select! {
        result = server => result,
        _ = stopped => Ok(()),
        never = snapshots => match never {},
        never = site.days.keep_current(day) => match never {},
    }
}
