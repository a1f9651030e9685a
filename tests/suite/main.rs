//! Tests of the real binary, with real processes and both databases. One crate, so it links once.

#[macro_use]
mod support;

mod bad_input;
mod clock;
mod endings;
mod environment;
mod first_run;
mod follows_plan;
mod identity;
mod killed;
mod outages;
mod output;
mod signals;
mod supervision;
mod calendar;
mod first_run;
mod plan_cases;
mod import;
