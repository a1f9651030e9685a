//! A cgroup for a run that has a `memory_limit` or a `cpu_limit`.
//!
//! They are made only in a cgroup that is set aside for them, and never in the daemon's own:
//! systemd cannot restart a service whose cgroup has children with limits.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;

use super::launch_error::LaunchError;
use super::record::JournalRecord;
use crate::model::RunLimits;

/// That of the package's lancio-limits.service.
const USUAL_PARENT: &str = "/sys/fs/cgroup/system.slice/lancio-limits.service";
const PREFIX: &str = "run-";
const CPU_PERIOD_MICROS: u64 = 100_000;
/// The sticky bit marks one whose run has ended, since a cgroup cannot be renamed.
const ENDED_MODE: u32 = 0o1755;

pub(super) struct RunCgroup {
    path: PathBuf,
    limits: RunLimits,
}

impl RunCgroup {
    /// None for a run without limits. Any shim finds the same one.
    pub fn of(JournalRecord { run, limits, .. }: &JournalRecord) -> Option<Self> {
        (limits.memory_bytes.is_some() || limits.cpu_percent.is_some()).then(|| {
            let name = format!("{PREFIX}{}-{}", run.id, run.started.timestamp_micros());
            Self { path: parent().join(name), limits: *limits }
        })
    }

    /// Returns its `cgroup.procs`, to which a process writes 0 in order to enter.
    pub fn create(&self) -> Result<File, LaunchError> {
        self.try_to_create().map_err(|error| {
            self.remove();
            LaunchError::shortage(&error).unwrap_or_else(|| self.refusal(&error))
        })
    }

    pub fn refusal(&self, cause: &io::Error) -> LaunchError {
        let key = if self.limits.memory_bytes.is_some() { "memory_limit" } else { "cpu_limit" };
        LaunchError::unavailable(format!(
            "its `{key}` cannot be enforced in {}: {cause}. As root, start lancio-limits.service; \
             or name a cgroup v2 that the daemon may write to in LANCIO_CGROUP",
            parent().display()
        ))
    }

    /// In words, if the kernel has ended the run for it.
    pub fn lack_of_memory(&self) -> Option<String> {
        let (limit, events) =
            (self.limits.memory_bytes?, fs::read_to_string(self.path.join("memory.events")).ok()?);
        // It may also be the whole host that has run out.
        let has = |event| {
            events
                .lines()
                .filter_map(|line| line.split_once(' '))
                .any(|it| it.0 == event && it.1 != "0")
        };
        (has("oom") && has("oom_kill"))
            .then(|| format!("it ran out of memory: its memory_limit is {}", ByteSize(limit)))
    }

    /// It stays for as long as leftovers are in it.
    pub fn remove(&self) {
        let _ = fs::remove_dir(&self.path)
            .or_else(|_| fs::set_permissions(&self.path, fs::Permissions::from_mode(ENDED_MODE)));
    }

    fn try_to_create(&self) -> io::Result<File> {
        let RunLimits { memory_bytes, cpu_percent, .. } = self.limits;
        let controllers = [memory_bytes.and(Some("memory")), cpu_percent.and(Some("cpu"))];
        let parent = parent();
        for controller in controllers.into_iter().flatten() {
            enable(&parent, controller)?;
        }
        remove_unused(&parent);
        fs::create_dir_all(&self.path)?;
        let set = |name: &str, value: &str| fs::write(self.path.join(name), value);
        if let Some(bytes) = memory_bytes {
            set("memory.max", &bytes.to_string())?;
            set("memory.oom.group", "1")?;
            // A kernel without swap has no such file.
            if self.path.join("memory.swap.max").exists() {
                set("memory.swap.max", "0")?;
            }
        }
        if let Some(percent) = cpu_percent {
            set(
                "cpu.max",
                &format!("{} {CPU_PERIOD_MICROS}", CPU_PERIOD_MICROS * u64::from(percent) / 100),
            )?;
        }
        File::options().write(true).open(self.path.join("cgroup.procs"))
    }
}

fn parent() -> PathBuf {
    std::env::var_os("LANCIO_CGROUP")
        .filter(|path| !path.is_empty())
        .map_or(USUAL_PARENT.into(), PathBuf::from)
}

fn enable(parent: &Path, controller: &str) -> io::Result<()> {
    if rustix::fs::statfs(parent)?.f_type != libc::CGROUP2_SUPER_MAGIC {
        return Err(io::Error::other("it is not a cgroup of version 2"));
    }
    let lists = |name| {
        fs::read_to_string(parent.join(name))
            .map(|list| list.split_whitespace().any(|it| it == controller))
    };
    if lists("cgroup.subtree_control")? {
        return Ok(());
    } else if !lists("cgroup.controllers")? {
        return Err(io::Error::other(format!("it has no {controller} controller")));
    }
    // A cgroup whose children have limits can have no process of its own.
    let others = parent.join("others");
    fs::create_dir_all(&others)?;
    for pid in fs::read_to_string(parent.join("cgroup.procs"))?.lines() {
        // It may have ended.
        let _ = fs::write(others.join("cgroup.procs"), pid);
    }
    fs::write(parent.join("cgroup.subtree_control"), format!("+{controller}"))
}

/// Those whose leftovers have ended since. The kernel refuses to remove any other.
fn remove_unused(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let has_ended =
            entry.metadata().is_ok_and(|it| it.permissions().mode() & 0o7777 == ENDED_MODE);
        if has_ended && entry.file_name().to_string_lossy().starts_with(PREFIX) {
            let _ = fs::remove_dir(entry.path());
        }
    }
}
