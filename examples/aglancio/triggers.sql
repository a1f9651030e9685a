-- For a site whose ERP screens still write AGLANCIO's tables: turns those writes into commands.
-- PostgreSQL 14 or later. Start lancio once on the ERP's database, then load this as lancio's user:
--
--     psql -f triggers.sql DATABASE
--
-- A command is part of the screen's transaction, so it is given only if that commits. Its answer
-- is in lancio_commands. The functions run as their owner: the ERP's users need no new rights.

create or replace function lancio_arpazien_changed() returns trigger
language plpgsql security definer set search_path from current as $$
begin
    insert into lancio_commands (company, command, issued_by)
    values (
        trim(new.razi_azi::text),
        case when upper(new.razi_attiva_sincro) = 'S' then 'on' else 'off' end,
        session_user
    );
    return null;
end $$;

create or replace trigger lancio_switch after update on arpazien for each row
when (new.razi_attiva_sincro is distinct from old.razi_attiva_sincro)
execute function lancio_arpazien_changed();

create or replace function lancio_arpstprc_changed() returns trigger
language plpgsql security definer set search_path from current as $$
declare
    firm text := trim(new.a_stpr_azi::text);
    job record;
    commands text[] := '{}';
    minutes bigint;
begin
    select name, kind into job from lancio_jobs where company = firm and id = new.a_stpr_id;

    if new.a_stpr_fl_attivazione is distinct from old.a_stpr_fl_attivazione then
        commands := commands
            || case when upper(new.a_stpr_fl_attivazione) = 'S' then 'enable' else 'disable' end;
    end if;

    -- A job with fixed times has no use for a waiting time.
    if new.a_stpr_tempo_attesa is distinct from old.a_stpr_tempo_attesa
        and job.kind in ('cooldown', 'every')
    then
        commands := commands || 'set-interval'::text;
        minutes := coalesce(
            nullif(new.a_stpr_tempo_attesa, 0),
            (select nullif(max(a_proc_tempo_std), 0) from arpproc where a_proc_id = new.a_stpr_id),
            60
        );
    end if;

    -- These two are requests, and are cleared so that the screen can make them again.
    -- The export goes first, so that a run forced along with it takes it.
    if upper(new.a_stpr_esporta_tutto) = 'S' then
        commands := commands || 'export-all'::text;
        new.a_stpr_esporta_tutto := 'N';
    end if;
    if upper(new.a_stpr_forzo_ese) = 'S' then
        commands := commands || 'trigger'::text;
        new.a_stpr_forzo_ese := 'N';
    end if;

    -- A program that lancio lacks leaves a refusal on record, and the screen goes on.
    insert into lancio_commands (company, command, target, argument, issued_by)
    select firm, command, coalesce(job.name, 'program ' || new.a_stpr_id),
        case when command = 'set-interval' then minutes || 'm' end, session_user
    from unnest(commands) with ordinality as given (command, turn)
    order by turn;
    return new;
end $$;

create or replace trigger lancio_job before update on arpstprc for each row
execute function lancio_arpstprc_changed();
