use serde_json::json;

use super::context::read_store;
use super::print::{self, maybe};
use super::sending::{DAEMON_START, issuer};
use super::{CliError, GlobalOptions, Result};
use crate::log::counted;
use crate::model::{Grant, HOST_TOKEN_NAMES, Role};
use crate::settings::Settings;
use crate::store::{self, Store};
use crate::time::{Duration, parse_duration, whole_second};
use crate::{host, web};

const LONGEST_NAME: usize = 64;

#[derive(clap::Subcommand)]
pub(super) enum TokenSubcommand {
    /// Make a token, and print it this once
    Add {
        /// Whose it is. The audit shows this.
        name: String,
        /// viewer; operator, who also triggers, cancels and pauses; or admin, who gives any command
        #[arg(long, value_parser = |text: &str| text.parse::<Role>().map_err(|_| "use viewer, operator or admin"))]
        role: Role,
        /// Narrow it to the jobs of this name, in which * stands for anything
        #[arg(long, value_name = "PATTERN", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        jobs: Vec<String>,
        /// Narrow it to the jobs with this tag, and those of --jobs
        #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
        tag: Vec<String>,
        /// After so long, such as 90d [default: never]
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        expires: Option<Duration>,
    },
    /// Show the tokens' names, and what each may do
    List,
    /// Revoke a token, at once and on every host
    Remove {
        /// As `token list` shows it
        name: String,
    },
}

pub(super) fn run(context: &GlobalOptions, command: TokenSubcommand) -> Result {
    let settings = context.in_force()?.settings;
    match command {
        TokenSubcommand::Add { name, role, jobs, tag, expires } => {
            let expires = expires.map(|length| whole_second(host::now()) + length);
            add(context, &settings, &Grant { name, role, jobs, tags: tag, expires })
        }
        TokenSubcommand::List => list(context, &settings),
        TokenSubcommand::Remove { name } => {
            if HOST_TOKEN_NAMES.contains(&&*name) {
                return Err(format!("{name} is a token of each state folder: delete its file there, and restart the daemon").into());
            } else if !change(&settings, async |store| {
                store.remove_token(&name, &issuer(), context.reason.clone()).await
            })? {
                return Err(format!("there is no token named {name:?}").into());
            }
            context.show(&json!({ "removed": name }), |_| {
                print::line(format_args!("{name} is removed."))
            })
        }
    }
}

fn add(context: &GlobalOptions, settings: &Settings, grant: &Grant) -> Result {
    let name = &grant.name;
    let is_allowed = |c: char| c.is_alphanumeric() || "._-@".contains(c);
    if name.is_empty() || name.chars().count() > LONGEST_NAME || !name.chars().all(is_allowed) {
        return Err(
            format!("a token's name has up to {LONGEST_NAME} letters, digits and . _ - @").into()
        );
    }
    let token = web::new_token()?;
    if HOST_TOKEN_NAMES.contains(&&*name.to_lowercase())
        || !change(settings, async |store| {
            store.add_token(&token, grant, &issuer(), context.reason.clone()).await
        })?
    {
        return Err(format!("there is a token named {name:?} already; to replace it, give `lancio token remove` first").into());
    }
    let jobs = settings.jobs.iter().filter(|job| grant.covers(job)).count();
    let reach = if grant.is_narrowed() {
        format!("{} at present", counted(jobs, "job"))
    } else {
        "every job".into()
    };
    print::note(format_args!(
        "{name} is {} for {reach}. Copy the token now: it is not stored.",
        grant.role
    ));
    context.show(&json!({ "name": name, "token": token }), |_| print::line(&token))
}

fn list(context: &GlobalOptions, settings: &Settings) -> Result {
    let grants = read_store(settings, async |store| match store {
        Some(store) => store.grants().await,
        None => Ok(Vec::new()),
    })?;
    context.show(&grants, |grants| {
        if grants.is_empty() {
            print::note("No named tokens. `lancio web` prints this host's built-in ones.");
        }
        let row = |grant @ Grant { name, role, jobs, tags, expires }: &Grant| {
            let mark = if grant.has_expired(host::now()) { " (expired)" } else { "" };
            let end =
                expires.map(|time| format!("{}{mark}", settings.zone.wall(time).format("%F %T")));
            [name.clone(), role.to_string(), jobs.join(" "), tags.join(" "), maybe(end)]
        };
        print::table(["NAME", "ROLE", "JOBS", "TAGS", "EXPIRES"], grants.iter().map(row))
    })
}

fn change(
    settings: &Settings,
    write: impl AsyncFnOnce(&Store) -> store::Result<bool>,
) -> Result<bool> {
    if !read_store(settings, async |store| Ok(store.is_some()))? {
        std::thread::sleep(DAEMON_START);
    }
    let changed = read_store(settings, async |store| match store {
        Some(store) => write(store).await.map(Some),
        None => Ok(None),
    })?;
    changed
        .ok_or_else(|| CliError::Failed("there is no database yet: `lancio run` makes it".into()))
}
