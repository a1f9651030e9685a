//! `--command`: a command line with a place for each job's own value.

use toml_edit::{Array, Item, value};

use super::Result;
use super::input::quoted;
use crate::model::{Injection, find_injection};

/// Split into words before any value goes in, so no value can add a word or reach a shell.
#[derive(Clone)]
pub struct ImportCommandTemplate {
    words: Vec<String>,
    placeholder: &'static str,
}

impl ImportCommandTemplate {
    pub fn new(text: &str, placeholder: &'static str) -> Result<Self> {
        let words = shlex::split(text).ok_or("a quote is not closed")?;
        let safe_form = format!("sh -c 'program \"$1\" >> log' sh {placeholder}");
        if !words.iter().any(|word| word.contains(placeholder)) {
            Err(format!("it lacks {placeholder}, so every job would do the same"))
        } else if words[0].is_empty() {
            Err("it must begin with a program".into())
        } else if let Some(operator) = words.iter().find(|word| is_shell_operator(word)) {
            Err(format!("no shell reads this command, and {operator} needs one: write {safe_form}"))
        } else {
            match find_injection(&words, placeholder) {
                Some(Injection::Program) => Err(format!(
                    "{placeholder} would choose the program: make it an argument of one"
                )),
                Some(Injection::Script) => {
                    Err(format!("the shell would execute {placeholder} as code: write {safe_form}"))
                }
                Some(Injection::Variable) | None => Ok(Self { words, placeholder }),
            }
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
