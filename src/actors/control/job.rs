//! A command for one job. It is worked out on a lane of that job alone, inside the transaction
//! that answers it, so it needs neither the job's instance nor the node that runs it.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::actors::node::Node;
use crate::lane::{JobInput, Lane, RunningAttempt};
use crate::model::{Ending, InstanceId, Job, JobInstruction, LaneState, Outcome};
use crate::settings::Settings;
use crate::store::{self, Changes, EndedRun, JobEffect, JobFacts, StoredJob};
use crate::time::Time;
use crate::{host, lane_io, report};

pub(super) async fn obey(
    node: &Node,
    command: i64,
    name: &str,
    instruction: JobInstruction,
) -> store::Result<Option<Result<String, String>>> {
    let (settings, now) = (node.settings(), host::now());
    let job = settings.job(name);
    let parents = job.as_ref().map_or(&[][..], |job| job.schedule.parents());
    let is_elsewhere = !job.as_ref().is_ok_and(|job| node.may_hold(job.instance));
    let with_daemon = if is_elsewhere {
        report::instances_with_daemon(&node.folder, &node.store).await?
    } else {
        BTreeSet::new()
    };
    let has_daemon = |id| {
        // Any node sees to the runs of an instance that has left the file.
        node.may_hold(id) || with_daemon.contains(&id) || !settings.instances.contains_key(&id)
    };
    let decide = |facts| {
        work_out(&settings, (&node.host, &has_daemon), job.clone(), instruction, facts, now)
    };
    // PostgreSQL refuses a NUL, and no job's name has one.
    let stored_name = name.replace('\0', "\u{1}");
    node.store
        .answer_for_job(command, (&stored_name, parents), (&node.identity(), now), decide)
        .await
}

fn work_out(
    settings: &Settings,
    (host, has_daemon): (&str, &dyn Fn(InstanceId) -> bool),
    job: Result<&Arc<Job>, String>,
    instruction: JobInstruction,
    JobFacts { namesakes, parents, switch_on, stopped }: JobFacts,
    now: Time,
) -> Result<JobEffect, String> {
    // A job that has left the file can still have its run ended.
    let ends_a_run = matches!(instruction, JobInstruction::Cancel | JobInstruction::Release);
    let is_meant = |stored: &StoredJob| match job {
        Ok(job) => stored.listed.agrees_with(job),
        Err(_) => ends_a_run && stored.open.is_some(),
    };
    let Some(StoredJob { listed, state, open }) = namesakes.into_iter().rfind(is_meant) else {
        return Err(job.map_or_else(
            |unknown| unknown,
            |job| format!("this node's file disagrees with the store about {}", job.name),
        ));
    };
    let (key, instance, retired) = (listed.key, listed.instance, job.is_err());
    let open_run = open.map(|open| open.run);
    let running =
        open_run.as_ref().map(|run| RunningAttempt { attempt: run.attempt, holds_slot: false });
    let job = job.map_or_else(|_| lane_io::stand_in(listed.name), Arc::clone);
    let input = JobInput { key, job, state, running, retired };
    let mut lane = Lane::new(
        lane_io::instance(settings, instance),
        LaneState::default(),
        vec![input],
        parents,
        now,
    );
    lane.set_switch(switch_on);
    let mut answer = lane.obey(key, instruction, now)?;
    let name = &lane.job(key).name;
    match instruction {
        JobInstruction::Trigger { .. } if stopped.contains(&instance) => {
            answer = format!("{name} waits for `lancio start {instance}`: its instance is stopped");
        }
        JobInstruction::Trigger { .. } if !has_daemon(instance) => {
            answer = format!("no daemon runs instance {instance}: {name} will run once one does");
        }
        JobInstruction::Cancel if !has_daemon(instance) && open_run.is_some() => {
            answer =
                format!("no daemon runs instance {instance}: {name} will be stopped once one does");
        }
        JobInstruction::Cancel if !has_daemon(instance) => {
            answer = format!("{answer}; no daemon runs instance {instance}");
        }
        _ => {}
    }

    let instances = [instance, open_run.as_ref().map_or(instance, |run| run.instance)];
    let mut ended = Vec::new();
    if let Some(run) = open_run.filter(|_| instruction == JobInstruction::Release) {
        if run.host == host {
            return Err(
                "its run is on this host, which can tell whether it lives: use `cancel`".into()
            );
        }
        let ending =
            Ending::new(Outcome::Lost, run.started, now).because("an operator released it");
        lane.ended(key, &ending, now);
        ended.push(EndedRun::new(run, ending, &settings.zone));
    }
    let decision = lane.settle();
    Ok(JobEffect {
        answer,
        instances,
        changes: Changes { ended, ..lane_io::changes(&lane, &decision) },
        sets_overrides: matches!(
            instruction,
            JobInstruction::Enable(_) | JobInstruction::SetInterval(_) | JobInstruction::Reset
        ),
    })
}
