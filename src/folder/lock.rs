//! One node per instance on a host. These are POSIX locks: they go with the process that holds
//! them, no child inherits them, and the kernel names the holder to whoever asks.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Flock, FlockType, Pid, fcntl_getlk};

use super::{Folder, open_private};
use crate::model::InstanceId;

/// Held until dropped.
#[derive(Debug)]
pub struct InstanceLock {
    _file: File,
}

#[derive(Debug, thiserror::Error)]
pub enum LockError {
    #[error("instance {instance} is already run by the lancio with pid {pid}")]
    Taken { instance: InstanceId, pid: i32 },
    #[error("cannot lock {}: {error}", path.display())]
    Io { path: PathBuf, error: io::Error },
}

impl Folder {
    pub fn lock(&self, instance: InstanceId) -> Result<InstanceLock, LockError> {
        let path = self.lock_path(instance);
        let locked = open_private(&path).and_then(|file| {
            fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive)?;
            Ok(InstanceLock { _file: file })
        });
        locked.map_err(|error| match self.owner(instance) {
            Some(pid) => LockError::Taken { instance, pid },
            None => LockError::Io { path, error },
        })
    }

    /// The pid of the node that runs the instance; 0 if it is in another PID namespace.
    /// The owner itself must not ask, since closing any descriptor of the file unlocks it.
    pub fn owner(&self, instance: InstanceId) -> Option<i32> {
        let file = File::open(self.lock_path(instance)).ok()?;
        let lock = fcntl_getlk(&file, &Flock::from(FlockType::WriteLock)).ok()??;
        Some(Pid::as_raw(lock.pid))
    }

    /// Whether a node runs any instance. Not for a node that holds a lock.
    pub fn has_owner(&self) -> bool {
        self.names_in("locks")
            .filter_map(|name| name.parse().ok())
            .any(|id| self.owner(id).is_some())
    }

    fn lock_path(&self, instance: InstanceId) -> PathBuf {
        self.path.join(format!("locks/{instance:02}"))
    }
}
