use super::{assert_refused_at_start, assert_serves_a_cluster};
use crate::support::*;

/// Two authorities, and a certificate from one of them for the address 127.0.0.1.
const CERTIFY: &str = r#"
set -e
certify() {
    name=$1; shift
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
        -subj "/CN=$name" -keyout "$name.key" -out "$name.crt" "$@"
}
certify ours
certify theirs
certify server -CA ours.crt -CAkey ours.key \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
"#;

#[test]
fn verify_full_accepts_only_the_right_authority_and_host_name() {
    let (server, files) = (Postgres::new(), Site::new(""));
    Ran::of(files.program("sh").args(["-c", CERTIFY])).succeeded();
    let (plain, path) =
        (server.create_database(), |name: &str| files.path(name).display().to_string());
    let trusting =
        |authority| format!("{plain}?sslmode=verify-full&sslrootcert={}", path(authority));
    assert_refused_at_start(trusting("ours.crt"), "does not support TLS");

    give_to_server_user(&files.path("server.key"));
    server.administer(&[
        "alter system set ssl = on",
        &format!("alter system set ssl_cert_file = '{}'", path("server.crt")),
        &format!("alter system set ssl_key_file = '{}'", path("server.key")),
    ]);
    server.stop();
    server.start();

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
