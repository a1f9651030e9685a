-- The public interface, which docs/sql.md describes. The other database has the same columns.

create table lancio_commands (
    id bigint generated always as identity primary key,
    company text not null default 'default',
    command text not null,
    target text,
    argument text,
    issued_by text default current_user,
    issued_at timestamptz not null default clock_timestamp(),
    state text not null default 'pending',
    answer text,
    answered_at timestamptz,
    -- The highest run id at the time of the answer.
    last_run bigint
);
create index lancio_pending_commands on lancio_commands (company, id) where state = 'pending';

create view lancio_jobs as
select company, name, jobs.id, instance, description, kind, schedule, interval_override,
    coalesce(enabled_override, enabled) = 1 as enabled,
    timestamptz 'epoch' + next_due * interval '1 microsecond' as next_at,
    timestamptz 'epoch' + last_success * interval '1 microsecond' as last_success_at
from lancio_stored_jobs as jobs left join lancio_stored_places using (company, job)
where present = 1;

create view lancio_runs as
select company, runs.id as run, jobs.name as job, runs.instance, node,
    nullif(attempt, 0) as attempt, cause as triggered_by,
    timestamptz 'epoch' + scheduled * interval '1 microsecond' as scheduled_at,
    timestamptz 'epoch' + started * interval '1 microsecond' as started_at,
    case when attempt > 0 then timestamptz 'epoch' + ended * interval '1 microsecond' end
        as ended_at,
    case when ended >= started then (ended - started) / 1e6 when ended < started then 0 end
        as seconds,
    ((extract(epoch from now()) * 1e6) - coalesce(started, ended)) / 1e6 as seconds_ago,
    outcome = 'running' and (extract(epoch from now()) * 1e6) - started > stuck_after
        as stuck,
    cast(day as date) as day, outcome, exit_code, signal, records, reason, occurrences
from lancio_stored_runs as runs join lancio_stored_jobs as jobs using (company, job);

create view lancio_instances as
select company, id, name, stopped = 1 as stopped, switch_on = 1 as switch_on, node, pid, version,
    timestamptz 'epoch' + instances.heartbeat * interval '1 microsecond' as heartbeat_at,
    (select count(*) from lancio_jobs
        where company = instances.company and instance = instances.id) as jobs,
    (select count(*) from lancio_jobs
        where company = instances.company and instance = instances.id and enabled) as active_jobs,
    (select name from lancio_stored_jobs
        where company = instances.company and job = last_started_job) as last_started_job,
    timestamptz 'epoch' + last_started * interval '1 microsecond' as last_started_at,
    (select name from lancio_stored_jobs
        where company = instances.company and job = last_ended_job) as last_ended_job,
    timestamptz 'epoch' + last_ended * interval '1 microsecond' as last_ended_at
from lancio_stored_instances as instances join lancio_stored_companies using (company);

create view lancio_job_days as
select company, jobs.name as job, cast(day as date) as day,
    cast(now() at time zone 'UTC' + utc_offset * interval '1 microsecond' as date)
        - cast(day as date) as days_ago,
    runs, failures, records, duration / 1e6 as total_seconds, duration / 1e6 / runs as mean_seconds
from lancio_stored_job_days
    join lancio_stored_jobs as jobs using (company, job)
    join lancio_stored_companies using (company);

create view lancio_instance_days as
select company, instance, cast(day as date) as day,
    cast(now() at time zone 'UTC' + utc_offset * interval '1 microsecond' as date)
        - cast(day as date) as days_ago,
    cycles, duration / 1e6 as total_seconds, duration / 1e6 / cycles as mean_seconds
from lancio_stored_instance_days join lancio_stored_companies using (company);
