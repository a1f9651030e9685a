use super::context::read_store;
use super::print::{self, maybe};
use super::{Context, Result};
use crate::host;
use crate::report::status::{InstanceState, InstanceStatus, JobStatus, LastRun, Status, status};
use crate::report::{Local, counted};
use crate::time::roughly;

pub(super) fn run(context: &Context) -> Result {
    let settings = context.settings()?;
    let report = read_store(&settings, async |store| status(&settings, store, host::now()).await)?;
    context.show(&report, show)?;
    if report.file_differs {
        print::note(
            "warning: the file has changed since the daemon loaded it; send the daemon SIGHUP",
        );
    }
    Ok(())
}

fn show(status: &Status) -> Result {
    let Status { company, now, switch, instances, jobs, .. } = status;
    let no_daemon = instances.iter().all(|instance| instance.state == InstanceState::NoDaemon);
    let daemon = if no_daemon { ", no daemon is running" } else { "" };
    let (time, count) = (now.0.format("%a %F %T %:z"), counted(jobs.len(), "job"));
    print::line(format_args!("Company {company}, {time}: {count}, switch {switch}{daemon}"))?;
    print::line("")?;
    let header = ["INSTANCE", "NAME", "STATE", "JOBS", "WAITING", "HEARTBEAT", "RUNNING"];
    print::table(header, instances.iter().map(|instance| instance_row(instance, *now)))?;
    print::line("")?;
    let header =
        ["JOB", "INSTANCE", "STATE", "NEXT", "LAST RUN", "OUTCOME", "TOOK", "RECORDS", "NOTE"];
    print::table(header, jobs.iter().map(|job| job_row(job, *now)))
}

fn instance_row(instance: &InstanceStatus, now: Local) -> [String; 7] {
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

fn job_row(job: &JobStatus, now: Local) -> [String; 9] {
    let last = |cell: &dyn Fn(&LastRun) -> Option<String>| maybe(job.last.as_ref().and_then(cell));
    let state = match job.running_since {
        Some(since) => format!("{} {}", job.state, age(since, now)),
        None => job.state.to_string(),
    };
    [
        job.name.clone(),
        job.instance.to_string(),
        state,
        maybe(job.next.map(|next| print::time(next, now))),
        last(&|run| run.start.map(|start| print::time(start, now))),
        last(&|run| Some(run.outcome.to_string())),
        last(&|run| run.seconds.map(print::seconds)),
        last(&|run| run.records.map(|records| records.to_string())),
        maybe(job.detail.as_ref()),
    ]
}

fn age(Local(time): Local, Local(now): Local) -> String {
    roughly(crate::time::Duration::seconds((now - time).num_seconds()))
}
