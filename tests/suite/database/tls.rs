use super::{assert_refused_at_start, assert_serves_a_cluster};
use crate::support::*;

impl Postgres {
    /// Restarts it with a certificate that the site has made.
    pub(super) fn serve_tls(&self, files: &Site, name: &str) {
        let path = |name: &str| files.path(name).display().to_string();
        give_to_server_user(&files.path(&format!("{name}.key")));
        self.administer(&[
            "alter system set ssl = on",
            &format!("alter system set ssl_ca_file = '{}'", path("ours.crt")),
            &format!("alter system set ssl_cert_file = '{}.crt'", path(name)),
            &format!("alter system set ssl_key_file = '{}.key'", path(name)),
        ]);
        self.stop();
        self.start();
    }
}

#[test]
fn verify_full_accepts_only_the_right_authority_and_host_name() {
    let (server, files) = (Postgres::new(), Site::new(""));
    files.certify();
    let (plain, path) =
        (server.create_database(), |name: &str| files.path(name).display().to_string());
    let trusting =
        |authority| format!("{plain}?sslmode=verify-full&sslrootcert={}", path(authority));
    assert_refused_at_start(trusting("ours.crt"), "does not support TLS");

    server.serve_tls(&files, "server");
    assert_serves_a_cluster(trusting("ours.crt"), || {
        let encrypted = "select bool_and(ssl) from pg_stat_ssl join pg_stat_activity using (pid)
             where datname like 'test%' and backend_type = 'client backend'";
        assert_eq!(server.administer(&[encrypted]), "t");
    });
    assert_refused_at_start(trusting("theirs.crt"), "UnknownIssuer");
    assert_refused_at_start(
        trusting("ours.crt").replace("127.0.0.1", "localhost"),
        "not valid for name",
    );
    assert_refused_at_start(trusting("absent.crt"), "absent.crt");
}

#[test]
fn a_certificate_from_the_manual_works_or_the_error_says_how_to_make_it_again() {
    let (server, files) = (Postgres::new(), Site::new(""));
    files.certify();
    let url = server.create_database();
    let list = |query: &str| files.lancio(&format!("queue list --database {url}{query}"));
    server.serve_tls(&files, "127.0.0.1");
    list("?sslmode=require").succeeded();
    assert_contains(
        &list("?sslmode=verify-ca&sslrootcert=127.0.0.1.crt").exited(2),
        "basicConstraints=critical,CA:FALSE",
    );

    server.serve_tls(&files, "old");
    // OpenSSL adds extensions by itself from 3.2 on.
    if Ran::of(files.program("openssl").args(["x509", "-text", "-in", "old.crt"]))
        .succeeded()
        .contains("Version: 1 ")
    {
        assert_contains(
            &list("").exited(2),
            "X.509 version 1, which lancio cannot read. Sign it again",
        );
    }
}
