//! What `check` says of alerts.

use super::*;

#[test]
fn a_wrong_alert_is_refused_at_its_line_without_its_secret() {
    for (config, line, cause) in [
        ("[[alert]]\non = 'failed'", 1, "needs one of `mail`, `webhook` and `command`"),
        ("[[alert]]\nmail = 'a'\nwebhook = 'https://example.com/s3cret'", 3, "one destination"),
        ("[[alert]]\nmail = 'a'\non = ['failed', 'test']", 3, "not one of failed, recovered"),
        ("[[alert]]\nmail = 'a'\non = []", 3, "empty list"),
        ("[[alert]]\nmail = 'a'\nremind = 5", 3, "`remind`"),
        ("[[alert]]\nmail = 'a'\njobs = ['snyc']", 3, "did you mean `sync`"),
        ("[[alert]]\nmail = 'a@example.com, b@example.com'", 2, "not one mail address"),
        ("[[alert]]\nmail = \"a@example.com\\nBcc: b@example.com\"", 2, "control characters"),
        ("[[alert]]\nwebhook = 'example.com/s3cret'", 2, "https or http URL"),
        ("[[alert]]\nwebhook = 'https://me:12/s3cret@example.com'", 2, "https or http URL"),
        ("[[alert]]\nmail = 'a'\nwebhok = 'https://example.com/s3cret'", 3, "mean `webhook`"),
        ("ping = 'file:///s3cret'", 1, "https or http URL"),
        ("[mail]\nurl = 'smtp://me:s3cret@example.com'", 2, "could travel unencrypted"),
        ("[mail]\nurl = 'smtps://me:s3cret#@example.com'", 2, "# as %23"),
    ] {
        let error =
            Site::new(&(config.to_owned() + &job("sync", "true", ""))).lancio("check").exited(2);
        assert_contains(&error, cause);
        assert_contains(&error, &format!("lancio.toml:{line}:"));
        assert!(!error.contains("s3cret"), "{error}");
    }
}

#[test]
fn only_check_warns_that_there_is_no_alert() {
    let site = Site::new(&job("sync", "true", "tags = 'erp'"));
    assert_eq!(site.json("check")["warnings"], json!([NO_ALERT]));
    assert_contains(&site.lancio("alert test").exited(2), "no [[alert]]");
    site.start().stop();
    assert_eq!(site.events("config.warning"), [""; 0]);

    site.configure(
        &(job("sync", "true", "tags = 'erp'") + "[[alert]]\ncommand = 'true'\ntags = 'epr'"),
    );
    let warnings = site.json("check")["warnings"].to_string();
    assert_contains(&warnings, "no job has the tag");
    assert!(!warnings.contains(NO_ALERT));
}
