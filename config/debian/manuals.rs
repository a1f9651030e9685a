//! `manuals SHARE` writes the man pages and shell completions under a `/usr/share`.

use std::error::Error;
use std::fs::{self, File};
use std::path::PathBuf;

use clap_complete::Shell;

fn main() -> Result<(), Box<dyn Error>> {
    let share = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: manuals SHARE")?);
    let folder = |name: &str| fs::create_dir_all(share.join(name)).map(|()| share.join(name));

    clap_mangen::generate_to(lancio::cli_definition(), folder("man/man1")?)?;
    for (shell, place, name) in [
        (Shell::Bash, "bash-completion/completions", "lancio"),
        (Shell::Zsh, "zsh/vendor-completions", "_lancio"),
        (Shell::Fish, "fish/vendor_completions.d", "lancio.fish"),
    ] {
        let mut file = File::create(folder(place)?.join(name))?;
        clap_complete::generate(shell, &mut lancio::cli_definition(), "lancio", &mut file);
    }
    Ok(())
}
