//! Finds the files and reads them into [`Settings`].

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::assembly::{AssembledJobs, assemble};
use super::declarations::ConfigDeclarations;
use super::document::TomlDocument;
use super::host_checks::HostRequirements;
use super::jobs::JobContext;
use super::layers::{self, FileLayer, SettingsOverrides, StatePaths};
use super::location::ConfigLocation;
use super::problem::{ConfigErrors, ConfigProblem, Diagnostics};
use super::routes::RoutingRule;
use super::saved::SavedConfig;
use super::source::{self, SourceFile};
use super::table::TableReader;
use super::{
    LogSettings, Settings, calendars, checks, earlier_state, host_checks, includes, log,
    other_file, pools, values, web,
};
use crate::host;
use crate::model::parse_heartbeat;
use crate::time::{Duration, Time};

const LOCAL_FILE: &str = "lancio.toml";
pub(super) const SERVICE_FILE: &str = "/etc/lancio/lancio.toml";

pub struct LoadedSettings {
    pub settings: Settings,
    pub warnings: Vec<ConfigProblem>,
    pub saved: SavedConfig,
    /// Tells where the state is, if a link has been switched since it was placed.
    pub state_note: Option<String>,
}

/// The main file: the one named, or else the first in the usual places.
pub fn find(named: Option<&Path>) -> Result<PathBuf, ConfigErrors> {
    let usual = || [LOCAL_FILE, SERVICE_FILE].into_iter().map(Path::new).find(|path| path.exists());
    let path = named.or_else(usual).ok_or_else(|| {
        "there is no lancio.toml here or in /etc/lancio: name one with --config, \
         or write one with `lancio init`"
            .to_owned()
    })?;
    Ok(path.to_owned())
}

/// The settings as far as they could be read, and whether that was all the way.
pub(super) struct PartialSettings {
    pub settings: Settings,
    pub outcome: Result<Vec<ConfigProblem>, ConfigErrors>,
    sources: Vec<SourceFile>,
}

impl PartialSettings {
    pub fn into_settings(self) -> Result<Settings, ConfigErrors> {
        self.outcome.map(|_| self.settings)
    }

    /// `place` may move the state to where it was earlier.
    fn into_loaded(
        self,
        place: impl FnOnce(&mut Settings) -> Result<(), String>,
    ) -> Result<LoadedSettings, ConfigErrors> {
        let Self { mut settings, outcome, sources } = self;
        let (mut warnings, as_written) = (outcome?, settings.state_paths.clone());
        place(&mut settings)?;
        let mut paths = settings.state_paths.iter();
        let left_behind = paths.find(|(written, path)| as_written.get(*written) != Some(path));
        let state_note = left_behind.map(|(_, path)| {
            format!(
                "the state stays in {}, so do not delete that with its release. To move it, stop \
                 the daemon, move it out of the releases, and name it by its absolute path in the file",
                path.display()
            )
        });
        warnings.extend(state_note.clone().map(ConfigProblem::from));
        Ok(LoadedSettings {
            saved: SavedConfig::new(&settings, sources),
            settings,
            warnings,
            state_note,
        })
    }
}

impl LoadedSettings {
    /// Refuses a state folder that is another file's.
    pub fn claim_folder(&mut self, overrides: &SettingsOverrides) -> Result<(), String> {
        other_file::refuse(&self.settings, overrides)?;
        let earlier = self.inherit_paths().filter(|earlier| earlier.digest != self.settings.digest);
        let earlier = earlier.and_then(|it| read_saved(it, overrides).ok());
        let renames = earlier.iter().flat_map(|it| self.settings.unannounced_renames(&it.settings));
        self.warnings.extend(renames.map(ConfigProblem::from));
        Ok(())
    }

    /// Refuses a configuration with which no daemon can work on this host.
    pub fn require_values(&self) -> Result<(), ConfigErrors> {
        let faults: Vec<_> =
            self.settings.unreadable_values().into_iter().map(ConfigProblem::from).collect();
        if faults.is_empty() { Ok(()) } else { Err(ConfigErrors(faults)) }
    }

