//! Keeps a watcher going for each job with `watch` that this node may start.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use actix::prelude::*;

use super::mailbox::Wake;
use super::messages::InstanceMessage;
use super::node::Node;
use crate::model::{InstanceId, Job};
use crate::pipeline::GraphJob;
use crate::schedule::WatchRule;
use crate::watch::{FolderNotifier, FolderWatcher, WatchServices};

pub(super) struct WatchActor {
    node: Rc<Node>,
    services: WatchServices,
    /// By job.
    watchers: HashMap<String, (Arc<WatchRule>, InstanceId, SpawnHandle)>,
}

impl WatchActor {
    pub fn new(node: Rc<Node>) -> Self {
        let (settings, problems) = (node.watch_settings(), node.problems.clone());
        let services =
            WatchServices { settings, problems, notifier: Arc::new(FolderNotifier::new()) };
        Self { node, services, watchers: HashMap::new() }
    }

    fn spawn(&self, job: &Job, rule: &Arc<WatchRule>, ctx: &mut Context<Self>) -> SpawnHandle {
        let (node, id) = (self.node.clone(), job.instance);
        let watcher = FolderWatcher::new(job.name.clone(), rule.clone(), self.services.clone());
        ctx.spawn(fut::wrap_future(async move {
            let send = |job, offer| _ = node.tell_instance(id, InstanceMessage::Files(job, offer));
            watcher.run(&node.store, send).await;
        }))
    }
}

impl Actor for WatchActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let notifier = self.services.notifier.clone();
        ctx.spawn(fut::wrap_future(async move { notifier.serve().await }));
        self.node.mailboxes.watch.attach(ctx);
    }
}

impl Handler<Wake> for WatchActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        let (node, mut earlier) = (self.node.clone(), std::mem::take(&mut self.watchers));
        let (settings, view) = (node.settings(), node.view());
        let is_here =
            |id| view.instances.contains_key(&id) && node.is_wanted(id) && node.has_share(id);
        for job in settings.pipelines.jobs().map(GraphJob::job) {
            let is_enabled = || node.store.enabled_override(&job.name).unwrap_or(job.enabled);
            let Some(rule) = job.schedule.watch().filter(|_| is_here(job.instance) && is_enabled())
            else {
                continue;
            };
            let is_the_same = earlier
                .get(&job.name)
                .is_some_and(|(old, id, _)| (old, *id) == (rule, job.instance));
            let kept = is_the_same.then(|| earlier.remove(&job.name)).flatten();
            let watcher =
                kept.unwrap_or_else(|| (rule.clone(), job.instance, self.spawn(job, rule, ctx)));
            self.watchers.insert(job.name.clone(), watcher);
        }
        for (.., handle) in earlier.into_values() {
            ctx.cancel_future(handle);
        }
    }
}
