//! Mail, webhooks and pings over TLS with a private authority, and through a proxy.

use super::*;

/// What `alert test` says of a mail, a webhook and a ping to that host, in this order.
fn try_all(site: &Site, ports: &Value, mail: &str, host: &str, env: &[(&str, &str)]) -> Vec<Value> {
    let https = format!("https://{host}:{}", ports["https"]);
    let (scheme, query) = if mail == "smtps" { ("smtps", "") } else { ("smtp", "?tls=required") };
    site.configure(&format!(
        "ping = '{https}/check'\n[mail]\nurl = '{scheme}://erp:hunter2@{host}:{}{query}'\n\
         [[alert]]\nmail = 'ops@example.com'\n[[alert]]\nwebhook = '{https}/hook'",
        ports[mail]
    ));
    let ran = Ran::of(site.command("alert test --json").envs(env.iter().copied()));
    assert!(!ran.stdout.contains("p%40ss") && !ran.stdout.contains("hunter2"), "{}", ran.stdout);
    serde_json::from_str(&ran.stdout).unwrap()
}

#[track_caller]
fn assert_all_sent(results: &[Value]) {
    assert_eq!(column(results, "error"), json!([null, null, null]));
}

#[track_caller]
fn assert_all_failed(results: &[Value], cause: &str) {
    assert_eq!(results.len(), 3);
    for result in results {
        assert_contains(text(&result["error"]), cause);
    }
}

#[test]
fn only_a_trusted_authority_s_certificate_for_the_right_host_is_accepted() {
    let site = Site::new("");
    let (_servers, ports) = servers(&site);
    site.write("trusted/ours.pem", site.read("ours.crt"));
    for (mail, ours) in
        [("smtps", ("SSL_CERT_FILE", "ours.crt")), ("starttls", ("SSL_CERT_DIR", "trusted"))]
    {
        assert_all_sent(&try_all(&site, &ports, mail, "127.0.0.1", &[ours]));
        assert_all_failed(&try_all(&site, &ports, mail, "localhost", &[ours]), "subjectAltName");
        assert_all_failed(
            &try_all(&site, &ports, mail, "127.0.0.1", &[("SSL_CERT_FILE", "theirs.crt")]),
            "SSL_CERT_FILE",
        );
    }
    assert_eq!(site.lines("requests"), ["/hook", "/check/log", "/hook", "/check/log"]);
    assert_eq!(site.lines("mails").len(), 2);
}

#[test]
fn the_proxy_carries_what_no_proxy_does_not_exempt_and_mail_that_has_no_other_way() {
    let site = Site::new("");
    let (_servers, ports) = servers(&site);
    let proxy = format!("http://erp:p%40ss%3Aw@127.0.0.1:{}", ports["proxy"]);
    let through = |mail, host, proxy: &str, exempt: &str| {
        site.write("tunnels", "");
        let env = [("SSL_CERT_FILE", "ours.crt"), ("HTTPS_PROXY", proxy), ("NO_PROXY", exempt)];
        try_all(&site, &ports, mail, host, &env)
    };
    // Nothing listens at this address, which the proxy takes for 127.0.0.1.
    for mail in ["smtps", "starttls"] {
        assert_all_sent(&through(mail, "127.0.0.2", &proxy, "example.com"));
        assert_eq!(
            site.lines("tunnels"),
            [mail, "https", "https"].map(|it| format!("127.0.0.2:{}", ports[it]))
        );
    }
    assert_all_failed(&through("smtps", "127.0.0.2", &proxy.replace("erp", "other"), ""), "407");
    for unusable in
        ["socks5://127.0.0.1:1", "\"http://127.0.0.1:1\"", "http://127.0.0.1:12/hunter2@127.0.0.1"]
    {
        assert_all_failed(&through("smtps", "127.0.0.2", unusable, ""), "the variable HTTPS_PROXY");
        assert_all_sent(&through("smtps", "127.0.0.1", unusable, "127.0.0.1"));
    }
    assert_all_sent(&through("smtps", "127.0.0.2", &format!("{} ", &proxy["http://".len()..]), ""));
    for (exempt, tunnels) in [("", 2), ("a.example, 127.0.0.1", 0), ("127.0.0.0/8", 0), ("*", 0)] {
        assert_all_sent(&through("smtps", "127.0.0.1", &proxy, exempt));
        assert_eq!(site.lines("tunnels").len(), tunnels, "{exempt}");
    }
}

#[test]
fn a_mail_server_may_have_an_ipv6_address() {
    let site = Site::new("");
    let (_servers, ports) = servers(&site);
    let port = ports.get("ipv6").unwrap_or(&ports["smtp"]);
    site.configure(&format!(
        "[mail]\nurl = 'smtp://erp:hunter2@[::1]:{port}'\n[[alert]]\nmail = 'ops@example.com'"
    ));
    let ran = site.lancio("alert test");
    // On a host without IPv6 it gets as far as trying to connect.
    assert_eq!(ran.code == 0, ports.get("ipv6").is_some(), "{}", ran.stdout);
    assert!(!ran.stdout.contains("lookup"), "{}", ran.stdout);
}