    /// Returns the saved configuration that this one replaces.
    fn inherit_paths(&mut self) -> Option<SavedConfig> {
        let folder = self.settings.folder();
        let goes_on =
            |it: &SavedConfig| it.is_of(&self.settings.location()) || folder.has_live_node();
        SavedConfig::in_folder(&folder)
            .filter(goes_on)
            .inspect(|earlier| self.saved.inherit_paths(earlier))
    }
}

/// The files alone. With `now`, the warnings include what this host lacks at present.
pub fn load(
    path: &Path,
    overrides: &SettingsOverrides,
    now: Option<Time>,
) -> Result<LoadedSettings, ConfigErrors> {
    read(path, &ConfigLocation::of(path)?, overrides, now)?.into_loaded(|_| Ok(()))
}

/// As a daemon that starts now has it: with what this host lacks, and the state where it was left.
pub fn load_to_start(
    path: &Path,
    overrides: &SettingsOverrides,
) -> Result<LoadedSettings, ConfigErrors> {
    read(path, &ConfigLocation::of(path)?, overrides, Some(host::now()))?
        .into_loaded(|settings| earlier_state::follow(settings, overrides))
}

/// Follows the path anew. The state stays where it is, unless the file now names another place.
pub fn load_again(
    old: &Settings,
    overrides: &SettingsOverrides,
) -> Result<LoadedSettings, ConfigErrors> {
    let mut loaded =
        read(&old.file, &ConfigLocation::of(&old.file)?, overrides, Some(host::now()))?
            .into_loaded(|settings| settings.place_state(overrides, &old.state_paths))?;
    // It was read at the start, and its file may be gone since.
    let is_same_source = loaded.settings.layer.database_source() == old.layer.database_source();
    if is_same_source && loaded.settings.unread_database.take().is_some() {
        loaded.settings.database = old.database.clone();
    }
    loaded.require_values()?;
    loaded.inherit_paths();
    Ok(loaded)
}

/// What an empty `./lancio.toml` would say, for the commands that need no file.
pub fn defaults(overrides: &SettingsOverrides) -> Result<Settings, ConfigErrors> {
    let path = Path::new(LOCAL_FILE);
    Ok(parse(&ConfigLocation::of(path)?, SourceFile::empty(path.into()), None, overrides, None)?
        .settings)
}

/// `path` is how messages name the main file.
pub(super) fn read(
    path: &Path,
    location: &ConfigLocation,
    overrides: &SettingsOverrides,
    now: Option<Time>,
) -> Result<PartialSettings, ConfigErrors> {
    // Not through the links again, which may lead to another release by now.
    parse(location, SourceFile::read(&location.resolved(), path, 0)?, None, overrides, now)
}

pub(super) fn read_saved(
    saved: SavedConfig,
    overrides: &SettingsOverrides,
) -> Result<PartialSettings, ConfigErrors> {
    let (location, mut sources) = (saved.location(), saved.sources.into_iter());
    let main = sources.next().unwrap_or_else(|| SourceFile::empty(saved.file));
    parse(&location, main, Some(sources.collect()), overrides, None)
}

/// Takes `included` if given, in place of the files on disk.
fn parse(
    location: &ConfigLocation,
    main: SourceFile,
    included: Option<Vec<SourceFile>>,
    overrides: &SettingsOverrides,
    now: Option<Time>,
) -> Result<PartialSettings, ConfigErrors> {
    let diagnostics = Diagnostics::default();
    let document = TomlDocument::new(&main, 0, &diagnostics);
    let parsed = document.rest();
    let mut main_table = parsed.table();
    let included = match included {
        Some(saved) => {
            main_table.list("include", values::text);
            saved
        }
        None => includes::read(&mut main_table, &location.resolved(), main.text.len()),
    };
    let sources: Vec<_> = std::iter::once(&main).chain(&included).collect();
    let settings = read_settings(main_table, &document, location, &sources, overrides, now)?;
    let outcome = diagnostics.conclude(&sources);
    drop(parsed);
    Ok(PartialSettings {
        settings,
        outcome,
        sources: std::iter::once(main).chain(included).collect(),
    })
}

