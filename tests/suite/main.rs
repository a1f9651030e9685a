//! Tests of the real binary, with real processes and both databases. One crate, so it links once.

#[macro_use]
mod support;

mod first_run;
