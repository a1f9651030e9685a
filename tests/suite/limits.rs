//! `memory_limit` and `cpu_limit` where there is no cgroup for them. `make vm-test` has one.

use crate::support::*;

#[test]
fn a_limit_that_cannot_be_enforced_makes_its_job_unavailable() {
    let jobs = [
        job("memory", "touch ran", "memory_limit = '64MiB'"),
        job("cpu", "touch ran", "cpu_limit = 1.5"),
        job("free", "true", "cpu_limit = 'none'"),
    ];
    let mut site = Site::new(&format!("defaults.cpu_limit = 2\n{}", jobs.concat()));
    site.write("plain/cgroup.controllers", "cpu memory");
    site.env.push(("LANCIO_CGROUP", site.path("plain").display().to_string()));
    let _daemon = site.start();
    for name in ["memory", "cpu"] {
        let said = site.lancio(&format!("trigger {name} --wait")).exited(1);
        assert_contains(&said, &format!("its `{name}_limit` cannot be enforced"));
        assert_contains(&said, "plain: it is not a cgroup of version 2");
        assert_eq!(site.history(name)[0]["outcome"], "unavailable");
    }
    assert!(!site.path("ran").exists());
    site.lancio("trigger free --wait").succeeded();
}

#[test]
fn a_limit_that_cannot_be_meant_is_an_error() {
    for key in [
        "memory_limit = 512",
        "memory_limit = '2'",
        "cpu_limit = 0",
        "cpu_limit = -1.0",
        "cpu_limit = nan",
        "cpu_limit = '50%'",
    ] {
        let said = Site::new(&job("sync", "true", key)).lancio("check").exited(2);
        assert_contains(&said, key.split(' ').next().unwrap());
    }
}
