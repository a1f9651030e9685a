use std::io::{self, Write};

use super::context::{COMMANDS_PENDING, read_store, warn_if_file_differs};
use super::print::{self, maybe};
use super::{CliError, GlobalOptions, Result};
use crate::host;
use crate::log::{counted, some_of};
use crate::report::LocalTime;
use crate::report::nodes::NodeStatus;
use crate::report::status::{
    InstanceActivity, InstanceStatus, JobActivity, JobStatus, LastRun, PoolStatus, StatusReport,
    status,
};
use crate::time::{rounded_duration, rounded_seconds};

#[derive(clap::Args)]
pub(super) struct StatusArgs {
    /// Show it again every second, until Ctrl-C; with --json, as one line each
    #[arg(long, short)]
    watch: bool,
}

pub(super) fn run(context: &GlobalOptions, args: &StatusArgs) -> Result {
    if args.watch {
        return watch(context);
    }
    let report = read(context)?;
    context.show(&report, show)?;
    warn_if_file_differs(report.file_differs);
    Ok(())
}

fn read(context: &GlobalOptions) -> Result<StatusReport> {
    let in_force = context.in_force()?;
    read_store(&in_force.settings, async |store| status(&in_force, store, host::now()).await)
}

fn watch(context: &GlobalOptions) -> Result {
    loop {
        let report = read(context);
        let screen = rustix::termios::tcgetwinsize(io::stdout()).ok().filter(|_| !context.json);
        let mut frame = screen.map(|_| WatchScreen::begin()).transpose()?;
        match report {
            Ok(report) if context.json => writeln!(io::stdout(), "{}", serde_json::json!(report))?,
            Ok(report) => {
                show_within(report, screen.map(|size| size.ws_row.into()).filter(|rows| *rows > 0))?
            }
            // An outage is what somebody who watches most wants to see the end of.
            Err(CliError::Failed(cause) | CliError::NoDatabase(cause)) => {
                frame.take();
                print::note(format_args!("error: {cause}"));
            }
            Err(failure) => return Err(failure),
        }
        drop(frame);
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
}

/// A cleared screen that cuts long lines, so that the top does not scroll away.
struct WatchScreen;

impl WatchScreen {
    fn begin() -> io::Result<Self> {
        write!(io::stdout(), "\x1b[H\x1b[J\x1b[?7l")?;
        io::stdout().flush().map(|()| Self)
    }
}

impl Drop for WatchScreen {
    fn drop(&mut self) {
        let _ = write!(io::stdout(), "\x1b[?7h").and_then(|()| io::stdout().flush());
    }
}

/// Where not all jobs fit on the screen, those that matter most are kept.
fn show_within(mut report: StatusReport, rows: Option<usize>) -> Result {
    /// The headings, and the empty lines around the tables.
    const OTHER_LINES: usize = 15;
    let StatusReport { nodes, instances, queues, pools, .. } = &report;
    let taken = nodes.len() + instances.len() + queues.len() + pools.len() + OTHER_LINES;
    let room = rows.map_or(usize::MAX, |rows| rows.saturating_sub(taken));
    let hidden = report.jobs.len().saturating_sub(room);
    if hidden > 0 {
        report.jobs.sort_by_key(|job| {
            (job.state.min(JobActivity::Idle), !job.is_failing(), job.next.is_none(), job.next)
        });
        report.jobs.truncate(room);
    }
    show(&report)?;
    if hidden > 0 {
        print::line(format_args!("and {hidden} more"))?;
    }
    warn_if_file_differs(report.file_differs);
    Ok(())
}

fn show(status: &StatusReport) -> Result {
    let StatusReport { company, now, switch, instances, jobs, .. } = status;
    let no_daemon = instances.iter().all(|instance| instance.state == InstanceActivity::NoDaemon);
    let daemon = if no_daemon { ", no daemon is running" } else { "" };
    let (time, count) = (
        now.0.format("%a %F %T %:z"),
        counted(instances.iter().map(|instance| instance.jobs).sum::<usize>(), "job"),
    );
    let launcher =
        maybe(status.launcher_version.as_ref().map(|version| format!(", launch script {version}")));
    print::line(format_args!(
        "Company {company}, {time}: {count}, switch {switch}{launcher}{daemon}"
    ))?;
    if let Some(standby) = &status.standby {
        print::line(format_args!("An operator has set the standby: {standby}."))?;
    }
    if status.commands_pending {
        print::line(COMMANDS_PENDING)?;
    }
    print::line("")?;
    if status.nodes.len() > 1 {
        let header = ["NODE", "PID", "VERSION", "STATE", "HEARTBEAT", "INSTANCES"];
        print::table(header, status.nodes.iter().map(|node| node_row(node, *now)))?;
        print::line("")?;
    }
    let header = ["INSTANCE", "NAME", "STATE", "JOBS", "WAITING", "HEARTBEAT", "RUNNING"];
    print::table(header, instances.iter().map(|instance| instance_row(instance, *now)))?;
    print::line("")?;
    if !status.pools.is_empty() {
        let row = |pool: &PoolStatus| {
            [
                pool.name.clone(),
                format!("{} of {}", pool.taken, pool.size),
                some_of(&pool.holders, 5),
            ]
        };
        print::table(["POOL", "TAKEN", "BY"], status.pools.iter().map(row))?;
        print::line("")?;
    }
    if !status.queues.is_empty() {
        super::queue::table(&status.queues)?;
        print::line("")?;
    }
    let header =
        ["JOB", "INSTANCE", "STATE", "NEXT", "LAST RUN", "OUTCOME", "TOOK", "RECORDS", "NOTE"];
    print::table(header, jobs.iter().map(|job| job_row(job, *now)))
}

fn node_row(
    NodeStatus { name, pid, version, heartbeat, state, instances }: &NodeStatus,
    now: LocalTime,
) -> [String; 6] {
    let instances: Vec<_> = instances.iter().map(ToString::to_string).collect();
    let heartbeat = format!("{} ago", age(*heartbeat, now));
    [
        name.clone(),
        pid.to_string(),
        version.clone(),
        state.to_string(),
        heartbeat,
        instances.join(", "),
    ]
}

fn instance_row(instance: &InstanceStatus, now: LocalTime) -> [String; 7] {
    let InstanceStatus { id, name, state, jobs, active_jobs, running, waiting, heartbeat, .. } =
        instance;
    let jobs =
        if jobs == active_jobs { jobs.to_string() } else { format!("{active_jobs} of {jobs}") };
    let heartbeat = heartbeat.map(|time| format!("{} ago", age(time, now)));
    let running =
        if running.len() > 3 { counted(running.len(), "job") } else { running.join(", ") };
    [
        id.to_string(),
        maybe(name.as_ref()),
        state.to_string(),
        jobs,
        waiting.to_string(),
        maybe(heartbeat),
        running,
    ]
}

fn job_row(job: &JobStatus, now: LocalTime) -> [String; 9] {
    let last = |cell: &dyn Fn(&LastRun) -> Option<String>| maybe(job.last.as_ref().and_then(cell));
    let overrides = job.overrides.iter().map(|what| format!("{what} by an operator"));
    let notes = job
        .detail
        .clone()
        .into_iter()
        .chain(overrides)
        .chain(job.export_all.then(|| "export-all".into()))
        .chain((job.queued > 1).then(|| format!("{} runs wait", job.queued)))
        .chain((job.backfill > 0).then(|| format!("backfill: {} to go", job.backfill)));
    let state = match job.running_since {
        Some(since) => format!("{} {}", job.state, age(since, now)),
        None => job.state.to_string(),
    };
    [
        job.name.clone(),
        job.instance.to_string(),
        state,
        maybe(job.next.map(|next| next.clock(now))),
        last(&|run| run.start.map(|start| start.clock(now))),
        last(&|run| Some(run.outcome.to_string())),
        last(&|run| run.seconds.map(rounded_seconds)),
        last(&|run| run.records.map(|records| records.to_string())),
        notes.collect::<Vec<_>>().join("; "),
    ]
}

fn age(LocalTime(time): LocalTime, LocalTime(now): LocalTime) -> String {
    rounded_duration(crate::time::Duration::seconds((now - time).num_seconds()))
}
