use std::io::{self, Write};
use std::path::PathBuf;

use encoding_rs::Encoding;
use nix::unistd::{User, getuid};

use super::{GlobalOptions, Result, print};
use crate::import::crontab::{CronDialect, CrontabOwner};
use crate::import::data_coupler::ProfileRunner;
use crate::import::{
    ImportCommandTemplate, ImportFile, ImportOptions, ImportedConfig, aglancio, crontab,
    data_coupler,
};
use crate::log::counted;
use crate::model::InstanceId;
use crate::settings::zone_named;
use crate::time::Zone;

#[derive(clap::Args)]
pub(super) struct ImportArgs {
    #[command(subcommand)]
    kind: ImportSource,
    /// The zone of the source's times [default: that of the configuration, or of its host]
    #[arg(long, global = true, value_name = "ZONE", value_parser = zone_named)]
    timezone: Option<Zone>,
    /// Print a file to `include`, with its jobs on this instance: unlimited, and with no standby
    #[arg(long, global = true, value_name = "N")]
    instance: Option<InstanceId>,
    /// The encoding of files that have no byte-order mark, such as windows-1252
    #[arg(long, global = true, value_name = "NAME", default_value = "utf-8")]
    #[arg(value_parser = encoding_named)]
    encoding: &'static Encoding,
}

#[derive(clap::Subcommand)]
enum ImportSource {
    /// A user's crontab, or one of the system's
    Crontab {
        /// The file, or - for standard input
        path: PathBuf,
        /// Each line names its user, as in /etc/crontab and /etc/cron.d
        #[arg(long, conflicts_with = "user")]
        system: bool,
        /// Whose crontab it is [default: yours]
        #[arg(long, value_name = "NAME", value_parser = crontab::user_name)]
        user: Option<String>,
        /// The cron that it was written for
        #[arg(long, value_name = "NAME", default_value = "debian", ignore_case = true)]
        dialect: CronDialect,
    },
    /// AGLANCIO's tables, exported as CSV
    Aglancio {
        /// The folder with ARPAZIEN.csv, ARPPROC.csv, ARPSTPRC.csv and ARPPRCSCHED.csv
        dir: PathBuf,
        /// What runs a program; {prg} stands for its name, and {id} for its id
        #[arg(long, default_value = "cobol {prg}")]
        #[arg(value_parser = |text: &str| ImportCommandTemplate::new(text, &aglancio::PLACEHOLDERS))]
        command: ImportCommandTemplate,
        /// A path without which a program is unavailable, such as '/opt/{prg}.cob'; may be repeated
        #[arg(long, value_name = "PATH")]
        #[arg(value_parser = |text: &str| ImportCommandTemplate::path(text, &aglancio::PLACEHOLDERS))]
        requires: Vec<ImportCommandTemplate>,
        /// The company to import, if the tables hold several
        #[arg(long, value_name = "CODE")]
        company: Option<String>,
    },
    /// Data-Coupler's schedules, as JSON
    DataCoupler {
        /// The file, or - for standard input
        path: PathBuf,
        /// What runs a profile; {profile} stands for its id
        #[arg(long, default_value = "coupler {profile}")]
        #[arg(value_parser = |text: &str| ImportCommandTemplate::new(text, &["{profile}"]))]
        command: ImportCommandTemplate,
        /// Print input for `job put` instead, with this template and its parameter `profile`
        #[arg(long, value_name = "NAME", conflicts_with_all = ["command", "instance"])]
        template: Option<String>,
    },
}

fn encoding_named(name: &str) -> std::result::Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("expected an encoding such as windows-1252, utf-16le or utf-8")
}

pub(super) fn run(context: &GlobalOptions, args: ImportArgs) -> Result {
    let imported = import(args)?;
    context.show(&imported, |imported| Ok(io::stdout().write_all(imported.config.as_bytes())?))?;
    imported.notes.iter().for_each(|note| print::note(format_args!("warning: {note}")));
    print::note(format_args!(
        "Imported {}, with {}.",
        counted(imported.jobs, "job"),
        counted(imported.notes.len(), "warning"),
    ));
    Ok(())
}

fn import(ImportArgs { kind, timezone, instance, encoding }: ImportArgs) -> Result<ImportedConfig> {
    let target = ImportOptions { zone: timezone, instance };
    Ok(match kind {
        ImportSource::Crontab { path, system, user, dialect } => {
            let owner = if system {
                CrontabOwner::System
            } else if user.is_none() && dialect == CronDialect::Supercronic {
                CrontabOwner::Daemon
            } else {
                CrontabOwner::User(user.map_or_else(caller, Ok)?)
            };
            crontab::import(&ImportFile::read(&path, encoding)?, &owner, dialect, &target)?
        }
        ImportSource::Aglancio { dir, command, requires, company } => {
            let tables = aglancio::AglancioTables::read(&dir, encoding)?;
            aglancio::import(&tables, company.as_deref(), &command, &requires, &target)?
        }
        ImportSource::DataCoupler { path, command, template } => {
            if template.is_some() && target.zone.is_some() {
                let advice = "a stored job goes by its template's clock: set `timezone` there, in place of --timezone";
                return Err(advice.to_owned().into());
            }
            let runner = template
                .as_deref()
                .map_or(ProfileRunner::Command(&command), ProfileRunner::Template);
            data_coupler::import(&ImportFile::read(&path, encoding)?, runner, &target)?
        }
    })
}

fn caller() -> Result<String> {
    let user = User::from_uid(getuid()).ok().flatten();
    let advice = "your user has no name on this host: say whose crontab this is with --user";
    Ok(user.ok_or_else(|| advice.to_owned())?.name)
}
