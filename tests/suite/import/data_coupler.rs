//! Data-Coupler's schedules.

use super::*;

/// One enabled schedule, whose own fields are on line 2.
fn schedule(fields: &str) -> Site {
    let json = format!("{{\"ProfileId\": 7, \"IsEnabled\": true, \"IsActive\": true,\n{fields}}}");
    Site::with_files(&[("in.json", &json)])
}

#[test]
fn each_type_of_schedule_has_its_counterpart() {
    let site = Site::with_files(&[("in.json", COUPLER)]);
    let import = site.import("data-coupler in.json --command 'run -p {profile}'");
    let jobs = site.json("check")["jobs"].clone();
    assert_eq!(
        column(list(&jobs), "description"),
        json!([
            "every 45m from 2027-01-04 09:10:00",
            "daily at 02:30",
            "at 18:00 on Sun",
            "at 06:15 on day 31 of the month",
            "once, on 2027-02-01 at 10:00:00",
        ])
    );
    assert_eq!(
        import.jobs("name"),
        json!(["contatti-piu-recenti", "orders", "price-lists", "balances", "first-load"])
    );
    assert_eq!(column(list(&jobs), "enabled"), json!([true, true, true, false, false]));
    assert_eq!(jobs[1]["command"], json!(["run", "-p", "12"]));
    assert_eq!(jobs[1]["about"], "Orders: to the warehouse");
    assert_contains(&import.warnings, "in.json:3: the field \"Id\" is not carried over");
    assert_contains(&import.warnings, "in.json:43: months with no day 31 are skipped");
}

#[test]
fn an_interval_goes_on_from_its_last_run() {
    for (count, unit, last, every, start) in [
        (90, "seconds", "2027-01-04T08:00:00.5000000", "90s", Some("2027-01-04T08:01:30.500")),
        (2, "Hours", "2027-01-04T08:00:00Z", "2h", Some("2027-01-04T11:00:00+01:00")),
        (1, "day", "2027-03-27 08:00:00", "1d", Some("2027-03-28T08:00:00")),
        (2, "weeks", "2027-01-04T08:00:00", "2w", Some("2027-01-18T08:00:00")),
        (1, "months", "2027-01-31T08:00:00", "1mo", Some("2027-02-28T08:00:00")),
        (5, "minutes", "0001-01-01T00:00:00", "5m", None),
    ] {
        let site = schedule(&format!(
            r#""ScheduleType": "interval", "IntervalValue": {count}, "IntervalUnit": "{unit}",
            "NextExecutionTime": null, "LastExecutionTime": "{last}""#
        ));
        let import = site.import("data-coupler in.json --timezone Europe/Rome");
        assert_eq!((import.jobs("every"), import.jobs("start")), (json!([every]), json!([start])));
    }
}

#[test]
fn other_spellings_of_keys_and_values_mean_the_same() {
    let json = r#"[
        {"name": "A", "profileId": 1.0, "isEnabled": 1, "isActive": "True",
         "scheduleType": "Weekly", "dailyTime": "7:30:00", "dayOfWeek": "Saturday"},
        {"name": "a", "profile_id": "2", "is_enabled": 0,
         "schedule_type": " weekly ", "daily_time": "07:30", "day_of_week": "6"},
        {"Name": "A", "ProfileId": 2, "ScheduleType": "cron"}]"#;
    let site = Site::new("");
    site.write("in.json", utf16(&format!("\u{feff}{json}")));
    let import = site.import("data-coupler in.json");
    assert_eq!(import.jobs("name"), json!(["a-1", "a-2", "a-2-2"]));
    assert_eq!(import.jobs("at"), json!(["sat 07:30", "sat 07:30", null]));
    assert_eq!(import.jobs("enabled"), json!([null, false, null]));
    assert_contains(&import.warnings, "in.json:4: IsActive is missing");
    assert_contains(&import.warnings, "in.json:6: the ScheduleType \"cron\" is not carried over");
}

