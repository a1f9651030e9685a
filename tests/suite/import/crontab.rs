//! What the lines of a crontab become.

use super::*;

fn import(crontab: &str) -> Import {
    Site::with_files(&[("tab", crontab)]).import("crontab tab --user app")
}

#[test]
fn a_system_crontab_keeps_its_users_variables_and_comments() {
    let site = Site::with_files(&[("tab", SERVERS)]);
    let import = site.import("crontab --system tab");
    assert_eq!(
        import.config["job"][0],
        json!({
            "name": "cron-copy-files-a571",
            "description": "Copy the shop's files, perché no",
            "command": "[ -d /srv/shop ] && /opt/shop/copy-files --to \"$TARGET\"",
            "cron": "40 2 * * *",
            "missed": "skip",
            "user": "root",
            "dir": "~",
            "shell": "/bin/bash",
            "env": {
                "PATH": "/usr/bin:/bin",
                "SHELL": "/bin/bash",
                "MAILTO": "ops",
                "TARGET": "/srv/copies ",
            },
        })
    );
    assert_eq!(import.jobs("user"), json!(["root", "nobody", "root"]));
    assert_eq!(import.jobs("on_start"), json!([null, null, true]));
    assert_eq!(import.config["job"][2]["env"]["PATH"], "/opt/shop:/usr/bin");
    assert_contains(&site.read("lancio.toml"), "# 0 5 * * * root /opt/shop/retired\n");
    assert_eq!(
        import.config["alert"],
        json!([{ "on": ["output"], "mail": "ops", "jobs": import.jobs("name") }])
    );
}

#[test]
fn a_variable_is_literal_but_for_its_outer_blanks_and_quotes() {
    for (line, value) in [
        ("V=$HOME/bin:~", "$HOME/bin:~"),
        ("  V \t=  two words  ", "two words"),
        ("V=' padded '", " padded "),
        ("'V'=\"\"", ""),
        ("V=a=b # 50% \\n", "a=b # 50% \\n"),
        ("V=\"open", "\"open"),
        ("V=old\nV=new", "new"),
    ] {
        let import = import(&format!("{line}\n@daily a=b c\nV=later\n"));
        assert_eq!(import.config["job"][0]["env"]["V"], value, "{line}");
        assert_eq!(import.jobs("command"), json!(["a=b c"]));
    }
}

