//! The jobs that a command is for, and the values for their parameters.

use std::collections::HashSet;

use super::sending::{CommandList, send_all};
use super::{GlobalOptions, Result};
use crate::model::{CommandText, NamedValues};
use crate::settings::Settings;

#[derive(clap::Args)]
pub(super) struct JobSelectionArgs {
    /// The jobs' names
    #[arg(value_name = "JOB", required_unless_present = "tag")]
    pub jobs: Vec<String>,
    /// Each job with this tag too
    #[arg(long, value_name = "TAG")]
    pub tag: Vec<String>,
}

impl JobSelectionArgs {
    /// Whether it may be for more than one.
    pub fn is_list(&self) -> bool {
        self.jobs.len() > 1 || !self.tag.is_empty()
    }

    /// `text` with each job as its target, once.
    pub fn commands(&self, settings: &Settings, text: &CommandText) -> Result<Vec<CommandText>> {
        let mut names: Vec<_> = self.jobs.iter().collect();
        for tag in &self.tag {
            let mut tagged = settings.jobs.iter().filter(|job| job.tags.contains(tag)).peekable();
            tagged.peek().ok_or_else(|| format!("no job has the tag {tag:?}"))?;
            names.extend(tagged.map(|job| &job.name));
        }
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(*name));
        Ok(names
            .into_iter()
            .map(|name| CommandText { target: Some(name.clone()), ..text.clone() })
            .collect())
    }

    pub fn send_to_each(&self, context: &GlobalOptions, text: &CommandText) -> Result {
        let settings = context.in_force()?.settings;
        let commands = self.commands(&settings, text)?;
        send_all(context, &settings, CommandList { texts: &commands, is_list: self.is_list() })
    }
}

#[derive(clap::Args)]
pub(super) struct ParameterArgs {
    /// Values for its parameters
    #[arg(value_name = "NAME=VALUE")]
    pub pairs: Vec<String>,
}

impl ParameterArgs {
    pub fn values(&self) -> Result<NamedValues> {
        let mut values = NamedValues::new();
        for pair in &self.pairs {
            let (name, value) =
                pair.split_once('=').ok_or_else(|| format!("{pair:?} is not NAME=VALUE"))?;
            if values.insert(name.into(), value.into()).is_some() {
                return Err(format!("the parameter {name:?} is given twice").into());
            }
        }
        Ok(values)
    }
}
