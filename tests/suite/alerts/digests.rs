//! Many alerts at once become one message.

use super::*;

const JOBS: u64 = 60;

fn count(alerts: &[Value]) -> u64 {
    alerts.iter().map(|alert| alert["count"].as_u64().unwrap()).sum()
}

/// The alerts of that kind, once they stand for every job. Ten may have come before the digest.
#[track_caller]
fn burst(receiver: &Receiver, kind: &str, is_reminder: bool) -> Vec<Value> {
    let alerts = wait_for(&format!("every job's {kind} alert"), || {
        let mut alerts = receiver.alerts("chat", 0);
        alerts.retain(|alert| alert["alert"] == kind && alert["reminder"] == is_reminder);
        (count(&alerts) >= JOBS).then_some(alerts)
    });
    assert_eq!(count(&alerts), JOBS, "{}", column(&alerts, "summary"));
    assert!(alerts.len() <= 13, "{}", column(&alerts, "summary"));
    alerts
}

#[test]
fn failures_reminders_and_recoveries_of_many_jobs_are_counted_in_a_few_messages() {
    let receiver = Receiver::up();
    let jobs = (0..JOBS).map(|n| {
        format!("[[job]]\nname = 'j{n}'\ncommand = ['test', '-e', 'fixed']\ncooldown = '2d'\n")
    });
    let others = "[[alert]]\nmail = 'root'\n[[alert]]\ncommand = 'cat >> input'\n";
    let instance = "heartbeat = '1h'\n[[instance]]\nid = 0\nconcurrency = 8\n";
    let config = [instance, &jobs.collect::<String>(), &receiver.alert("chat", ""), others];
    let mut site = Site::new(&config.concat()).with_clock("2027-01-04T10:00:00Z");
    site.stand_in_for_sendmail();
    let daemon = site.start();

    // No heartbeat comes to release it.
    let digest = burst(&receiver, "failed", false).pop().unwrap();
    assert_contains(text(&digest["summary"]), "60 failures");
    assert_contains(text(&digest["text"]), text(&digest["examples"][9]));
    assert_contains(text(&digest["examples"][9]), "failed with exit code 1");
    let next = text(&digest["next"]).replacen("lancio", "\"$LANCIO\"", 1) + " --json";
    let listed = Ran::of(site.program("sh").args(["-c", &next])).succeeded();
    let listed: Vec<Value> = serde_json::from_str(&listed).unwrap();
    assert!(listed.len() as u64 >= count(&[digest]));
    for file in ["mailed", "input"] {
        wait_until(file, || site.read(file).contains("60 failures"));
    }

    daemon.stop();
    site.set_clock("2027-01-05T11:00:00Z");
    let _daemon = site.start();
    assert_eq!(burst(&receiver, "failed", true).len(), 1);

    site.write("fixed", "");
    site.set_clock("2027-01-07T10:00:00Z");
    site.lancio("reload").succeeded();
    burst(&receiver, "recovered", false);
    assert_eq!(site.events("alert.dropped"), [Value::Null; 0]);
}

#[test]
fn a_few_failures_at_once_get_an_alert_each() {
    let receiver = Receiver::up();
    let jobs: String = (0..10).map(|n| job(&format!("j{n}"), "false", AT_ONCE)).collect();
    let site = Site::new(&(jobs + &receiver.alert("chat", "")));
    let _daemon = site.start();
    assert_eq!(column(&receiver.alerts("chat", 10), "count"), json!(vec![1; 10]));
}
