//! Certificates for servers on loopback.

use super::{Ran, Site};

const CERTIFY: &str = r#"
set -e
key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
certify() {
    name=$1; shift
    openssl req -x509 $key -days 2 -subj "/CN=$name" -keyout "$name.key" -out "$name.crt" "$@"
}
certify ours
certify theirs
certify 127.0.0.1
signed="-CA ours.crt -CAkey ours.key -addext basicConstraints=CA:FALSE"
certify server $signed -addext subjectAltName=IP:127.0.0.1,IP:127.0.0.2,DNS:hidden.test
certify holder $signed
openssl req -new $key -subj /CN=127.0.0.1 -keyout old.key |
    openssl x509 -req -days 2 -CA ours.crt -CAkey ours.key -out old.crt
"#;

impl Site {
    /// Makes `NAME.crt` and `NAME.key` for the authorities `ours` and `theirs`. The first signs `server`,
    /// for 127.0.0.1, 127.0.0.2 and hidden.test, and the client `holder`. As in PostgreSQL's manual, `127.0.0.1`
    /// signs itself and `old` has no extensions.
    pub fn certify(&self) {
        Ran::of(self.program("sh").args(["-c", CERTIFY])).succeeded();
    }
}
