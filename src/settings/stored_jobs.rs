//! The jobs that the database defines, laid over those of the file.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::{MOST_JOBS, Settings, checks};
use crate::model::{Job, JobDefinition, JobDefinitions};
use crate::time::Time;

impl Settings {
    /// With these in place of its stored jobs. One that no longer fits the file is kept, with its defect.
    #[must_use]
    pub fn with_definitions(&self, definitions: Arc<JobDefinitions>) -> Self {
        let mut settings = self.clone();
        if !definitions.jobs.is_empty() || !self.definitions.jobs.is_empty() {
            let mut editor = DefinitionEditor::without_stored_jobs(self);
            let earlier: HashMap<_, _> =
                self.jobs.iter().filter(|job| job.is_stored).map(|job| (&job.name, job)).collect();
            settings.jobs.retain(|job| !job.is_stored);
            settings.host_lacks.retain(|name, _| !earlier.contains_key(name));
            for (name, definition) in &definitions.jobs {
                let is_unchanged = |job: &&&Arc<Job>| {
                    job.defect.is_none() && self.definitions.jobs.get(name) == Some(definition)
                };
                let job = match earlier.get(name).filter(is_unchanged) {
                    _ if editor.taken_names.contains(&**name) => continue,
                    Some(job) => Arc::clone(job),
                    None => editor
                        .job(name, definition)
                        .unwrap_or_else(|cause| editor.defective(name, definition, &cause))
                        .into(),
                };
                editor.ids.extend(job.id.map(|id| (id, name.clone())));
                let lack = definition.template().and_then(|template| self.host_lacks.get(template));
                settings.host_lacks.extend(lack.map(|lack| (name.clone(), lack.clone())));
                settings.jobs.push(job);
            }
            settings.jobs.sort_by_key(|job| (job.id.is_none(), job.id));
            settings.pipelines = settings.graph_with(&[]).into();
        }
        Self { definitions, ..settings }
    }

    pub fn template(&self, name: &str) -> Option<&Arc<Job>> {
        self.templates.jobs.get(name)
    }

    pub fn has_templates(&self) -> bool {
        !self.templates.jobs.is_empty()
    }

    /// Whether both are from one reading of the files, whatever their stored jobs.
    pub fn has_same_files(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.templates, &other.templates)
    }

    pub fn stored_job_warnings(&self) -> Vec<String> {
        let stored: HashMap<_, _> = self
            .jobs
            .iter()
            .filter(|job| job.is_stored)
            .map(|job| (&job.name, &job.defect))
            .collect();
        let warning = |name: &String| match stored.get(name) {
            Some(defect) => Some(format!("the stored job {name} cannot run: {}", defect.as_ref()?)),
            None => Some(format!(
                "the file has taken the name of the stored job {name}; `lancio job remove {name}` drops the stored one"
            )),
        };
        self.definitions.jobs.keys().filter_map(warning).collect()
    }
}

/// Checks one `put-job` or `remove-job` after another.
pub struct DefinitionEditor<'a> {
    settings: &'a Settings,
    /// The file's jobs, their former names, and its templates.
    taken_names: HashSet<&'a str>,
    file_jobs: usize,
    ids: HashMap<u32, String>,
    definitions: JobDefinitions,
    changed: BTreeSet<String>,
}

