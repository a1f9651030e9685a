//! What a Healthchecks server is told of a job.

use super::*;

#[test]
fn a_job_pings_its_start_and_end_and_fails_only_for_good() {
    let receiver = Receiver::up();
    let ping = format!("ping = '{}'", receiver.url("key/sync?create=1"));
    let command = "test -e wait && exec ./hold gate; echo why; test -e fixed";
    let site =
        Site::new(&job("sync", command, &format!("{ping}; retries = 1; retry_delay = '1ms'")));
    let _daemon = site.start();
    site.lancio("trigger sync").succeeded();
    let failure = receiver.requests("key/sync/fail", 1).remove(0);
    assert_eq!(failure.1, "sync failed with exit code 1\nwhy");
    site.write("fixed", "");
    run(&site, "sync", "run.succeeded");
    site.write("wait", "");
    run(&site, "sync", "run.started");
    site.lancio("cancel sync").succeeded();

    let paths: Vec<_> = receiver.requests("key", 8).into_iter().map(|(path, _)| path).collect();
    let signals = ["/start", "/log", "/start", "/fail", "/start", "", "/start", "/log"];
    assert_eq!(paths, signals.map(|signal| format!("/key/sync{signal}?create=1")));
}
