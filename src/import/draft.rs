//! The configuration as it is being written, and the notes on it.

use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, value};

use super::input::ImportLocation;
use super::{ImportNote, ImportOptions, ImportedConfig, Result};
use crate::log::printable;
use crate::settings::{MOST_BYTES, MOST_JOBS};

pub(super) struct ConfigDraft<'a> {
    options: &'a ImportOptions,
    imported: ImportedConfig,
}

impl<'a> ConfigDraft<'a> {
    /// Begins a main file with its zone, or a file for `include` with its instance.
    pub fn new(source: &str, options: &'a ImportOptions) -> Self {
        let imported = ImportedConfig { config: String::new(), jobs: 0, notes: Vec::new() };
        let mut draft = Self { options, imported };
        draft.comment(&format!("Imported from {source}."));
        if let Some(id) = options.instance {
            let instance = Table::from_iter([
                ("id", value(i64::from(id.number()))),
                ("name", value(source)),
                ("concurrency", value("unlimited")),
                ("ignore_standby", value(true)),
            ]);
            draft.append("instance", instance);
        } else if let Some(zone) = &options.zone {
            draft.set("timezone", value(zone.name()));
        }
        draft
    }

    pub fn comment(&mut self, text: &str) {
        let config = &mut self.imported.config;
        if config.lines().next_back().is_some_and(|line| !line.starts_with('#')) {
            config.push('\n');
        }
        config.extend(["# ", &printable(text), "\n"]);
    }

    /// Writes a top-level key or table. Plain keys must come before the first table.
    pub fn set(&mut self, key: &str, item: Item) {
        if !item.is_value() {
            self.imported.config.push('\n');
        }
        let document = DocumentMut::from(Table::from_iter([(key, item)]));
        self.imported.config += &document.to_string();
    }

    /// Writes one more `[[key]]`.
    pub fn append(&mut self, key: &str, table: Table) {
        self.set(key, ArrayOfTables::from_iter([table]).into());
    }

    pub fn add_job(&mut self, place: ImportLocation, mut job: Table) -> Result {
        if let Some(id) = self.options.instance {
            job["instance"] = value(i64::from(id.number()));
            // An included file has no top-level keys.
            if let Some(zone) = &self.options.zone {
                job.entry("timezone").or_insert(value(zone.name()));
            }
        }
        self.append("job", job);
        self.imported.jobs += 1;
        if self.imported.jobs > MOST_JOBS || self.imported.config.len() > MOST_BYTES {
            return Err(place.error("a configuration can have 100,000 jobs and 64 MiB at most"));
        }
        Ok(())
    }

    pub fn note(
        &mut self,
        ImportLocation { file, line }: ImportLocation,
        message: impl Into<String>,
    ) {
        self.imported.notes.push(ImportNote {
            file: file.to_owned(),
            line,
            message: message.into(),
        });
    }

    pub fn finish(mut self) -> ImportedConfig {
        self.imported.notes.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        self.imported
    }
}
