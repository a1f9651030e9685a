//! The thread that writes log lines, behind a bounded queue.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use super::LogStyle;

/// Written through the inherited descriptor, since a container's user may not be allowed to open it.
pub(super) const STANDARD_OUTPUT: &str = "/dev/stdout";
const MOST_QUEUED_BYTES: usize = 4 << 20;
const ROOMY_BELOW_BYTES: usize = 128 << 10;
const ROTATE_AT_BYTES: u64 = 64 << 20;
const OLD_FILES_KEPT: u32 = 9;

#[derive(Clone)]
pub(super) struct LogWriter {
    queue: Sender<(String, Arc<LogStyle>)>,
    backlog: Arc<Backlog>,
}

#[derive(Default)]
struct Backlog {
    queued_bytes: AtomicUsize,
    lost_lines: AtomicUsize,
}

impl LogWriter {
    pub fn start() -> io::Result<Self> {
        let (queue, lines) = channel();
        let backlog = Arc::<Backlog>::default();
        let shared = backlog.clone();
        std::thread::Builder::new().name("log".into()).spawn(move || write_all(&lines, &shared))?;
        Ok(Self { queue, backlog })
    }

    pub fn send(&self, line: String, style: Arc<LogStyle>) {
        if self.backlog.queued_bytes.load(Relaxed) > MOST_QUEUED_BYTES {
            self.backlog.lost_lines.fetch_add(1, Relaxed);
        } else {
            self.backlog.queued_bytes.fetch_add(line.len(), Relaxed);
            let _ = self.queue.send((line, style));
        }
    }

    pub fn has_room(&self) -> bool {
        self.backlog.queued_bytes.load(Relaxed) < ROOMY_BELOW_BYTES
    }

    pub fn take_losses(&self) -> Option<usize> {
        self.has_room().then(|| self.backlog.lost_lines.swap(0, Relaxed)).filter(|lines| *lines > 0)
    }

    pub fn flush(&self) {
        let give_up = Instant::now() + Duration::from_secs(1);
        while self.backlog.queued_bytes.load(Relaxed) > 0 && Instant::now() < give_up {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

fn write_all(lines: &Receiver<(String, Arc<LogStyle>)>, backlog: &Backlog) {
    let mut has_failed = None;
    for (mut line, style) in lines {
        let queued = line.len();
        // A full disk may have cut the last line short, which must not spoil this one too.
        if has_failed.unwrap_or_else(|| style.settings.file.as_deref().is_some_and(ends_mid_line)) {
            line.insert(0, '\n');
        }
        let written = match &style.settings.file {
            Some(path) if path == STANDARD_OUTPUT => io::stdout().write_all(line.as_bytes()),
            Some(path) => append(path, &line),
            None => io::stderr().write_all(line.as_bytes()),
        };
        has_failed = Some(written.is_err());
        backlog.lost_lines.fetch_add(written.is_err().into(), Relaxed);
        backlog.queued_bytes.fetch_sub(queued, Relaxed);
    }
}

fn ends_mid_line(path: &Path) -> bool {
    // A pipe or a device has no length, and so is not opened.
    let Some(end) = fs::metadata(path).ok().and_then(|file| file.len().checked_sub(1)) else {
        return false;
    };
    let mut last = [0];
    File::open(path).and_then(|file| file.read_exact_at(&mut last, end)).is_ok() && last != *b"\n"
}

pub(super) fn open(path: &Path) -> io::Result<File> {
    let open = || File::options().append(true).create(true).mode(0o640).open(path);
    open().or_else(|error| match path.parent() {
        Some(folder) if error.kind() == io::ErrorKind::NotFound => {
            fs::create_dir_all(folder).and_then(|()| open())
        }
        _ => Err(error),
    })
}

/// Opens the file for each line, so that several nodes, and logrotate, can share it.
fn append(path: &Path, line: &str) -> io::Result<()> {
    let mut file = open(path)?;
    file.write_all(line.as_bytes())?;
    // A link such as /dev/stderr has no length of its own to speak of, and so is never moved.
    let is_full = || fs::symlink_metadata(path).is_ok_and(|file| file.len() >= ROTATE_AT_BYTES);
    if is_full() && file.try_lock().is_ok() && is_full() {
        rotate(path);
    }
    Ok(())
}

fn rotate(path: &Path) {
    let numbered = |number: u32| path.with_added_extension(number.to_string());
    for number in (1..OLD_FILES_KEPT).rev() {
        let _ = fs::rename(numbered(number), numbered(number + 1));
    }
    let _ = fs::rename(path, numbered(1));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_file_is_rotated_and_nine_old_ones_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("logs/lancio.log");
        for extra in 1..=11 {
            open(&path).unwrap().set_len(ROTATE_AT_BYTES).unwrap();
            append(&path, &"x".repeat(extra)).unwrap();
        }
        append(&path, "new\n").unwrap();

        let extra =
            |name: &str| fs::metadata(path.with_file_name(name)).unwrap().len() - ROTATE_AT_BYTES;
        assert_eq!(fs::read_to_string(&path).unwrap(), "new\n");
        assert_eq!((extra("lancio.log.1"), extra("lancio.log.9")), (11, 3));
        assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 10);
    }
}
