-- A queue needs no daemon, so its commands add these tables to a database of version 1 too.

create table if not exists lancio_stored_queue_terms (
    company text not null,
    queue text not null,
    -- A hash of the command with which `map` works on it.
    command text,
    rate text,
    -- By that rate, and on the database's clock.
    next_start bigint not null default 0,
    primary key (company, queue)
);

-- The items that wait to be tried again. Each has the holder 0, so that no worker claims it.
create table if not exists lancio_stored_queue_delays (
    company text not null,
    queue text not null,
    -- On the database's clock.
    due bigint not null,
    id bigint not null,
    primary key (company, queue, due, id)
);