impl<'a> DefinitionEditor<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        let mut editor = Self::without_stored_jobs(settings);
        editor.ids.extend(settings.jobs.iter().filter_map(|job| Some((job.id?, job.name.clone()))));
        Self { definitions: JobDefinitions::clone(&settings.definitions), ..editor }
    }

    fn without_stored_jobs(settings: &'a Settings) -> Self {
        let of_file = settings.jobs.iter().filter(|job| !job.is_stored);
        let names = of_file.clone().flat_map(|job| job.renamed_from.iter().chain([&job.name]));
        Self {
            settings,
            taken_names: names.chain(settings.templates.jobs.keys()).map(String::as_str).collect(),
            file_jobs: of_file.clone().count(),
            ids: of_file.filter_map(|job| Some((job.id?, job.name.clone()))).collect(),
            definitions: JobDefinitions::default(),
            changed: BTreeSet::new(),
        }
    }

    /// Returns the answer, or the reason for refusing.
    pub fn put(&mut self, name: &str, definition: JobDefinition) -> Result<String, String> {
        let earlier = self.definitions.jobs.get(name);
        if self.taken_names.contains(name) {
            return Err(format!(
                "the file already uses the name {name:?}: choose another for the stored job"
            ));
        } else if earlier.is_none() && self.file_jobs + self.definitions.jobs.len() >= MOST_JOBS {
            return Err(
                "there can be 100,000 jobs at most, in the file and the database together".into()
            );
        }
        let job = self.job(name, &definition).map_err(|cause| format!("{name}: {cause}"))?;
        let verb = match earlier {
            Some(earlier) if *earlier == definition => "is unchanged",
            Some(_) => "is replaced",
            None => "is added",
        };
        if earlier != Some(&definition) {
            self.forget(name);
            self.ids.extend(job.id.map(|id| (id, name.to_owned())));
            self.definitions.jobs.insert(name.to_owned(), definition);
            self.changed.insert(name.to_owned());
        }
        let disabled = if job.enabled { "" } else { " (disabled)" };
        Ok(format!("{name} {verb}: {}{disabled}", job.schedule.words(&self.settings.zone)))
    }

    pub fn remove(&mut self, name: &str) -> Result<String, String> {
        match (self.forget(name), self.taken_names.contains(name)) {
            (true, true) => Ok(format!("the stored {name} is removed; the file's stays")),
            (true, false) => Ok(format!(
                "{name} is removed; a run that has begun goes on, and its history stays"
            )),
            (false, true) => Err(format!("{name} is in the file, so it must be removed there")),
            (false, false) => Err(format!("there is no stored job named {name:?}")),
        }
    }

    /// The definitions as they are then, and the names of those that have changed. None if none has.
    pub fn finish(mut self, now: Time) -> Option<(JobDefinitions, BTreeSet<String>)> {
        self.definitions.revision =
            now.timestamp_micros().try_into().unwrap_or(0).max(self.definitions.revision + 1);
        (!self.changed.is_empty()).then_some((self.definitions, self.changed))
    }

    /// Returns whether there was one.
    fn forget(&mut self, name: &str) -> bool {
        let Some(definition) = self.definitions.jobs.remove(name) else { return false };
        let id = definition.0.get("id").and_then(|id| id.as_u64()?.try_into().ok());
        if let Some(id) = id.filter(|id| {
            !self.taken_names.contains(name) && self.ids.get(id).is_some_and(|it| it == name)
        }) {
            self.ids.remove(&id);
        }
        self.changed.insert(name.to_owned());
        true
    }

    /// What `put` would make of it.
    pub fn job(&self, name: &str, definition: &JobDefinition) -> Result<Job, String> {
        let mut job = Job { is_stored: true, ..self.settings.templates.job(name, definition)? };
        if let Some((id, other)) = self.other_with_id(&job) {
            return Err(format!("id {id} already belongs to {other:?}"));
        }
        self.route(&mut job);
        let standby = &self.settings.instance(job.instance)?.standby;
        if !checks::can_fire_outside(standby, &job) {
            return Err(format!("it {}", checks::NEVER_OUTSIDE_STANDBY));
        }
        Ok(job)
    }

    /// It keeps what it can of its schedule, so that it keeps its place in time, and is missed when it is due.
    fn defective(&self, name: &str, definition: &JobDefinition, cause: &str) -> Job {
        let (Settings { templates, instances, zone, .. }, blank) = (self.settings, Job::default());
        let template = definition.template().and_then(|name| templates.jobs.get(name));
        let template = template.map_or(Job { zone: zone.clone(), ..blank }, |job| Job::clone(job));
        let mut job = templates.fill(&template, name, definition).0;
        self.route(&mut job);
        let instance =
            Some(&job.instance).filter(|id| instances.contains_key(id)).or(instances.keys().next());
        Job {
            id: job.id.filter(|_| self.other_with_id(&job).is_none()),
            instance: instance.copied().unwrap_or_default(),
            is_stored: true,
            subject: None,
            defect: Some(format!("it no longer fits the file: {cause}")),
            ..job
        }
    }

    fn route(&self, job: &mut Job) {
        job.instance = self
            .settings
            .templates
            .routes
            .iter()
            .find(|route| route.matches(job))
            .map_or(job.instance, |route| route.to);
    }

    fn other_with_id(&self, job: &Job) -> Option<(&u32, &String)> {
        self.ids.get_key_value(&job.id?).filter(|(_, other)| **other != job.name)
    }
}