/// Errors in the files go to the diagnostics. Only that of an environment variable is returned.
fn read_settings(
    mut main: TableReader,
    document: &TomlDocument,
    location: &ConfigLocation,
    sources: &[&SourceFile],
    overrides: &SettingsOverrides,
    now: Option<Time>,
) -> Result<Settings, String> {
    let (diagnostics, folder) = (main.diagnostics, &*location.base);
    let zone = main.get("timezone", values::zone).map_or_else(values::host_zone, Ok)?;
    let log = log::read(&mut main, folder);
    let from_file = FileLayer::read(&mut main, folder, &log);
    let database_place = main.place_of("database");
    let company = main.get("company", values::name).unwrap_or_else(|| "default".into());
    let heartbeat = main
        .get("heartbeat", |value| parse_heartbeat(&values::written(value)?))
        .unwrap_or(Duration::seconds(5));
    let history = main.get("history", values::second_or_longer).unwrap_or(Duration::days(90));
    let output_total = main.get("output_total", values::size).unwrap_or(1 << 30);
    let mut stop_after = None;
    main.set_optional(&mut stop_after, "stop_after", values::duration);
    let close_database = main.get("close_database", values::flag).unwrap_or(false);
    let control_dir = main.get("control_dir", values::filled_text).map(|path| folder.join(path));
    let cluster = main.get("cluster", values::flag).unwrap_or(false);
    let lease = main.get("lease", values::second_or_longer).unwrap_or(Duration::seconds(15));
    if cluster && close_database {
        main.error("close_database", "a node of a cluster needs its connection to keep its lease");
    }
    main.warn_unless(cluster, "lease", "without `cluster = true`");
    let cluster_place = cluster.then(|| main.place_of("cluster"));
    let web = web::read(&mut main);

    let routes: Vec<_> = main.tables("route").flatten().filter_map(RoutingRule::read).collect();
    let (calendars, pools) = (calendars::read(&mut main), pools::read(&mut main));
    let calendar_places = calendars::places(&calendars, &main);
    let context =
        JobContext { folder, company: &company, zone: &zone, calendars: &calendars, pools: &pools };
    let ConfigDeclarations { mut instances, jobs, queues, alerts, .. } =
        ConfigDeclarations::read(main, document, &sources[1..], context);
    let AssembledJobs { entries, templates, graph } =
        assemble(jobs, (&company, routes), &mut instances, diagnostics);
    calendars::warn_if_unused(calendar_places, &entries, diagnostics);
    let layered = layers::merge(from_file.clone(), overrides, folder, &StatePaths::new())?;
    checks::refuse_watching_database(&layered.database, &entries, diagnostics);
    let lacks = now.map(|now| {
        let (database, sendmail) = ((&layered, database_place), alerts.first_by_sendmail());
        host_checks::warn(
            HostRequirements {
                entries: &entries,
                queues: &queues,
                folder,
                database,
                cluster: cluster_place,
                sendmail,
            },
            now,
            diagnostics,
        )
    });
    let alerts = alerts.finish(&entries, diagnostics);
    let mut jobs: Vec<_> = entries.into_iter().map(|entry| entry.job).collect();
    jobs.retain(|job| !templates.jobs.contains_key(&job.name));
    jobs.sort_by_key(|job| (job.id.is_none(), job.id));

    let mut settings = Settings {
        file: location.file.clone(),
        base: location.base.clone(),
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
        pipelines: graph.into(),
        definitions: Arc::default(),
        templates: templates.into(),
        standby: instances.standby,
        standby_exemptions: instances.exemptions,
        calendars,
        pools,
        host_lacks: lacks.unwrap_or_default(),
        queues: queues.into_iter().map(|(queue, _)| queue).collect(),
        withheld: Vec::new(),
        layer: from_file,
        state_paths: layered.state_paths,
        unreachable_database: None,
        unread_database: layered.unread_database,
    };
    settings.withheld = settings.source_variables();
    Ok(settings)
}
