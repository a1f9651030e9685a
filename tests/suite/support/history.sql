-- Fills a history, on either database, once lancio has registered the jobs. The table `filling` says:
--   runs, jobs, instances   how many; job N is on instance N % instances
--   now, apart              when the history ends, and the time between runs, in microseconds
--   skew                    how many runs in each thousand, the newest, go to the first job alone
--   host, output_bytes      of every run
-- Every fiftieth run of the even-numbered jobs fails.
delete from lancio_stored_runs;
insert into lancio_stored_runs (company, id, job, instance, node, host, boot, cause,
    scheduled, attempt, started, ended, outcome, exit_code, records, output_bytes)
with recursive
    numbers (n) as (select cast(1 as bigint) union all select n + 1 from numbers, filling where n < runs),
    placed as (
        select n, now - (runs + 1 - n) * apart as at,
            case when n > runs / 1000 * (1000 - skew) then 1 else n % jobs + 1 end as job
        from numbers, filling
    )
select 'default', n, job, job % instances, 'filling', host, 'boot', 'schedule', at, 1, at + 2000, at + 900000,
    case when job % 2 = 0 and n / jobs % 50 = 0 then 'failed' else 'succeeded' end, 0, n % 500, output_bytes
from placed, filling;

update lancio_stored_companies set last_run = (select runs from filling);
drop table filling;
