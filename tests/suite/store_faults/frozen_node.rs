//! A node that freezes, at whatever point, holds no lock that another node needs.

use super::*;
use crate::cluster::join;
use crate::faults::proxy::Link;

/// Gives the node that will freeze a database user of its own, by which its sessions are known.
fn as_user(url: &str, user: &str) -> String {
    Postgres::shared().administer(&[&format!("create role {user} superuser login")]);
    url.replacen("//lancio:", &format!("//{user}:"), 1)
}

/// Once the server has done all that the frozen node asked of it.
#[track_caller]
fn assert_holds_up_nobody(site: &Site, user: &str) {
    let sessions = format!(
        "select count(*) filter (where state = 'active' and wait_event_type is distinct from 'Client'),
             count(*) filter (where backend_xid is not null and state <> 'idle')
         from pg_stat_activity where usename = '{user}'"
    );
    let writing = wait_for("its sessions to settle", || {
        site.sql(&sessions).strip_prefix("0|").map(str::to_owned)
    });
    assert_eq!(writing, "0", "sessions of the frozen node have written, and not committed");
    let starts = || number(site, "select count(*) from lancio_runs where node = 'a'");
    let before = starts();
    wait_until("the other node to start a job", || starts() > before);
}

#[track_caller]
fn wait_for_holders(site: &Site, nodes: &str) {
    let holders = "select string_agg(node, ' ' order by node) from lancio_instances";
    wait_until(&format!("the holders to be {nodes}"), || site.sql(holders) == nodes);
}

#[test]
fn a_node_that_is_stopped_at_many_moments_under_load() {
    let busy =
        |n| job(&format!("job-{n}"), "true", &format!("instance = {}; cooldown = '1s'", n % 4));
    let config = [LEASE, &instances(4), &(0..100).map(busy).collect::<String>()].concat();
    let site = Site::on(Db::Postgres, &config);
    let _a = join(&site, "a");
    site.wait_for_event("daemon.ready");
    let b = join_by(&site, "b", &as_user(site.database.as_ref().unwrap(), "stopped"));
    wait_for_holders(&site, "a a b b");

    let starts = || number(&site, "select count(*) from lancio_runs where node = 'b'");
    for _ in 0..12 {
        let before = starts();
        b.signal(Signal::CONT);
        wait_until("it to be at work", || starts() > before);
        b.signal(Signal::STOP);
        assert_holds_up_nobody(&site, "stopped");
    }
    wait_for_holders(&site, "a a a a");
}

#[test]
fn a_node_whose_link_freezes_while_the_server_sends_it_many_jobs() {
    let description = "x".repeat(10_000);
    let large = |n| {
        job(
            &format!("job-{n}"),
            "true",
            &format!("instance = {}; description = '{description}'", n % 2),
        )
    };
    let jobs =
        ticker("tick-0", 0) + &ticker("tick-1", 1) + &(0..1_000).map(large).collect::<String>();
    let config = [QUICK, LEASE, &instances(2), &jobs].concat();
    let site = Site::on(Db::Postgres, &config);
    let proxy = Proxy::to(Postgres::shared().port);
    let freeze_during = |cause: &mut dyn FnMut()| {
        proxy.freeze_after_answers_of(32 << 10);
        cause();
        wait_until("the link to freeze", || proxy.link() == Link::Frozen);
        assert_holds_up_nobody(&site, "cut_off");
    };
    let _a = join(&site, "a");
    site.wait_for_events("instance.started", 2);

    let (url, mut b) = (as_user(&through(&proxy, &site), "cut_off"), None);
    freeze_during(&mut || b = Some(join_by(&site, "b", &url)));
    proxy.set(Link::Clear);
    wait_for_holders(&site, "a b");

    // A new job has each node read its instance's jobs again.
    site.configure(&(config + &job("new-0", "true", "") + &job("new-1", "true", "instance = 1")));
    freeze_during(&mut || {
        drop(site.sql("insert into lancio_commands (command) values ('reload')"))
    });
    wait_for_holders(&site, "a a");
}
