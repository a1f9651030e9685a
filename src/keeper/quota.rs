//! How much room output may take: on its disk, and of `output_total`.

use std::fs::File;
use std::io;

use nix::fcntl::{FcntlArg, fcntl};
use rustix::fs::statvfs;

use crate::folder::{self, Folder};
use crate::model::RunId;

/// What SQLite's log needs, which is more than 5% of a tiny disk.
const LEAST_RESERVE: u64 = 5 << 20;
const MOST_RESERVE: u64 = 1 << 30;
const MOST_RESERVED_INODES: u64 = 10_000;
/// What a free inode counts for.
const BYTES_PER_INODE: u64 = 16 << 10;

const MOST_BLOCKS: u64 = 16 << 10;
const SMALLEST_BLOCK: u64 = 4 << 10;
/// With so many, a search fails only when nearly every block is taken.
const TRIES: u64 = 64;

/// The bytes that output may still take of the state folder's disk, which keeps 5% for the rest.
/// Negative if less than that is free.
pub fn spare_bytes(folder: &Folder) -> i64 {
    let Ok(disk) = statvfs(folder.path()) else { return i64::MAX };
    let size = disk.f_blocks * disk.f_frsize;
    let reserve = (size / 20).max(LEAST_RESERVE.min(size / 3)).min(MOST_RESERVE);
    let inodes = (disk.f_files / 20).min(MOST_RESERVED_INODES);
    // A file system with no limit on bytes or inodes gives their total as zero.
    let spare = |all: u64, free: u64, reserved: u64, unit: u64| match all {
        0 => i64::MAX,
        _ => (free.cast_signed() - reserved.cast_signed()).saturating_mul(unit.cast_signed()),
    };
    let by_bytes = spare(size, disk.f_bavail * disk.f_frsize, reserve, 1);
    let by_inodes = spare(disk.f_files, disk.f_favail, inodes, BYTES_PER_INODE);
    by_bytes.min(by_inodes)
}

/// One run's part of `output_total`, which all the shims of a state folder share.
///
/// The total is divided into blocks, and a block is taken by locking one byte of a file. So no
/// shim waits for another, and the kernel gives back the blocks of one that dies.
pub(super) struct OutputQuota {
    locks: File,
    blocks: u64,
    block_bytes: u64,
    next: u64,
    taken: Vec<u64>,
}

impl OutputQuota {
    pub fn new(folder: &Folder, run: RunId, total: u64) -> io::Result<Self> {
        let block_bytes = (total / MOST_BLOCKS).max(SMALLEST_BLOCK);
        let locks = folder::open_private(&folder.output_locks())?;
        Ok(Self {
            locks,
            blocks: total / block_bytes,
            block_bytes,
            next: scatter(run.0.cast_unsigned()),
            taken: Vec::new(),
        })
    }

    /// Returns how many bytes it has by then, which may be fewer.
    pub fn grow_to(&mut self, bytes: u64) -> u64 {
        while self.bytes() < bytes && self.blocks > 0 && (0..TRIES).any(|_| self.take_a_block()) {}
        self.bytes()
    }

    fn bytes(&self) -> u64 {
        self.taken.len() as u64 * self.block_bytes
    }

    /// The next one if it can, since the kernel merges neighbouring locks.
    fn take_a_block(&mut self) -> bool {
        let block = self.next % self.blocks;
        // SAFETY: `flock` is plain integers.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        lock.l_type = libc::F_WRLCK.try_into().unwrap_or_default();
        (lock.l_start, lock.l_len) = (block.cast_signed(), 1);
        if let Err(place) = self.taken.binary_search(&block)
            && fcntl(&self.locks, FcntlArg::F_OFD_SETLK(&lock)).is_ok()
        {
            self.taken.insert(place, block);
            self.next += 1;
            true
        } else {
            self.next = scatter(self.next);
            false
        }
    }
}

/// Fibonacci hashing, so that runs with close ids search far apart.
fn scatter(number: u64) -> u64 {
    (number + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn quotas_stay_within_the_total_and_are_given_back() {
        let state = tempfile::tempdir().unwrap();
        let (folder, total) = (Folder::at(state.path().into()), 1 << 20);
        let quota = |run| OutputQuota::new(&folder, RunId(run), total).unwrap();
        let mut quotas: Vec<_> = (1..=5).map(quota).collect();
        let sizes: Vec<_> = quotas.iter_mut().map(|quota| quota.grow_to(300 << 10)).collect();
        assert_eq!(sizes[..3], [300 << 10; 3]);
        assert!((total * 9 / 10..=total).contains(&sizes.iter().sum()), "{sizes:?}");
        drop(quotas);
        // A child of another test has the files open too, from its fork until its exec.
        let deadline = Instant::now() + Duration::from_secs(30);
        while quota(6).grow_to(u64::MAX) != total {
            assert!(Instant::now() < deadline, "the blocks were not given back");
        }
    }
}
