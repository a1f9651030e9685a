//! The daemon: supervision and messages, and the only user of actix.
//!
//! ```text
//! Supervisor ─┬─ InstanceActor (one per instance) ── ProcessActor (one per live run) ┄ keeper ─ shim ─ job
//!             ├─ KeepAliveActor
//!             ├─ ProgressActor
//!             ├─ ControlActor
//!             ├─ ClusterActor (in a cluster)
//!             ├─ AlertActor
//!             ├─ WebActor ┄ the web server's threads
//!             └─ StatsActor
//! ```
//!
//! All run on one thread. No actor holds anything that is not also in the store, the state
//! folder or the [`node::Node`], so any of them can be replaced by a fresh one at any moment.

mod alarm;
mod alerts;
mod child;
mod cluster;
mod control;
mod daemon;
#[cfg(debug_assertions)]
mod fault;
mod instance;
mod keep_alive;
mod keeper_link;
mod node;
mod process;
mod progress;
mod queues;
mod signals;
mod stats;
mod supervisor;
mod systemd;
mod troubles;
mod web;

pub use daemon::{Options, run};

/// Carries no data: the receiver rereads what it depends on. So one that is lost with a crashed
/// actor, or that comes twice, does no harm.
#[derive(actix::Message)]
#[rtype("()")]
struct Wake;

/// Runs a command's database work on the daemon's kind of runtime.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let system = actix_rt::System::new();
    let runtime = system.runtime().tokio_runtime().handle().clone();
    let output = system.block_on(work);
    // Unfinished tasks are dropped with the system, and sqlx's listener then needs a runtime.
    let _entered = runtime.enter();
    drop(system);
    output
}

/// Unlike the runtime's pool, a thread of its own has no limit to queue behind and delays no exit.
/// If the host can spare none, it waits for one. None if the work panics.
async fn on_a_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (answer, answered) = tokio::sync::oneshot::channel();
    let sender = loop {
        // A thread that cannot start drops its closure, so the work is sent to one that has.
        let (sender, task) = std::sync::mpsc::channel::<Box<dyn FnOnce() + Send>>();
        match std::thread::Builder::new().spawn(move || task.recv().map(|task| task())) {
            Ok(_) => break sender,
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(50)).await,
        }
    };
    sender.send(Box::new(move || drop(answer.send(work())))).ok()?;
    answered.await.ok()
}
