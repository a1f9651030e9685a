//! Files in; a valid configuration, or every error with its place, out.

mod alerts;
mod assembly;
mod calendars;
mod checks;
mod daemons;
mod database;
mod declarations;
mod definitions;
mod document;
mod earlier_state;
mod external;
mod host_checks;
mod in_force;
mod includes;
mod instances;
mod jobs;
mod layers;
mod load;
mod location;
mod log;
mod other_file;
mod parent_patterns;
mod pipelines;
mod pools;
pub mod probe;
mod problem;
mod queues;
mod renames;
mod routes;
mod saved;
mod source;
mod stored_jobs;
mod table;
mod templates;
mod unreachable_daemon;
mod values;
mod web;

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

pub use alerts::{
    AlertDestination, AlertKind, AlertRule, AlertSettings, DestinationId, MOST_ALERTS,
    MailSettings, WebhookFormat, mailbox,
};
pub use declarations::MOST_JOBS;
pub use definitions::{definition_text, read_definitions};
pub use in_force::{EffectiveSettings, in_force, preview};
pub use layers::SettingsOverrides;
pub use load::{LoadedSettings, defaults, find, load, load_again, load_to_start};
pub use log::{LogFormat, LogSettings};
pub use problem::{ConfigErrors, ConfigProblem, lookalike_in};
pub use saved::SavedConfig;
pub use source::MOST_BYTES;
pub use stored_jobs::DefinitionEditor;
pub use values::{host_zone, zone_named};
pub use web::WebSettings;

use crate::folder::Folder;
use crate::model::{
    Database, Instance, InstanceId, Instruction, Job, JobDefinitions, JobInstruction, QueueWorkers,
    resolve_params,
};
use crate::pipeline::PipelineGraph;
use crate::schedule::{Standby, StandbyOverride, WorkCalendar};
use crate::time::{Duration, Zone};
use instances::StandbyExemption;

#[derive(Clone, Debug)]
pub struct Settings {
    /// The main file, as an absolute path that keeps the links with which it was given.
    pub file: PathBuf,
    /// Where its relative paths start: its folder, as those links led when it was read.
    pub base: PathBuf,
    /// Changes when the text of any file does.
    pub digest: String,
    pub company: String,
    pub zone: Zone,
    pub state_dir: PathBuf,
    pub database: Database,
    pub database_is_from_environment: bool,
    pub close_database: bool,
    pub control_dir: Option<PathBuf>,
    /// Set in a cluster, and only there.
    pub lease: Option<Duration>,
    /// The nodes that may run an instance, for those that say.
    pub instance_nodes: BTreeMap<InstanceId, Vec<String>>,
    pub heartbeat: Duration,
    pub history: Duration,
    pub output_total: u64,
    /// How long a stopping daemon waits before it cancels its runs.
    pub stop_after: Option<Duration>,
    pub log: LogSettings,
    pub alerts: AlertSettings,
    pub web: Option<WebSettings>,
    pub instances: BTreeMap<InstanceId, Arc<Instance>>,
    /// In turn order: by id, then those without one in file order, and then the stored ones by name.
    pub jobs: Vec<Arc<Job>>,
    pub pipelines: Arc<PipelineGraph>,
    /// Those that the stored ones among `jobs` were made from.
    pub definitions: Arc<JobDefinitions>,
    templates: Arc<templates::Templates>,
    /// The file's, of which an instance may ignore a part.
    pub standby: Standby,
    standby_exemptions: BTreeMap<InstanceId, StandbyExemption>,
    pub calendars: BTreeMap<String, Arc<WorkCalendar>>,
    /// The size of each.
    pub pools: BTreeMap<String, u32>,
    /// By a job's name, what this host lacked for it as the file was read. Empty if nobody looked.
    pub host_lacks: HashMap<String, String>,
    pub queues: Vec<QueueWorkers>,
    /// The daemon's variables that a value comes from, which no command inherits.
    pub withheld: Vec<String>,
    layer: layers::FileLayer,
    state_paths: layers::StatePaths,
    /// Why this command cannot use the daemon's database.
    unreachable_database: Option<String>,
    /// Why the variable or file that names the database could not be read. `database` is then the default.
    unread_database: Option<String>,
}

