//! A reload finds nothing left to run.

use super::*;
use crate::cluster::{LEASE, instances, join, wait_for_shares};

fn only_force_removes_every_job(db: Db) {
    let top = "heartbeat = '1s'\ncontrol_dir = '.'\n";
    let config = [top, &job("sync", "echo kept", "")].concat();
    let site = Site::on(db, &config);
    let daemon = site.start();
    for rest in ["", "# [[job]]\n", "include = 'gone/*.toml'\n"] {
        site.configure(&[top, rest].concat());
        assert_contains(&site.lancio("reload").exited(1), "`lancio reload --force`");
    }
    site.write("lancio.toml", "");
    assert_contains(&site.lancio("reload").exited(1), "would remove every job");
    site.configure(top);
    daemon.signal(Signal::HUP);
    site.wait_for_events("config.refused", 5);
    site.write("aglancio-istanze.error", "");
    site.wait_for_events("config.refused", 6);
    assert_eq!(site.output_of("trigger sync --wait"), "kept");

    site.sql("insert into lancio_commands (company, command, argument) values ('default', 'reload', 'FORCE ')");
    assert_eq!(site.wait_for_event("config.reloaded")["message"], "reloaded: removed sync");
    assert_eq!(site.output_of("reload"), "no job changed");
}
on_both_databases!(only_force_removes_every_job);

#[test]
fn a_file_of_queues_alone_is_guarded_too() {
    let site = Site::new("[[queue]]\nname = 'q'\ncommand = ['true']");
    let _daemon = site.start();
    site.configure("");
    assert_contains(&site.lancio("reload").exited(1), "would remove every queue");
    assert_contains(&site.output_of("reload --force"), "queues changed");
}

#[test]
fn the_other_nodes_follow_a_forced_reload() {
    let sync = job("sync", "true", "");
    let site = Site::new(&(instances(2) + &sync));
    let _nodes = ["run --instance 0", "run --instance 1"].map(|command| site.start_with(command));
    site.configure(&instances(2));
    site.output_of("reload --force");
    wait_until("both to reload", || site.json("status")["file_differs"] == false);
    assert_eq!(site.events("config.refused").len(), 0);
}

#[test]
fn a_host_whose_own_file_is_empty_follows_only_a_forced_reload() {
    let top = [LEASE, &instances(2)].concat();
    let site = Site::on(Db::Postgres, &(top.clone() + &job("sync", "true", "")));
    let _a = join(&site, "a");
    site.in_shell("cp lancio.toml b.toml").succeeded();
    let b = site.spawn(site.command("run --node b -c b.toml").env("LANCIO_STATE_DIR", "state-b"));
    wait_for_shares(&site, &[1, 1]);
    site.in_shell("sed -i '/^\\[\\[job/,$d' b.toml").succeeded();

    for (command, event) in [("reload", "config.refused"), ("reload --force", "config.reloaded")] {
        // Frozen, so that the other host gives the answer.
        b.signal(Signal::STOP);
        site.output_of(command);
        b.signal(Signal::CONT);
        wait_until(event, || site.events(event).iter().any(|it| it["jobs"] != 1));
    }
}
