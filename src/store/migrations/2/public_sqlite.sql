-- The views that change. The other database has the same columns.

drop view lancio_jobs;
create view lancio_jobs as
select company, name, jobs.id, instance, description, kind, schedule, interval_override,
    coalesce(enabled_override, enabled) = 1 as enabled,
    strftime('%Y-%m-%d %H:%M:%f', next_due / 1000 / 1e3, 'unixepoch') as next_at,
    strftime('%Y-%m-%d %H:%M:%f', last_success / 1000 / 1e3, 'unixepoch') as last_success_at,
    coalesce(paused, 0) = 1 as paused, unavailable, definition,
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

drop view lancio_runs;
create view lancio_runs as
select company, runs.id as run, jobs.name as job, runs.instance, node,
    nullif(attempt, 0) as attempt, cause as triggered_by,
    strftime('%Y-%m-%d %H:%M:%f', scheduled / 1000 / 1e3, 'unixepoch') as scheduled_at,
    strftime('%Y-%m-%d %H:%M:%f', started / 1000 / 1e3, 'unixepoch') as started_at,
    case when attempt > 0 then strftime('%Y-%m-%d %H:%M:%f', ended / 1000 / 1e3, 'unixepoch') end
        as ended_at,
    case when outcome = 'lost' then null
        when ended >= started then (ended - started) / 1e6 when ended < started then 0 end
        as seconds,
    (((julianday('now') - 2440587.5) * 86400e6) - coalesce(started, ended)) / 1e6 as seconds_ago,
    outcome = 'running' and ((julianday('now') - 2440587.5) * 86400e6) - started > stuck_after
        as stuck,
    day,
    case when ended is null and waiting is not null then 'waiting' else outcome end as outcome,
    exit_code, signal, records, case when ended is null then waiting else reason end as reason,
    occurrences, cpu / 1e6 as cpu_seconds, peak_memory,
    strftime('%Y-%m-%d %H:%M:%f', window_from / 1000 / 1e3, 'unixepoch') as from_at,
    strftime('%Y-%m-%d %H:%M:%f', window_to / 1000 / 1e3, 'unixepoch') as to_at,
    coalesce(params, '{}') as params, coalesce(outputs, '{}') as outputs, waited_for, file
from lancio_stored_runs as runs join lancio_stored_jobs as jobs using (company, job);

drop view lancio_job_days;
create view lancio_job_days as
select company, jobs.name as job, day,
    cast(julianday(date('now', (utc_offset / 1000000) || ' seconds')) - julianday(day) as integer)
        as days_ago,
    runs, failures, records, duration / 1e6 as total_seconds,
    duration / 1e6 / nullif(runs - lost, 0) as mean_seconds, lost
from lancio_stored_job_days
    join lancio_stored_jobs as jobs using (company, job)
    join lancio_stored_companies using (company);
