//! What AGLANCIO's tables mean.

use super::*;

const COMPANIES: &str =
    "razi_azi,razi_attiva_sincro,razi_standby_inizio,razi_standby_fine,razi_gg_week_stop";
const PROGRAMS: &str = "a_proc_id,a_proc_prg,a_proc_nome,a_proc_des,a_proc_modo_sched,\
                        a_proc_tempo_std,a_proc_operazione,a_proc_padre_id";
const SETTINGS: &str = "a_stpr_id,a_stpr_azi,a_stpr_istanza,a_stpr_fl_attivazione,\
                        a_stpr_tempo_attesa,a_stpr_direzione,a_stpr_forzo_ese,a_stpr_esporta_tutto";
const TIMES: &str = "a_prcs_id,a_prcs_azi,a_prcs_ora,a_prcs_day_of_week,a_prcs_day_of_month,\
                     a_prcs_fl_canc,a_prcs_fl_attiva";

/// The rows of each table, which begin on line 2.
fn tables(rows: [&str; 4]) -> Site {
    let site = Site::new("");
    let headers = [COMPANIES, PROGRAMS, SETTINGS, TIMES];
    for (((name, _), header), rows) in ERP.iter().zip(headers).zip(rows) {
        site.write(name, format!("{header}\n{rows}\n"));
    }
    site
}

#[test]
fn the_erp_has_the_jobs_instances_routes_and_standby_of_its_reference() {
    let mut reference: Value =
        toml::from_str(include_str!("../../cases/import/erp/lancio.toml")).unwrap();
    for job in reference["job"].as_array_mut().unwrap() {
        job.as_object_mut().unwrap().remove("expected");
    }
    let site = Site::with_files(&ERP);
    let import = site.import("aglancio . --command './sync {prg}' --timezone Europe/Rome");
    assert_eq!(import.config, reference);
    assert_contains(&import.warnings, "LANCIO_LAST_SUCCESS empty");
    assert_contains(&import.warnings, "ARPPRCSCHED.csv:3: deleted and inactive times");
}

#[test]
fn what_a_configuration_cannot_hold_is_named_with_its_line() {
    let site = tables([
        "ACME,N,0,0,",
        "1,FIRST,,,T,0,,0\n2,UNSET,,,T,5,,0\n3,TIMELESS,,,O,0,,0\n4,ODD,,,X,0,,0",
        "1,ACME,0,S,0,,S,S\n3,ACME,7,S,0,,N,\n4,ACME,0,Y,0,,,\n9,ACME,0,S,0,,,\n2,OTHER,0,S,0,,,",
        "1,ACME,500,0,0,,S\n8,ACME,500,0,0,,S",
    ]);
    let import = site.import("aglancio .");
    assert_eq!(import.jobs("enabled"), json!([null, false, null, false]));
    assert_eq!(import.jobs("cooldown"), json!(["60m", "5m", null, null]));
    assert_eq!(import.config["instance"], json!([{"id": 0}, {"id": 7}]));
    assert_eq!(import.config.get("standby"), None);
    for warning in [
        "ARPAZIEN.csv:2: the master switch is off: run `lancio off`",
        "ARPPROC.csv:3: unset is disabled",
        "ARPPROC.csv:4: timeless runs only when triggered",
        "ARPPROC.csv:5: odd runs only when triggered: its mode \"X\"",
        "ARPSTPRC.csv:2: a forced run is pending: run `lancio trigger first`",
        "ARPSTPRC.csv:2: a full export is pending: run `lancio export-all first`",
        "ARPSTPRC.csv:4: a_stpr_fl_attivazione is Y",
        "ARPSTPRC.csv:5: this row is left out: ARPPROC has no program 9",
        "ARPSTPRC.csv:6: left out from here on: 1 row of the company \"OTHER\"",
        "ARPPRCSCHED.csv:2: this time is left out",
        "ARPPRCSCHED.csv:3: this row is left out",
    ] {
        assert_contains(&import.warnings, warning);
    }
}

#[test]
fn one_of_several_companies_is_chosen() {
    let site = tables([
        "ACME,S,0,0,0\nBETA,S,2200,0,76",
        "1,SYNC,Stock,by depot,O,0,E,40\n2,sync,,,T,0,E,0",
        "1,ACME,0,S,0,E,,\n1,BETA,85,S,0,I,,\n2,BETA,3,S,7,I,,",
        "1,ACME,100,0,0,,S\n1,BETA,5,7,13,,S",
    ]);
    assert_contains(&site.refused_import("aglancio ."), "choose with --company: ACME, BETA");
    assert_contains(&site.refused_import("aglancio . --company X"), "no company X, only ACME");

    let import = site.import("aglancio . --company beta");
    let standby = json!({"hours": "22:00-00:00", "weekdays": ["sat", "sun"]});
    assert_eq!((&import.config["company"], &import.config["standby"]), (&json!("BETA"), &standby));
    assert_eq!(
        import.config["instance"],
        json!([{"id": 3}, {"id": 85, "ignore_standby_hours": true}])
    );
    assert_eq!(import.jobs("name"), json!(["sync-1", "sync-2"]));
    assert_eq!(import.jobs("description"), json!(["Stock: by depot", null]));
    assert_eq!(import.jobs("tags"), json!([["group-40"], null]));
    assert_eq!(import.jobs("at"), json!([["sun day 13 00:05"], null]));
}

