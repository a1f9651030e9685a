//! One example for each rule that a plan cannot show, having no failures, outages or reloads.

mod clock;
mod configuration;
mod control;
mod cycles;
mod missed;
mod retries;
pub(super) mod rig;
