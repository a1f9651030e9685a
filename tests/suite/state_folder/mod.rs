//! The state folder is removed, moved, full or read-only.

mod removed;
mod room;
mod while_executing;

use crate::support::*;

const COMPANY: &str = "lancio-state/company-default";

#[track_caller]
fn sh(site: &Site, line: &str) -> String {
    Ran::of(site.program("sh").args(["-c", line])).succeeded()
}
