//! Lines that other crons write, or that Debian's does not run as they look.

use super::*;

fn import(dialect: &str, crontab: &str) -> Import {
    Site::with_files(&[("tab", crontab)]).import(&format!("crontab tab --dialect {dialect}"))
}

#[test]
fn times_keep_the_meaning_that_their_cron_gives_them() {
    for (dialect, times, cron, warning) in [
        ("debian", "0 3 * * 4-0", "0 3 * * 4-0", "never runs the weekdays 4-0"),
        ("debian", "0 3 * * thu-sun", "0 3 * * thu-sun", "never runs the weekdays thu-sun"),
        ("debian", "*/90 * * * *", "*/90 * * * *", "use `every`"),
        ("debian", "0 */36 * * *", "0 */36 * * *", "use `every`"),
        ("debian", "0\u{a0}3\u{a0}* * *", "0 3 * * *", ""),
        ("debian", "-0 3 * * *", "0 3 * * *", ""),
        ("debian", "@every_minute", "* * * * *", ""),
        ("cronie", "7~7 3 * * *", "7 3 * * *", "random minute"),
        ("bsd", "?7-7 3 * * *", "7 3 * * *", "random minute"),
        ("bsd", "5/10 * * * *", "5-59/10 * * * *", ""),
        ("busybox", "0 22-2 * * fri-mon", "0 22,23,0,1,2 * * 5,6,0,1", ""),
        ("busybox", "5/10 * * * *", "5 * * * *", "just 5"),
        ("busybox", "0 3 */2 * 1", "0 3 2-31/2 * 1", ""),
        ("busybox", "0 3 15 * 0-6", "0 3 15 * *", ""),
        ("busybox", "0 3 */1 * 1", "0 3 * * 1", ""),
        ("busybox", "0 3 1-31 * 1", "0 3 1-31 * 1", ""),
        ("bsd", "0 3 * * 5-0", "0 3 * * 5-0", "never runs the weekdays 5-0"),
        ("busybox", "0 3 * * 7", "0 3 * * 7", "now Sunday"),
        ("supercronic", "0 0 3 * * *", "0 0 3 * *", "sixth field is the year"),
        ("supercronic", "*/15 0 3 ? * MON-FRI *", "*/15 0 3 * * MON-FRI", ""),
        ("supercronic", "0 3 */2 * 1", "0 3 1-31/2 * 1", ""),
        ("supercronic", "0 3 L * ?", "0 3 L * *", ""),
    ] {
        let import = import(dialect, &format!("{times} /bin/x\n"));
        assert_eq!(
            (import.jobs("cron"), import.jobs("command")),
            (json!([cron]), json!(["/bin/x"])),
            "{dialect} {times}"
        );
        assert_eq!(
            import.warnings.contains("tab:1: "),
            !warning.is_empty(),
            "{times}: {}",
            import.warnings
        );
        assert_contains(&import.warnings, warning);
    }
}

#[test]
fn a_random_time_is_picked_within_its_range_and_stays() {
    let crontab: Vec<_> = (0..20).map(|number| format!("~/20 2~4 * * * job {number}\n")).collect();
    let times = import("debian", &crontab.concat()).jobs("cron");
    for cron in list(&times) {
        let (first, rest) = text(cron).split_once("-59/20 ").unwrap();
        assert!(
            first.parse::<u8>().unwrap() < 20 && ["2 * * *", "3 * * *", "4 * * *"].contains(&rest),
            "{cron}"
        );
    }
    assert!(list(&times).iter().any(|it| *it != times[0]));
    assert_eq!(import("debian", &crontab[7]).jobs("cron")[0], times[7]);
}

#[test]
fn a_line_that_could_be_misread_is_refused_by_its_number() {
    for (dialect, line, cause) in [
        ("debian", "0 0 3 * * * /bin/x", "more than five time fields"),
        ("debian", "0 0 3 * * MON-FRI /bin/x", "--dialect supercronic"),
        ("cronie", "0 3 * * * 2027 /bin/x", "more than five time fields"),
        ("supercronic", "0 3 * * * 2027 /bin/x", "no year"),
        ("supercronic", "0 3 15W * * /bin/x", "day of month"),
        ("debian", "0 3 ? * 1 /bin/x", "--dialect"),
        ("debian", "9~1 3 * * * /bin/x", "minute"),
        ("debian", "0 3 * * * -u app /bin/x", "-n, -q and -s"),
        ("debian", "0 3 * * * /bin/x \\", "--dialect busybox"),
        ("debian", "0 3 * * * /bin/x;\\", "--dialect busybox"),
        ("debian", "0 0 3 * * Monday /bin/x", "more than five time fields"),
        ("debian", "0 0 3 * * L /bin/x", "more than five time fields"),
        ("debian", "@daily 03:00 /bin/x", "takes no time"),
        ("debian", "TZ=UTC 0 3 * * * /bin/x", "a line of its own"),
        ("debian", "@every 5m /bin/x", "@every"),
    ] {
        let site = Site::with_files(&[("tab", &format!("# note\n{line}\n"))]);
        let error = site.refused_import(&format!("crontab tab --dialect {dialect}"));
        assert_contains(&error, "tab:2: ");
        assert_contains(&error, cause);
    }
}

#[test]
fn options_and_intervals_of_the_bsds_are_carried_over() {
    let site = Site::with_files(&[("tab", "@300 root -ns a\n@every_second root -q -s b\n")]);
    let import = site.import("crontab --system tab");
    assert_eq!(
        (import.jobs("cooldown"), import.jobs("every")),
        (json!(["300s", null]), json!([null, "1s"]))
    );
    assert_eq!(import.jobs("command"), json!(["a", "b"]));
    assert_eq!(column(list(&import.config["alert"]), "on"), json!([["failed"], ["output"]]));
}

#[test]
fn commands_and_variables_read_as_their_cron_reads_them() {
    let busybox = import("busybox", "A=1\n0 3 * * * date +%F \\\n-u # note\n");
    assert_eq!(
        (busybox.jobs("command"), busybox.jobs("env")),
        (json!(["date +%F -u"]), json!([null]))
    );
    assert_contains(&busybox.warnings, "tab:1: A is left out");
    assert_eq!(busybox.config.get("alert"), None);

    let supercronic =
        import("supercronic", "A=1\n@daily date +%F # kept\nA='2'\nCRON_TZ=Asia/Tokyo\n");
    let job = &supercronic.config["job"][0];
    assert_eq!(
        [&job["command"], &job["env"]["A"], &job["timezone"], &job["user"]],
        [&json!("date +%F # kept"), &json!("2"), &json!("Asia/Tokyo"), &Value::Null]
    );
    assert_eq!(import("cronie", r"@daily echo \\ \%").jobs("command"), json!([r"echo \\ %"]));
}
