//! The Debian package, and the daemon as systemd sees it.

use std::os::unix::net::UnixDatagram;
use std::path::Path;

use crate::support::*;

#[test]
fn the_package_has_its_manuals_and_a_valid_unit_and_runs_a_first_job() {
    let site = Site::new("");
    let mut build = site.program(concat!(env!("CARGO_MANIFEST_DIR"), "/config/debian/build"));
    let binaries = example("manuals").ancestors().nth(2).unwrap().to_owned();
    let package =
        Ran::of(build.env("COMPRESSION", "1").args([&binaries, Path::new(".")])).succeeded();
    Ran::of(site.program("dpkg-deb").args(["--extract", package.trim(), "root"])).succeeded();
    for file in [
        "man/man1/lancio.1.gz",
        "man/man1/lancio-why.1.gz",
        "bash-completion/completions/lancio",
        "zsh/vendor-completions/_lancio",
        "fish/vendor_completions.d/lancio.fish",
        "lancio/lancio.schema.json",
        "doc/lancio/CHANGELOG.md",
        "doc/lancio/docs/configuration.md",
    ] {
        assert!(!site.read(&format!("root/usr/share/{file}")).is_empty(), "{file}");
    }

    let installed = site.path("root/usr/bin/lancio").display().to_string();
    let unit = site.read("root/usr/lib/systemd/system/lancio.service");
    site.write("lancio.service", unit.replace("/usr/bin/lancio", &installed));
    site.write(
        "lancio-limits.service",
        site.read("root/usr/lib/systemd/system/lancio-limits.service"),
    );
    let verified =
        Ran::of(site.program("systemd-analyze").args(["verify", "--man=no", "./lancio.service"]));
    assert!(!verified.exited(0).contains("lancio"));

    site.write("root/etc/lancio/jobs.d/first.toml", job("first", "echo it works", AT_ONCE));
    let config = ["--config", "root/etc/lancio/lancio.toml"];
    let daemon = site.spawn(site.program(&installed).args(config).arg("run"));
    site.wait_for_event("run.succeeded");
    assert_eq!(
        Ran::of(site.program(&installed).args(config).args(["logs", "first"])).succeeded(),
        "it works\n"
    );
    daemon.stop();
}

#[test]
fn systemd_hears_that_it_is_ready_and_alive_and_no_job_can_speak_for_it() {
    let site = Site::new(&format!(
        "heartbeat = '1h'\n{}",
        job("sync", r#"echo "<$NOTIFY_SOCKET$WATCHDOG_USEC>""#, AT_ONCE)
    ));
    let systemd = UnixDatagram::bind(site.path("notify")).unwrap();
    systemd.set_nonblocking(true).unwrap();
    let watched = r#"export NOTIFY_SOCKET=$PWD/notify WATCHDOG_USEC=900000 WATCHDOG_PID=$$; exec "$LANCIO" run "$0""#;
    let _daemon = site.spawn(site.program("sh").args(["-c", watched]));

    let mut message = [0; 64];
    for expected in ["READY=1", "WATCHDOG=1", "WATCHDOG=1"] {
        let length = wait_for(expected, || systemd.recv(&mut message).ok());
        assert_eq!(message[..length].trim_ascii(), expected.as_bytes());
    }
    site.wait_for_event("run.succeeded");
    assert_eq!(site.lancio("logs sync").succeeded(), "<>\n");
}
