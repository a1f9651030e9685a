//! Tests of the real binary, with real processes and both databases. One crate, so it links once.

#[macro_use]
mod support;

mod agreement;
mod alerts;
mod architecture;
mod bad_input;
mod calendar;
mod clock;
mod clones;
mod cluster;
mod configuration;
mod database;
mod docs;
mod endings;
mod environment;
mod families;
mod faults;
mod first_run;
mod follows_plan;
mod identity;
mod import;
mod killed;
mod long_history;
mod operate;
mod outages;
mod output;
mod package;
mod pauses;
mod pipelines;
mod plan_cases;
mod pools;
mod queue;
mod recorded;
mod restore;
mod runs;
mod signals;
mod sqlite_file;
mod state_folder;
mod store_faults;
mod stored_jobs;
mod supervision;
mod upgrade;
mod watch;
mod web;
mod workdays;
