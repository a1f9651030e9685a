//! Processes that leave their parent, group, session, user or environment.

use super::*;

/// In each, `./hold NAME` gets away from a main process that stays.
const WAYS: [(&str, &str); 11] = [
    ("timeout", "timeout 1h ./hold timeout | cat"),
    ("session", "setsid ./hold session & ./hold main"),
    ("group", "bash -c 'set -m; ./hold group & wait'"),
    ("orphan", "(./hold orphan &); ./hold main"),
    ("daemon", "(setsid env -i ./hold daemon <&- >&- 2>&- &); ./hold main"),
    ("deaf", "(trap '' TERM; setsid nohup ./hold deaf >/dev/null 2>&1 &); ./hold main"),
    ("unlimited", "(setsid prlimit --locks=unlimited ./hold unlimited >&- 2>&- &); ./hold main"),
    ("login", "(setsid prlimit --locks=unlimited env -i ./hold login &); ./hold main"),
    (
        "stopped",
        "setsid ./hold stopped & until [ -s stopped.pids ]; do sleep 0.05; done; kill -STOP $!; ./hold main",
    ),
    (
        "late",
        "trap '(setsid ./hold late &); until [ -s late.pids ]; do sleep 0.01; done' TERM; ./hold main & wait",
    ),
    (
        "user",
        "touch user.pids; chmod a+w user.pids; (setsid setpriv --reuid=65534 env -i ./hold user &); ./hold main",
    ),
];

#[derive(Clone, Copy, PartialEq)]
enum Replaced {
    Nothing,
    DaemonAndKeeper,
    Shims,
    Everything,
}

fn nothing_outlives_a_timeout_or_a_cancel(replaced: Replaced, by_timeout: bool) {
    let ways: Vec<_> = WAYS.into_iter().filter(|(name, _)| *name != "user" || is_root()).collect();
    let keys =
        format!("{AT_ONCE}; kill_after = '2s'; {}", if by_timeout { "timeout = '6s'" } else { "" });
    let jobs: String = ways.iter().map(|(name, command)| job(name, command, &keys)).collect();
    let site = Site::new(&(jobs + &job("other", "(setsid ./hold leftover &)", AT_ONCE)));
    let mut daemon = site.start();
    for (name, _) in ways.iter().filter(|(name, _)| *name != "late") {
        site.held(name);
    }
    site.wait_for_lines("main.pids", ways.len() - 2);
    // It has all that a run's process has, but the descent.
    let mut stranger = site.program("./hold");
    let pipe = std::fs::File::options()
        .write(true)
        .open(site.path("lancio-state/company-default/pipes/1.10485760"));
    let _stranger = Daemon(
        stranger.arg("stranger").env("LANCIO_RUN", "1").stdout(pipe.unwrap()).spawn().unwrap(),
    );

    match replaced {
        Replaced::Nothing => {}
        Replaced::Shims => kill_all(&site.shims()),
        Replaced::DaemonAndKeeper => {
            kill_all(&[daemon.keeper(), daemon.pid()]);
            daemon = site.start();
        }
        Replaced::Everything => {
            site.kill_lancio(daemon);
            daemon = site.start();
        }
    }
    for (name, _) in ways.iter().filter(|_| !by_timeout) {
        site.lancio(&format!("cancel {name}")).succeeded();
    }
    for (name, _) in ways {
        let run = site.wait_for_runs(name, 1).remove(0);
        assert!(!is_alive(site.held(name)), "{name} outlived its run");
        assert_eq!(run["outcome"], if by_timeout { "timed_out" } else { "cancelled" }, "{run}");
    }
    assert!(is_alive(site.held("leftover")) && is_alive(site.held("stranger")));
    daemon.stop();
}

#[test]
fn a_timeout_reaches_every_descendant() {
    nothing_outlives_a_timeout_or_a_cancel(Replaced::Nothing, true);
}

#[test]
fn a_cancel_reaches_every_descendant_under_a_new_daemon_and_keeper() {
    nothing_outlives_a_timeout_or_a_cancel(Replaced::DaemonAndKeeper, false);
}

#[test]
fn a_cancel_reaches_every_descendant_under_a_new_shim() {
    nothing_outlives_a_timeout_or_a_cancel(Replaced::Shims, false);
}

#[test]
fn a_timeout_reaches_every_descendant_after_all_of_lancio_was_killed() {
    nothing_outlives_a_timeout_or_a_cancel(Replaced::Everything, true);
}

#[test]
fn processes_that_fork_and_exit_without_rest_are_caught() {
    one_that_hops_is_caught(Replaced::Nothing);
    one_that_hops_is_caught(Replaced::Shims);
}

