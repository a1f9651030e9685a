-- For a site whose ERP screens go on using AGLANCIO's tables. At each heartbeat, whatever differs
-- between those and lancio becomes a command, and lancio's state is written back. PostgreSQL 14 or later.
--
-- AGLANCIO's description gives no types and abbreviates some names: compare tables.sql with your own.
-- Start lancio on the ERP's database with the lancio.toml beside this file, and then, as lancio's user:
--
--     psql -1 -f triggers.sql DATABASE
--
-- The answers are in lancio_commands. The functions run as their owner: the ERP's users need no new rights.

-- So that no temporary table can stand in for a real one.
do $$ begin perform set_config('search_path', current_setting('search_path') || ', pg_temp', true); end $$;

-- The previous release's.
drop function if exists lancio_arpazien_changed, lancio_arpstprc_changed cascade;

---- From the screens to lancio

create or replace function aglancio_clock(hhmm numeric) returns text language sql immutable
return to_char(coalesce(hhmm, 0), 'FM00":"00');

create or replace function aglancio_weekday(number numeric) returns text language sql immutable
return coalesce((array['mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun'])[number], 'weekday' || nullif(number, 0));

-- A company's programs as jobs. A program with no row of settings is disabled.
create or replace function aglancio_jobs(firm text) returns table (id bigint, name text, definition jsonb)
language sql stable as $$
    select a_proc_id::bigint,
        lower(trim(a_proc_prg)) || case
            when count(*) over (partition by lower(trim(a_proc_prg))) > 1 then '-' || a_proc_id else '' end,
        jsonb_strip_nulls(jsonb_build_object(
            'template', 'aglancio-program',
            'params', jsonb_build_object('prg', trim(a_proc_prg)),
            'id', a_proc_id::bigint,
            'instance', coalesce(a_stpr_istanza, 0)::integer,
            'enabled', coalesce(upper(a_stpr_fl_attivazione) = 'S', false),
            'description', nullif(concat_ws(': ',
                nullif(trim(a_proc_nome), ''), nullif(nullif(trim(a_proc_des), ''), trim(a_proc_nome))), ''),
            'tags', 'group-' || nullif(a_proc_padre_id, 0),
            'operation', nullif(upper(trim(a_proc_operazione)), ''),
            'direction', nullif(upper(trim(a_stpr_direzione)), ''),
            'cooldown', case when upper(a_proc_modo_sched) = 'T' then
                coalesce(nullif(a_stpr_tempo_attesa, 0), nullif(a_proc_tempo_std, 0), 60) || 'm' end,
            'at', case when upper(a_proc_modo_sched) = 'O' then times end))
    from arpproc
        left join arpstprc on a_stpr_id = a_proc_id and trim(a_stpr_azi::text) = firm
        left join (
            select a_prcs_id, jsonb_agg(distinct concat_ws(' ',
                aglancio_weekday(a_prcs_day_of_week), 'day ' || nullif(a_prcs_day_of_month, 0),
                aglancio_clock(a_prcs_ora))) as times
            from arpprcsched
            where trim(a_prcs_azi::text) = firm
                and upper(a_prcs_fl_canc) is distinct from 'C' and upper(a_prcs_fl_attiva) is distinct from 'N'
            group by a_prcs_id
        ) as schedules on a_prcs_id = a_proc_id
    where a_proc_id < 100000 and trim(a_proc_prg) <> ''
$$;

create index if not exists aglancio_commands on lancio_commands (company, command, state, id);

create or replace function aglancio_is_waiting(firm text) returns boolean language sql stable
return exists (select from lancio_commands where company = firm and state = 'pending');

-- Such a command is given again after an hour, or once anything has changed that may let it through.
create or replace function aglancio_was_refused(firm text, verb text, job text, given text) returns boolean
language sql stable
return exists (
    select from lancio_commands
    where (company, command, state) = (firm, verb, 'refused') and answered_at > now() - interval '1 hour'
        and (target, argument) is not distinct from (job, given)
        and id > (
            select coalesce(max((select max(id) from lancio_commands
                where (company, command, state) = (firm, change, 'done'))), 0)
            from unnest(array['put-job', 'remove-job', 'reload']) as change));

