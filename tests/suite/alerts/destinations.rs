//! Mail, webhooks and commands as their recipients see them.

use super::*;

const NAME: &str = "<!channel> *è* $(touch pwned) =?utf-8?q?=0D=0ABcc:_x?=";
const HOSTILE_JOB: &str = r#"
[[job]]
name = '<!channel> *è* $(touch pwned) =?utf-8?q?=0D=0ABcc:_x?='
description = "one\r\nBcc: spy@example.com\r\n\r\n\u001b[2J"
command = '''printf '```\n@all <http://example.com|x>\r\n.\r\n\033[31mred\0\377\n'; false'''
env.TOKEN = "env-secret"
cooldown = "1h"
"#;

#[track_caller]
fn assert_is_plain(text: &str) {
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    assert!(!text.contains("env-secret"), "{text:?}");
}

#[test]
fn mail_reaches_an_smtp_server_with_a_hostile_job_as_text() {
    let site = Site::new("");
    let (_servers, ports) = servers(&site);
    let port = &ports["smtp"];
    let config = |password: &str| {
        format!(
            "[mail]\nurl = 'smtp://erp:{password}@127.0.0.1:{port}'\nfrom = 'ERP <erp@example.com>'\n\
             [[alert]]\nmail = ['ops@example.com', 'On Call <call@example.com>']\n{HOSTILE_JOB}"
        )
    };
    site.configure(&config("hunter3"));
    let _daemon = site.start_with("run --node erp1");
    assert_contains(text(&site.wait_for_event("alert.failed")["message"]), "535");
    site.configure(&config("hunter2"));
    site.lancio("reload").succeeded();

    let mail: Value = serde_json::from_str(&site.wait_for_lines("mails", 1)[0]).unwrap();
    assert_eq!(mail["sender"], "erp@example.com");
    assert_eq!(mail["recipients"], json!(["ops@example.com", "call@example.com"]));
    let subject = format!("[lancio erp1] {} failed with exit code 1", NAME.replace("=?", "= ?"));
    assert_eq!(mail["headers"]["subject"], subject);
    assert_eq!(mail["headers"].get("bcc"), None);
    let body = text(&mail["body"]);
    assert_is_plain(body);
    assert_contains(body, r"one\r\nBcc: spy@example.com\r\n\r\n\u{1b}[2J");
    assert_contains(body, "\n.\n\\u{1b}[31mred\\u{0}\u{fffd}\n");
    assert!(!site.read("daemon.log").contains("hunter"));
}

#[test]
fn a_hostile_job_stays_text_in_a_webhook_a_command_and_the_log() {
    let receiver = Receiver::up();
    let command = r#"[[alert]]
        command = '''test -e tried || { touch tried; exit 7; }
            printf %s "$LANCIO_ALERT $LANCIO_JOB $LANCIO_ALERT_TEXT" > variables; cat >> input'''"#;
    let site = Site::new(&[HOSTILE_JOB, &receiver.alert("chat", ""), command].concat());
    let _daemon = site.start();

    let alert = receiver.alerts("chat", 1).remove(0);
    let block = text(&alert["text"]).strip_prefix("```\n").unwrap().strip_suffix("\n```").unwrap();
    assert_is_plain(block);
    assert!(!block.contains("```") && !block.contains(['<', '>']), "{block}");
    assert_contains(block, "&lt;!channel&gt; *è*");
    assert_eq!(alert["job"], NAME);

    assert_contains(text(&site.wait_for_event("alert.failed")["message"]), "exit code 7");
    let input: Value = serde_json::from_str(&site.wait_for_lines("input", 1)[0]).unwrap();
    assert_eq!(input["text"], alert["text"]);
    assert_contains(&site.read("variables"), &format!("failed {NAME} {NAME} failed"));
    assert_is_plain(&site.read("variables"));
    site.wait_for_events("alert.sent", 2);
    assert_is_plain(&site.read("daemon.log"));
    assert!(!site.path("pwned").exists());
}

#[test]
fn alert_test_tries_each_destination_and_names_no_secret() {
    let receiver = Receiver::up();
    let good = [
        format!("ping = '{}'\n[mail]\nfrom = 'erp@example.com'\n", receiver.url("s3cret-check")),
        receiver.alert("s3cret-hook", ""),
        receiver.alert("s3cret-hook", "on = 'output'"),
        "[[alert]]\nmail = 'root'\n[[alert]]\ncommand = ['tee', 's3cret']\n".into(),
    ]
    .concat();
    let mut site = Site::new(&good);
    site.stand_in_for_sendmail();
    let trials = site.json("alert test");
    assert_eq!(column(trials.as_array().unwrap(), "delivered"), json!([true, true, true, true]));
    assert_eq!(column(&receiver.alerts("s3cret-hook", 1), "alert"), json!(["test"]));
    assert_eq!(receiver.requests("s3cret-check", 1)[0].0, "/s3cret-check/log");
    assert_contains(&site.read("mailed"), "sendmail -i -f erp@example.com -- root\n");
    assert_contains(&site.read("s3cret"), "this is a test");
    assert!(!site.path("lancio-state").exists());

    let bad = ["404/s3cret", "302/s3cret"].map(|path| receiver.alert(path, "")).concat();
    site.configure(&(good + &bad + "[[alert]]\ncommand = ['./missing', 's3cret']"));
    let Ran { code, stdout, stderr } = site.lancio("alert test");
    assert_eq!(code, 1);
    for cause in ["answered 404 Not Found", "answered 302", "cannot start ./missing"] {
        assert_contains(&stdout, cause);
    }
    assert!(!(stdout + &stderr).contains("s3cret"));
}

#[test]
fn a_webhook_a_ping_and_a_mail_server_may_come_from_variables_and_files() {
    let receiver = Receiver::up();
    let mut site = Site::new(&format!(
        "[mail]\nurl = {{ file = 'smtp.url' }}\n[[alert]]\nmail = 'ops@example.com'\n[[alert]]\nwebhook = {{ env = 'HOOK' }}\n{}",
        job(
            "sync",
            "echo ${HOOK:-no hook}; false",
            &format!("{AT_ONCE}; ping = {{ file = 'ping.url' }}")
        )
    ));
    let (_servers, ports) = servers(&site);
    site.write("smtp.url", format!("smtp://erp:hunter2@127.0.0.1:{}\n", ports["smtp"]));
    site.write("ping.url", "s3cret");
    let refusal = site.lancio("run").exited(2);
    assert_contains(&refusal, "`webhook`: cannot read $HOOK: the variable is not set");
    assert_contains(&refusal, "`ping`: cannot read ping.url: expected a whole https or http URL");

    site.write("ping.url", receiver.url("s3cret-check"));
    site.env.push(("HOOK", receiver.url("s3cret-hook")));
    let _daemon = site.start();
    assert_eq!(receiver.alerts("s3cret-hook", 1)[0]["output"], "no hook");
    receiver.requests("s3cret-check/fail", 1);
    site.wait_for_lines("mails", 1);
    assert!(!(refusal + &site.read("daemon.log")).contains("s3cret"));
}