fn one_that_hops_is_caught(replaced: Replaced) {
    let site = Site::new(&job(
        "sync",
        "exec 9> lock; flock 9; prlimit --locks=unlimited ./hop; ./hold main",
        &format!("{AT_ONCE}; kill_after = '0s'"),
    ));
    site.script("hop", "#!/bin/sh\ntrap '' TERM\n[ -e hold ] && setsid ./hop &\n");
    let _daemon = site.start();
    site.held("main");
    if replaced == Replaced::Shims {
        kill_all(&site.shims());
    }
    site.lancio("cancel sync").succeeded();
    site.wait_for_runs("sync", 1);
    Ran::of(site.program("flock").args(["--nonblock", "lock", "true"])).succeeded();
}

#[test]
fn what_only_root_could_end_keeps_the_slot_and_is_reported() {
    if !is_root() {
        return;
    }
    let sync = job(
        "sync",
        "(setsid ./as-root --reuid=0 ./hold root &); ./hold main",
        &format!("{AT_ONCE}; kill_after = '1s'"),
    );
    let site = Site::new(
        &["[[instance]]\nid = 0\n", &sync, &job("behind", "true", AT_ONCE), NOTED_ALERTS].concat(),
    );
    let install = "install -m 4750 -g 65534 $(command -v setpriv) as-root";
    Ran::of(site.program("sh").args(["-c", install])).succeeded();
    let _daemon = start_as(&site, 65_534, "");
    site.held("root");
    site.lancio("cancel sync").succeeded();
    site.wait_for_trouble("behind", "only root can end it");
    assert_eq!(column(&site.history(""), "outcome"), json!(["running"]));

    site.open("root");
    site.wait_for_runs("behind", 1);
    assert_eq!(column(&site.history(""), "outcome"), json!(["cancelled", "succeeded"]));
    site.wait_for_all_clear("behind");
}

#[test]
fn leftovers_are_kept_waited_for_or_ended() {
    let leaving = |policy: &str| {
        let command = format!(
            "(setsid ./hold {policy} &); until [ -s {policy}.pids ]; do sleep 0.02; done; exit 3"
        );
        job(policy, &command, &format!("{AT_ONCE}; leftovers = '{policy}'"))
    };
    let slow = job(
        "slow",
        "setsid ./hold slow &",
        &format!("{AT_ONCE}; leftovers = 'wait'; timeout = '2s'"),
    );
    let keys = format!("{AT_ONCE}; leftovers = 'kill'; shell = 'bash'");
    let finishing = job("finishing", "exec > >(sort > sorted); echo whole", &keys);
    let site = Site::new(&(["keep", "wait", "kill"].map(leaving).concat() + &slow + &finishing));
    let _daemon = site.start();
    let ended = |job| site.wait_for_runs(job, 1).remove(0);
    for (policy, fate, lives) in [("keep", "kept", true), ("kill", "ended", false)] {
        let run = ended(policy);
        assert_eq!((text(&run["outcome"]), &run["exit_code"]), ("failed", &json!(3)));
        assert!(
            text(&run["reason"]).contains("leftover") && text(&run["reason"]).ends_with(fate),
            "{run}"
        );
        assert_eq!(is_alive(site.held(policy)), lives);
    }
    assert_eq!((&ended("finishing")["reason"], &*site.read("sorted")), (&Value::Null, "whole\n"));
    assert_eq!(ended("slow")["outcome"], "timed_out");
    assert_eq!(site.history("wait")[0]["outcome"], "running");
    site.open("wait");
    assert_eq!([&ended("wait")["exit_code"], &ended("wait")["reason"]], [&json!(3), &Value::Null]);
    assert!(
        site.events("run.failed")
            .iter()
            .all(|event| text(&event["message"]).contains("exit code 3"))
    );
}

#[test]
fn cancelling_adopting_and_map_work_without_pidfd() {
    let mut site = Site::new(
        &(job("sync", "timeout 1h ./hold gate | cat", AT_ONCE)
            + &job("adopted", "./hold adopted; exit 4", AT_ONCE)),
    );
    site.launcher = vec![site.without_pidfd()];
    let _daemon = site.start();
    let pid = site.held("gate");
    site.lancio("cancel sync").succeeded();
    assert_eq!(site.wait_for_runs("sync", 1)[0]["outcome"], "cancelled");
    assert!(!is_alive(pid));

    site.held("adopted");
    kill_all(&site.shims());
    site.open("adopted");
    assert_eq!(site.wait_for_runs("adopted", 1)[0]["exit_code"], 4);

    let map = r#"printf 'a\nb\n' | "$LANCIO" map -- sh -c 'echo "$0" | tee -a mapped' {}"#;
    assert_eq!(Ran::of(site.program("sh").args(["-c", map])).succeeded(), "a\nb\n");
    assert_eq!(site.lines("mapped").len(), 2);
}
