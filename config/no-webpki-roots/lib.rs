//! Stands in for the list of public authorities that sqlx adds to every connection. With that list,
//! `sslmode=verify-ca` would accept anybody's certificate. lancio names the authorities itself.

#![no_std]

pub const TLS_SERVER_ROOTS: &[rustls_pki_types::TrustAnchor<'static>] = &[];
