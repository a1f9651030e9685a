-- For both databases. Times and durations are microseconds; flags are 0 or 1.
-- SQLite gets each "without rowid" out of its comment.

create table lancio_schema (
    version bigint not null primary key
);

create table lancio_stored_companies (
    company text not null primary key,
    -- Counters, so that neither pruning nor removal frees a number.
    last_run bigint not null default 0,
    last_job bigint not null default 0,
    switch_on bigint not null default 1,
    -- How many of these commands there have been, so that every node can act on each.
    reloads bigint not null default 0,
    stops bigint not null default 0,
    -- An operator's heartbeat, and the file's at the time.
    heartbeat bigint,
    heartbeat_replaces bigint,
    -- The top-level zone's offset at the last heartbeat, by which the views tell today.
    utc_offset bigint not null default 0,
    -- Pruning's latest reading of the clock, the one it doubts, and for how long it has.
    clock_seen bigint,
    clock_doubted bigint,
    clock_watched bigint
);

-- In a cluster only. Its times are on the database's clock.
create table lancio_stored_nodes (
    company text not null,
    id text not null,
    name text not null,
    host text not null,
    pid bigint not null,
    version text not null,
    eligible text not null,
    renewed bigint not null,
    lease_until bigint not null,
    primary key (company, id)
);

create table lancio_stored_instances (
    company text not null,
    id bigint not null,
    name text,
    -- Raised when the instance is taken, and when its jobs change.
    epoch bigint not null default 0,
    lane text,
    stopped bigint not null default 0,
    last_started_job bigint,
    last_started bigint,
    last_ended_job bigint,
    last_ended bigint,
    -- In a cluster, the node under whose lease it is held.
    holder text,
    -- The node that took it last.
    host text,
    node text,
    pid bigint,
    version text,
    config_digest text,
    heartbeat bigint,
    heartbeat_every bigint,
    -- Until when other hosts keep away; null after a clean exit.
    alive_until bigint,
    primary key (company, id)
);

create table lancio_stored_jobs (
    company text not null,
    job bigint not null,
    name text not null,
    id bigint,
    instance bigint not null,
    -- 0 once the job has left the file.
    present bigint not null,
    enabled bigint not null,
    kind text not null,
    schedule text not null,
    fingerprint text not null,
    description text,
    stuck_after bigint not null,
    primary key (company, job)
) /* without rowid */;
create index lancio_jobs_by_name on lancio_stored_jobs (company, name);

-- Apart from the jobs, since only a job's instance writes it.
create table lancio_stored_places (
    company text not null,
    job bigint not null,
    state text not null,
    -- For the views: the last two are set only while an operator overrides the file.
    next_due bigint,
    last_success bigint,
    enabled_override bigint,
    interval_override text,
    primary key (company, job)
) /* without rowid */;

create table lancio_stored_runs (
    company text not null,
    id bigint not null,
    job bigint not null,
    instance bigint not null,
    node text not null,
    host text not null,
    boot text not null,
    cause text not null,
    scheduled bigint not null,
    -- 0 in a row of skipped occurrences, which has no start, and ends when it was last added to.
    attempt bigint not null,
    occurrences bigint not null default 1,
    started bigint,
    ended bigint,
    -- Its deadline on its host's uptime, and when it is surely over on the database's clock.
    timeout_uptime bigint,
    kill_uptime bigint,
    expires bigint,
    -- Its end, from a host that no longer holds its instance.
    reported text,
    -- The day whose totals count it.
    day text,
    outcome text not null,
    exit_code bigint,
    signal bigint,
    records bigint,
    reason text,
    -- Null once the output has been pruned.
    output_bytes bigint default 0,
    primary key (company, id)
);
create unique index lancio_one_open_run_per_job on lancio_stored_runs (company, job)
    where outcome = 'running';
create unique index lancio_one_run_per_occurrence
    on lancio_stored_runs (company, job, scheduled, attempt)
    where cause = 'schedule' and attempt > 0;
create index lancio_runs_by_job on lancio_stored_runs (company, job, id);
-- Also for the open runs, by `ended is null`: without statistics SQLite passes a partial index over.
create index lancio_runs_by_end on lancio_stored_runs (company, ended, id);
create index lancio_failed_runs on lancio_stored_runs (company, id)
    where outcome in ('failed', 'timed_out', 'lost', 'unavailable');
create index lancio_failed_runs_by_job on lancio_stored_runs (company, job, id)
    where outcome in ('failed', 'timed_out', 'lost', 'unavailable');
create index lancio_runs_with_output on lancio_stored_runs (company, outcome, id)
    where output_bytes > 0;

create table lancio_stored_job_days (
    company text not null,
    day text not null,
    job bigint not null,
    runs bigint not null,
    failures bigint not null,
    records bigint not null,
    duration bigint not null,
    primary key (company, day, job)
);

create table lancio_stored_instance_days (
    company text not null,
    day text not null,
    instance bigint not null,
    cycles bigint not null,
    duration bigint not null,
    primary key (company, day, instance)
);
