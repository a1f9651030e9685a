//! What follows when a server turns an alert or a ping down.

use std::time::{Duration, Instant};

use super::*;

#[test]
fn a_refused_mailbox_keeps_no_other_from_its_mail_and_a_full_one_gets_it_later() {
    let site = Site::new("");
    let (_servers, ports) = servers(&site);
    site.configure(&format!(
        "[mail]\nurl = 'smtp://erp:hunter2@127.0.0.1:{}'\n\
         [[alert]]\nmail = ['gone@example.com', 'full@example.com', 'ops@example.com']\n{}",
        ports["smtp"],
        ["a", "b"].map(|name| job(name, "test -e mended", AT_ONCE)).concat()
    ));
    let _daemon = site.start();
    let recipients = |count| {
        let mails = site
            .wait_for_lines("mails", count)
            .into_iter()
            .map(|line| serde_json::from_str(&line).unwrap());
        column(&mails.collect::<Vec<_>>(), "recipients")
    };
    assert_eq!(recipients(2), json!([["ops@example.com"], ["ops@example.com"]]));
    assert_contains(text(&site.wait_for_event("alert.refused")["message"]), "no such mailbox");
    site.write("emptied", "");
    site.write("mended", "");
    site.lancio("trigger a --wait").succeeded();
    // The recovery is one mail to both if the full mailbox has caught up by then.
    wait_until("three mails for each", || {
        let all = recipients(0).to_string();
        all.matches("ops@").count() >= 3 && all.matches("full@").count() >= 3
    });
    let mails = site.lines("mails").into_iter().map(|line| serde_json::from_str(&line).unwrap());
    let late = mails.filter(|mail: &Value| mail["recipients"].to_string().contains("full@"));
    let subjects: Vec<_> = late.map(|mail| mail["headers"]["subject"].to_string()).collect();
    let of_a: Vec<_> = subjects.iter().filter(|subject| subject.contains("] a ")).collect();
    assert!(subjects.len() == 3 && of_a[0].contains("a failed"), "{subjects:?}");

    let tested = site.lancio("alert test");
    assert_eq!(tested.code, 1);
    assert_contains(&tested.stdout, "for gone@example.com");
}

#[test]
fn an_alert_that_is_refused_for_good_is_logged_with_the_server_s_words_and_not_tried_again() {
    let receiver = Receiver::answering(|request, body| {
        if body.contains("\"job\":\"huge\"") {
            answer(413, &format!("too large\nfor {}", request.url()))
        } else {
            answer(200, "")
        }
    });
    let site = Site::new(
        &[receiver.alert("s3cret-hook", ""), job("huge", "false", AT_ONCE), last_word()].concat(),
    );
    let _daemon = site.start();
    let message = site.wait_for_event("alert.refused")["message"].clone();
    assert_contains(text(&message), "413 Payload Too Large: too large for /***");
    assert_eq!(receiver.everything("s3cret", &site), ["failed huge"]);
    assert_eq!(site.events("alert.failed").len(), 0);
}

#[test]
fn retry_after_is_obeyed_in_each_of_its_forms() {
    let tries = Arc::new(Mutex::new(Vec::<(String, Instant)>::new()));
    let noted = tries.clone();
    let receiver = Receiver::answering(move |request, _| {
        let mut tries = noted.lock().unwrap();
        let is_first = tries.iter().all(|(path, _)| path != request.url());
        tries.push((request.url().into(), Instant::now()));
        let after = |value: &str| {
            answer(429, "")
                .with_header(tiny_http::Header::from_bytes("Retry-After", value).unwrap())
        };
        match request.url() {
            _ if !is_first => answer(200, ""),
            "/date" => after(
                &(chrono::Utc::now() + Duration::from_secs(4))
                    .format("%a, %d %b %Y %T GMT")
                    .to_string(),
            ),
            "/discord" => answer(429, r#"{"retry_after": 2.5}"#),
            "/telegram" => answer(429, r#"{"ok": false, "parameters": {"retry_after": 3}}"#),
            _ => after("3"),
        }
    });
    let paths = ["seconds", "date", "discord", "telegram"];
    let failing = job("sync", "false", &format!("{AT_ONCE}; ping = '{}'", receiver.url("ping")));
    let site = Site::new(&(paths.map(|path| receiver.alert(path, "")).concat() + &failing));
    let _daemon = site.start();
    for path in paths.into_iter().chain(["ping/start"]) {
        receiver.requests(path, 2);
        let times: Vec<_> = tries
            .lock()
            .unwrap()
            .iter()
            .filter(|(it, _)| it[1..] == *path)
            .map(|(_, at)| *at)
            .collect();
        assert!(times[1] - times[0] >= Duration::from_millis(2500), "{path}");
    }
}

#[test]
fn a_ping_that_healthchecks_has_ignored_is_a_failure_despite_its_status() {
    for words in ["OK (not found)", "OK (rate limited)"] {
        let receiver = Receiver::answering(move |_, _| answer(200, words));
        let site = Site::new(&format!("ping = '{}'", receiver.url("check")));
        let tested = site.lancio("alert test");
        assert_eq!(tested.code, 1);
        assert_contains(&tested.stdout, words);
        if words.contains("not found") {
            let _daemon = site.start();
            assert_contains(text(&site.wait_for_event("ping.failed")["message"]), words);
        }
    }
}
