//! The page of a cluster, behind nginx with TLS.

use std::net::TcpListener;

use super::browser::{Browser, ENTER};
use super::*;
use crate::cluster::{LEASE, join};

const NGINX: &str = "daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path body; uwsgi_temp_path body; scgi_temp_path body;
    SERVERS
}";

/// The block of docs/web.md, for one host's server.
fn server_block(host: &str, port: u16, upstream: &str) -> String {
    let manual = include_str!("../../../docs/web.md");
    let block = manual.split("```nginx").nth(1).unwrap().split("```").next().unwrap();
    block
        .replace("443", &format!("127.0.0.1:{port}"))
        .replace("host-a.example.com", &format!("{host}.localhost"))
        .replace("/etc/ssl/lancio", "server")
        .replace("127.0.0.1:8138", upstream)
}

#[test]
fn one_token_works_on_every_host_and_one_link_leads_to_the_output_until_that_host_is_lost() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let lanes = "instance = [{ id = 0, nodes = ['a'] }, { id = 1, nodes = ['b'] }]\n";
    let jobs = job("far", "echo printed on b; ./hold gate", "instance = 1");
    let site = Site::on(
        Db::Postgres,
        &format!("{LEASE}{lanes}{jobs}{WEB}url = 'https://{{node}}.localhost:{port}'"),
    );
    let address = |count: usize| {
        text(&site.wait_for_events("web.started", count)[count - 1]["address"]).to_owned()
    };
    let (_a, a) = (join(&site, "a"), address(1));
    let (daemon_b, b) = (join(&site, "b"), address(2));
    site.certify();
    site.write(
        "nginx.conf",
        NGINX.replace("SERVERS", &(server_block("a", port, &a) + &server_block("b", port, &b))),
    );
    let start = "PATH=$PATH:/usr/sbin exec nginx -e stderr -c nginx.conf -p $PWD";
    let nginx = site.spawn(site.program("sh").args(["-c", start]));
    wait_until("nginx", || site.path("nginx.pid").exists());

    let (token, browser) = (add_token(&site, "anna --role operator"), Browser::open(&site));
    let sign_in = || browser.type_into("#token", &format!("{token}{ENTER}"));
    browser.go(&format!("https://a.localhost:{port}/job?name=far"));
    sign_in();
    browser.click("button[value=trigger]");
    browser.wait_to_read("#elsewhere", "Its output is on b");
    browser.click("#elsewhere a");
    sign_in();
    browser.wait_to_read("#output", "printed on b");
    assert_eq!(browser.value("location.href"), format!("https://b.localhost:{port}/run?id=1"));
    let proxied = Client { url: format!("http://{a}"), headers: Vec::new() }
        .with("x-forwarded-proto", "https");
    assert_contains(proxied.get(&format!("/sign-in?token={token}")).header("set-cookie"), "Secure");

    daemon_b.kill();
    browser.wait_to_read("#notices", "lancio is not answering");
    browser.go(&format!("https://a.localhost:{port}/"));
    browser.wait_to_read("#verdict", "run 1 of far is on the lost node b");
    browser.click("nav a[href='/nodes']");
    browser.wait_to_read("#nodes", "lost");
    nginx.kill();
}
