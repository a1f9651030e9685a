//! Makes the state folder anew if it is removed or moved, with all that can be put back.

use std::cell::{Cell, RefCell};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tracing::error;

use crate::actors::Wake;
use crate::actors::node::Node;
use crate::folder::{Folder, LockError};
use crate::keeper::{self, Journal};
use crate::store;

/// A removal that is still under way can undo the first mending.
const SAME_REMOVAL: Duration = Duration::from_secs(30);

/// What a node needs in order to mend its folder.
#[derive(Default)]
pub(in crate::actors) struct Spares {
    /// Kept open, so that they can be read after their removal.
    files: RefCell<Vec<(PathBuf, File)>>,
    last_mended: Cell<Option<Instant>>,
}

/// For a daemon that is starting: refuses a folder that was removed under another, and takes back
/// the runs that outlived it, with the host id that they have.
pub(in crate::actors) fn recover_folder(folder: &Folder, boot: &str) -> Result<(), String> {
    if folder.is_whole() {
        return Ok(());
    } else if let Some(daemon) = folder.daemons().next() {
        let (path, pid) = (folder.path().display(), daemon.number);
        return Err(format!(
            "{path} was removed under the lancio with pid {pid}, which still runs and will make it anew"
        ));
    }
    let _ = keeper::recover_journals(folder);
    let mut records =
        folder.journals().into_iter().filter_map(|run| Journal::read(folder, run).ok()?);
    if let Some(record) = records.find(|record| record.run.boot == boot) {
        let _ = folder.put_back_host_id(&record.run.host);
    }
    Ok(())
}

/// It takes a few looks at the disk if all is well.
pub(in crate::actors) fn mend_folder(node: &Node) {
    let folder = &node.folder;
    let is_registered = node.is_registered.get() && node.next_settings.borrow().is_none();
    let is_well = folder.is_whole()
        && node.wake_socket.is_in_place()
        && folder.has_its_locks()
        && folder.host_id().is_some()
        && (!is_registered || folder.knows_runs_after().is_some());
    if is_well {
        let opened = folder.descriptions().map(|path| Some((path.clone(), File::open(path).ok()?)));
        node.spares.files.replace(opened.into_iter().flatten().collect());
    }
    // Where it cannot be mended, whatever that holds up says why.
    if is_well || make_anew(node).is_err() {
        return;
    }
    let last = node.spares.last_mended.replace(Some(Instant::now()));
    if last.is_none_or(|last| last.elapsed() > SAME_REMOVAL) {
        let path = folder.path().display();
        error!(
            event = "folder.remade",
            critical = true,
            "the state folder {path} was removed or moved, and is made anew; open runs go on, but earlier output stays behind"
        );
    }
    node.next_settings.borrow_mut().get_or_insert_with(|| node.settings());
    node.tell_supervisor(Wake);
}

fn make_anew(node: &Node) -> io::Result<()> {
    let folder = &node.folder;
    folder.put_back_host_id(&node.host)?;
    folder.prepare()?;
    match folder.renew_locks() {
        Err(LockError::Io { error, .. }) => return Err(error),
        Err(taken) => node.exit(Err(taken.to_string())),
        Ok(()) => {}
    }
    keeper::recover_journals(folder)?;
    folder.note_run(folder.search_highest_run());
    for (path, file) in node.spares.files.borrow().iter().filter(|(path, _)| !path.exists()) {
        folder.put_back(path, &fs::read(format!("/proc/self/fd/{}", file.as_raw_fd()))?)?;
    }
    if !node.wake_socket.is_in_place() {
        node.wake_socket.put_up_again()?;
        node.troubles.answer()?;
        // Fresh ones listen on the new socket, and write their files again.
        let mut family = node.family.borrow_mut();
        (family.control, family.web) = (None, None);
    }
    Ok(())
}

/// Once the store has the settings: notes which runs are older than the folder.
pub(super) async fn settle_folder(node: &Node) -> store::Result<()> {
    let folder = &node.folder;
    if folder.knows_runs_after().is_none() {
        let open = node.store.open_runs().await?;
        let _ = folder.set_knows_runs_after(open.into_iter().fold(folder.noted_run(), Ord::max));
    }
    Ok(())
}
