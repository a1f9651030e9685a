//! What is done all the time does not read the whole history. Bytes are counted, not seconds.

use crate::support::*;

const JOBS: u32 = 10;

fn bytes_read(io: &str) -> u64 {
    io.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap()
}

#[test]
fn commands_and_the_daemon_read_a_sliver_of_it() {
    let jobs: String =
        (0..JOBS).map(|n| job(&format!("job-{n}"), "true", "every = '1h'")).collect();
    let site = Site::new(&jobs);
    site.start().stop();
    site.fill_history(100_000, JOBS);
    site.configure(&(jobs + &job("step", "true", "after = ['job-1', 'job-2']")));
    let sliver = std::fs::metadata(site.path("lancio-state/lancio.db")).unwrap().len() / 10;

    for command in [
        "status",
        "why job-1",
        "stats",
        "history",
        "history job-1",
        "history --failed",
        "why step",
        "pipeline step --last 14",
    ] {
        // A process is credited with what its children read.
        let counted = format!("$LANCIO {command} > /dev/null && cat /proc/$$/io");
        let read = bytes_read(&Ran::of(site.program("sh").args(["-c", &counted])).succeeded());
        assert!(read < sliver, "{command} read {read} bytes");
    }
    let daemon = site.start();
    site.lancio("trigger job-1").succeeded();
    site.lancio("trigger job-2 --wait-all").succeeded();
    site.lancio("off").succeeded();
    let read = bytes_read(&site.read(&format!("/proc/{}/io", daemon.pid())));
    assert!(read < sliver, "the daemon read {read} bytes");
}
