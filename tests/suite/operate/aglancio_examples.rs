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

#[test]
fn the_demonstration_runs() {
    let site = Site::new("");
    let shown =
        Ran::of(&mut site.program(project_file("examples/aglancio/demo").to_str().unwrap()))
            .succeeded();
    assert_contains(&shown, "put-job: swneclienti is replaced: 5m after each run ends");
    assert_contains(&shown, "standby: the standby is now: 23:15-05:00 each day and Sundays");
}

/// With the example loaded, on tables that `rows` has filled.
fn erp(rows: &str) -> (Site, Daemon) {
    let example = |name: &str| project_file(&format!("examples/aglancio/{name}"));
    let site = Site::on(Db::Postgres, "");
    let database = site
        .read("lancio.toml")
        .lines()
        .find(|line| line.starts_with("database"))
        .unwrap()
        .to_owned();
    let config = std::fs::read_to_string(example("lancio.toml")).unwrap();
    site.write("lancio.toml", format!("{database}\n{FAST}{config}"));
    site.script("sync", "#!/bin/sh\necho \"$1 $LANCIO_OPERATION $LANCIO_DIRECTION $LANCIO_EXPORT_ALL\" >> ran\nexec ./hold \"$1\"\n");
    Ran::of(site.sql_client().arg("-f").arg(example("tables.sql"))).succeeded();
    site.sql(rows);
    let daemon = site.start();
    for _ in 0..2 {
        Ran::of(site.sql_client().arg("-1f").arg(example("triggers.sql"))).succeeded();
    }
    (site, daemon)
}

impl Site {
    #[track_caller]
    fn wait_to_select(&self, query: &str, expected: &str) {
        wait_until(&format!("{expected:?} from {query}"), || {
            self.sql(&format!("select {query}")) == expected
        });
    }
}

#[test]
fn the_screens_drive_lancio_and_see_its_state() {
    let (site, _daemon) = erp("insert into arpazien values ('ACME', 'S', 0, 0, '', '', 0)");
    let job = "concat_ws('|', name, instance, schedule, enabled, description) from lancio_jobs order by id";
    site.sql(
        "insert into arpproc values (100, 'CLIENTI', 'Customers', 'new ones', 'T', 15, 'E', 7), (100000, 'X', '', '', 'T', 1, '', 0)",
    );
    site.wait_to_select(job, "clienti|0|15m after each run ends|f|Customers: new ones");
    site.sql("insert into arpstprc values (100, 'ACME', 5, 'S', 20, 'I')");
    assert_eq!(site.wait_for_lines("ran", 1), ["CLIENTI E I 0"]);
    site.wait_to_select("concat_ws(' ', a_stpr_stato, a_stpr_processo_disponibile, a_stpr_att_data > 0) from arpstprc", "I S t");
    site.open("CLIENTI");
    site.wait_to_select(
        "concat_ws(' ', a_stpr_stato, a_stpr_n_cicli_oggi, a_stpr_sched_data > 0) from arpstprc",
        "A 1 t",
    );
    site.wait_to_select(
        "concat_ws(' ', a_ist_ultimo_id_avviato, a_ist_ultimo_id_eseguito, a_ist_fl_spenta, a_ist_n_cicli_oggi, a_ist_n_processi)
         from istanzesync where a_ist_istanza = 5",
        "100 100 N 1 1",
    );
    assert_eq!(site.json("check")["jobs"][0]["tags"], json!(["group-7"]));

    site.sql("update arpstprc set a_stpr_forzo_ese = 'S', a_stpr_esporta_tutto = 'S'");
    assert_eq!(site.wait_for_lines("ran", 2)[1], "CLIENTI E I 1");
    site.wait_to_select(
        "concat(a_stpr_forzo_ese, a_stpr_esporta_tutto, a_stpr_prec_data > 0) from arpstprc",
        "NNt",
    );
    site.sql("update arpstprc set a_stpr_tempo_attesa = 5, a_stpr_istanza = 7; update arpproc set a_proc_des = ''");
    site.wait_to_select(job, "clienti|7|5m after each run ends|t|Customers");

    // A built-in route takes fixed times to instance 80.
    site.sql(
        "insert into arpprcsched values (100, 'ACME', 630, 6, 13, '', 'S'), (100, 'ACME', 5, 0, 0, '', ''), (100, 'ACME', 1, 0, 0, 'C', 'S');
         update arpproc set a_proc_modo_sched = 'O'",
    );
    site.wait_to_select(
        job,
        "clienti|80|daily at 00:05; at 06:30 on day 13 of the month if it is Sat|t|Customers",
    );
    site.sql("delete from arpprcsched where a_prcs_ora = 630; insert into arpproc values (200, 'clienti', '', '', '', 0, '', 0)");
    site.wait_to_select(
        job,
        "clienti-100|80|daily at 00:05|t|Customers\nclienti-200|0|only when triggered|f",
    );
    assert_eq!(site.history("clienti-100").len(), 2);
    site.sql("delete from arpproc where a_proc_id = 200");
    site.wait_to_select(job, "clienti|80|daily at 00:05|t|Customers");

    site.sql("update arpazien set razi_standby_inizio = 2315, razi_standby_fine = 500, razi_gg_week_stop = '67'");
    wait_until("the standby", || {
        site.json("status")["standby"] == "23:15-05:00 each day, Saturdays and Sundays"
    });
    let company = "concat_ws('|', razi_attiva_sincro, trim(razi_switch_onoff), razi_aglancio_reload) from arpazien";
    site.sql("update arpazien set razi_switch_onoff = 'OFF'");
    site.wait_to_select(company, "N||0");
    assert_eq!(site.json("status")["switch"], "off");
    site.sql("update arpazien set razi_switch_onoff = 'ON', razi_aglancio_reload = 1");
    site.wait_to_select(company, "S||2");
    site.wait_for_event("config.reloaded");
    site.lancio("off").succeeded();
    site.wait_to_select(company, "N||2");
    site.sql("update arpazien set razi_attiva_sincro = 'S'");
    wait_until("the switch", || site.json("status")["switch"] == "on");

    site.sql("update lancio_stored_instance_days set day = cast(day as date) - 1; update lancio_stored_job_days set day = cast(day as date) - 1");
    site.wait_to_select(
        "concat_ws(' ', a_agsi_istanza, a_agsi_n_cicli) from aglstoricoistanza",
        "5 2",
    );
    site.wait_to_select(
        "concat_ws(' ', a_stpr_n_cicli_oggi, a_stpr_n_cicli_ieri) from arpstprc",
        "0 2",
    );
    assert_eq!(site.sql("select answer from lancio_commands where state <> 'done'"), "");
}

