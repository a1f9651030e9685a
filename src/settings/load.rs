//! Finds the files and reads them into [`Settings`].

use std::path::{Path, PathBuf};

use super::declarations::Declarations;
use super::document::Document;
use super::in_force::Texts;
use super::layers::{self, FromFile, Overrides};
use super::problem::{Findings, Problem, Problems};
use super::routes::Route;
use super::source::{self, Source};
use super::table::Table;
use super::{LogSettings, Settings, checks, host_checks, log, values, web};
use crate::host;
use crate::model::parse_heartbeat;
use crate::time::{Duration, Time};

const USUAL_PLACES: [&str; 2] = ["lancio.toml", "/etc/lancio/lancio.toml"];

pub struct Loaded {
    pub settings: Settings,
    pub warnings: Vec<Problem>,
    pub texts: Texts,
}

/// The main file: the one named, or else the first in the usual places.
pub fn find(named: Option<&Path>) -> Result<PathBuf, Problems> {
    let usual = || USUAL_PLACES.into_iter().map(Path::new).find(|path| path.exists());
    let path = named.or_else(usual).ok_or_else(|| {
        "there is no lancio.toml here or in /etc/lancio: name one with --config, \
         or write one with `lancio init`"
            .to_owned()
    })?;
    Ok(path.to_owned())
}

/// The settings as far as they could be read, and whether that was all the way.
pub(super) struct Reading {
    pub settings: Settings,
    pub verdict: Result<Vec<Problem>, Problems>,
    sources: Vec<Source>,
}

/// With `now`, the warnings include what this host lacks at present.
pub fn load(path: &Path, overrides: &Overrides, now: Option<Time>) -> Result<Loaded, Problems> {
    let Reading { settings, verdict, sources } = read(path, None, overrides, now)?;
    let texts = Texts { file: settings.file.clone(), digest: settings.digest.clone(), sources };
    Ok(Loaded { settings, warnings: verdict?, texts })
}

/// What an empty `./lancio.toml` would say, for the commands that need no file.
pub fn defaults(overrides: &Overrides) -> Result<Settings, Problems> {
    let path = Path::new(USUAL_PLACES[0]);
    Ok(read(path, Some(vec![Source::empty(path.into())]), overrides, None)?.settings)
}

/// Reads `saved` if given, in place of the files on disk.
pub(super) fn read(
    path: &Path,
    saved: Option<Vec<Source>>,
    overrides: &Overrides,
    now: Option<Time>,
) -> Result<Reading, Problems> {
    let findings = Findings::default();
    let mut saved = saved.map(Vec::into_iter);
    let main = saved.as_mut().and_then(Iterator::next).map_or_else(|| Source::read(path, 0), Ok)?;
    let file = absolute(path)?;

    let document = Document::new(&main, 0, &findings);
    let parsed = document.rest();
    let mut main_table = parsed.table();
    let included = match saved {
        Some(rest) => {
            main_table.list("include", values::text);
            rest.collect()
        }
        None => read_includes(&mut main_table, &file, main.text.len()),
    };
    let sources: Vec<_> = std::iter::once(&main).chain(&included).collect();
    let settings = read_settings(main_table, &document, &file, &sources, overrides, now)?;
    let verdict = findings.conclude(&sources);
    drop(parsed);
    Ok(Reading { settings, verdict, sources: std::iter::once(main).chain(included).collect() })
}

/// Resolves the folder but not the file, which may be a link that a deployment swaps.
fn absolute(path: &Path) -> Result<PathBuf, String> {
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let folder = folder
        .canonicalize()
        .map_err(|error| format!("cannot find {}: {error}", folder.display()))?;
    let file = folder.join(path.file_name().unwrap_or_default());
    file.to_str().ok_or_else(|| format!("the path {} is not UTF-8", file.display()))?;
    Ok(file)
}