create or replace function aglancio_give_changes(firm text) returns void language sql as $$
    with jobs as (
        select name, wanted.definition as wanted, stored.definition as stored
        from (select distinct on (name) * from aglancio_jobs(firm) order by name, id) as wanted full join (
            select name, definition from lancio_jobs
            where company = firm and definition ->> 'template' = 'aglancio-program'
        ) as stored using (name)
        where wanted.definition is distinct from stored.definition
    ), standby as (
        select format('hours %s, weekdays %s',
            case when coalesce(razi_standby_inizio, 0) = 0 and coalesce(razi_standby_fine, 0) = 0 then 'none'
                else aglancio_clock(razi_standby_inizio) || '-' || aglancio_clock(least(coalesce(razi_standby_fine, 0), 2359)) end,
            coalesce((select string_agg(aglancio_weekday(day), ' ' order by day) from generate_series(1, 7) as day
                where strpos(razi_gg_week_stop::text, day::text) > 0), 'none')) as wanted
        from arpazien where trim(razi_azi::text) = firm
    ), changes (rank, command, target, argument) as (
        select 1, 'standby', null, wanted from standby
        where wanted is distinct from (select argument from lancio_commands
            where (company, command, state) = (firm, 'standby', 'done') order by id desc limit 1)
        -- A job must give up its id before another can have it, but not for a name that is sure to be refused.
        union all select 2, 'remove-job', name, null from jobs as old where stored is not null
            and stored -> 'id' is distinct from wanted -> 'id'
            and not exists (select from jobs where wanted -> 'id' = old.stored -> 'id' and name !~ '^[a-z0-9_][a-z0-9_-]*$')
        -- A program is switched off even if the rest of its change is refused.
        union all select 3, 'put-job', old.name, (old.stored || '{"enabled": false}')::text
        from jobs as old join jobs as new on new.wanted -> 'id' = old.stored -> 'id'
        where (old.stored ->> 'enabled', new.wanted ->> 'enabled') = ('true', 'false')
            and aglancio_was_refused(firm, 'put-job', new.name, new.wanted::text)
        -- A renamed one goes on as it was, in case the rest of its change is refused.
        union all select 4, 'put-job', new.name, old.stored::text
        from jobs as old join jobs as new on new.wanted -> 'id' = old.stored -> 'id'
        where new.stored is null and new.name ~ '^[a-z0-9_][a-z0-9_-]*$' and old.stored -> 'params' = new.wanted -> 'params'
        union all select 5, 'put-job', name, wanted::text from jobs where wanted is not null
    )
    insert into lancio_commands (company, command, target, argument, issued_by)
    select firm, command, target, argument, 'aglancio' from changes
    where not aglancio_was_refused(firm, command, target, argument)
    order by rank, target;

    -- These two are requests, and are cleared so that the screen can make them again.
    with asked as (
        select a_stpr_azi as azi, a_stpr_id as program, a_stpr_esporta_tutto as export, a_stpr_forzo_ese as force
        from arpstprc
        where trim(a_stpr_azi::text) = firm and 'S' in (upper(a_stpr_esporta_tutto), upper(a_stpr_forzo_ese))
        for update skip locked
    ), cleared as (
        update arpstprc set a_stpr_esporta_tutto = 'N', a_stpr_forzo_ese = 'N'
        from asked where a_stpr_azi = azi and a_stpr_id = program
    )
    insert into lancio_commands (company, command, target, issued_by)
    select firm, command, coalesce(name, 'program ' || program), 'aglancio'
    from asked
        cross join lateral (values ('export-all', export), ('trigger', force)) as requests (command, flag)
        left join aglancio_jobs(firm) on id = program
    where upper(flag) = 'S'
    -- The export goes first, so that a run forced along with it takes it.
    order by command;
$$;

-- These columns are both asked for and written back, so only their change tells what a screen wants.
create or replace function aglancio_company_changed() returns trigger
language plpgsql security definer set search_path from current as $$
declare
    asked text := lower(trim(new.razi_switch_onoff));
    commands text[] := '{}';
begin
    if asked in ('on', 'off') and new.razi_switch_onoff is distinct from old.razi_switch_onoff then
        commands := commands || asked;
    elsif new.razi_attiva_sincro is distinct from old.razi_attiva_sincro then
        commands := commands || case when upper(new.razi_attiva_sincro) = 'S' then 'on' else 'off' end;
    end if;
    if new.razi_aglancio_reload = 1 and old.razi_aglancio_reload is distinct from 1 then
        commands := commands || 'reload'::text;
    end if;
    insert into lancio_commands (company, command, issued_by)
    select trim(new.razi_azi::text), unnest(commands), session_user;
    return null;
