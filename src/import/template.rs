//! `--command`: a command line with a place for each job's own value.

use toml_edit::{Array, Item, value};

use super::Result;
use super::input::quoted;

const SHELLS: [&str; 8] = ["sh", "ash", "bash", "dash", "ksh", "zsh", "su", "runuser"];

/// Split into words before any value goes in, so no value can add a word or reach a shell.
#[derive(Clone)]
pub struct Template {
    words: Vec<String>,
    placeholder: &'static str,
}

impl Template {
    pub fn new(text: &str, placeholder: &'static str) -> Result<Self> {
        let words = shlex::split(text).ok_or("a quote is not closed")?;
        let safe_form = format!("sh -c 'program \"$1\" >> log' sh {placeholder}");
        if !words.iter().any(|word| word.contains(placeholder)) {
            Err(format!("it lacks {placeholder}, so every job would do the same"))
        } else if words[0].is_empty() {
            Err("it must begin with a program".into())
        } else if let Some(operator) = words.iter().find(|word| is_shell_operator(word)) {
            Err(format!("no shell reads this command, and {operator} needs one: write {safe_form}"))
        } else if shell_script(&words).is_some_and(|script| script.contains(placeholder)) {
            Err(format!("the shell would execute {placeholder} as code: write {safe_form}"))
        } else {
            Ok(Self { words, placeholder })
        }
    }

    /// A job's `command`, as a list.
    pub(super) fn fill(&self, own: &str) -> Result<Item> {
        let Self { words, placeholder } = self;
        if own.starts_with('-') && words.iter().any(|word| word.starts_with(placeholder)) {
            return Err(format!("the command would take {} for an option", quoted(own)));
        }
        Ok(value(words.iter().map(|word| word.replace(placeholder, own)).collect::<Array>()))
    }
}

fn is_shell_operator(word: &str) -> bool {
    ["|", "||", "&", "&&", ";"].contains(&word)
        || word.trim_start_matches(['1', '2']).starts_with(['<', '>'])
}

/// The text after a shell's `-c`.
fn shell_script(words: &[String]) -> Option<&String> {
    let is_shell = |word: &str| word.rsplit('/').next().is_some_and(|name| SHELLS.contains(&name));
    let has_c = |word: &str| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    let from_shell = words.iter().skip_while(|word| !is_shell(word));
    from_shell.skip_while(|word| !has_c(word)).find(|word| !word.starts_with('-'))
}
