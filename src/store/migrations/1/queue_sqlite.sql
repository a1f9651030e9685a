-- The queue's unfinished items. A plain insert of (company, queue, item) adds one.
create table lancio_queue_items (
    -- Never reused, since a result keeps its item's number.
    id integer primary key autoincrement,
    company text not null,
    queue text not null,
    item text not null,
    -- Why an item that keeps its place in a list must not be begun.
    refusal text,
    -- The holder that has claimed it.
    holder bigint,
    -- How often it was claimed, and how many of those times its command failed.
    attempts bigint not null default 0,
    failures bigint not null default 0
);
create index lancio_queue_items_in_order on lancio_queue_items (company, queue, id);
