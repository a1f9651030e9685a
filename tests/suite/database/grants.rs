//! The roles are made by the very text that the manual gives.

use crate::support::*;

const MANUAL: &str = include_str!("../../../docs/reliability.md");
const TRIGGER: &str =
    "insert into lancio_commands (company, command, target) values ('default', 'trigger', 'sync')";

fn documented_grants() -> &'static str {
    let (_, section) = MANUAL.split_once("### Roles").unwrap();
    section.split_once("```sql").unwrap().1.split_once("```").unwrap().0
}

/// A site of its own, logged in as a new member of the role.
fn member_of(role: &str, owner: &Site, config: &str) -> Site {
    owner.sql(&format!("create role {role}_member login in role {role}"));
    let url = owner.database.as_ref().unwrap().replace("//lancio:", &format!("//{role}_member:"));
    Site::with_database(Some(url), config)
}

#[track_caller]
fn assert_denied(site: &Site, statements: &[&str]) {
    for statement in statements {
        let refusal = Ran::of(site.sql_client().args(["-c", statement])).exited(1);
        assert_contains(&refusal, "permission denied");
    }
}

#[test]
fn each_documented_role_can_do_its_work_and_no_more() {
    let config = format!("heartbeat = '1s'\n{}", job("sync", "true", ""));
    let owner = Site::on(Db::Postgres, &config);
    let _daemon = owner.start();
    owner.sql("create table invoices (id int)");
    owner.sql(documented_grants());
    let [controller, reader, operator] = ["lancio_control", "lancio_read", "lancio_operate"]
        .map(|role| member_of(role, &owner, &config));

    controller.sql(TRIGGER);
    let audit = "select state, issued_by from lancio_commands";
    wait_until("the answer", || controller.sql(audit) == "done|lancio_control_member");
    assert_denied(
        &controller,
        &[
            "select * from lancio_runs",
            "insert into lancio_commands (command, issued_by) values ('off', 'somebody else')",
        ],
    );

    assert_eq!(reader.wait_for_runs("sync", 1)[0]["outcome"], "succeeded");
    for view in ["jobs", "runs", "instances", "job_days", "instance_days"] {
        assert_eq!(reader.sql(&format!("select count(*) from lancio_{view}")), "1");
    }
    for command in ["status", "why sync", "stats", "health", "plan"] {
        reader.lancio(command).succeeded();
    }
    assert_contains(&reader.lancio("off").exited(2), "permission denied");
    assert_denied(&reader, &[TRIGGER]);

    operator.lancio("trigger sync").succeeded();
    operator.wait_for_runs("sync", 2);

    let worker = member_of("lancio_work", &owner, &config);
    worker.lancio("queue add q a").succeeded();
    let work = "queue work q --rate 99/s --retries 1 --retry-delay 1ms -- false";
    assert_contains(&worker.lancio(work).exited(1), "1 item failed");
    worker.lancio("queue retry q").succeeded();
    worker.lancio("queue drop q").succeeded();

    for site in [controller, reader, operator, worker] {
        assert_denied(
            &site,
            &[
                "select * from invoices",
                "delete from lancio_commands",
                "update lancio_commands set state = 'pending'",
                "update lancio_stored_companies set switch_on = 0",
            ],
        );
    }
}
