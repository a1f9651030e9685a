//! Wakes a job's watcher when one of its folders changes. It only saves waiting for the next scan,
//! so a limit on inotify, or a folder that another host writes to, loses nothing.

use std::collections::HashMap;
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::Notify;

use crate::schedule::WatchRule;

type Listeners = HashMap<i32, Vec<Weak<FolderListener>>>;

pub(super) struct FolderListener {
    pub rule: Arc<WatchRule>,
    pub changed: Notify,
}

/// One serves a whole node, since a user may have only a few inotify instances.
pub struct FolderNotifier {
    inotify: Option<OwnedFd>,
    listeners: Mutex<Listeners>,
}

impl FolderNotifier {
    pub fn new() -> Self {
        Self {
            inotify: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok(),
            listeners: Mutex::default(),
        }
    }

    pub async fn serve(&self) {
        // SAFETY: a borrowed descriptor stays open for as long as it is borrowed.
        let register =
            |it| unsafe { AsyncFd::register_with_interest(OwnedFd::as_fd(it), Interest::READABLE) };
        let Some(Ok(inotify)) = self.inotify.as_ref().map(register) else { return };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        while let Ok(mut ready) = inotify.readable().await {
            let mut events = inotify::Reader::new(inotify.get_ref(), &mut buffer);
            while let Ok(event) = events.next() {
                let (mut all, name) =
                    (self.listeners(), event.file_name().map(CStr::to_string_lossy));
                all.get(&event.wd())
                    .into_iter()
                    .flatten()
                    .filter_map(Weak::upgrade)
                    .filter(|it| name.as_ref().is_none_or(|name| it.rule.is_affected_by(name)))
                    .for_each(|it| it.changed.notify_one());
                if event.events().contains(inotify::ReadFlags::IGNORED) {
                    all.remove(&event.wd());
                }
            }
            ready.clear_ready();
        }
    }

    /// It may hang, as the folder does. Repeating it changes nothing.
    pub(super) fn follow(&self, folder: &Path, listener: &Arc<FolderListener>) {
        let events = WatchFlags::CREATE
            | WatchFlags::CLOSE_WRITE
            | WatchFlags::MOVED_TO
            | WatchFlags::ATTRIB;
        let Some(Ok(watch)) =
            self.inotify.as_ref().map(|it| inotify::add_watch(it, folder, events))
        else {
            return;
        };
        let mut all = self.listeners();
        let listeners = all.entry(watch).or_default();
        listeners.retain(|it| it.strong_count() > 0 && it.as_ptr() != Arc::as_ptr(listener));
        listeners.push(Arc::downgrade(listener));
    }

    fn listeners(&self) -> MutexGuard<'_, Listeners> {
        self.listeners.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
