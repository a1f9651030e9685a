//! Values from env files, variables and files of their own.

use super::*;

#[test]
fn an_env_file_reads_the_same_however_it_was_saved() {
    let lines = [
        "J=-Xms1g -Xmx2g",
        "CS=Host=db;User Id=x",
        "A=ab'cd",
        "",
        "B=db",
        "C=o'clock",
        r"P=C:\dati\è",
    ];
    let print = r#"printf '%s|' "$J" "$CS" "$A" "$B" "$C" "$P""#;
    let site = Site::new(&job("show", print, "env_file = 'app.env'"));
    let _daemon = site.start();
    let utf16 = "\u{feff}".to_owned() + &lines.join("\r\n");
    let utf16 = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let with_mark = format!("\u{feff}{}", lines.join("\n")).into_bytes();
    for bytes in ["\n", "\r\n", "\r"]
        .map(|end| lines.join(end).into_bytes())
        .into_iter()
        .chain([with_mark, utf16])
    {
        site.write("app.env", bytes);
        assert_eq!(
            site.output_of("trigger show --wait"),
            r"-Xms1g -Xmx2g|Host=db;User Id=x|ab'cd|db|o'clock|C:\dati\è|"
        );
    }

    site.write("app.env", "A=1\nP=\"C:\\sesame\\new\"\n");
    for said in [site.lancio("check").exited(0), site.lancio("trigger show --wait").exited(1)] {
        assert_contains(&said, "app.env: line 2 has two readings");
        assert!(!said.contains("sesame"), "{said}");
    }
}

#[test]
fn a_value_from_outside_is_a_secret_of_the_jobs_that_ask_for_it() {
    let keys = "env.PIN = { env = 'ERP_PIN' }; env.KEY = { file = 'key' }";
    let other = "printf %s \"${ERP_PIN:-none} $COPY\"";
    let mut site = Site::new(
        &(job("owner", "echo $PIN $KEY | tee seen", keys)
            + &job("other", other, "env_file = 'copy.env'")
            + &job("lacking", "true", "env.X = { file = 'absent' }")
            + "[[alert]]\ncommand = 'echo ${ERP_PIN:-none} >> alerted'\n"
            + &format!("[[queue]]\nname = 'q'\ncommand = '{other}'\npoll = '20ms'")),
    );
    site.write("copy.env", "COPY=$ERP_PIN");
    assert_contains(&site.lancio("check").exited(0), "the variable ERP_PIN is not set here");
    site.env.push(("ERP_PIN", "from-variable".into()));
    let _daemon = site.start();
    for key in ["first-key", "second-key"] {
        site.write("key", format!("{key}\r\n"));
        assert_eq!(site.output_of("trigger owner --wait"), "*** ***");
        assert_eq!(site.lines("seen"), [format!("from-variable {key}")]);
    }
    assert_eq!(site.output_of("trigger other --wait"), "none $ERP_PIN");
    site.lancio("queue add q a").succeeded();
    assert_eq!(site.json("queue results q --wait")[0]["result"], "none ");
    assert_contains(&site.lancio("trigger lacking --wait").exited(1), "absent for its variable X");
    assert_eq!(site.wait_for_lines("alerted", 1)[0], "none");
    assert_eq!(
        site.in_shell("grep -rl -e from-variable -e first-key lancio-state daemon.log").stdout,
        ""
    );
}

#[test]
fn a_command_finds_a_database_that_only_the_daemon_has_the_variable_for() {
    let config =
        "database = { env = 'ERP_DB' }\n".to_owned() + &job("show", "echo ${ERP_DB:-none}", "");
    let (site, url) = (Site::new(&config), Postgres::shared().create_database());
    for command in ["run", "status", "trigger show", "queue list"] {
        assert_contains(
            &site.lancio(command).exited(2),
            "cannot read $ERP_DB: the variable is not set",
        );
    }
    assert_contains(&site.lancio("check").exited(0), "$ERP_DB");
    assert!(!site.path("lancio-state/lancio.db").exists());

    let daemon = site.spawn(site.command("run").env("ERP_DB", &url));
    site.wait_for_event("daemon.ready");
    assert_eq!(site.output_of("trigger show --wait"), "none");
    daemon.stop();

    site.write("db.url", url + "\n");
    site.configure(&config.replace("env = 'ERP_DB'", "file = 'db.url'"));
    assert_eq!(site.history("show").len(), 1);
}

#[test]
fn a_wrong_reference_is_an_error() {
    for (value, error) in [
        ("{ env = '$URL' }", "without a $"),
        ("{ file = '' }", "empty"),
        ("{ env = 'A', file = 'b' }", "{ env = \"NAME\" }"),
        ("{ vault = 'A' }", "{ file = \"PATH\" }"),
    ] {
        assert_contains(&Site::new(&format!("ping = {value}")).lancio("check").exited(2), error);
    }
}
