//! Makes an actor panic, for the tests of supervision. Release builds do not have this module.
//!
//! On SIGUSR2 the daemon reads the file `panic` beside its configuration, which names an actor as
//! the log does: `supervisor`, `keeper` and so on, `instance N`, or `process N` for instance N's.
//! `web` is the actor, and `webserver` ends its server behind its back.

use std::path::Path;
use std::sync::LazyLock;

use actix::prelude::*;
use tokio::sync::watch;

static TARGET: LazyLock<watch::Sender<String>> = LazyLock::new(watch::Sender::default);

pub(super) fn inject(configuration: &Path) {
    let target = std::fs::read_to_string(configuration.with_file_name("panic"));
    TARGET.send_replace(target.unwrap_or_default());
}

pub(super) async fn requested(name: String) {
    let mut target = TARGET.subscribe();
    while target.changed().await.is_ok() && *target.borrow() != name {}
}

pub(super) fn panic_on_request<A: Actor<Context = Context<A>>>(
    actor: &str,
    instance: Option<u8>,
    ctx: &mut Context<A>,
) {
    let name = instance.map_or_else(|| actor.into(), |number| format!("{actor} {number}"));
    ctx.spawn(fut::wrap_future(async {
        requested(name).await;
        panic!("a test asked for this panic");
    }));
}
