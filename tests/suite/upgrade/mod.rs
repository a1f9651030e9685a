//! What earlier releases stored opens whole. `tests/fixtures` has it, as their binaries wrote it.

mod fixture;
mod format_1;
mod schema;
