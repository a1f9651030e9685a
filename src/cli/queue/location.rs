//! Which database a queue is in. These commands also work with no configuration at all.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use crate::cli::{CliError, GlobalOptions, Result};
use crate::model::Database;
use crate::queue::Queue;
use crate::settings;

#[derive(clap::Args)]
pub(in crate::cli) struct QueueLocationArgs {
    /// A postgres:// URL or a SQLite file [default: the configuration's, else in ./lancio-state]
    #[arg(long, global = true, value_name = "URL", display_order = 90)]
    pub database: Option<String>,
    /// The company whose queue it is [default: the configuration's, else "default"]
    #[arg(long, global = true, value_name = "NAME", display_order = 91)]
    company: Option<String>,
}

pub(in crate::cli) struct QueueLocation {
    pub database: Database,
    pub company: String,
    /// The state folder, if the database is a file in it.
    pub folder: Option<PathBuf>,
}

impl QueueLocationArgs {
    pub fn locate(self, context: &GlobalOptions) -> Result<QueueLocation> {
        let settings = match settings::find(context.named_file().as_deref()) {
            Ok(_) => context.in_force_offline()?,
            Err(_) => settings::defaults(&context.overrides())?,
        };
        let database = match self.database {
            Some(text) => Database::parse(&text, &std::env::current_dir()?)
                .map_err(|error| format!("--database: {error}"))?,
            None => settings.wait_for_database().map(|()| settings.database)?,
        };
        let is_inside = |folder: &PathBuf| matches!(&database, Database::Sqlite(file) if file.parent() == Some(folder));
        let folder = Some(settings.state_dir).filter(is_inside);
        Ok(QueueLocation { database, company: self.company.unwrap_or(settings.company), folder })
    }
}

impl QueueLocation {
    /// Makes the queue and its database, if they are missing.
    pub fn create(&self, name: &str) -> Result<Queue> {
        let queue = self.queue(name)?;
        if let Some(folder) = &self.folder {
            DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(|error| {
                format!("cannot make the state folder {}: {error}", folder.display())
            })?;
        }
        queue.create()?;
        Ok(queue)
    }

    /// Creates nothing.
    pub fn existing(&self, name: &str) -> Result<Queue> {
        let queue = self.queue(name)?;
        if queue.exists()? { Ok(queue) } else { Err(CliError::Usage(self.no_such_queue(name))) }
    }

    pub fn queue(&self, name: &str) -> Result<Queue> {
        Ok(Queue::at(self.database.clone(), &self.company, name)?)
    }

    pub fn no_such_queue(&self, name: &str) -> String {
        format!("company {} has no queue named {name:?} in {}", self.company, self.database)
    }
}
