//! The files through which AGLANCIO's watchdog scripts watch and steer it.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use crate::folder;
use crate::model::InstanceId;

/// The version of AGLANCIO whose files these are.
const VERSION: &str = "0003\n";

pub struct ControlDir(PathBuf);

/// A file that someone created to ask for something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Stop(InstanceId),
    Reload,
}

impl Request {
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
    pub fn publish(
        &self,
        alive: &[InstanceId],
        with_jobs: &BTreeSet<InstanceId>,
        time: &str,
    ) -> Result<(), String> {
        let list = with_jobs.iter().fold(String::new(), |mut list, id| {
            let _ = writeln!(list, "{id:02}");
            list
        });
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
    pub fn withdraw(&self, instances: &[InstanceId]) {
        for id in instances {
            let _ = fs::remove_file(self.0.join(alive_file(*id)));
        }
    }

    /// Whoever deletes a file has its request, so only one node acts on each.
    pub fn take_requests(&self, instances: &[InstanceId]) -> Vec<Request> {
        let possible = instances.iter().copied().map(Request::Stop).chain([Request::Reload]);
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