impl Settings {
    pub fn job(&self, name: &str) -> Result<&Arc<Job>, String> {
        self.jobs.iter().find(|job| job.name == name).ok_or_else(|| self.no_such_job(name, true))
    }

    pub fn no_such_job(&self, name: &str, with_suggestion: bool) -> String {
        if self.templates.jobs.contains_key(name) {
            return format!(
                "{name} is a template, which never runs itself; `lancio job put` makes a job from it"
            );
        } else if name.contains('*') {
            return format!(
                "there is no job named {name:?}; to name many at once, give them a tag and use --tag"
            );
        }
        let names = self.jobs.iter().map(|job| job.name.as_str()).take_while(|_| with_suggestion);
        format!("there is no job named {name:?}{}", problem::suggestion(name, names))
    }

    /// Refuses a trigger's bad values, or a bad job, before anything is stored. The daemon checks them too.
    pub fn check_values(&self, instructions: &[Instruction]) -> Result<(), String> {
        let mut editor = LazyCell::new(|| DefinitionEditor::new(self));
        instructions.iter().try_for_each(|instruction| match instruction {
            Instruction::Job(name, JobInstruction::Trigger(order)) => match self.job(name) {
                Ok(job) => {
                    resolve_params(job, self.pipelines.params_of(job), &order.params).map(drop)
                }
                Err(_) => Ok(()),
            },
            Instruction::Define(name, Some(definition)) => {
                editor.put(name, definition.clone()).map(drop)
            }
            _ => Ok(()),
        })
    }

    /// The pipelines, with each of these jobs too, even if it stands alone.
    pub fn graph_with(&self, jobs: &[String]) -> PipelineGraph {
        PipelineGraph::new(&self.jobs, jobs)
    }

    pub fn instance(&self, id: InstanceId) -> Result<&Arc<Instance>, String> {
        self.instances.get(&id).ok_or_else(|| format!("the configuration has no instance {id}"))
    }

    /// With an operator's standby in place of the file's.
    pub fn instance_with(
        &self,
        id: InstanceId,
        standby: Option<&StandbyOverride>,
    ) -> Option<Arc<Instance>> {
        let (instance, exemption) =
            (self.instances.get(&id)?, self.standby_exemptions.get(&id).copied());
        let standby = standby.map(|it| StandbyExemption::rest_of(exemption, self.standby.with(it)));
        Some(standby.map_or(instance.clone(), |standby| {
            Instance { standby, ..Instance::clone(instance) }.into()
        }))
    }

    /// Sorted.
    pub fn template_names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.templates.jobs.keys().map(String::as_str).collect();
        names.sort_unstable();
        names
    }

    /// Whether a node of that name may run the instance.
    pub fn allows(&self, node: &str, instance: InstanceId) -> bool {
        let named = self.instance_nodes.get(&instance).filter(|_| self.lease.is_some());
        named.is_none_or(|names| names.iter().any(|name| name == node))
    }

    pub fn folder(&self) -> Folder {
        Folder::of(&self.state_dir, &self.company)
    }

    fn location(&self) -> location::ConfigLocation {
        location::ConfigLocation { file: self.file.clone(), base: self.base.clone() }
    }

    /// Works out the state folder and the database again.
    fn place_state(
        &mut self,
        overrides: &SettingsOverrides,
        earlier: &layers::StatePaths,
    ) -> Result<(), String> {
        let placed = layers::merge(self.layer.clone(), overrides, &self.base, earlier)?;
        (self.state_dir, self.state_paths) = (placed.state_dir, placed.state_paths);
        (self.database, self.unread_database) = (placed.database, placed.unread_database);
        self.database_is_from_environment = placed.database_is_from_environment;
        Ok(())
    }

    /// Refuses a state folder that is another file's.
    pub fn check_folder(&self, overrides: &SettingsOverrides) -> Result<(), String> {
        other_file::refuse(self, overrides)
    }

    pub fn folder_error(&self, error: &std::io::Error) -> String {
        format!("cannot use the state folder {}: {error}", self.state_dir.display())
    }

    pub fn jobs_on(&self, instance: InstanceId) -> impl Iterator<Item = &Arc<Job>> {
        self.jobs.iter().filter(move |job| job.instance == instance)
    }
}
