-- Only the table's owner, which is lancio's own role, may say who gave a command.
create or replace function lancio_name_the_giver() returns trigger language plpgsql as $$
begin
    if not pg_catalog.pg_has_role(
        (select relowner from pg_catalog.pg_class where oid = tg_relid), 'usage')
    then
        new.given_by := current_user;
        new.request_key := null;
    elsif new.given_by is null and new.state = 'pending' then
        new.given_by := session_user;
    end if;
    return new;
end
$$;

create trigger lancio_name_the_giver before insert on lancio_commands
for each row execute function lancio_name_the_giver();
