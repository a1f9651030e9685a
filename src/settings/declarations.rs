//! The tables that any of the files may have: instances, jobs, queues and alerts.

use std::path::Path;

use super::alerts::AlertSettingsReader;
use super::document::TomlDocument;
use super::instances::InstanceSettings;
use super::jobs::{DeclaredJobs, JobContext, JobSettingsReader};
use super::queues;
use super::source::{SourceFile, SourceSpan};
use super::table::TableReader;
use crate::model::QueueWorkers;

pub const MOST_JOBS: usize = 100_000;

pub(super) const MAIN_ONLY: [&str; 22] = [
    "cluster",
    "lease",
    "close_database",
    "control_dir",
    "company",
    "timezone",
    "state_dir",
    "database",
    "heartbeat",
    "history",
    "output_total",
    "stop_after",
    "include",
    "log",
    "mail",
    "ping",
    "web",
    "defaults",
    "standby",
    "route",
    "calendar",
    "pools",
];

pub(super) struct ConfigDeclarations<'a> {
    pub instances: InstanceSettings,
    pub jobs: DeclaredJobs,
    pub queues: Vec<(QueueWorkers, SourceSpan)>,
    pub alerts: AlertSettingsReader,
    reader: JobSettingsReader<'a>,
    folder: &'a Path,
}

impl<'a> ConfigDeclarations<'a> {
    pub fn read(
        mut main: TableReader,
        document: &TomlDocument,
        included: &[&SourceFile],
        context: JobContext<'a>,
    ) -> Self {
        let JobContext { folder, zone, .. } = context;
        let mut this = Self {
            alerts: AlertSettingsReader::new(&mut main),
            instances: InstanceSettings::new(&mut main, zone),
            reader: JobSettingsReader::new(&mut main, context),
            jobs: DeclaredJobs::default(),
            queues: Vec::new(),
            folder,
        };
        let (diagnostics, implicit_instance) = (main.diagnostics, !main.has("instance"));
        this.read_file(main, document);
        for (file, source) in (1..).zip(included) {
            let document = TomlDocument::new(source, file, diagnostics);
            let parsed = document.rest();
            let mut table = parsed.table();
            table.forbid(&MAIN_ONLY, "is allowed in the main file only");
            this.read_file(table, &document);
        }
        if implicit_instance {
            this.instances.add_implicit();
        }
        this
    }

    fn read_file(&mut self, mut file: TableReader, document: &TomlDocument) {
        self.instances.read_all(&mut file);
        queues::read_all(&mut file, self.folder, &mut self.queues);
        for piece in document.pieces() {
            self.read_jobs(&mut piece.table());
            if self.jobs.count > MOST_JOBS {
                break;
            }
        }
        self.read_jobs(&mut file);
        self.alerts.read_all(&mut file);
        file.finish();
    }

    fn read_jobs(&mut self, file: &mut TableReader) {
        for table in file.tables("job").flatten() {
            self.reader.read(table, &mut self.jobs);
        }
    }
}
