-- The public interface, which docs/sql.md describes. The other database has the same columns.

create table lancio_commands (
    id integer primary key autoincrement,
    company text not null default 'default',
    command text not null,
    target text,
    argument text,
    issued_by text,
    issued_at text not null default (strftime('%Y-%m-%d %H:%M:%f', 'now')),
    state text not null default 'pending',
    answer text,
    answered_at text,
    -- The highest run id at the time of the answer.
    last_run bigint
);
create index lancio_pending_commands on lancio_commands (company, id) where state = 'pending';

create view lancio_jobs as
select company, name, jobs.id, instance, description, kind, schedule, interval_override,
    coalesce(enabled_override, enabled) = 1 as enabled,
    strftime('%Y-%m-%d %H:%M:%f', next_due / 1000 / 1e3, 'unixepoch') as next_at,
    strftime('%Y-%m-%d %H:%M:%f', last_success / 1000 / 1e3, 'unixepoch') as last_success_at
from lancio_stored_jobs as jobs left join lancio_stored_places using (company, job)
where present = 1;

create view lancio_runs as
select company, runs.id as run, jobs.name as job, runs.instance, node,
    nullif(attempt, 0) as attempt, cause as triggered_by,
    strftime('%Y-%m-%d %H:%M:%f', scheduled / 1000 / 1e3, 'unixepoch') as scheduled_at,
    strftime('%Y-%m-%d %H:%M:%f', started / 1000 / 1e3, 'unixepoch') as started_at,
    case when attempt > 0 then strftime('%Y-%m-%d %H:%M:%f', ended / 1000 / 1e3, 'unixepoch') end
        as ended_at,
    case when ended >= started then (ended - started) / 1e6 when ended < started then 0 end
        as seconds,
    (((julianday('now') - 2440587.5) * 86400e6) - coalesce(started, ended)) / 1e6 as seconds_ago,
    outcome = 'running' and ((julianday('now') - 2440587.5) * 86400e6) - started > stuck_after
        as stuck,
    day, outcome, exit_code, signal, records, reason, occurrences
from lancio_stored_runs as runs join lancio_stored_jobs as jobs using (company, job);

create view lancio_instances as
select company, id, name, stopped = 1 as stopped, switch_on = 1 as switch_on, node, pid, version,
    strftime('%Y-%m-%d %H:%M:%f', instances.heartbeat / 1000 / 1e3, 'unixepoch') as heartbeat_at,
    (select count(*) from lancio_jobs
        where company = instances.company and instance = instances.id) as jobs,
    (select count(*) from lancio_jobs
        where company = instances.company and instance = instances.id and enabled) as active_jobs,
    (select name from lancio_stored_jobs
        where company = instances.company and job = last_started_job) as last_started_job,
    strftime('%Y-%m-%d %H:%M:%f', last_started / 1000 / 1e3, 'unixepoch') as last_started_at,
    (select name from lancio_stored_jobs
        where company = instances.company and job = last_ended_job) as last_ended_job,
    strftime('%Y-%m-%d %H:%M:%f', last_ended / 1000 / 1e3, 'unixepoch') as last_ended_at
from lancio_stored_instances as instances join lancio_stored_companies using (company);

create view lancio_job_days as
select company, jobs.name as job, day,
    cast(julianday(date('now', (utc_offset / 1000000) || ' seconds')) - julianday(day) as integer)
        as days_ago,
    runs, failures, records, duration / 1e6 as total_seconds, duration / 1e6 / runs as mean_seconds
from lancio_stored_job_days
    join lancio_stored_jobs as jobs using (company, job)
    join lancio_stored_companies using (company);

create view lancio_instance_days as
select company, instance, day,
    cast(julianday(date('now', (utc_offset / 1000000) || ' seconds')) - julianday(day) as integer)
        as days_ago,
    cycles, duration / 1e6 as total_seconds, duration / 1e6 / cycles as mean_seconds
from lancio_stored_instance_days join lancio_stored_companies using (company);
