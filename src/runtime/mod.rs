//! What asynchronous code needs beyond tokio: a runtime, threads for blocking work, and a timer.

mod timer;

pub use timer::WallClockTimer;

/// Runs asynchronous work to its end, on a runtime of its own on this thread.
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
pub async fn on_a_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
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
