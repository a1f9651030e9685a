-- The views that change. The other database has the same columns.
-- Replacing a view keeps its grants, and allows new columns only at the end.

create or replace view lancio_jobs as
select company, name, jobs.id, instance, description, kind, schedule, interval_override,
    coalesce(enabled_override, enabled) = 1 as enabled,
    timestamptz 'epoch' + next_due * interval '1 microsecond' as next_at,
    timestamptz 'epoch' + last_success * interval '1 microsecond' as last_success_at,
    coalesce(paused, 0) = 1 as paused, unavailable, cast(definition as jsonb) as definition,
    exists (select 1 from lancio_stored_runs
        where company = jobs.company and job = jobs.job and outcome = 'running') as running,
    (select id from lancio_stored_runs
        where company = jobs.company and job between jobs.job and jobs.job and attempt > 0
        order by job desc, id desc limit 1) as last_run,
    (select id from lancio_stored_runs
        where company = jobs.company and job between jobs.job and jobs.job and attempt > 0
        order by job desc, id desc limit 1 offset 1) as previous_run
from lancio_stored_jobs as jobs
    left join lancio_stored_places using (company, job)
    left join lancio_stored_definitions using (company, name)
where present = 1;

create or replace view lancio_runs as
select company, runs.id as run, jobs.name as job, runs.instance, node,
    nullif(attempt, 0) as attempt, cause as triggered_by,
    timestamptz 'epoch' + scheduled * interval '1 microsecond' as scheduled_at,
    timestamptz 'epoch' + started * interval '1 microsecond' as started_at,
    case when attempt > 0 then timestamptz 'epoch' + ended * interval '1 microsecond' end
        as ended_at,
    case when outcome = 'lost' then null
        when ended >= started then (ended - started) / 1e6 when ended < started then 0 end
        as seconds,
    ((extract(epoch from now()) * 1e6) - coalesce(started, ended)) / 1e6 as seconds_ago,
    outcome = 'running' and (extract(epoch from now()) * 1e6) - started > stuck_after
        as stuck,
    cast(day as date) as day,
    case when ended is null and waiting is not null then 'waiting' else outcome end as outcome,
    exit_code, signal, records, case when ended is null then waiting else reason end as reason,
    occurrences, cpu / 1e6 as cpu_seconds, peak_memory,
    timestamptz 'epoch' + window_from * interval '1 microsecond' as from_at,
    timestamptz 'epoch' + window_to * interval '1 microsecond' as to_at,
    cast(coalesce(params, '{}') as jsonb) as params, cast(coalesce(outputs, '{}') as jsonb) as outputs,
    waited_for, file
from lancio_stored_runs as runs join lancio_stored_jobs as jobs using (company, job);

create or replace view lancio_job_days as
select company, jobs.name as job, cast(day as date) as day,
    cast(now() at time zone 'UTC' + utc_offset * interval '1 microsecond' as date)
        - cast(day as date) as days_ago,
    runs, failures, records, duration / 1e6 as total_seconds,
    duration / 1e6 / nullif(runs - lost, 0) as mean_seconds, lost
from lancio_stored_job_days
    join lancio_stored_jobs as jobs using (company, job)
    join lancio_stored_companies using (company);