#[test]
fn text_from_a_schedule_stays_text() {
    let odd = "a \"b\" 'c' $(d); {profile}\n[[job]]\r'''\\";
    let json = json!({"Name": odd, "ProfileId": odd, "ScheduleType": "daily", "DailyTime": "1:00"});
    let site = Site::with_files(&[("in.json", &json.to_string())]);
    let import =
        site.import(r#"data-coupler in.json --command "sh -c 'run \"\$1\"' sh {profile}""#);
    assert_eq!(import.jobs("command"), json!([["sh", "-c", "run \"$1\"", "sh", odd]]));
    assert_eq!(import.jobs("description"), json!([odd]));
}

#[test]
fn a_command_that_could_not_keep_a_value_as_text_is_refused() {
    let site = Site::with_files(&[("in.json", COUPLER)]);
    for (command, error) in [
        ("env A=1 /bin/bash -ec 'run {profile}'", "would execute {profile} as code"),
        ("run {profile} >> log", ">> needs one"),
        ("run {prg}", "{prg} stands for nothing: use {profile}"),
        ("", "it lacks {profile}"),
        ("run '{profile}", "a quote is not closed"),
    ] {
        let arguments = format!("data-coupler in.json --command \"{command}\"");
        assert_contains(&site.refused_import(&arguments), error);
    }
}

#[test]
fn a_bad_schedule_is_refused_with_its_line() {
    let interval = r#""ScheduleType": "interval", "IntervalUnit""#;
    for (fields, error) in [
        (r#""ScheduleType": "daily""#, "1: this schedule has no DailyTime"),
        (r#""ScheduleType": "daily","#, "2: this is not JSON"),
        (r#""ScheduleType": ["daily"]"#, "2: ScheduleType is"),
        (r#""profileid": 8"#, "2: ProfileId is given twice"),
        (r#""Name": "a\u0000""#, "2: Name: text cannot hold a NUL"),
        (r#""ScheduleType": "daily", "DailyTime": "24:00""#, "2: DailyTime is \"24:00\""),
        (r#""ScheduleType": "weekly", "DayOfWeek": 7"#, "2: DayOfWeek is \"7\""),
        (r#""ScheduleType": "monthly", "DayOfMonth": 0"#, "2: DayOfMonth is \"0\""),
        (r#""ScheduleType": "once", "ScheduledDateTime": "01/02/2027""#, "2: ScheduledDateTime is"),
        (&format!(r#"{interval}: "ms", "IntervalValue": 1"#), "2: IntervalUnit is \"ms\""),
        (&format!(r#"{interval}: "days", "IntervalValue": 0"#), "2: IntervalValue is \"0\""),
        (&format!(r#"{interval}: "days", "IntervalValue": 99999"#), "2: IntervalValue is"),
        (
            &format!(
                r#"{interval}: "days", "IntervalValue": 9, "LastExecutionTime": "9999-12-30""#
            ),
            "2: LastExecutionTime is",
        ),
    ] {
        let found = schedule(fields).refused_import("data-coupler in.json");
        assert_contains(&found, &format!("in.json:{error}"));
    }
    let numbers = Site::with_files(&[("in.json", "[\n1]")]);
    assert_contains(&numbers.refused_import("data-coupler in.json"), "in.json:2: expected a sched");
}

#[test]
fn the_list_may_stand_within_an_object() {
    let site = Site::with_files(&[("plain", COUPLER)]);
    let expected = site.import("data-coupler plain").config;
    for wrapper in [
        r#"{"ProfileSchedules": LIST}"#,
        r#"{"Profiles": [], "schedules": LIST}"#,
        r#"{"n": 1, "data": {"$values": LIST}}"#,
    ] {
        site.write("wrapped", wrapper.replace("LIST", COUPLER));
        assert_eq!(site.import("data-coupler wrapped").config, expected);
    }
    site.write("wrapped", r#"{"a": [], "b": []}"#);
    assert_contains(&site.refused_import("data-coupler wrapped"), "the schedules could be in");
}
