//! Keeps a small disk full, taking whatever falls free on it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use super::repeater::Repeater;

const TOP_UP_EVERY: Duration = Duration::from_millis(10);

/// Frees what it took when it is dropped.
pub struct Filler {
    folder: PathBuf,
    topping_up: Option<Repeater>,
}

impl Filler {
    pub fn of_space(disk: PathBuf) -> Self {
        let folder = new_folder(disk);
        let (mut file, block) = (File::create(folder.join("zeros")).unwrap(), vec![0; 1 << 16]);
        Self::taking(folder, move || file.write_all(&block))
    }

    pub fn of_inodes(disk: PathBuf) -> Self {
        let folder = new_folder(disk);
        let (place, mut count) = (folder.clone(), 0);
        Self::taking(folder, move || {
            count += 1;
            File::create(place.join(count.to_string())).map(drop)
        })
    }

    fn taking(folder: PathBuf, mut take: impl FnMut() -> io::Result<()> + Send + 'static) -> Self {
        let mut take_all = move || {
            let refusal = std::iter::repeat_with(&mut take).take(5000).find_map(Result::err);
            assert_eq!(refusal.map(|error| error.kind()), Some(io::ErrorKind::StorageFull));
        };
        take_all();
        Self { folder, topping_up: Some(Repeater::new(TOP_UP_EVERY, take_all)) }
    }
}

fn new_folder(mut disk: PathBuf) -> PathBuf {
    disk.push("filler");
    fs::create_dir(&disk).unwrap();
    disk
}

impl Drop for Filler {
    fn drop(&mut self) {
        self.topping_up = None;
        let _ = fs::remove_dir_all(&self.folder);
    }
}
