//! What the Containerfile runs, as an engine would run it, but in plain namespaces.

use crate::support::*;

const CONTAINERFILE: &str = include_str!("../../examples/container/Containerfile");

/// Only `volume` can be written. It ends as the image's command, with PID 1 and the image's user.
const ENGINE: &str = r#"
set -e
mount --bind volume volume
for point in $(findmnt --noheadings --output TARGET --target .) /; do mount -o remount,bind,ro "$point"; done
cd "$PWD"
exec > volume/stdout
as_user="unshare --user --map-user=$USER_ID --map-group=$USER_ID"
while sleep 0.2; do $as_user $HEALTHCHECK > /dev/null 2>&1 && echo healthy || echo unhealthy; done >> volume/health &
exec $as_user $CMD
"#;

fn instruction(name: &str) -> &'static str {
    CONTAINERFILE.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim()
}

fn command(name: &str) -> String {
    let words: Vec<String> = serde_json::from_str(instruction(name)).unwrap();
    words.join(" ").replacen("lancio", LANCIO, 1)
}

#[test]
fn it_runs_as_pid_1_without_root_on_a_read_only_root_and_its_health_check_follows_the_database() {
    let (site, server) = (Site::new(""), Postgres::new());
    let probe =
        job("probe", "echo $(id -u) $(cat /proc/1/comm); ! touch outside 2>/dev/null", AT_ONCE);
    let example = include_str!("../../examples/container/lancio.toml");
    site.write("image.toml", format!("heartbeat = '1s'\n{example}{probe}"));
    site.write("volume/health", "");
    let settings = [
        ("LANCIO_CONFIG", site.path("image.toml").display().to_string()),
        ("LANCIO_STATE_DIR", site.path("volume").display().to_string()),
        ("LANCIO_DATABASE", server.create_database()),
    ];
    let mut engine = site.program("unshare");
    engine.args(["--map-root-user", "--pid", "--mount-proc", "--kill-child", "sh", "-c"]);
    engine.arg(ENGINE).envs(settings.clone()).env("USER_ID", instruction("USER"));
    let mut outer = site
        .spawn(engine.env("CMD", command("CMD")).env("HEALTHCHECK", command("HEALTHCHECK CMD")));

    let logged =
        |part: &str| site.lines("volume/stdout").iter().filter(|line| line.contains(part)).count();
    wait_until("both runs in the log", || logged(r#""event":"run.succeeded""#) >= 2);
    assert_eq!(Ran::of(site.command("logs probe").envs(settings)).succeeded(), "10001 lancio\n");
    let await_health = |word: &str| {
        wait_until(word, || site.lines("volume/health").last().is_some_and(|it| it == word))
    };
    await_health("healthy");
    server.stop();
    await_health("unhealthy");
    server.start();
    await_health("healthy");

    signal(child_named(outer.pid(), "lancio").unwrap(), Signal::TERM);
    assert_eq!(outer.wait().code(), Some(0));
}
