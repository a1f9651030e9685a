//! The authorities that this host trusts, and what to do about a certificate that is refused.

use rustls::pki_types::CertificateDer;

/// A part of rustls's words, and the remedy.
const REMEDIES: [(&str, &str); 5] = [
    (
        "InvalidContentType",
        "that port does not begin with TLS. Check the URL's scheme and port; for STARTTLS, write smtp://…?tls=required",
    ),
    (
        "UnsupportedCertVersion",
        "a certificate is of X.509 version 1, which lancio cannot read. Sign it again with \
         extensions, as by `openssl x509 -req … -extfile <(echo subjectAltName=DNS:HOST)`",
    ),
    (
        "CaUsedAsEndEntity",
        "the server's certificate is marked as an authority's. Make it again, as by `openssl req -x509 … \
         -addext basicConstraints=critical,CA:FALSE -addext subjectAltName=DNS:HOST`",
    ),
    (
        "not valid for",
        "the host must be in the certificate's subjectAltName; its CN does not count",
    ),
    (
        "UnknownIssuer",
        "the certificate's authority is not trusted. Add it to the system's, or name it in SSL_CERT_FILE \
         (for PostgreSQL, in sslrootcert)",
    ),
];

/// Those in `SSL_CERT_FILE` and `SSL_CERT_DIR`, or else the system's.
pub fn trusted_authorities() -> Result<Vec<CertificateDer<'static>>, String> {
    let found = rustls_native_certs::load_native_certs();
    match found.errors.first() {
        _ if !found.certs.is_empty() => Ok(found.certs),
        Some(error) => Err(format!("cannot read the trusted certificates: {error}")),
        None => {
            Err("this host trusts no certificate: install ca-certificates, or set SSL_CERT_FILE"
                .into())
        }
    }
}

pub fn with_certificate_remedy(cause: String) -> String {
    match REMEDIES.iter().find(|(sign, _)| cause.contains(sign)) {
        Some((_, remedy)) => format!("{cause}: {remedy}"),
        None => cause,
    }
}