end $$;

-- The depth leaves out what these functions write themselves.
create or replace trigger aglancio_company after insert or update on arpazien for each row
when (pg_trigger_depth() = 0) execute function aglancio_company_changed();

---- From lancio to the screens

create or replace function aglancio_date(moment timestamptz) returns integer language sql stable
return coalesce(to_char(moment, 'YYYYMMDD')::integer, 0);

create or replace function aglancio_time(moment timestamptz) returns integer language sql stable
return coalesce(to_char(moment, 'HH24MISS')::integer, 0);

-- A row that a screen has locked is left for the next heartbeat.
create or replace function aglancio_write_back(firm text) returns void language sql as $$
    update arpazien
    set razi_attiva_sincro = case when switch_on then 'S' else 'N' end, razi_switch_onoff = '',
        razi_aglancio_reload = case razi_aglancio_reload when 1 then 2 else razi_aglancio_reload end
    from (select bool_and(switch_on) as switch_on from lancio_instances where company = firm) as lancio
    where ctid = any (array(select ctid from arpazien where trim(razi_azi::text) = firm for update skip locked))
        and not aglancio_is_waiting(firm)
        and ((upper(razi_attiva_sincro) is not distinct from 'S') <> switch_on
            or trim(razi_switch_onoff) <> '' or razi_aglancio_reload = 1);

    with state as (
        select jobs.id, case when running then 'I' else 'A' end as stato,
            aglancio_date(previous.started_at) as prec_data, aglancio_time(previous.started_at) as prec_ora,
            aglancio_date(latest.started_at) as att_data, aglancio_time(latest.started_at) as att_ora,
            aglancio_date(next_at) as sched_data, aglancio_time(next_at) as sched_ora,
            round(coalesce(latest.seconds, previous.seconds, 0)) as ultimo,
            coalesce(today.runs, 0) as cicli, round(coalesce(today.total_seconds, 0)) as totale,
            round(coalesce(today.mean_seconds, 0)) as media,
            coalesce(yesterday.runs, 0) as cicli_ieri, round(coalesce(yesterday.total_seconds, 0)) as totale_ieri,
            round(coalesce(yesterday.mean_seconds, 0)) as media_ieri
        from lancio_jobs as jobs
            left join lateral (select * from lancio_runs where company = firm and run = last_run limit 1) as latest on true
            left join lateral (select * from lancio_runs where company = firm and run = previous_run limit 1) as previous on true
            left join lancio_job_days as today on (today.company, today.job, today.days_ago) = (firm, name, 0)
            left join lancio_job_days as yesterday on (yesterday.company, yesterday.job, yesterday.days_ago) = (firm, name, 1)
        where jobs.company = firm
    ), outdated as (
        select a_stpr_azi as azi, state.* from arpstprc join state on a_stpr_id = id
        where trim(a_stpr_azi::text) = firm
            and (a_stpr_stato, a_stpr_att_data, a_stpr_att_ora, a_stpr_sched_data,
                a_stpr_sched_ora, a_stpr_n_cicli_oggi, a_stpr_n_cicli_ieri)
            is distinct from (stato, att_data, att_ora, sched_data, sched_ora, cicli, cicli_ieri)
        for update of arpstprc skip locked
    )
    update arpstprc
    set a_stpr_stato = stato,
        a_stpr_prec_data = prec_data, a_stpr_prec_ora = prec_ora, a_stpr_att_data = att_data, a_stpr_att_ora = att_ora,
        a_stpr_sched_data = sched_data, a_stpr_sched_ora = sched_ora, a_stpr_durata_ultimo = ultimo,
        a_stpr_n_cicli_oggi = cicli, a_stpr_durata_tot_oggi = totale, a_stpr_durata_media_oggi = media,
        a_stpr_n_cicli_ieri = cicli_ieri, a_stpr_durata_tot_ieri = totale_ieri, a_stpr_durata_media_ieri = media_ieri
    from outdated where a_stpr_azi = azi and a_stpr_id = id;

    -- A program that lancio has refused is not available either.
    with outdated as (
        select a_stpr_azi as azi, a_stpr_id as program, flag
        from arpstprc join aglancio_jobs(firm) as wanted on wanted.id = a_stpr_id
            left join lancio_jobs as jobs on (company, jobs.name) = (firm, wanted.name),
            lateral (select case when unavailable is null and jobs.definition = wanted.definition
                then 'S' else 'N' end as flag) as state
        where trim(a_stpr_azi::text) = firm and a_stpr_processo_disponibile is distinct from flag
            and not aglancio_is_waiting(firm)
        for update of arpstprc skip locked
    )
    update arpstprc set a_stpr_processo_disponibile = flag
    from outdated where a_stpr_azi = azi and a_stpr_id = program;

    insert into istanzesync (a_ist_azi, a_ist_istanza)
    select distinct firm, instance from lancio_jobs
    where company = firm
        and not exists (select from istanzesync where trim(a_ist_azi::text) = firm and a_ist_istanza = instance);

    update istanzesync
    set a_ist_ultimo_id_avviato = (select id from lancio_jobs where company = firm and name = last_started_job),
        a_ist_ultimo_id_eseguito = (select id from lancio_jobs where company = firm and name = last_ended_job),
        a_ist_fl_spenta = case when stopped then 'S' else 'N' end,
        a_ist_n_cicli_oggi = coalesce(cycles, 0), a_ist_durata_tot_oggi = round(coalesce(total_seconds, 0)),
        a_ist_durata_media_oggi = round(coalesce(mean_seconds, 0)),
        a_ist_heartbeat_data = aglancio_date(heartbeat_at), a_ist_heartbeat_ora = aglancio_time(heartbeat_at),
        a_ist_versione = version, a_ist_n_processi = jobs, a_ist_n_processi_attivi = active_jobs
    from lancio_instances as instances
        left join lancio_instance_days as today on (today.company, instance, days_ago) = (firm, instances.id, 0)
    where instances.company = firm and a_ist_istanza = instances.id and istanzesync.ctid = any (
        array(select ctid from istanzesync where trim(a_ist_azi::text) = firm for update skip locked));

    insert into aglstoricoistanza (a_agsi_azi, a_agsi_istanza, a_agsi_data)
    select firm, instance, aglancio_date(day) from lancio_instance_days
    where company = firm and days_ago > 0 and not exists (
        select from aglstoricoistanza
        where trim(a_agsi_azi::text) = firm and a_agsi_istanza = instance and a_agsi_data = aglancio_date(day));

    -- A cycle counts for the day on which it began, and may end on the next.
    update aglstoricoistanza
    set a_agsi_n_cicli = cycles, a_agsi_durata_tot = round(total_seconds), a_agsi_durata_media = round(mean_seconds)
    from lancio_instance_days
    where company = firm and trim(a_agsi_azi::text) = firm and a_agsi_istanza = instance
        and a_agsi_data = aglancio_date(day) and (a_agsi_n_cicli is null or (days_ago = 1 and a_agsi_n_cicli < cycles));
