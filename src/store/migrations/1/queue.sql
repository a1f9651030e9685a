-- The work queue, but for lancio_queue_items, which each database declares in its own way.

-- A queue that only SQL clients have added to has no row here.
create table lancio_stored_queues (
    company text not null,
    queue text not null,
    -- How many items lancio has added, so that two lists cannot both continue from one place.
    added bigint not null default 0,
    primary key (company, queue)
);

-- A worker process has a row for as long as it holds claims.
create table lancio_stored_queue_holders (
    company text not null,
    queue text not null,
    holder bigint not null,
    name text not null,
    -- Processes with the same place can see for themselves that one of them has ended.
    place text not null,
    -- The claims run out when `beat` has not risen for this many microseconds.
    lease bigint not null,
    beat bigint not null default 0,
    primary key (company, queue, holder)
);

-- An item moves here in the transaction that finishes it.
create table lancio_stored_queue_results (
    id bigint not null,
    duration bigint,
    attempts bigint not null,
    company text not null,
    queue text not null,
    item text not null,
    outcome text not null,
    result text,
    error text,
    worker text,
    primary key (company, queue, id)
);
