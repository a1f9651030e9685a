//! `job put`, `job remove` and `job export`: the jobs that the database defines.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};

use super::context::latest_definitions;
use super::selection::ParameterArgs;
use super::sending::{CommandList, send_all};
use super::{GlobalOptions, Result, print};
use crate::log::counted;
use crate::model::{CommandText, JobDefinition, JobDefinitions};
use crate::settings::{definition_text, read_definitions};

#[derive(clap::Subcommand)]
pub(super) enum JobSubcommand {
    /// Add a job that is made from a template of the file, or replace it
    Put(Box<PutArgs>),
    /// Remove stored jobs; their history stays
    Remove {
        /// Their names
        #[arg(required = true)]
        jobs: Vec<String>,
    },
    /// Print the stored jobs as TOML, for the file or for `job put`
    Export,
}

#[derive(clap::Args)]
pub(super) struct PutArgs {
    /// Its name; with none, the jobs are read as `job export` prints them
    #[arg(requires = "template")]
    name: Option<String>,
    #[command(flatten)]
    params: ParameterArgs,
    #[command(flatten)]
    keys: DefinitionArgs,
    /// Read the jobs from this file [default: standard input]
    #[arg(long, value_name = "FILE", conflicts_with = "name")]
    file: Option<PathBuf>,
}

#[derive(clap::Args, Serialize)]
#[group(requires = "name")]
struct DefinitionArgs {
    /// The job with `template = true` that says what is executed
    #[arg(long, value_name = "NAME")]
    template: Option<String>,
    /// Such as 5m
    #[arg(long, value_name = "DURATION")]
    every: Option<String>,
    /// The first point of --every
    #[arg(long, value_name = "TIME")]
    start: Option<String>,
    /// So long after each run ends
    #[arg(long, value_name = "DURATION")]
    cooldown: Option<String>,
    /// Such as "mon-fri 07:30"; may be repeated
    #[arg(long, value_name = "TIME")]
    at: Option<Vec<String>>,
    /// A cron line; may be repeated
    #[arg(long, value_name = "LINE")]
    cron: Option<Vec<String>>,
    /// A date and time
    #[arg(long, value_name = "TIME")]
    once: Option<String>,
    /// Its number, for the turn order and the routes
    #[arg(long, value_name = "N")]
    id: Option<u32>,
    /// The instance that it asks for
    #[arg(long, value_name = "N")]
    instance: Option<u8>,
    /// With false, it runs only when triggered
    #[arg(long, value_name = "BOOL")]
    enabled: Option<bool>,
    /// What the job does, in your words
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// A tag; may be repeated
    #[arg(long = "tag", value_name = "TAG")]
    tags: Option<Vec<String>>,
    /// What it gets as its operation
    #[arg(long, value_name = "WORD")]
    operation: Option<String>,
    /// What it gets as its direction
    #[arg(long, value_name = "WORD")]
    direction: Option<String>,
}

pub(super) fn run(context: &GlobalOptions, command: JobSubcommand) -> Result {
    let (commands, is_list): (Vec<_>, _) = match command {
        JobSubcommand::Export => return export(context),
        JobSubcommand::Remove { jobs } => {
            let is_list = jobs.len() > 1;
            (
                jobs.into_iter()
                    .map(|job| CommandText::new("remove-job", Some(job), None))
                    .collect(),
                is_list,
            )
        }
        JobSubcommand::Put(args) => {
            let put = |(name, it): (_, JobDefinition)| {
                CommandText::new("put-job", Some(name), Some(it.to_json()))
            };
            (args.definitions()?.into_iter().map(put).collect(), args.name.is_none())
        }
    };
    send_all(context, &context.in_force()?.settings, CommandList { texts: &commands, is_list })
}

impl PutArgs {
    fn definitions(&self) -> Result<Vec<(String, JobDefinition)>> {
        let Some(name) = &self.name else { return self.read_definitions() };
        let (mut keys, params) = (json!(self.keys), self.params.values()?);
        keys["params"] = if params.is_empty() { Value::Null } else { json!(params) };
        let given = keys.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let given = given.map(|(key, value)| (key.clone(), value.clone()));
        Ok(vec![(name.clone(), JobDefinition(given.collect()))])
    }

    fn read_definitions(&self) -> Result<Vec<(String, JobDefinition)>> {
        let (file, called) = match self.file.as_deref().filter(|file| *file != "-") {
            Some(file) => (file, file),
            None if io::stdin().is_terminal() => {
                return Err("give a job's name and --template, or jobs on standard input"
                    .to_owned()
                    .into());
            }
            None => (Path::new("/dev/stdin"), Path::new("standard input")),
        };
        let definitions = read_definitions(file, called)?;
        Some(definitions)
            .filter(|all| !all.is_empty())
            .ok_or_else(|| format!("{} has no [[job]]", called.display()).into())
    }
}

fn export(context: &GlobalOptions) -> Result {
    let settings = context.in_force_offline()?;
    let definitions = latest_definitions(&settings, JobDefinitions::clone(&settings.definitions))?;
    context.show(&definitions.jobs, |jobs| {
        let tables = jobs.iter().map(|(name, definition)| definition_text(name, definition));
        let tables = tables.collect::<std::result::Result<Vec<_>, _>>()?;
        io::stdout().write_all(tables.join("\n").as_bytes())?;
        print::note(format_args!("Exported {}.", counted(jobs.len(), "job")));
        Ok(())
    })
}
