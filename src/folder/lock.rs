//! One node per instance on a host. These are POSIX locks: they go with the process that holds
//! them, no child inherits them, and the kernel names the holder to whoever asks.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Flock, FlockType, Pid, fcntl_getlk, getpid};

use super::{Folder, is_at, open_private};
use crate::model::InstanceId;

const START_PATIENCE: Duration = Duration::from_secs(5);

/// Held until dropped.
#[derive(Debug)]
pub struct Lock {
    path: PathBuf,
}

/// This process's own locks. It must not open those files again, since closing any descriptor
/// of a file unlocks it. So no thread has one open but through this mutex.
static HELD: Mutex<BTreeMap<PathBuf, File>> = Mutex::new(BTreeMap::new());

fn held() -> MutexGuard<'static, BTreeMap<PathBuf, File>> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

fn take(path: &Path) -> io::Result<Lock> {
    let mut held = held();
    if held.contains_key(path) {
        return Err(io::ErrorKind::WouldBlock.into());
    }
    let file = open_private(path)?;
    fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive)?;
    held.insert(path.to_owned(), file);
    Ok(Lock { path: path.to_owned() })
}

fn holder(file: &File) -> Option<i32> {
    let lock = fcntl_getlk(file, &Flock::from(FlockType::WriteLock)).ok()??;
    Some(Pid::as_raw(lock.pid))
}

impl Drop for Lock {
    fn drop(&mut self) {
        held().remove(&self.path);
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LockError {
    #[error("instance {instance} is already run by the lancio with pid {pid}")]
    Taken { instance: InstanceId, pid: i32 },
    #[error("cannot lock {}: {error}", path.display())]
    Io { path: PathBuf, error: io::Error },
}

impl Folder {
    pub fn lock(&self, instance: InstanceId) -> Result<Lock, LockError> {
        let path = self.lock_path(instance);
        take(&path).map_err(|error| match self.owner(instance) {
            Some(pid) => LockError::Taken { instance, pid },
            None => LockError::Io { path, error },
        })
    }

    /// Has daemons that start together take turns, until it is dropped. None if the one before
    /// takes so long that it must be frozen.
    pub fn lock_start(&self) -> Option<File> {
        let (folder, began) = (File::open(&self.path).ok()?, Instant::now());
        loop {
            match folder.try_lock() {
                Err(TryLockError::WouldBlock) if began.elapsed() < START_PATIENCE => {
                    std::thread::sleep(Duration::from_millis(5));
                }
                result => return result.ok().map(|()| folder),
            }
        }
    }

    /// For what only one node of a host is to do. None if any node, this one too, has it.
    pub fn lock_duty(&self, duty: &str) -> Option<Lock> {
        take(&self.path.join("locks").join(duty)).ok()
    }

    /// The pid of the node that runs the instance; 0 if it is in another PID namespace.
    pub fn owner(&self, instance: InstanceId) -> Option<i32> {
        let (path, held) = (self.lock_path(instance), held());
        if held.contains_key(&path) {
            return Some(getpid().as_raw_pid());
        }
        holder(&File::open(path).ok()?)
    }

    /// False if a file that this process has locked is no longer in the folder.
    pub fn has_its_locks() -> bool {
        held().iter().all(|(path, file)| is_at(file, path))
    }

    /// Takes such locks again. It fails if another node has meanwhile taken an instance's.
    pub fn renew_locks() -> Result<(), LockError> {
        for (path, file) in held().iter_mut().filter(|(path, file)| !is_at(file, *path)) {
            *file =
                open_private(path).map_err(|error| LockError::Io { path: path.clone(), error })?;
            let instance = path.file_name().and_then(|name| name.to_str()?.parse().ok());
            if fcntl_lock(&*file, FlockOperation::NonBlockingLockExclusive).is_err()
                && let Some((instance, pid)) = instance.zip(holder(file))
            {
                return Err(LockError::Taken { instance, pid });
            }
        }
        Ok(())
    }

    fn lock_path(&self, instance: InstanceId) -> PathBuf {
        self.path.join(format!("locks/{instance:02}"))
    }
}