fn read_includes(main: &mut Table, main_file: &Path, mut bytes: usize) -> Vec<Source> {
    let folder = main_file.parent().unwrap_or(main_file);
    let matches =
        main.list("include", |value| matching_files(folder, &values::filled_text(value)?));
    let mut seen = std::collections::HashSet::from([main_file.to_owned()]);
    let mut sources = Vec::new();
    for path in matches.into_iter().flatten().flatten().filter(|path| seen.insert(path.clone())) {
        match Source::read(&path, bytes) {
            Ok(source) => {
                bytes += source.text.len();
                sources.push(source);
            }
            Err(error) => main.error("include", error),
        }
    }
    sources
}

/// In order of name. A pattern may match nothing, but a plain path must exist.
fn matching_files(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>, String> {
    if !pattern.contains(['*', '?', '[']) {
        return Ok(vec![folder.join(pattern).components().collect()]);
    }
    let pattern = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
    // As in a shell, `*` leaves out hidden files, such as an editor's locks.
    let options =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let paths = glob::glob_with(&pattern.to_string_lossy(), options)
        .map_err(|error| error.msg.to_owned())?;
    paths.map(|path| path.map_err(|error| error.to_string())).collect()
}

/// Errors in the files go to the findings; only a wrong variable is returned.
fn read_settings(
    mut main: Table,
    document: &Document,
    file: &Path,
    sources: &[&Source],
    overrides: &Overrides,
    now: Option<Time>,
) -> Result<Settings, String> {
    let (findings, folder) = (main.findings, file.parent().unwrap_or(file));
    let zone = main.get("timezone", values::zone).unwrap_or_else(host::zone);
    let log = log::read(&mut main, folder);
    let from_file = FromFile::read(&mut main, folder, &log);
    let database_place = main.place_of("database");
    let company = main.get("company", values::name).unwrap_or_else(|| "default".into());
    let heartbeat = main
        .get("heartbeat", |value| parse_heartbeat(&values::written(value)?))
        .unwrap_or(Duration::seconds(5));
    let history = main.get("history", values::pause).unwrap_or(Duration::days(90));
    let output_total = main.get("output_total", values::size).unwrap_or(1 << 30);
    let mut stop_after = None;
    main.fill(&mut stop_after, "stop_after", values::duration);
    let close_database = main.get("close_database", values::flag).unwrap_or(false);
    let control_dir = main.get("control_dir", values::filled_text).map(|path| folder.join(path));
    let cluster = main.get("cluster", values::flag).unwrap_or(false);
    let lease = main.get("lease", values::pause).unwrap_or(Duration::seconds(15));
    if cluster && close_database {
        main.error("close_database", "a node of a cluster needs its connection to keep its lease");
    }
    let web = web::read(&mut main);

    let routes: Vec<_> = main.tables("route").flatten().filter_map(Route::read).collect();
    let Declarations { mut instances, mut entries, queues, alerts, .. } =
        Declarations::read(main, document, &sources[1..], folder, &zone);
    checks::place_jobs(&mut entries, &routes, &mut instances, findings);
    checks::check_identities(&entries, findings);
    let layered = layers::merge(from_file, overrides, folder)?;
    let lacks = now.map(|now| {
        host_checks::warn_of_database(&layered, database_place, findings);
        alerts.warn_of_this_host(findings);
        host_checks::warn(&entries, now, findings)
    });
    let alerts = alerts.finish(&entries, findings);
    let mut jobs: Vec<_> = entries.into_iter().map(|entry| entry.job).collect();
    jobs.sort_by_key(|job| (job.id.is_none(), job.id));

    Ok(Settings {
        file: file.to_owned(),
        digest: source::digest(sources),
        company,
        zone,
        state_dir: layered.state_dir,
        database: layered.database,
        database_is_from_environment: layered.database_is_from_environment,
        close_database,
        control_dir,
        lease: cluster.then_some(lease),
        instance_nodes: instances.nodes,
        heartbeat,
        history,
        output_total,
        stop_after,
        log: LogSettings {
            level: layered.log_level,
            format: layered.log_format,
            instance_levels: instances.log_levels,
            ..log
        },
        alerts,
        web,
        instances: instances.declared,
        jobs,
        lacks: lacks.unwrap_or_default(),
        queues,
    })
}
