//! Makes a site of what a release left behind. Each format's `generate` describes its files.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{CWD, FileType, Mode, mknodat};

use crate::support::*;

pub struct Fixture {
    db: Db,
    folder: PathBuf,
}

impl Fixture {
    pub fn new(format: &str, db: Db) -> Self {
        let name = match db {
            Db::Sqlite => "sqlite",
            Db::Postgres => "postgres",
        };
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
        Self { db, folder: fixtures.join(format).join(name) }
    }

    /// A copy, whose clock runs on from `time`.
    pub fn site_at(&self, time: &str) -> Site {
        let site = Site::on(self.db, "").with_clock(time);
        for entry in fs::read_dir(self.folder.with_file_name("site")).unwrap().flatten() {
            let content = fs::read_to_string(entry.path()).unwrap();
            match entry.file_name().to_str().unwrap() {
                "lancio.toml" => site.configure(&content),
                script => site.script(script, &content),
            }
        }
        self.copy_state_folder(&site);
        let dump = File::open(self.folder.join("database.sql")).unwrap();
        Ran::of(site.sql_client().stdin(dump)).succeeded();
        site
    }

    /// What the release printed.
    pub fn output(&self, name: &str) -> String {
        self.read(&format!("reports/{name}"))
    }

    pub fn report(&self, name: &str) -> Value {
        serde_json::from_str(&self.output(&format!("{name}.json"))).unwrap()
    }

    fn copy_state_folder(&self, site: &Site) {
        let folder = fs::canonicalize(site.path("")).unwrap().display().to_string();
        let server = site.database.as_deref().and_then(|url| url.split_once('@'));
        let database = server.map(|(_, address)| format!("postgres://{address}"));
        for line in self.read("layout").lines() {
            let [name, kind, mode, modified] = line.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            let path = site.path("lancio-state").join(name).components().collect::<PathBuf>();
            let make_special = |kind| mknodat(CWD, &path, kind, Mode::empty(), 0).unwrap();
            match kind {
                "d" => fs::create_dir(&path).unwrap(),
                "p" => make_special(FileType::Fifo),
                "s" => make_special(FileType::Socket),
                _ => {
                    let content = self
                        .read(&format!("state/{name}"))
                        .replace("@SITE@", &folder)
                        .replace("@DATABASE@", database.as_deref().unwrap_or_default());
                    fs::write(&path, content).unwrap();
                    let modified = UNIX_EPOCH + Duration::from_secs_f64(modified.parse().unwrap());
                    File::open(&path).unwrap().set_modified(modified).unwrap();
                }
            }
            let mode = u32::from_str_radix(mode, 8).unwrap();
            fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        }
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.join(name)).unwrap()
    }
}

/// Asserts that a report has all that the release's had. It may have gained fields since.
#[track_caller]
pub fn assert_keeps(present: &Value, released: &Value) {
    assert_eq!(with_fields_of(released, present), *released);
}

fn with_fields_of(model: &Value, value: &Value) -> Value {
    match (model, value) {
        (Value::Object(model), Value::Object(object)) => {
            let shared = |(name, model)| Some((name, with_fields_of(model, object.get(name)?)));
            model.iter().filter_map(shared).collect::<Value>()
        }
        (Value::Array(models), Value::Array(values)) if models.len() == values.len() => {
            models.iter().zip(values).map(|(model, value)| with_fields_of(model, value)).collect()
        }
        _ => value.clone(),
    }
}
