//! What is known of each file in a folder: since when it has been as it is, and whether it is ready.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::writers::has_writer;
use crate::model::{FileName, FileOffer, FileVersion, UnreadyFiles, WatchedFile};
use crate::schedule::WatchRule;

/// Ready files in one offer. The rest wait in the folder.
const MOST_OFFERED: usize = 1_000;
/// Of the files that are not ready.
const MOST_NAMED: usize = 5;

#[derive(Default)]
pub(super) struct Inventory {
    files: HashMap<FileName, KnownFile>,
}

struct KnownFile {
    version: FileVersion,
    /// The end of the listing that first had this version.
    since: Instant,
    state: Readiness,
    is_listed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Readiness {
    /// The store has not been asked about it.
    New,
    Unready,
    Ready,
    /// Its run is open. If that never begins, the file is offered again.
    Taken,
    Handled,
}

impl Readiness {
    fn is_unhandled(self) -> bool {
        matches!(self, Self::Unready | Self::Ready)
    }
}

impl Inventory {
    /// Returns the files that the store must be asked about.
    pub fn update(&mut self, listed: Vec<WatchedFile>) -> Vec<WatchedFile> {
        let since = Instant::now();
        for WatchedFile { version, name } in listed {
            let new = || KnownFile { version, since, state: Readiness::New, is_listed: true };
            let known = self.files.entry(name).or_insert_with(new);
            if known.version != version {
                *known = new();
            }
            known.is_listed = true;
        }
        self.files.retain(|_, known| std::mem::take(&mut known.is_listed));
        self.files.shrink_to(self.files.len() * 2);
        self.files_where(|state| {
            matches!(state, Readiness::New | Readiness::Ready | Readiness::Taken)
        })
    }

    /// `handled` has the store's answer for the files that [`Self::update`] gave.
    pub fn learn(&mut self, asked: &[WatchedFile], handled: &HashMap<WatchedFile, bool>) {
        for file in asked {
            let Some(KnownFile { state, .. }) = self.files.get_mut(&file.name) else { continue };
            *state = match (handled.get(file), *state) {
                (Some(true), _) => Readiness::Taken,
                (Some(false), _) => Readiness::Handled,
                (None, Readiness::Ready) => Readiness::Ready,
                (None, _) => Readiness::Unready,
            };
        }
    }

    pub fn has_unhandled(&self) -> bool {
        self.files.values().any(|known| known.state.is_unhandled())
    }

    /// Also returns when the next file will have settled. `listed_at` is when the last listing began.
    pub fn offer(
        &mut self,
        rule: &WatchRule,
        listed_at: Instant,
        progress: &AtomicU64,
    ) -> (FileOffer, Option<Instant>) {
        let (mut ready, mut unready, mut next) =
            (Vec::new(), UnreadyFiles::default(), None::<Instant>);
        let settle = rule.settle.to_std().unwrap_or_default();
        let mut unhandled = self.files_where(Readiness::is_unhandled);
        unhandled.sort_unstable();
        for file in unhandled {
            progress.fetch_add(1, Ordering::Relaxed);
            let Some(known) = self.files.get_mut(&file.name) else { continue };
            let settles_at = Some(known.since + settle)
                .filter(|time| settle > Duration::ZERO && *time > listed_at);
            if ready.len() == MOST_OFFERED {
                known.state = Readiness::Unready;
            } else if known.state == Readiness::Ready || is_ready(rule, &file, settles_at.is_none())
            {
                known.state = Readiness::Ready;
                ready.push(file);
            } else {
                next = next.into_iter().chain(settles_at).min();
                unready.count += 1;
                unready.oldest.extend((unready.oldest.len() < MOST_NAMED).then_some(file.name));
            }
        }
        (FileOffer { ready, unready }, next)
    }

    pub fn has(&self, name: &FileName) -> bool {
        self.files.contains_key(name)
    }

    pub fn forget(&mut self, name: &FileName) {
        self.files.remove(name);
    }

    fn files_where(&self, is_wanted: impl Fn(Readiness) -> bool) -> Vec<WatchedFile> {
        let wanted = self.files.iter().filter(|(_, known)| is_wanted(known.state));
        wanted
            .map(|(name, known)| WatchedFile { version: known.version, name: name.clone() })
            .collect()
    }
}

fn is_ready(
    rule: &WatchRule,
    WatchedFile { version, name }: &WatchedFile,
    has_settled: bool,
) -> bool {
    let path = name.path_from(&rule.base);
    let is_ready = match rule.marker_of(&path).map(fs::metadata) {
        None => has_settled,
        // A marker from before the file was written may be an earlier version's.
        Some(Ok(marker)) => changed_nanos(&marker) >= version.modified || has_settled,
        Some(Err(_)) => false,
    };
    is_ready
        && !has_writer(&path)
        && fs::metadata(&path).is_ok_and(|now| FileVersion::of(&now) == *version)
}

fn changed_nanos(file: &fs::Metadata) -> i64 {
    file.ctime().saturating_mul(1_000_000_000).saturating_add(file.ctime_nsec())
}
