-- For both databases. Times and durations are microseconds; flags are 0 or 1.

alter table lancio_stored_runs add column cpu bigint;
alter table lancio_stored_runs add column peak_memory bigint;
-- Why an open run has not begun.
alter table lancio_stored_runs add column waiting text;
-- Whether its job asked for `expires`, which version 1 set for every run with a timeout.
alter table lancio_stored_runs add column may_expire bigint;
update lancio_stored_runs set expires = null where ended is null;

-- How many of the runs were lost. They add nothing to the duration.
alter table lancio_stored_job_days add column lost bigint not null default 0;
update lancio_stored_job_days as days
set lost = gone.runs, duration = days.duration - gone.duration
from (
    select company, day, job, count(*) as runs,
        sum(case when ended > started then ended - started else 0 end) as duration
    from lancio_stored_runs
    where outcome in ('failed', 'timed_out', 'lost', 'unavailable') and outcome = 'lost'
    group by company, day, job
) as gone
where days.company = gone.company and days.day = gone.day and days.job = gone.job;
