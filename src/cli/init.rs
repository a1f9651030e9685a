use std::fs::File;
use std::io::{ErrorKind, Write};

use super::{CliError, GlobalOptions, Result, print};

const STARTER: &str = include_str!("../../config/lancio.toml");

pub(super) fn run(context: &GlobalOptions) -> Result {
    let path = context.named_file().unwrap_or_else(|| "lancio.toml".into());
    let shown = path.display();
    File::create_new(&path).and_then(|mut file| file.write_all(STARTER.as_bytes())).map_err(
        |error| {
            CliError::Usage(match error.kind() {
                ErrorKind::AlreadyExists => {
                    format!("{shown} exists already, and was left as it is")
                }
                _ => format!("cannot write {shown}: {error}"),
            })
        },
    )?;
    context.show(&serde_json::json!({ "file": shown.to_string() }), |_| {
        print::note(format_args!("Wrote {shown}. Edit it, try `lancio check`, then `lancio run`."));
        Ok(())
    })
}
