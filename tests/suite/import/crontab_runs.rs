//! Imported jobs start as they did under cron: in the home folder, with little environment.

use nix::unistd::{User, getuid};

use super::*;

#[test]
fn a_job_gets_the_folder_environment_and_input_of_cron() {
    let job = r#"@reboot pwd -P; echo "$LOGNAME $SHELL $PATH $V ${DAEMONS-unset}"; cat%one%two"#;
    let mut site = Site::new("");
    site.stand_in_for_sendmail();
    let elsewhere = site.path("").canonicalize().unwrap();
    site.write("tab", format!("V='$HOME'\n{job}\nHOME={}\n{job}\n", elsewhere.display()));
    site.env.push(("DAEMONS", "own".into()));
    let names = site.import("crontab tab").jobs("name");
    assert_eq!(site.json("check")["warnings"], json!([]));

    let _daemon = site.start();
    let me = User::from_uid(getuid()).unwrap().unwrap();
    let home = me.dir.canonicalize().unwrap_or("/".into());
    for (name, dir) in list(&names).iter().map(text).zip([home, elsewhere]) {
        site.wait_for_runs(name, 1);
        assert_eq!(
            site.lancio(&format!("logs {name}")).succeeded(),
            format!("{}\n{} /bin/sh /usr/bin:/bin $HOME unset\none\ntwo\n", dir.display(), me.name)
        );
    }
}

#[test]
fn without_a_user_the_home_is_the_daemons_as_it_is_at_each_run() {
    let mut site = Site::new(
        r#"[[job]]
        name = "where"
        command = "pwd -P"
        dir = "~"
        cooldown = "1s""#,
    );
    site.env.push(("HOME", site.path("home").display().to_string()));
    let _daemon = site.start();
    let first = &site.wait_for_runs("where", 1)[0]["run"];
    assert_eq!(site.lancio(&format!("logs where --run {first}")).succeeded(), "/\n");

    site.write("home/.profile", "");
    wait_until("a run at home", || site.lancio("logs where").stdout.ends_with("/home\n"));
}

#[test]
fn output_is_mailed_to_mailto_or_the_user_and_silence_is_not() {
    let mut site = Site::new("");
    site.stand_in_for_sendmail();
    let lines = [
        "@reboot echo first",
        "MAILTO=",
        "@reboot echo unwanted",
        "MAILTO=ops,dba@example.com",
        "@reboot true",
        "@reboot echo second; exit 1",
    ];
    site.write("tab", lines.join("\n"));
    site.import("crontab tab");
    let daemon = site.start();
    site.wait_for_events("run.succeeded", 3);
    site.wait_for_events("alert.sent", 2);
    daemon.stop();

    let (mailed, me) = (site.read("mailed"), User::from_uid(getuid()).unwrap().unwrap().name);
    let mails: Vec<_> = mailed.split("sendmail -i -- ").skip(1).collect();
    assert_eq!(mails.len(), 2, "{mailed}");
    for (to, output) in [(&*me, "first"), ("ops dba@example.com", "second")] {
        let mail = mails.iter().find(|mail| mail.lines().next() == Some(to)).unwrap();
        assert_eq!(mail.lines().last(), Some(output));
    }
}
