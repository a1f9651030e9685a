//! libpq's service file and password file.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::model::{PgKeywords, PgVariables};

/// Debian's.
const SYSTEM_FOLDER: &str = "/etc/postgresql-common";

/// From the user's file, or else the system's.
pub(super) fn service(
    name: &str,
    variables: &PgVariables,
    home: &Path,
) -> Result<PgKeywords, String> {
    let own = variables.get("PGSERVICEFILE").map_or(home.join(".pg_service.conf"), PathBuf::from);
    let system =
        Path::new(variables.get("PGSYSCONFDIR").unwrap_or(SYSTEM_FOLDER)).join("pg_service.conf");
    for path in [&own, &system] {
        let text = read(path).unwrap_or_default();
        let mut lines = (1..).zip(text.lines().map(str::trim));
        if !lines.any(|(_, line)| line.starts_with(&format!("[{name}]"))) {
            continue;
        }
        let mut keywords = PgKeywords::default();
        let section = lines.take_while(|(_, line)| !line.starts_with('['));
        for (number, line) in section.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        {
            let mut one = PgKeywords::default();
            let pair = line.split_once('=').filter(|(keyword, _)| *keyword != "service");
            pair.ok_or_else(|| "expected keyword=value".to_owned())
                .and_then(|(keyword, value)| one.set(keyword, value))
                .map_err(|cause| format!("{}:{number}: {cause}", path.display()))?;
            keywords.complete(one);
        }
        return Ok(keywords);
    }
    Err(format!("the `service` {name:?} is in neither {} nor {}", own.display(), system.display()))
}

/// That of the first line that matches the host, port, database and user. A file that others may read is passed over.
pub(super) fn password(path: &Path, wanted: [&str; 4]) -> Option<String> {
    let is_shared = path.metadata().ok()?.mode() & 0o077 != 0;
    let text = read(path).filter(|_| !is_shared)?;
    text.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let fields = fields(line);
        let matches =
            fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted);
        fields.into_iter().nth(wanted.len()).filter(|_| matches)
    })
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut chars) = (Vec::new(), String::new(), line.chars());
    while let Some(c) = chars.next() {
        match c {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(chars.next().unwrap_or(c)),
            _ => field.push(c),
        }
    }
    fields.push(field);
    fields
}

fn read(path: &Path) -> Option<String> {
    Some(encoding_rs::UTF_8.decode(&std::fs::read(path).ok()?).0.into_owned())
}
