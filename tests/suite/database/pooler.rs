use std::net::TcpListener;
use std::path::Path;
use std::process::Stdio;

use super::{assert_refused_at_start, assert_serves_a_cluster};
use crate::support::*;

const TOLERANT: &str = "ignore_startup_parameters = extra_float_digits";

/// Lends `test` the URL of a new database behind a PgBouncer with those settings.
fn behind_pgbouncer(settings: &str, test: impl FnOnce(String)) {
    let (server, files) = (Postgres::shared(), Site::new(""));
    let program = Some("/usr/sbin/pgbouncer").filter(|debian| Path::new(debian).exists());
    // Another process can take a free port before the pooler does.
    let (_pooler, port) = wait_for("PgBouncer", || {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={} user=lancio\n[pgbouncer]\nauth_type = any\n\
             listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n{settings}\n",
            server.port
        );
        files.write("pgbouncer.ini", config);
        let mut command =
            as_server_user(Path::new(program.unwrap_or("pgbouncer")), &files.path(""));
        let log = std::fs::File::create(files.path("log")).unwrap();
        let child = command.arg("pgbouncer.ini").stdin(Stdio::null()).stderr(log).spawn();
        let mut pooler =
            Daemon(child.expect("these tests need PgBouncer, which `make test` installs"));
        wait_until("PgBouncer", || {
            files.read("log").contains("process up") || !pooler.is_running()
        });
        pooler.is_running().then_some((pooler, port))
    });
    test(server.create_database().replace(&server.port.to_string(), &port.to_string()));
}

#[test]
fn session_mode_works() {
    behind_pgbouncer(&format!("pool_mode = session\n{TOLERANT}"), |url| {
        assert_serves_a_cluster(url, || ())
    });
}

#[test]
fn transaction_mode_is_refused_however_the_pooler_picks_its_connections() {
    for picking in ["", "server_round_robin = 1\nmin_pool_size = 3", "default_pool_size = 1"] {
        behind_pgbouncer(&format!("pool_mode = transaction\n{TOLERANT}\n{picking}"), |url| {
            assert_refused_at_start(url, "transaction mode: use session mode");
        });
    }
}

#[test]
fn a_pooler_that_rejects_a_startup_parameter_is_told_which_setting_it_lacks() {
    behind_pgbouncer("pool_mode = session", |url| {
        assert_refused_at_start(
            url,
            "extra_float_digits: add it to the pooler's ignore_startup_parameters",
        );
    });
}
