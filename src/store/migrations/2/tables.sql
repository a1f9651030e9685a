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

-- In a cluster, a hash of the job's keys. It counts only while `digest_of` matches the row, since
-- a node that knows version 1 alone changes a row and leaves these two.
alter table lancio_stored_jobs add column digest bigint;
alter table lancio_stored_jobs add column digest_of text;

-- How many decisions the instance has stored. If that falls, the database was restored.
alter table lancio_stored_instances add column commits bigint not null default 0;
-- What the latest of them made true, until its node has announced that.
alter table lancio_stored_instances add column events text;

-- It never has a row: a transaction tries to insert one in order to fail.
create table if not exists lancio_stored_requirements (is_met bigint check (is_met = 1));

-- How often the jobs have changed, and which node last answered commands for the whole company.
alter table lancio_stored_companies add column jobs_revision bigint not null default 0;
alter table lancio_stored_companies add column last_answer text;
-- How many of the reloads were forced.
alter table lancio_stored_companies add column forced_reloads bigint not null default 0;
-- Raised by each command that sets the switch, stops or starts an instance, or overrides a job.
-- What version 1 holds of those is later than what an empty database does.
alter table lancio_stored_companies add column controls_revision bigint not null default 0;
update lancio_stored_companies set controls_revision = 1;

-- Each `lancio run`, in a cluster or not. Restoring an older dump leaves this table standing.
create table if not exists lancio_stored_daemons (
    company text not null,
    id text not null,
    name text not null,
    host text not null,
    pid bigint not null,
    -- Its boot, and its state folder's device and inode.
    place text not null,
    -- When it last showed that it lives, on the database's clock.
    seen bigint not null,
    heartbeat bigint not null,
    primary key (company, id)
);

-- A run's window. `window_first` is set only if it stands for several occurrences. A row of
-- version 1 has none of these, and is found by `scheduled`.
alter table lancio_stored_runs add column window_from bigint;
alter table lancio_stored_runs add column window_first bigint;
alter table lancio_stored_runs add column window_to bigint;
-- A hash of the parameters that are not at their defaults.
alter table lancio_stored_runs add column variant bigint not null default 0;
-- These three are JSON. `task` is null if the window says all.
alter table lancio_stored_runs add column task text;
alter table lancio_stored_runs add column params text;
alter table lancio_stored_runs add column outputs text;
alter table lancio_stored_runs add column waited_for text;
-- With `variant` first, SQLite cannot take it for a query that has a better one.
create index lancio_runs_by_window
    on lancio_stored_runs (variant, company, job, coalesce(window_to, scheduled), id);
create index lancio_merged_runs on lancio_stored_runs (company, job, window_to, id)
    where window_first is not null;

alter table lancio_commands add column params text;

-- The runs that wait, apart from the occurrences that a schedule owes. The window's columns count
-- before those in `request`, which is JSON.
create table if not exists lancio_stored_requests (
    company text not null,
    job bigint not null,
    queue text not null,
    rank bigint not null,
    variant bigint not null,
    window_first bigint not null,
    window_to bigint not null,
    command bigint,
    request text not null,
    primary key (company, job, queue, rank)
);
create index if not exists lancio_requests_by_window
    on lancio_stored_requests (company, job, variant, window_to) where queue <> 'backfill';

alter table lancio_commands add column reason text;
-- The token, role or caller, whatever `issued_by` claims.
alter table lancio_commands add column given_by text;
-- A hash of the giver and its `Idempotency-Key`.
alter table lancio_commands add column request_key text;
create unique index lancio_commands_by_key on lancio_commands (company, request_key)
    where request_key is not null;
-- For the views, from the state.
alter table lancio_stored_places add column paused bigint not null default 0;
alter table lancio_stored_places add column unavailable text;
-- An operator's standby, and the file's at the time.
alter table lancio_stored_companies add column standby text;
alter table lancio_stored_companies add column standby_replaces text;

-- What a run holds of the pools while it is open, as JSON; and the name of its watched file.
alter table lancio_stored_runs add column places text;
alter table lancio_stored_runs add column file text;

-- The version of each watched file that was last given a run, or cancelled.
create table if not exists lancio_stored_files (
    company text not null,
    job bigint not null,
    name text not null,
    size bigint not null,
    -- In nanoseconds.
    modified bigint not null,
    -- The end of the window by which its steps know it.
    window_to bigint not null,
    -- 1 once it has been found to stay where it is.
    stays bigint not null default 0,
    -- When it was last known to be in the folder.
    seen bigint not null,
    primary key (company, job, name)
) /* without rowid */;
create index if not exists lancio_files_to_move on lancio_stored_files (company, job, window_to)
    where stays = 0;

-- The jobs that applications have put, as JSON.
create table if not exists lancio_stored_definitions (
    company text not null,
    name text not null,
    definition text not null,
    primary key (company, name)
);
alter table lancio_stored_companies add column definitions_revision bigint not null default 0;

-- The named tokens of the web server. `terms` is JSON.
create table if not exists lancio_stored_tokens (
    company text not null,
    name text not null,
    hash text not null,
    terms text not null,
    primary key (company, name),
    unique (company, hash)
);
