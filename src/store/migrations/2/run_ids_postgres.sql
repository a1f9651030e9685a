-- Run ids come from a sequence. Restoring an older dump leaves all of this standing.
create sequence if not exists lancio_run_ids minvalue 0 start 0;
select setval('lancio_run_ids', last_value) from lancio_run_ids;

-- Nodes of the first release count in the company's row. So does everyone while one of them may be
-- alive, which a negative version shows, and everyone then holds that row's lock.
create or replace function lancio_next_run_id(of_company text) returns bigint language plpgsql as $$
declare
    id bigint;
begin
    if not exists (select 1 from lancio_schema where version < 0) then
        return nextval('lancio_run_ids');
    end if;
    update lancio_stored_companies
    set last_run = greatest(last_run, (select last_value from lancio_run_ids)) + 1
    where company = of_company returning last_run into id;
    return id;
end $$;

-- Shuts the first release out, and has the sequence go on from the companies' counters.
create or replace function lancio_begin_run_ids() returns boolean language plpgsql as $$
begin
    perform 1 from lancio_stored_companies order by company for update;
    update lancio_schema set version = -version where version = -2;
    if found then
        perform setval('lancio_run_ids', greatest(last_value, (select max(last_run) from lancio_stored_companies)))
        from lancio_run_ids;
    end if;
    return true;
end $$;