#[test]
fn percent_signs_split_a_line_as_under_cron() {
    for (line, command, input, is_warned_of) in [
        (r"echo '50\%'", "echo '50%'", None, false),
        ("cat%one%two", "cat", Some("one\ntwo\n"), false),
        (r"cat%5\% \x \\%%it's%", "cat", Some("5% \\x \\%\nit's\n"), false),
        (r"echo \\\! \\%in", r"echo \\! \", Some("in\n"), true),
        ("cat%", "cat", None, false),
        ("echo 'a' \"b\"%in", "echo 'a' \"b\"", Some("in\n"), false),
        ("date \"+%F\" > day", "date \"+", Some("F\" > day\n"), true),
        ("echo '5%'", "echo '5", Some("'\n"), true),
        ("touch $(date -u %s)", "touch $(date -u ", Some("s)\n"), true),
        ("date +%F", "date +", Some("F\n"), true),
    ] {
        let import = import(&format!("\n@daily {line}\n"));
        assert_eq!(import.jobs("command"), json!([command]));
        assert_eq!(import.jobs("stdin"), json!([input]));
        assert_eq!(import.warnings.contains("tab:2: a % ends the command"), is_warned_of, "{line}");
    }
}

#[test]
fn a_crontab_from_another_system_gives_the_same_jobs() {
    let site = Site::with_files(&[("clean", SERVERS)]);
    let clean = site.try_import("crontab --system clean").succeeded();
    let windows = format!("\u{feff}{}", SERVERS.trim_end().replace('\n', "\r\n"));
    for saved in [
        utf16(&windows),
        windows.into_bytes(),
        SERVERS.replace('\n', "\r").into_bytes(),
        SERVERS.replacen('\n', "\r\n", 5).into_bytes(),
        SERVERS.replace("\"\n", "\" \t\n").into_bytes(),
    ] {
        site.write("saved", saved);
        assert_eq!(site.try_import("crontab --system saved").succeeded(), clean);
    }
}

#[test]
fn a_job_keeps_its_zone_through_the_clock_changes_of_the_host() {
    let crontab = "30 1 * * * a\nCRON_TZ=UTC\n30 1 * * * b\nCRON_TZ=\nTZ=UTC\n30 1 * * * c";
    let mut site = Site::with_files(&[("tab", crontab)]);
    site.env.push(("TZ", "Europe/London".into()));
    let (in_utc, in_tokyo) = (["01:30", "01:30"], ["16:30", "16:30"]);
    for (options, from, [unpinned, pinned]) in [
        ("", "2027-10-30T12:00Z", [["00:30", "01:30"], in_utc]),
        ("", "2027-03-27T12:00Z", [["01:00", "00:30"], in_utc]),
        ("--timezone Asia/Tokyo", "2027-10-30T12:00Z", [in_tokyo, in_utc]),
        ("--timezone Asia/Tokyo --instance 3", "2027-10-30T12:00Z", [in_tokyo, in_utc]),
    ] {
        let names = site.import(&format!("crontab tab --user app {options}")).jobs("name");
        for (name, expected) in list(&names).iter().zip([unpinned, pinned, unpinned]) {
            let times = site.json(&format!("next {} --from {from} -n 2", text(name)));
            let times: Vec<_> =
                list(&times).iter().map(|t| time(t).format("%R").to_string()).collect();
            assert_eq!(times, expected, "{name} {options} {from}");
        }
    }
}

#[test]
fn a_name_depends_on_its_own_line_alone() {
    let line = "0 3 * * * cd /srv && X=1 nice -n 9 ./bin/Tidy.sh --all\n";
    let alone = import(line).jobs("name")[0].clone();
    assert!(text(&alone).starts_with("cron-tidy-sh-"), "{alone}");
    let names = import(&format!("A=b\n{}{line}{line}", line.replace('3', "4"))).jobs("name");
    assert_eq!(list(&names)[1..], [alone.clone(), json!(format!("{}-2", text(&alone)))]);
}

#[test]
fn what_will_differ_is_named_with_its_line() {
    let import = import("0 0 30 2 * root x\nLOGNAME=other\nMAILFROM=me\nMAILTO=a@b@c\n@hourly y");
    assert_eq!(import.jobs("cron"), json!([null, "@hourly"]));
    assert_eq!(import.config["job"][1]["env"].get("LOGNAME"), None);
    for warning in [
        "tab:1: this cron line can never fire",
        "tab:1: the command begins with root",
        "tab:2: LOGNAME is left out",
        "tab:3: MAILFROM",
        "tab:4: \"a@b@c\" is not a mail address",
        "with 5 warnings",
    ] {
        assert_contains(&import.warnings, warning);
    }
}

#[test]
fn text_from_a_crontab_stays_text() {
    let odd = "x ''' \"\"\" \\n $(y) \u{1b} ]] = {";
    let import = import(&format!("# {odd}\n\na.b\"={odd}\n# {odd}\n@daily {odd}%[[job]]"));
    assert_eq!(import.jobs("command"), json!([odd]));
    assert_eq!(import.jobs("description"), json!([odd]));
    assert_eq!(import.jobs("stdin"), json!(["[[job]]\n"]));
    assert_eq!(import.config["job"][0]["env"]["a.b\""], odd);
}

#[test]
fn a_bad_line_is_refused_with_its_number() {
    for (line, error) in [
        ("61 * * * * root x", "the minute field"),
        ("0 8 * * fri-mon root x", "the weekday range fri-mon wraps"),
        ("@often root x", "\"@often\" is not @hourly"),
        ("0 8 * *", "\"0 8 * *\" is neither"),
        ("export A=b", "\"export A=b\" is neither"),
        ("0 8 * * *", "a user and a command must follow"),
        ("0 8 * * * root", "the command is missing"),
        ("0 8 * * * /bin/x y", "\"/bin/x\" is not a user's name: leave out --system"),
        ("CRON_TZ=Europe/Rom", "\"Europe/Rom\" is not a time zone"),
        ("SHELL=''", "SHELL is empty"),
        ("@daily root x\0", "a crontab cannot hold NUL"),
    ] {
        let site = Site::with_files(&[("tab", &format!("# first\r\n{line}\r\n"))]);
        assert_contains(&site.refused_import("crontab --system tab"), &format!("tab:2: {error}"));
    }
}