$$;

-- It runs inside lancio's heartbeat, so it must neither wait nor fail. The zone is that of lancio.toml.
create or replace function aglancio_heartbeat() returns trigger language plpgsql security definer
set search_path from current set timezone = 'Europe/Rome' set lock_timeout = '50ms' as $$
begin
    -- Of several daemons, one at a time.
    if pg_try_advisory_xact_lock(hashtext('aglancio'), hashtext(new.company))
        and exists (select from arpazien where trim(razi_azi::text) = new.company)
    then
        if not exists (select from lancio_commands where (company, state) = (new.company, 'pending')
            and command in ('put-job', 'remove-job', 'standby'))
        then
            perform aglancio_give_changes(new.company);
        end if;
        -- Trouble here must not undo the commands.
        begin
            perform aglancio_write_back(new.company);
        exception when others then
            raise warning 'AGLANCIO''s tables were not updated: %', sqlerrm;
        end;
    end if;
    return null;
exception when others then
    raise warning 'AGLANCIO''s tables were not read: %', sqlerrm;
    return null;
end $$;

-- This table is lancio's own, so load this file again after each upgrade.
create or replace trigger aglancio_heartbeat after update of seen on lancio_stored_daemons for each row
execute function aglancio_heartbeat();

---- What the tables say already

insert into lancio_commands (company, command, issued_by)
select trim(razi_azi::text), command, 'aglancio'
from arpazien, lateral (select case
    when upper(trim(razi_switch_onoff)) in ('ON', 'OFF') then lower(trim(razi_switch_onoff))
    when upper(razi_attiva_sincro) is distinct from 'S' then 'off' end as command) as asked
where command is not null;
