//! Which file, state folder and database a command or a daemon ends up with.

mod emptied;
mod external;
mod keys;
mod mistakes;
mod other_file;
mod releases;
mod silent_mount;
mod variables;

use crate::support::*;

impl Site {
    /// The standard output of a command that must succeed.
    #[track_caller]
    fn output_of(&self, arguments: &str) -> String {
        self.lancio(arguments).succeeded().trim_end().to_owned()
    }

    #[track_caller]
    fn in_shell(&self, line: &str) -> Ran {
        Ran::of(self.program("sh").args(["-c", line]))
    }
}
