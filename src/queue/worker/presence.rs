//! Proof that a worker on this machine has ended, so that its items need not wait for its lease.
//!
//! A worker binds a socket in the abstract namespace, and its guards inherit it. The kernel frees
//! the name only when all of them are gone, and a guard goes only after its command's processes.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::Arc;
use std::time::Duration;

use rustix::rand::{GetRandomFlags, getrandom};

use crate::host;
use crate::store::queue::{ClaimHolder, ClaimHolderId};

pub struct WorkerPresence {
    pub holder: ClaimHolder,
    pub socket: Arc<UnixDatagram>,
}

impl WorkerPresence {
    pub fn announce(lease: Duration) -> io::Result<Self> {
        let mut random = [0; 8];
        getrandom(&mut random, GetRandomFlags::empty())?;
        let id = ClaimHolderId(i64::from_le_bytes(random));
        // Each network namespace has abstract names of its own.
        let namespace = std::fs::metadata("/proc/self/ns/net")?.ino();
        let place = format!("{} {} {namespace}", host::name(), host::boot_id()?);
        let name = format!("{}:{}", host::name(), std::process::id());
        let socket = UnixDatagram::bind_addr(&address(id)?)?.into();
        Ok(Self { holder: ClaimHolder { id, name, place, lease }, socket })
    }

    pub fn has_outlived(&self, other: &ClaimHolder) -> bool {
        let reach = || UnixDatagram::unbound()?.connect_addr(&address(other.id)?);
        other.place == self.holder.place
            && reach().is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    }
}

fn address(ClaimHolderId(id): ClaimHolderId) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("lancio-worker-{id:016x}"))
}
