//! Who can see and change what.

use std::os::unix::fs::PermissionsExt;

use super::*;

const FOR_PROGRAMS: [&str; 10] = [
    "/metrics",
    "/api/status",
    "/api/health",
    "/api/jobs",
    "/api/why?job=payroll",
    "/api/history",
    "/api/logs?run=1",
    "/api/plan",
    "/api/stats",
    "/api/queues",
];

fn payroll() -> (Site, Daemon, Client) {
    let job = job("payroll", "echo paid", &format!("{AT_ONCE}; env = {{ KEY = 'hunter2' }}"));
    let site = Site::new(&format!("company = 'ACME'\n[log]\nlevel = 'trace'\n{job}{WEB}"));
    let daemon = site.start();
    site.wait_for_event("run.succeeded");
    let client = client(&site);
    (site, daemon, client)
}

fn everything() -> impl Iterator<Item = &'static str> {
    PAGES.into_iter().chain(["/job?name=payroll"]).chain(FOR_PROGRAMS)
}

/// A browser that has followed the link, and the key in the forms that it is shown.
pub fn signed_in(client: &Client, token: &str) -> (Client, String) {
    let reply = client.anonymous().get(&format!("/sign-in?token={token}"));
    assert_eq!((reply.status, reply.header("location")), (303, "/"));
    let cookie = reply.header("set-cookie");
    assert_contains(cookie, "HttpOnly; SameSite=Lax");
    let browser = client.anonymous().with("cookie", cookie.split(';').next().unwrap());
    let page = browser.get("/").body;
    assert!(!page.contains(token));
    let key = page.split(r#"name="key" value=""#).nth(1).unwrap().split('"').next().unwrap();
    (browser, key.to_owned())
}

fn commands_given(site: &Site) -> String {
    site.sql("select count(*) from lancio_commands")
}

#[test]
fn without_a_token_nothing_is_shown_or_changed() {
    let (site, _daemon, client) = payroll();
    let token = token(&site, "");
    let cookie = format!("lancio-{}=", client.url.rsplit(':').next().unwrap());
    let strangers = [
        client.anonymous(),
        client.bearing(""),
        client.bearing(&token[1..]),
        client.anonymous().with("cookie", &cookie),
    ];
    for stranger in strangers {
        for path in everything().chain(["/api/commands/1", "/nowhere", "/sign-in?token=wrong"]) {
            let reply = stranger.get(path);
            assert_eq!(reply.status, 401, "{path}");
            // The sign-in form remembers the address.
            let body = reply.body.replace(path, "");
            assert!(!body.contains("payroll") && !reply.body.contains("ACME"), "{path}");
        }
        assert_eq!(stranger.command(&json!({ "command": "off" })).status, 401);
        assert_eq!(stranger.post_form("/commands", "command=off").status, 401);
    }
    assert_eq!(commands_given(&site), "0");
    wait_until("health", || client.anonymous().get("/healthz").body == "healthy\n");
}

#[test]
fn the_read_only_token_sees_everything_but_commands_and_changes_nothing() {
    let (site, _daemon, client) = payroll();
    let token = token(&site, "--read-only");
    let (onlooker, (browser, key)) = (client.bearing(&token), signed_in(&client, &token));
    client.wait_to_see("/job?name=payroll", "echo paid");
    for path in everything() {
        let reply = onlooker.get(path);
        assert!((200..300).contains(&reply.status), "{path}: {}", reply.body);
        assert!(
            !reply.body.contains("\"/commands\"") && !reply.body.contains("echo paid"),
            "{path}"
        );
    }
    assert_contains(&onlooker.command(&json!({ "command": "off" })).body, "changes nothing");
    assert_eq!(browser.post_form("/commands", &format!("command=off&key={key}")).status, 403);
    assert_eq!(commands_given(&site), "0");
}

#[test]
fn a_form_from_elsewhere_changes_nothing_though_the_cookie_comes_with_it() {
    let (site, _daemon, client) = payroll();
    let (browser, key) = signed_in(&client, &token(&site, ""));
    let (_, onlookers_key) = signed_in(&client, &token(&site, "--read-only"));
    for form in ["command=off", "command=off&key=", &format!("command=off&key={onlookers_key}")] {
        assert_eq!(browser.post_form("/commands", form).status, 403, "{form}");
    }
    assert_eq!(browser.command(&json!({ "command": "off" })).status, 403);
    assert_eq!(browser.get(&format!("/commands?command=off&key={key}")).status, 404);
    for path in ["/sign-out", "/job/edit", "/job/preview", "/queue"] {
        assert_eq!(browser.post_form(path, "key=").status, 403, "{path}");
    }
    let elsewhere = client.anonymous().with("sec-fetch-site", "cross-site");
    assert_eq!(elsewhere.post_form("/sign-in", &format!("token={}", token(&site, ""))).status, 403);
    for next in ["//example.com", "/%5Cexample.com", "https://example.com", "/%09/example.com"] {
        let link = format!("/sign-in?token={}&next={next}", token(&site, ""));
        assert_eq!(client.anonymous().get(&link).header("location"), "/");
    }
    assert_eq!(commands_given(&site), "0");
    assert_contains(browser.get("/").header("content-security-policy"), "frame-ancestors 'none'");

    assert_eq!(browser.post_form("/commands", &format!("command=off&key={key}")).status, 303);
    let audit = site.sql("select command, state, issued_by, given_by from lancio_commands");
    assert_eq!(audit, "off|done|web@127.0.0.1|admin");
    assert_contains(
        browser.post_form("/sign-out", &format!("key={key}")).header("set-cookie"),
        "Max-Age=0",
    );
}

#[test]
fn no_answer_has_a_value_of_env_and_no_log_has_a_token() {
    let (site, daemon, client) = payroll();
    let tokens = [token(&site, ""), token(&site, "--read-only")];
    signed_in(&client, &tokens[0]);
    signed_in(&client, &tokens[1]);
    client.command(&json!({ "command": "trigger", "target": "payroll" })).json(200);
    for path in everything() {
        assert!(!client.get(path).body.contains("hunter2"), "{path}");
    }
    daemon.stop();
    let log = site.read("daemon.log");
    assert!(log.contains("web.started") && tokens.iter().all(|token| !log.contains(token)));
    for name in ["web-token", "web-token-read-only"] {
        let file = site.path(&format!("lancio-state/company-ACME/{name}")).metadata().unwrap();
        assert_eq!(file.permissions().mode() & 0o777, 0o600);
    }
}
