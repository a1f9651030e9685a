//! `--command`: a command line with a place for each job's own value.

use toml_edit::Array;

use super::Result;
use super::input::quoted;
use crate::model::{Injection, find_injection};

/// Split into words before any value goes in, so no value can add a word or reach a shell.
#[derive(Clone)]
pub struct ImportCommandTemplate {
    words: Vec<String>,
    /// The first stands for text, and any other for a number.
    placeholders: &'static [&'static str],
}

impl ImportCommandTemplate {
    pub fn new(text: &str, placeholders: &'static [&'static str]) -> Result<Self> {
        let words = shlex::split(text).ok_or("a quote is not closed")?;
        let placeholder = placeholders[0];
        let safe_form = format!("sh -c 'program \"$1\" >> log' sh {placeholder}");
        refuse_others(text, placeholders)?;
        if !placeholders.iter().any(|it| words.iter().any(|word| word.contains(it))) {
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
                Some(Injection::Variable) | None => Ok(Self { words, placeholders }),
            }
        }
    }

    /// One word, which is not executed.
    pub fn path(text: &str, placeholders: &'static [&'static str]) -> Result<Self> {
        refuse_others(text, placeholders)?;
        if text.trim().is_empty() {
            Err("it is empty".into())
        } else {
            Ok(Self { words: vec![text.into()], placeholders })
        }
    }

    /// The words, with a value for each placeholder.
    pub(super) fn fill(&self, values: &[&str]) -> Result<Array> {
        let Self { words, placeholders } = self;
        if values[0].starts_with('-') && words.iter().any(|word| word.starts_with(placeholders[0]))
        {
            return Err(format!("the command would take {} for an option", quoted(values[0])));
        }
        // The text goes in last, so that nothing in it is replaced.
        let pairs = || placeholders.iter().zip(values).rev();
        Ok(words
            .iter()
            .map(|word| pairs().fold(word.clone(), |word, (mark, value)| word.replace(mark, value)))
            .collect())
    }
}

/// A name in braces would stay as it is, unless it is a shell's `${name}`.
fn refuse_others(text: &str, known: &[&str]) -> Result {
    let marks = regex_lite::Regex::new(r"\$?\{\w+\}").expect("this is a pattern");
    let other = marks
        .find_iter(text)
        .map(|it| it.as_str())
        .find(|it| !it.starts_with('$') && !known.contains(it));
    other.map_or(Ok(()), |other| {
        Err(format!("{other} stands for nothing: use {}", known.join(" or ")))
    })
}

fn is_shell_operator(word: &str) -> bool {
    ["|", "||", "&", "&&", ";"].contains(&word)
        || word.trim_start_matches(['1', '2']).starts_with(['<', '>'])
}