#[test]
fn text_from_the_tables_stays_text() {
    let odd = "a \"b\" 'c' $(d) {prg} \\\n[[job]]\n'''\"\"\"";
    let cell = format!("\"{}\"", odd.replace('"', "\"\""));
    let site = tables(["ACME,S,0,0,0", &format!("1,{cell},{cell},,T,5,E,0"), "", ""]);
    let import = site.import("aglancio . --command \"'my sync' --program={prg}\"");
    assert_eq!(import.jobs("command"), json!([["my sync", format!("--program={odd}")]]));
    assert_eq!(import.jobs("description"), json!([odd]));
}

#[test]
fn values_that_cannot_be_right_are_refused_with_their_place() {
    let sound = ["ACME,S,0,0,0", "1,SYNC,,,O,0,E,0", "1,ACME,0,S,0,E,,", "1,ACME,500,0,0,,S"];
    for (table, rows, error) in [
        (0, "", "ARPAZIEN.csv:1: the table has no company"),
        (0, "ACME,S,0,0,0\nacme,S,0,0,0", "ARPAZIEN.csv:3: ACME has a row already"),
        (0, "ACME,S,0,0,1234567", "ARPAZIEN.csv:2: this standby never ends"),
        (0, "ACME,S,0,2359,0", "ARPAZIEN.csv:2: this standby never ends"),
        (0, "ACME,S,,500,0", "ARPAZIEN.csv:2: razi_standby_inizio is \"\""),
        (0, "ACME,S,0,0,8", "ARPAZIEN.csv:2: razi_gg_week_stop is \"8\""),
        (1, "1,A,,,T,0,E,0\n\n\n1,B,,,T,0,E,0", "ARPPROC.csv:5: a_proc_id 1 is on line 2 too"),
        (1, "1.000,A,,,T,0,E,0", "ARPPROC.csv:2: a_proc_id is \"1.000\""),
        (1, "1,,,,T,0,E,0", "ARPPROC.csv:2: a_proc_prg is \"\""),
        (1, "1,--all,,,T,0,E,0", "ARPPROC.csv:2: the command would take \"--all\" for an option"),
        (1, "1,A,x\0y,,T,0,E,0", "ARPPROC.csv:2: a_proc_nome: text cannot hold a NUL"),
        (1, "1,A,one, two,,T,0,E,0", "ARPPROC.csv:2: the header has 8 cells, and this row 9"),
        (1, "1,A,\"open,,T,0,E,0", "ARPPROC.csv:2: the header has 8 cells, and this row 3"),
        (1, "1,A,,,T,2.5,E,0", "ARPPROC.csv:2: a_proc_tempo_std is \"2.5\""),
        (2, "1,ACME,100,S,0,E,,", "ARPSTPRC.csv:2: a_stpr_istanza is \"100\""),
        (2, "1,ACME,0,VERO,0,E,,", "ARPSTPRC.csv:2: a_stpr_fl_attivazione is \"VERO\""),
        (3, "1,ACME,1260,0,0,,S", "ARPPRCSCHED.csv:2: a_prcs_ora is \"1260\""),
        (3, "1,ACME,5.00,0,0,,S", "ARPPRCSCHED.csv:2: a_prcs_ora is \"5.00\""),
        (3, "1,ACME,500,8,0,,S", "ARPPRCSCHED.csv:2: a_prcs_day_of_week is \"8\""),
        (3, "1,ACME,500,0,32,,S", "ARPPRCSCHED.csv:2: a_prcs_day_of_month is \"32\""),
    ] {
        let mut all = sound;
        all[table] = rows;
        assert_contains(&tables(all).refused_import("aglancio ."), error);
    }
}

#[test]
fn what_aglancio_would_not_run_is_disabled_or_made_a_requirement() {
    let site = Site::with_files(&ERP);
    let before = site.import("aglancio .");
    let first = list(&before.config["job"]).iter().find(|job| job["enabled"].is_null()).unwrap();
    for (name, table) in ERP {
        let renumber = |cell: &str| {
            if cell.parse().ok() == first["id"].as_u64() {
                "100000".into()
            } else {
                cell.to_owned()
            }
        };
        let header: Vec<_> = table.lines().next().unwrap().split(',').collect();
        let id = header.iter().position(|it| ["a_proc_id", "a_stpr_id", "a_prcs_id"].contains(it));
        let row = |line: &str| {
            line.split(',')
                .enumerate()
                .map(|(at, it)| if Some(at) == id { renumber(it) } else { it.into() })
                .collect::<Vec<_>>()
                .join(",")
        };
        site.write(name, table.lines().map(row).collect::<Vec<_>>().join("\n"));
    }
    let import = site.import("aglancio . --command 'cobol {prg} {id}' --requires '/opt/{prg}.cob'");
    let (job, program) = (list(&import.config["job"]).last().unwrap(), text(&first["command"][1]));
    assert_eq!(
        (&job["command"], &job["enabled"]),
        (&json!(["cobol", program, "100000"]), &json!(false))
    );
    assert_eq!(job["requires"], json!([format!("/opt/{program}.cob")]));
    assert_contains(&import.warnings, "never runs an id of 100000 or more");
    assert_contains(
        &site.refused_import("aglancio . --command 'cobol {prg} {azi}'"),
        "{azi} stands for nothing",
    );
}
