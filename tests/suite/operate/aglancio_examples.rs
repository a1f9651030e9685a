//! The scripts in `examples/aglancio`.

use super::*;

/// The limit ends what a failed test leaves behind.
const LAUNCH: &str = "#!/bin/sh\nexec timeout -s KILL 300 \"$LANCIO\" run --json \"$1\"\n";

fn watchdog(site: &Site, max_age: &str, arguments: &str) -> Ran {
    let mut script = site.program(project_file("examples/aglancio/watchdog.sh").to_str().unwrap());
    let settings = [
        ("AGLANCIO_MAX_AGE", max_age),
        ("AGLANCIO_LAUNCH", "./launch"),
        ("AGLANCIO_LOG", "daemon.log"),
    ];
    Ran::of(script.envs(settings).args(arguments.split(' ')))
}

#[test]
fn the_watchdog_tells_the_living_from_the_dead_and_restarts_one_instance() {
    let jobs = job("tick", "true", "every = '1s'; missed = 'all'")
        + &job("long", "exec ./hold gate", "instance = 5; on_start = true");
    let site = Site::new(&[FAST, "control_dir = 'controllo'\n", TWO_INSTANCES, &jobs].concat());
    site.script("launch", LAUNCH);
    let (zero, five) = (site.start_with("run istanza_00"), site.start_with("run istanza_05"));
    let wait_to_see = |states: &str| {
        wait_until(states, || watchdog(&site, "1", "check").stdout == states);
    };

    let pid = site.held("gate");
    for _ in 0..3 {
        site.wait_for_rewriting("controllo/aglancio-alive-05.txt");
        assert_eq!(watchdog(&site, "30", "check").succeeded(), "00 alive\n05 alive\n");
    }

    five.signal(Signal::STOP);
    wait_to_see("00 alive\n05 dead\n");
    five.signal(Signal::CONT);
    wait_to_see("00 alive\n05 alive\n");
    five.kill();
    wait_to_see("00 alive\n05 dead\n");
    watchdog(&site, "1", "revive").succeeded();
    assert_eq!(site.wait_for_event("run.reattached")["pid"], pid);
    wait_to_see("00 alive\n05 alive\n");

    site.open("gate");
    watchdog(&site, "60", "restart 05").succeeded();
    site.wait_for_events("instance.started", 4);
    wait_to_see("00 alive\n05 alive\n");
    watchdog(&site, "60", "stop 05").succeeded();
    wait_to_see("00 alive\n05 stopped\n");
    site.wait_for_events("daemon.stopped", 2);

    zero.stop();
    assert_every_tick(&site.history("tick"));
}

const ERP_TABLES: &str = "
    create table arpazien (razi_azi char(6), razi_attiva_sincro char(1), razi_standby_fine numeric(4));
    create table arpproc (a_proc_id numeric(5), a_proc_tempo_std numeric(5));
    create table arpstprc (a_stpr_id numeric(5), a_stpr_azi char(6), a_stpr_fl_attivazione char(1),
        a_stpr_tempo_attesa numeric(5), a_stpr_forzo_ese char(1), a_stpr_esporta_tutto char(1));
    insert into arpazien values ('ACME', 'S', 500);
    insert into arpproc values (100, 45), (200, 0);
    insert into arpstprc select id, 'ACME', 'S', 20, 'N', 'N' from unnest(array[100, 200, 999]) as id";

#[test]
fn the_triggers_turn_the_erp_s_writes_into_commands() {
    let jobs = job("customers", "echo $LANCIO_EXPORT_ALL >> exported", "id = 100; every = '20m'")
        + &job("closing", "true", "id = 200; at = '22:00'");
    let site = Site::on(Db::Postgres, &["company = 'ACME'\n", FAST, &jobs].concat());
    let _daemon = site.start();
    site.sql(ERP_TABLES);
    Ran::of(site.sql_client().arg("-f").arg(project_file("examples/aglancio/triggers.sql")))
        .succeeded();

    site.sql(
        "update arpazien set razi_standby_fine = 600;
         update arpazien set razi_attiva_sincro = 'N';
         update arpstprc set a_stpr_tempo_attesa = 5 where a_stpr_id < 999;
         update arpstprc set a_stpr_tempo_attesa = 0 where a_stpr_id = 100;
         update arpstprc set a_stpr_fl_attivazione = 'N' where a_stpr_id = 200;
         update arpstprc set a_stpr_fl_attivazione = 'S' where a_stpr_id = 200;
         update arpstprc set a_stpr_forzo_ese = 'S' where a_stpr_id = 999;
         update arpstprc set a_stpr_forzo_ese = 'S', a_stpr_esporta_tutto = 'S' where a_stpr_id = 100;
         update arpazien set razi_attiva_sincro = 'S'",
    );
    site.wait_for_runs("customers", 1);
    site.sql("update arpstprc set a_stpr_forzo_ese = 'S' where a_stpr_id = 100");
    assert_eq!(site.wait_for_lines("exported", 2), ["1", "0"]);

    let given =
        "select concat_ws(' ', state, command, target, argument) from lancio_commands order by id";
    assert_eq!(
        site.sql(given).lines().collect::<Vec<_>>(),
        [
            "done off",
            "done set-interval customers 5m",
            "done set-interval customers 45m",
            "done disable closing",
            "done enable closing",
            "refused trigger program 999",
            "done export-all customers",
            "done trigger customers",
            "done on",
            "done trigger customers",
        ]
    );
}
