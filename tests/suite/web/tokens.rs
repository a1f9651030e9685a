//! Named tokens, the audit, and requests that are repeated.

use super::*;

on_both_databases!(
    the_audit_has_who_gave_what_and_a_backup_keeps_it_with_the_tokens,
    a_repeated_request_gets_the_first_answer_for_seven_days,
);

fn the_audit_has_who_gave_what_and_a_backup_keeps_it_with_the_tokens(db: Db) {
    let config = job("export", "true", "params.shop = { pattern = '[a-z]+', default = 'all' }")
        + &job("other", "true", "")
        + WEB;
    let site = Site::on(db, &config);
    let daemon = site.start();
    let token = add_token(&site, "anna --role operator --jobs export --expires 90d");
    assert_contains(&site.lancio("token add anna --role admin").exited(2), "already");
    assert_contains(&site.lancio("token add admin --role admin").exited(2), "already");
    assert_contains(&site.lancio("token remove ana").exited(2), "no token");
    add_token(&site, "carla --role viewer --reason auditor");
    assert_eq!(site.json("audit")[0]["reason"], "auditor");
    let order = json!({ "command": "trigger", "target": "export", "params": { "shop": "north" }, "reason": "asked" });
    client(&site).bearing(&token).command(&order).json(200);
    assert_eq!(site.wait_for_runs("export", 1)[0]["by"], "anna");
    Ran::of(site.command("disable export --reason stocktaking").env("SUDO_USER", "bruno"))
        .succeeded();
    site.lancio("trigger other").succeeded();

    let why = site.lancio("why export").succeeded();
    assert!(
        why.starts_with("export: bruno as ") && why.contains("disabled it: stocktaking"),
        "{why}"
    );
    let audit = site.json("audit export --since 1h");
    assert_eq!(column(audit.as_array().unwrap(), "reason"), json!(["stocktaking", "asked"]));
    assert_eq!(
        [&audit[1]["by"], &audit[1]["params"], &audit[1]["state"]],
        ["anna", r#"{"shop":"north"}"#, "done"]
    );
    assert_contains(&site.lancio("audit").succeeded(), "add-token anna");

    site.lancio("backup saved").succeeded();
    daemon.stop();
    assert!(!site.read("saved").contains(&token) && !site.read("daemon.log").contains(&token));
    let copy = Site::on(db, &config);
    copy.lancio(&format!("restore {}", site.path("saved").display())).succeeded();
    assert_eq!(
        (copy.json("audit"), copy.json("token list")),
        (site.json("audit"), site.json("token list"))
    );
    let _daemon = copy.start();
    assert_eq!(client(&copy).bearing(&token).json("/api/jobs")["total"], 1);
}

#[test]
fn a_client_of_postgresql_is_named_by_its_role_whatever_it_claims() {
    let site = Site::on(Db::Postgres, &job("export", "true", ""));
    let _daemon = site.start();
    site.sql(
        "create role erp_screens; grant insert on lancio_commands to erp_screens; set role erp_screens;
         insert into lancio_commands (command, target, issued_by, given_by) values ('pause', 'export', 'anna', 'anna')",
    );
    let entry = &site.json("audit")[0];
    assert_eq!([&entry["by"], &entry["issued_by"]], ["erp_screens", "anna"]);
    wait_until("the pause", || site.lancio("why export").stdout.contains("erp_screens paused it"));
}

fn a_repeated_request_gets_the_first_answer_for_seven_days(db: Db) {
    let site =
        Site::on(db, &(job("hook", "true", "params.n = { type = 'integer', default = 0 }") + WEB));
    let _daemon = site.start();
    let with_key = |name| {
        client(&site)
            .bearing(&add_token(&site, &format!("{name} --role operator --jobs hook")))
            .with("idempotency-key", "k")
    };
    let (shop, bank) = (with_key("shop"), with_key("bank"));
    let order = |n| json!({ "command": "trigger", "target": "hook", "params": { "n": n } });
    let answers = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| shop.command(&order(1)).json(200)))
            .map(|it| it.join().unwrap())
    });
    assert!(answers.iter().all(|answer| *answer == answers[0]));
    assert_contains(&shop.command(&order(2)).json(422).to_string(), "another command");
    site.configure(&(job("hook", "true", "params.n = { type = 'integer', min = 2 }") + WEB));
    site.lancio("reload").succeeded();
    assert_eq!(shop.command(&order(1)).json(200), answers[0]);
    assert_ne!(bank.command(&order(2)).json(200)["id"], answers[0]["id"]);

    site.sql("update lancio_commands set issued_at = '2020-01-01'");
    assert_ne!(shop.command(&order(3)).json(200)["id"], answers[0]["id"]);
    assert_eq!(site.sql("select count(*) from lancio_commands where command = 'trigger'"), "3");
}