#[test]
fn whatever_lancio_has_missed_or_refused_is_mended_or_shown() {
    let (site, _daemon) = erp("insert into arpazien values ('ACME', 'N', 0, 0, '', '', 0), ('OTHER', 'S', 0, 0, '', '', 0);
         insert into arpproc values (1, 'A', '', '', 'O', 0, '', 0), (2, 'B', '', '', 'T', 5, '', 0);
         insert into arpstprc values (1, 'ACME', 0, 'S', 0, ''), (2, 'ACME', 0, 'S', 0, '');
         insert into arpprcsched values (1, 'ACME', 630, 0, 0, '', 'S')");
    let jobs = "string_agg(concat_ws(' ', id, name, enabled), ', ' order by id) from lancio_jobs";
    let available = "string_agg(a_stpr_processo_disponibile, '' order by a_stpr_id) from arpstprc";
    site.wait_to_select(jobs, "1 a t, 2 b t");
    site.sql("update arpproc set a_proc_prg = case a_proc_id when 1 then 'B' else 'A' end");
    site.wait_to_select(jobs, "1 b t, 2 a t");
    site.lancio("job remove a").succeeded();
    site.lancio("job put stray --template aglancio-program --id 9 prg=X").succeeded();
    site.wait_to_select(jobs, "1 b t, 2 a t");

    site.sql("insert into arpprcsched values (1, 'ACME', 2400, 0, 0, '', 'S')");
    site.wait_to_select(available, "NS");
    site.sql("insert into arpproc values (3, 'B', '', '', '', 0, '', 0)");
    site.wait_to_select(jobs, "1 b-1 t, 2 a t, 3 b-3 f");
    site.sql("delete from arpproc where a_proc_id = 3; update arpstprc set a_stpr_fl_attivazione = 'N' where a_stpr_id = 1");
    site.wait_to_select(jobs, "1 b f, 2 a t");
    site.sql("delete from arpprcsched where a_prcs_ora = 2400");
    site.wait_to_select(available, "SS");
    site.sql("update arpproc set a_proc_prg = 'A 2' where a_proc_id = 2; update arpprcsched set a_prcs_day_of_week = 8");
    site.wait_to_select(available, "NN");
    site.sql("update arpstprc set a_stpr_fl_attivazione = 'N'");
    site.wait_to_select(jobs, "1 b f, 2 a f");
    assert!(site.events("command.refused").len() < 20);
    assert_eq!(site.sql("select count(*) from lancio_commands where company = 'OTHER'"), "0");
}

#[test]
fn the_138_programs_become_the_jobs_that_the_import_gives() {
    let copy = |table: &str| {
        let rows =
            std::fs::read_to_string(project_file(&format!("tests/cases/import/erp/{table}.csv")))
                .unwrap();
        let mut rows = csv::Reader::from_reader(rows.as_bytes());
        let columns = rows.headers().unwrap().iter().collect::<Vec<_>>().join(", ");
        let quoted = |row: csv::Result<csv::StringRecord>| {
            let values: Vec<_> =
                row.unwrap().iter().map(|it| format!("'{}'", it.replace('\'', "''"))).collect();
            format!("({})", values.join(", "))
        };
        format!(
            "insert into {table} ({columns}) values {};",
            rows.records().map(quoted).collect::<Vec<_>>().join(", ")
        )
    };
    let tables = ["ARPAZIEN", "ARPPROC", "ARPSTPRC", "ARPPRCSCHED"].map(copy).concat();
    let (site, _daemon) = erp(&(tables + "update arpazien set razi_attiva_sincro = 'N'"));
    site.wait_to_select("count(*) from lancio_jobs", "138");
    let summary = |check: Value| {
        let jobs = check["jobs"].as_array().unwrap().iter();
        let sorted = |words: &Value| {
            text(words).split("; ").map(str::to_owned).collect::<std::collections::BTreeSet<_>>()
        };
        jobs.map(|it| {
            json!([
                it["name"],
                it["id"],
                it["instance"],
                it["enabled"],
                it["about"],
                sorted(&it["description"])
            ])
        })
        .collect::<Vec<_>>()
    };
    let imported = site.json(&format!(
        "--config {} check",
        project_file("tests/cases/import/erp/lancio.toml").display()
    ));
    assert_eq!(summary(site.json("check")), summary(imported));
    assert_eq!(site.lines("ran"), [""; 0], "the switch was off");
}
