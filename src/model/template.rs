//! The command that works on an item. The item is only ever data: never a program, nor a script.

use serde::{Deserialize, Serialize};

use super::{Injection, find_injection};

/// A program and its arguments, with a placeholder where the item goes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandTemplate {
    program: String,
    /// Each in its pieces, between which the item goes.
    arguments: Vec<Vec<String>>,
}

impl CommandTemplate {
    pub const USUAL_PLACEHOLDER: &str = "{}";

    /// Without the placeholder, the item becomes the last argument.
    pub fn new(mut words: Vec<String>, mark: &str) -> Result<Self, String> {
        if words.first().is_none_or(String::is_empty) {
            return Err("the command must begin with a program".into());
        } else if mark.is_empty() {
            return Err("the placeholder cannot be empty".into());
        }
        if !words.iter().any(|word| word.contains(mark)) {
            words.push(mark.into());
        }
        match find_injection(&words, mark) {
            Some(Injection::Program) if words[0].contains(mark) && words[0].contains(' ') => {
                Err("give the program and each argument as a word of its own, not all in one pair of quotes".into())
            }
            Some(Injection::Program) => Err(format!(
                "{mark} cannot be the program, since an item must not choose what is \
                 executed: name a program and pass the item to it, as in `gzip -- {mark}`"
            )),
            Some(Injection::Script) => Err(format!(
                "the item cannot go into a shell's -c text, where it would run as code: \
                 write \"$LANCIO_ITEM\" there instead of {mark}, or pass it as an argument, \
                 as in `sh -c 'gzip -- \"$1\"' sh {mark}`"
            )),
            // The first release let an item name a variable, so that stays allowed.
            Some(Injection::Variable) | None => {
                let arguments =
                    words[1..].iter().map(|word| word.split(mark).map(str::to_owned).collect());
                Ok(Self { program: words[0].clone(), arguments: arguments.collect() })
            }
        }
    }

    /// Text for `/bin/sh`, which gets the item as `$1`.
    pub fn shell(script: &str, mark: &str) -> Result<Self, String> {
        Self::new(["/bin/sh", "-c", script, "sh", mark].map(String::from).into(), mark)
    }

    pub fn program(&self) -> &str {
        &self.program
    }

    pub fn arguments(&self, item: &str) -> impl Iterator<Item = String> {
        self.arguments.iter().map(move |pieces| pieces.join(item))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(words: &str) -> Result<CommandTemplate, String> {
        CommandTemplate::new(words.split(' ').map(String::from).collect(), "{}")
    }

    #[test]
    fn the_item_replaces_each_mark_once_or_comes_last() {
        let arguments = |words| template(words).unwrap().arguments("a {}").collect::<Vec<_>>();
        assert_eq!(arguments("cp {} out/{}.{}"), ["a {}", "out/a {}.a {}"]);
        assert_eq!(arguments("gzip -9"), ["-9", "a {}"]);
    }

    #[test]
    fn an_item_that_comes_last_becomes_no_program_or_script_either() {
        let refused = ["sh -c", "nice", "sh -c echo"].map(|words| template(words).is_err());
        assert_eq!(refused, [true, true, false]);
    }
}
