//! Every route and command, with every kind of token.

use super::access::signed_in;
use super::*;

const FOR_THE_SITE: [&str; 9] = [
    "/queues",
    "/queue?name=q",
    "/nodes",
    "/metrics",
    "/api/status",
    "/api/health",
    "/api/plan",
    "/api/stats",
    "/api/queues",
];
const FOR_ANY_TOKEN: [&str; 15] = [
    "/jobs",
    "/job?name=own",
    "/job?name=own-step",
    "/runs",
    "/run?id=3",
    "/pipelines",
    "/pipeline?job=own",
    "/audit",
    "/api/jobs",
    "/api/why?job=own-step",
    "/api/history",
    "/api/logs?run=3",
    "/api/logs/download?run=3",
    "/api/audit",
    "/api/openapi.json",
];
const FOR_OPERATORS: [&str; 2] = ["/job/trigger?name=own", "/preview?command=trigger&target=own"];
const FOR_ADMINS: [&str; 1] = ["/job/edit?template=own-template"];

/// Each with the least role that may give it. `JOB` stands for the target.
const COMMANDS: [(&str, &str, &str, usize); 21] = [
    ("trigger", "JOB", "", 1),
    ("cancel", "JOB", "", 1),
    ("pause", "JOB", "1h", 1),
    ("resume", "JOB", "", 1),
    ("disable", "JOB", "", 2),
    ("enable", "JOB", "", 2),
    ("set-interval", "JOB", "1h", 2),
    ("reset", "JOB", "", 2),
    ("release", "JOB", "", 2),
    ("export-all", "JOB", "", 2),
    ("watermark", "JOB", "clear", 2),
    ("backfill", "JOB", "from 2020-01-01, to 2020-01-02", 2),
    ("cancel", "JOB", "backfill", 2),
    ("put-job", "JOB-2", r#"{"template": "JOB-template"}"#, 2),
    ("remove-job", "JOB-2", "", 2),
    ("off", "", "", 2),
    ("on", "", "", 2),
    ("reload", "", "", 2),
    ("heartbeat", "", "", 2),
    ("standby", "", "", 2),
    ("start", "0", "", 2),
];
const ROLES: [&str; 3] = ["viewer", "operator", "admin"];

/// Run 1 is of `secret`, which failed. The next are of its steps, and of `own`, which waited for it. `secret` is running again.
fn site() -> (Site, Daemon, Client) {
    let jobs = [
        job(
            "secret",
            "./hold gate-$LANCIO_RUN; false",
            &format!("{AT_ONCE}; tags = ['secret-tag']; uses = 'pool'"),
        ),
        job("own", "echo out", &format!("{AT_ONCE}; tags = ['ours']; uses = 'pool'")),
        job("own-step", "true", "after = 'secret'"),
        job("secret-step", "true", "after = 'own-step'"),
        job("own-template", "true", "template = true"),
        job("own-follower", "true", "template = true; after = 'secret'"),
        job("secret-template", "true", "template = true"),
    ];
    let site =
        Site::new(&format!("pools.pool = 1\ninstance = [{{ id = 0 }}]\n{}{WEB}", jobs.concat()));
    let daemon = site.start();
    site.held("gate-1");
    site.open("gate-1");
    site.wait_for_runs("own", 1);
    site.lancio("trigger secret").succeeded();
    wait_until("its second run", || site.job_status("secret")["state"] == "running");
    for command in ["trigger own own-step", "queue add q item"] {
        site.lancio(command).succeeded();
    }
    let client = client(&site);
    client.wait_to_see("/queues", ">q<");
    (site, daemon, client)
}

fn order(&(command, target, argument, _): &(&str, &str, &str, usize), job: &str) -> Value {
    json!({ "command": command, "target": target.replace("JOB", job), "argument": argument.replace("JOB", job) })
}

#[test]
fn each_role_gets_its_routes_and_commands_and_no_others() {
    let (site, _daemon, client) = site();
    for (rank, role) in ROLES.into_iter().enumerate() {
        for is_narrowed in [false, true] {
            let narrowing = if is_narrowed { "--jobs own*" } else { "" };
            let token =
                add_token(&site, &format!("{role}-{is_narrowed} --role {role} {narrowing}"));
            let (holder, who) = (client.bearing(&token), format!("{role} {narrowing}"));
            let routes = [
                (&FOR_THE_SITE[..], !is_narrowed),
                (&FOR_ANY_TOKEN, true),
                (&FOR_OPERATORS, rank >= 1),
                (&FOR_ADMINS, rank == 2),
            ];
            for (paths, is_allowed) in routes {
                for path in paths {
                    assert_eq!(
                        holder.get(path).status,
                        if is_allowed { 200 } else { 403 },
                        "{who} {path}"
                    );
                }
            }
            for command in &COMMANDS {
                let is_allowed =
                    rank >= command.3 && (!is_narrowed || command.1.starts_with("JOB"));
                let status = holder.command(&order(command, "own")).status;
                assert!(
                    if is_allowed { [200, 409].contains(&status) } else { status == 403 },
                    "{who} {command:?}: {status}"
                );
            }
            let is_site_admin = rank == 2 && !is_narrowed;
            assert_eq!(
                holder.post_form("/queue", "target=q&all=1").status,
                if is_site_admin { 303 } else { 403 },
                "{who}"
            );
            assert_eq!(
                holder.post_form("/commands", "command=enable&target=own").status,
                if rank == 2 { 303 } else { 403 },
                "{who}"
            );
            for (path, status) in [("/job/preview", 200), ("/job/edit", 303)] {
                let form = format!("new=1&template=own-template&name=own-{is_narrowed}");
                assert_eq!(
                    holder.post_form(path, &form).status,
                    if rank == 2 { status } else { 403 },
                    "{who} {path}"
                );
            }
            if !is_site_admin {
                assert_eq!(holder.command(&json!({ "command": "stop" })).status, 403, "{who}");
            }
        }
    }
}

#[test]
fn a_narrowed_token_learns_nothing_of_other_jobs() {
    let (site, _daemon, client) = site();
    let holder = client.bearing(&add_token(&site, "anna --role admin --tag ours --jobs own-*"));
    assert_contains(&client.get("/api/history?job=own").body, "run 1 of secret");
    assert_contains(&client.get("/api/history?job=own-step").body, "secret failed");
    client.wait_to_see("/api/why?job=own", "secret");
    assert_eq!(holder.get("/").header("location"), "/jobs");

    let paths = [&FOR_THE_SITE[..], &FOR_ANY_TOKEN, &FOR_OPERATORS, &FOR_ADMINS].concat();
    let more = [
        "/api/why?job=own",
        "/api/why?job=secre",
        "/pipeline?job=own-step",
        "/preview?command=trigger&target=own-step",
        "/jobs?state=running",
    ];
    let commands = (1..=4).map(|id| format!("/api/commands/{id}"));
    for path in paths.into_iter().chain(more).map(String::from).chain(commands) {
        assert!(!holder.get(&path).body.contains("secret"), "{path}");
    }
    for (command, job) in COMMANDS.iter().flat_map(|it| [(it, "own-step"), (it, "own-secre")]) {
        assert!(!holder.command(&order(command, job)).body.contains("secret"), "{command:?} {job}");
    }

    let preview = holder.post_form("/job/preview", "new=1&template=own-follower&name=own-3");
    assert_contains(&preview.body, "After other jobs");

    // What is hidden is answered for as what does not exist.
    let same = |hidden: Reply, absent: Reply| {
        assert_eq!(
            (hidden.status, hidden.body.replace("secret", "absent")),
            (absent.status, absent.body)
        );
        assert!(hidden.status >= 400);
    };
    for path in ["/api/why?job=", "/api/history?job=", "/api/audit?job="] {
        same(holder.get(&format!("{path}secret")), holder.get(&format!("{path}absent")));
    }
    for command in COMMANDS.iter().filter(|it| it.1.starts_with("JOB")) {
        same(holder.command(&order(command, "secret")), holder.command(&order(command, "absent")));
    }
    for path in [
        "/run?id=1",
        "/api/logs?run=1",
        "/api/logs/download?run=1",
        "/job?name=secret",
        "/job/edit?template=secret-template",
    ] {
        assert_eq!(holder.get(path).status, 404, "{path}");
    }
    let borrowed = json!({ "command": "put-job", "target": "own-2", "argument": { "template": "secret-template" } });
    assert_eq!(holder.command(&borrowed).status, 403);
}

#[test]
fn a_token_is_told_of_its_own_command_that_took_a_job_out_of_its_reach() {
    let (site, _daemon, client) = site();
    site.lancio("job put shop --template own-template --tag ours").succeeded();
    let holder = client.bearing(&add_token(&site, "anna --role admin --tag ours"));
    holder.wait_to_see("/api/jobs", "shop");
    let id = &holder.command(&json!({ "command": "remove-job", "target": "shop" })).json(200)["id"];
    let other = client.bearing(&add_token(&site, "bruno --role admin --tag ours"));
    wait_until("the job to go", || other.get(&format!("/api/commands/{id}")).status == 404);
    assert_eq!(holder.json(&format!("/api/commands/{id}"))["state"], "done");
}

#[test]
fn no_route_is_left_untried() {
    let posts =
        ["/", "/commands", "/sign-out", "/job/preview", "/api/commands", "/api/commands/{id}"];
    let tried = [&FOR_THE_SITE[..], &FOR_ANY_TOKEN, &FOR_OPERATORS, &FOR_ADMINS, &posts].concat();
    let tried: Vec<_> = tried.iter().filter_map(|path| path.split('?').next()).collect();
    let sources = [project_files("src/web/mod.rs"), project_files("src/web/openapi.rs")].concat();
    let quoted =
        sources.iter().flat_map(|(_, code)| code.split('"')).filter(|it| it.starts_with('/'));
    let untried: Vec<_> = quoted
        .filter(|it| !it.contains("schemas") && !it.contains(' ') && !tried.contains(it))
        .collect();
    assert_eq!(untried, ["/healthz", "/sign-in"]);
}

#[test]
fn an_expired_or_removed_token_gets_nothing() {
    let (site, _daemon, client) = site();
    let (expired, removed) =
        (add_token(&site, "old --role admin --expires 1s"), add_token(&site, "gone --role admin"));
    let (browser, key) = signed_in(&client, &removed);
    site.lancio("token remove gone").succeeded();
    wait_until("the expiry", || site.lancio("token list").succeeded().contains("(expired)"));
    for holder in [client.bearing(&expired), client.bearing(&removed), browser] {
        for path in
            [&FOR_THE_SITE[..], &FOR_ANY_TOKEN, &FOR_OPERATORS, &FOR_ADMINS, &["/"]].concat()
        {
            assert_eq!(holder.get(path).status, 401, "{path}");
        }
        for command in &COMMANDS {
            assert_eq!(holder.command(&order(command, "own")).status, 401);
        }
        for path in ["/commands", "/queue", "/job/edit", "/job/preview"] {
            assert_eq!(holder.post_form(path, &format!("command=off&key={key}")).status, 401);
        }
    }
}
