//! The files through which AGLANCIO's watchdog scripts watch and steer it.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::Mutex;
use tracing::warn;

use crate::model::{CommandText, InstanceId};
use crate::runtime::on_a_thread;
use crate::settings::Settings;
use crate::{folder, host, time};

/// The version of AGLANCIO whose files these are.
const VERSION: &str = "0003\n";

pub struct ControlDir(PathBuf);

/// A file that someone created to ask for something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileRequest {
    Stop(InstanceId),
    Reload,
}

/// A node's use of the folder. One update at a time, so that no alive file is written after its
/// removal; and each on a thread, since the folder is often a network share.
#[derive(Default)]
pub struct ControlFiles(Mutex<PublishedFiles>);

#[derive(Default)]
struct PublishedFiles {
    /// The folder, and the instances that have an alive file in it.
    alive: Option<(PathBuf, BTreeSet<InstanceId>)>,
    is_failing: bool,
}

impl ControlFiles {
    /// Shows which of the node's `own` instances are `alive`. Returns the requests for its own,
    /// and for those that `is_unowned`, which would otherwise lie in wait for the next node.
    pub async fn update(
        &self,
        settings: Arc<Settings>,
        own: BTreeSet<InstanceId>,
        mut alive: Vec<InstanceId>,
        is_unowned: impl Fn(InstanceId) -> bool,
    ) -> Vec<FileRequest> {
        let mut published = self.0.lock().await;
        published.replace(settings.control_dir.clone().map(|path| (path, own.clone()))).await;
        let Some(dir) = settings.control_dir.clone().map(ControlDir::at) else { return Vec::new() };
        let instances = settings.instances.keys().copied();
        let listening: Vec<_> =
            instances.filter(|id| own.contains(id) || is_unowned(*id)).collect();
        alive.retain(|id| own.contains(id));
        let time = settings.zone.rfc3339(time::whole_second(host::now()));

        let visit = on_a_thread(move || {
            let with_jobs = settings.jobs.iter().map(|job| job.instance).collect();
            (dir.publish(&alive, &with_jobs, &time), dir.take_requests(&listening))
        });
        let Some((result, requests)) = visit.await else { return Vec::new() };
        let was_failing = std::mem::replace(&mut published.is_failing, result.is_err());
        if let Some(cause) = result.err().filter(|_| !was_failing) {
            warn!(event = "control_dir.failed", "cannot write the control files: {cause}");
        }
        requests
    }

    pub async fn withdraw_all(&self) {
        self.0.lock().await.replace(None).await;
    }
}

impl PublishedFiles {
    /// Removes the alive files that are not among the `current` ones.
    async fn replace(&mut self, current: Option<(PathBuf, BTreeSet<InstanceId>)>) {
        let Some((path, earlier)) = std::mem::replace(&mut self.alive, current) else { return };
        let kept = self.alive.as_ref().filter(|(now, _)| *now == path);
        let is_gone = |id: &InstanceId| kept.is_none_or(|(_, own)| !own.contains(id));
        let gone: Vec<_> = earlier.into_iter().filter(is_gone).collect();
        if !gone.is_empty() {
            on_a_thread(move || ControlDir::at(path).withdraw(&gone)).await;
        }
    }
}

impl FileRequest {
    pub fn command(self) -> CommandText {
        match self {
            Self::Stop(id) => CommandText::new("stop", Some(id.to_string()), None),
            Self::Reload => CommandText::new("reload", None, None),
        }
    }

    pub fn file_name(self) -> String {
        match self {
            Self::Stop(id) => format!("aglancio-spegni-{id:02}.txt"),
            Self::Reload => "aglancio-istanze.error".into(),
        }
    }
}

impl ControlDir {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    /// Makes the folder if it is missing.
    fn publish(
        &self,
        alive: &[InstanceId],
        with_jobs: &BTreeSet<InstanceId>,
        time: &str,
    ) -> Result<(), String> {
        let mut list = String::new();
        for id in with_jobs {
            let _ = writeln!(list, "{id:02}");
        }
        let write_all = || -> io::Result<()> {
            fs::create_dir_all(&self.0)?;
            for (name, text) in [("aglancio-version.txt", VERSION), ("aglancio-istanze.txt", &list)]
            {
                if self.read(name).as_deref() != Some(text) {
                    self.write(name, text)?;
                }
            }
            for id in alive {
                self.write(&format!("aglancio-check-{id:02}.txt"), &format!("{time}\n"))?;
                self.write(&alive_file(*id), &format!("{time}\n"))?;
            }
            Ok(())
        };
        write_all().map_err(|error| format!("{}: {error}", self.0.display()))
    }

    /// Shows that the instances have stopped.
    fn withdraw(&self, instances: &[InstanceId]) {
        for id in instances {
            let _ = fs::remove_file(self.0.join(alive_file(*id)));
        }
    }

    /// Whoever deletes a file has its request, so only one node acts on each.
    fn take_requests(&self, instances: &[InstanceId]) -> Vec<FileRequest> {
        let possible =
            instances.iter().copied().map(FileRequest::Stop).chain([FileRequest::Reload]);
        possible
            .filter(|request| fs::remove_file(self.0.join(request.file_name())).is_ok())
            .collect()
    }

    /// The version that the site's launch script has noted.
    pub fn launcher_version(&self) -> Option<String> {
        let text = self.read("lancio-ambienti-version.txt")?;
        text.lines().map(str::trim).find(|line| !line.is_empty()).map(str::to_owned)
    }

    /// Others write here too, so a link is not followed, nor a FIFO waited for.
    fn read(&self, name: &str) -> Option<String> {
        let file = File::options()
            .read(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(self.0.join(name));
        let mut bytes = Vec::new();
        file.ok()?.take(1024).read_to_end(&mut bytes).ok()?;
        Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    }

    fn write(&self, name: &str, text: &str) -> io::Result<()> {
        folder::replace(&self.0.join(name), text.as_bytes(), 0o644)
    }
}

fn alive_file(id: InstanceId) -> String {
    format!("aglancio-alive-{id:02}.txt")
}
