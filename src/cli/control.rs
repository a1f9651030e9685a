//! The commands that go through `lancio_commands`.

use rustix::process::Signal;

use super::selection::JobSelectionArgs;
use super::sending::{CommandReport, send};
use super::{CliError, GlobalOptions, Result, print};
use crate::model::{CommandState, CommandText, InstanceId};

#[derive(clap::Subcommand)]
pub(super) enum ControlSubcommand {
    /// End a job's run, or drop its waiting runs
    Cancel {
        /// The job's name
        job: String,
        /// Drop the rest of its backfill instead, and let the run go on
        #[arg(long)]
        backfill: bool,
    },
    /// Give a job LANCIO_EXPORT_ALL=1, until a run with it succeeds
    #[expect(clippy::doc_markdown, reason = "it is the help's text")]
    ExportAll(JobNameArg),
    /// Keep jobs from running, until `enable` or `reset`
    Disable(JobSelectionArgs),
    /// Let jobs run, even if the file disables them
    Enable(JobSelectionArgs),
    /// Hold jobs back; they catch up afterwards
    Pause {
        #[command(flatten)]
        jobs: JobSelectionArgs,
        /// For so long, such as 2h [default: until `resume`]
        #[arg(long = "for", value_name = "DURATION")]
        length: Option<String>,
    },
    /// End the pause of jobs
    Resume(JobSelectionArgs),
    /// Override a job's `every` or `cooldown`
    SetInterval {
        /// The job's name
        job: String,
        /// Such as 15m
        duration: String,
    },
    /// Drop a job's overrides, and follow the file again
    Reset(JobNameArg),
    /// Declare that a job's run on a lost host is over
    Release(JobNameArg),
    /// Turn the master switch off: nothing more starts
    Off,
    /// Turn the master switch on
    On,
    /// Have the daemon reread its configuration
    Reload {
        /// Even if it has no jobs left
        #[arg(long)]
        force: bool,
    },
    /// Stop the daemon, or one instance, once its running jobs end
    Stop {
        /// Its number, from 0 to 99
        #[arg(value_parser = instance_to_stop)]
        instance: Option<InstanceId>,
    },
    /// Start an instance that was stopped
    Start {
        /// Its number, from 0 to 99
        instance: InstanceId,
    },
    /// Change the heartbeat; with no duration, go back to the file's
    Heartbeat {
        /// From 1s to 1h
        duration: Option<String>,
    },
    /// Override the standby; with no option, go back to the file's
    Standby {
        /// Such as 23:15-05:00, several with commas between, or none
        #[arg(long)]
        hours: Option<String>,
        /// Such as sat,sun or fri-mon, or none
        #[arg(long)]
        weekdays: Option<String>,
    },
}

#[derive(clap::Args)]
pub(super) struct JobNameArg {
    /// The job's name
    job: String,
}

pub(super) fn run(context: &GlobalOptions, command: ControlSubcommand) -> Result {
    use ControlSubcommand as C;
    let for_each = |jobs: JobSelectionArgs, text| jobs.send_to_each(context, &text);
    let (command, target, argument) = match command {
        C::Disable(jobs) => return for_each(jobs, CommandText::new("disable", None, None)),
        C::Enable(jobs) => return for_each(jobs, CommandText::new("enable", None, None)),
        C::Pause { jobs, length } => {
            return for_each(jobs, CommandText::new("pause", None, length));
        }
        C::Resume(jobs) => return for_each(jobs, CommandText::new("resume", None, None)),
        C::Cancel { job, backfill } => ("cancel", Some(job), backfill.then(|| "backfill".into())),
        C::ExportAll(JobNameArg { job }) => ("export-all", Some(job), None),
        C::SetInterval { job, duration } => ("set-interval", Some(job), Some(duration)),
        C::Reset(JobNameArg { job }) => ("reset", Some(job), None),
        C::Release(JobNameArg { job }) => ("release", Some(job), None),
        C::Off => ("off", None, None),
        C::On => ("on", None, None),
        C::Reload { force } => ("reload", None, force.then(|| "force".into())),
        C::Stop { instance: None } => return stop_daemons(context),
        C::Stop { instance: Some(id) } => ("stop", Some(id.to_string()), None),
        C::Start { instance } => ("start", Some(instance.to_string()), None),
        C::Heartbeat { duration } => ("heartbeat", None, duration),
        C::Standby { hours, weekdays } => {
            let parts = [("hours", hours), ("weekdays", weekdays)].into_iter();
            let parts = parts.filter_map(|(keyword, text)| Some(format!("{keyword} {}", text?)));
            ("standby", None, parts.reduce(|hours, weekdays| format!("{hours}, {weekdays}")))
        }
    };
    send(context, &CommandText::new(command, target, argument))
}

fn instance_to_stop(text: &str) -> std::result::Result<InstanceId, String> {
    text.parse()
        .map_err(|cause| format!("{cause}. For a job, give `lancio cancel` or `lancio pause`"))
}

/// Without the database, those of this host can still be told.
fn stop_daemons(context: &GlobalOptions) -> Result {
    let result = send(context, &CommandText::new("stop", None, None));
    let Err(CliError::NoDatabase(cause)) = &result else { return result };
    let folder = context.in_force_offline()?.folder();
    if folder.daemons().filter(|daemon| daemon.signal(Signal::URG).is_ok()).count() == 0 {
        return Err(CliError::NoDatabase(format!("{cause}; and no daemon runs on this host")));
    }
    print::note(format_args!("warning: {cause}"));
    let answer = "Stopping on this host: no new jobs will start, and lancio exits when the running ones finish.";
    let report = CommandReport { id: None, state: CommandState::Done, answer: answer.into() };
    context.show(&report, |_| print::line(answer))
}
