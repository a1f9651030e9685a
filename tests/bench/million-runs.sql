-- A million runs over the last 80 days, for either database, once lancio has registered the jobs.
-- `bench` holds the time, and how many runs in each thousand go to the first job alone.
-- Every fiftieth run of the even-numbered jobs fails, and every run has output.
insert into lancio_stored_runs (company, id, job, instance, node, host, boot, cause,
    scheduled, attempt, started, ended, outcome, exit_code, records, output_bytes)
with recursive
    numbers (n) as (select cast(1 as bigint) union all select n + 1 from numbers where n < 1000000),
    runs as (
        select n, host, now - (1000001 - n) * 6912000 as at,
            case when n > 1000 * (1000 - skew) then 1 else n % 138 + 1 end as job
        from numbers, bench
    )
select 'default', n, job, job % 6, 'bench', host, 'boot', 'schedule', at, 1, at + 2000, at + 900000,
    case when job % 2 = 0 and n / 138 % 50 = 0 then 'failed' else 'succeeded' end, 0, n % 500, 200
from runs;

update lancio_stored_companies set last_run = 1000000;
drop table bench;
