//! When and where the server runs.

use std::net::TcpListener;

use super::*;

fn manual() -> String {
    job("report", "true", "")
}

/// Of each thread, by name.
fn niceness(daemon: &Daemon) -> Vec<(String, i32)> {
    let read = |stat: &String| {
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        Some((name.to_owned(), rest.split(' ').nth(16)?.parse().ok()?))
    };
    daemon.threads("stat").iter().filter_map(read).collect()
}

#[test]
fn reloads_turn_it_on_move_it_and_turn_it_off() {
    let site = Site::new(&manual());
    let daemon = site.start();
    let web_threads = || {
        let threads = niceness(&daemon).into_iter();
        threads
            .filter(|(name, _)| name == "lancio-web" || name.starts_with("actix"))
            .collect::<Vec<_>>()
    };
    assert_eq!(web_threads(), []);
    assert!(!site.path("lancio-state/company-default/web-token").exists());
    assert_contains(&site.lancio("web").exited(2), "the web page is off");

    site.configure(&(manual() + WEB));
    site.lancio("reload").succeeded();
    let first = client(&site);
    assert!(first.is_served());
    let scheduler = niceness(&daemon)[0].1;
    assert!(web_threads().len() >= 2);
    assert!(web_threads().iter().all(|(_, nice)| *nice == (scheduler + 5).min(19)));

    site.configure(&(manual() + &WEB.replace("127.0.0.1", "127.0.0.2")));
    site.lancio("reload").succeeded();
    site.wait_for_events("web.started", 2);
    let second = client(&site);
    assert!(
        second.url.starts_with("http://127.0.0.2:") && second.is_served() && !first.is_served()
    );
    assert_eq!(first.headers, second.headers, "the token stays");

    site.configure(&manual());
    site.lancio("reload").succeeded();
    wait_until("its threads to end", || web_threads().is_empty());
    assert!(site.events("actor.restarted").is_empty());
}

#[test]
fn a_port_in_use_is_reported_once_stops_no_job_and_is_taken_when_free() {
    // An address that no other test uses, so that nobody else takes the port once it is free.
    let squatter = TcpListener::bind("127.0.0.3:0").unwrap();
    let address = squatter.local_addr().unwrap();
    let jobs = job("tick", "true", "every = '1s'");
    let site = Site::new(&format!("heartbeat = '1s'\n{jobs}[web]\nlisten = '{address}'"));
    let _daemon = site.start();
    let cause = format!("cannot listen on {address}: Address already in use");
    assert_contains(text(&site.wait_for_event("web.failed")["message"]), &cause);
    site.wait_for_runs("tick", 2);
    assert_contains(&site.lancio("health").stdout, &cause);

    drop(squatter);
    assert!(client(&site).is_served());
    wait_until("health to clear", || !site.lancio("health").stdout.contains(&cause));
    assert_eq!(site.events("web.failed").len(), 1);
}

#[test]
fn one_node_of_a_host_serves_and_another_takes_over() {
    let lanes = "heartbeat = '1s'\n[[instance]]\nid = 0\n[[instance]]\nid = 1\n";
    let site =
        Site::new(&format!("{lanes}{}{}{WEB}", manual(), job("other", "true", "instance = 1")));
    let first = site.start_with("run --instance 0 --node north");
    let north = client(&site);
    let _second = site.start_with("run --instance 1 --node south");
    assert_contains(&north.wait_to_see("/nodes", "south"), "north");
    assert_eq!(site.events("web.started").len(), 1);

    first.kill();
    site.wait_for_events("web.started", 2);
    let south = client(&site);
    south.wait_to_see("/", "instance 0 has no daemon");
    let reply = south.anonymous().get("/healthz");
    assert_eq!((reply.status, reply.body.as_str()), (503, "unhealthy\n"));
}

#[test]
#[cfg(debug_assertions)]
fn it_comes_back_when_its_actor_or_its_server_dies() {
    let site = Site::new(&format!("heartbeat = '1h'\n{}{WEB}", manual()));
    let daemon = site.start();
    for (restarts, target) in (1..).zip(["web", "webserver"]) {
        site.wait_for_events("web.started", restarts);
        site.write("panic", target);
        daemon.signal(Signal::USR2);
        site.wait_for_events("web.started", restarts + 1);
        client(&site).wait_to_see("/metrics", &format!("lancio_actor_restarts_total {restarts}\n"));
    }
    assert_eq!(column(&site.events("actor.restarted"), "actor"), json!(["web", "web"]));
}

#[test]
fn with_the_database_away_it_says_so() {
    // Closes each connection at once, as a proxy before a dead database does.
    let database = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://lancio:hunter2@{}/erp", database.local_addr().unwrap());
    std::thread::spawn(move || database.incoming().take(10_000).for_each(drop));
    let site = Site::with_database(Some(url), &(manual() + WEB));
    let _daemon = site.spawn(&mut site.command("run"));
    let client = client(&site);

    assert!(!client.wait_to_see("/", "cannot read the database").contains("hunter2"));
    assert_contains(&client.get("/metrics").body, "lancio_database_up 0");
    for path in ["/healthz", "/jobs", "/api/status"] {
        assert_eq!(client.get(path).status, 503, "{path}");
    }
    assert_contains(
        &client.command(&json!({ "command": "off" })).json(503).to_string(),
        "database",
    );
}

#[test]
fn its_settings_are_checked() {
    let site = Site::new("");
    for (table, words) in [
        ("listen = 'localhost:8138'", "not an IP address and port"),
        ("listen = '127.0.0.1'", "not an IP address and port"),
        ("lisen = '127.0.0.1:8138'", "unknown key `lisen`"),
    ] {
        site.configure(&format!("{}[web]\n{table}", manual()));
        assert_contains(&site.lancio("check").exited(2), words);
    }
    site.configure(&format!("{}[web]\nlisten = '0.0.0.0:8138'", manual()));
    assert_contains(&site.lancio("check").exited(0), "plain HTTP");
    assert_contains(&site.lancio("web").exited(1), "no token yet");
}
