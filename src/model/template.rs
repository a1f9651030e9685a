//! The command that works on an item. The item is only ever data: never a program, nor a script.

use std::path::Path;

use serde::{Deserialize, Serialize};

const MARK: &str = "{}";
const SHELLS: [&str; 10] =
    ["sh", "ash", "bash", "dash", "ksh", "mksh", "zsh", "fish", "csh", "tcsh"];

/// A program and its arguments, with `{}` where the item goes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Template {
    program: String,
    arguments: Vec<String>,
}

impl Template {
    /// Without a `{}`, the item becomes the last argument.
    pub fn new(mut words: Vec<String>) -> Result<Self, String> {
        if words.first().is_none_or(String::is_empty) {
            return Err("the command must begin with a program".into());
        }
        if words[0].contains(MARK) {
            return Err("{} cannot be the program, since an item must not choose what is \
                        executed: name a program and pass the item to it, as in `gzip -- {}`"
                .into());
        }
        if !words.iter().any(|word| word.contains(MARK)) {
            words.push(MARK.into());
        }
        if shell_scripts(&words).any(|script| script.contains(MARK)) {
            return Err("the item cannot go into a shell's -c text, where it would run as code: \
                        write \"$LANCIO_ITEM\" there instead of {}, or pass it as an argument, \
                        as in `sh -c 'gzip -- \"$1\"' sh {}`"
                .into());
        }
        Ok(Self { program: words.remove(0), arguments: words })
    }

    /// Text for `/bin/sh`, which gets the item as `$1`.
    pub fn shell(script: &str) -> Result<Self, String> {
        Self::new(["/bin/sh", "-c", script, "sh", MARK].map(String::from).into())
    }

    pub fn program(&self) -> &str {
        &self.program
    }

    pub fn arguments(&self, item: &str) -> impl Iterator<Item = String> {
        self.arguments.iter().map(move |argument| argument.replace(MARK, item))
    }
}

/// The `-c` text of each shell among the words, since `env`, `sudo` or `timeout` may come first.
fn shell_scripts(words: &[String]) -> impl Iterator<Item = &str> {
    let is_shell = |word: &str| {
        Path::new(word).file_name().is_some_and(|name| SHELLS.iter().any(|shell| name == *shell))
    };
    let shells = words.iter().enumerate().filter(move |(_, word)| is_shell(word));
    shells.filter_map(|(index, _)| script(&words[index + 1..]))
}

/// After a `-c`, the script is the first argument that is neither an option nor an option's value.
fn script(arguments: &[String]) -> Option<&str> {
    let (mut arguments, mut has_c) = (arguments.iter().map(String::as_str), false);
    loop {
        match arguments.next()? {
            "--" | "-" => return arguments.next().filter(|_| has_c),
            "--command" => has_c = true,
            "--rcfile" | "--init-file" => {
                arguments.next();
            }
            option if option.starts_with(['-', '+']) && option.contains(MARK) => {
                return Some(option);
            }
            option if option.starts_with("--") => {}
            letters if letters.starts_with(['-', '+']) => {
                has_c |= letters.contains('c');
                for _ in letters.matches(['o', 'O']) {
                    arguments.next();
                }
            }
            first => return has_c.then_some(first),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(words: &str) -> Result<Template, String> {
        Template::new(words.split(' ').map(String::from).collect())
    }

    #[test]
    fn the_item_replaces_each_mark_once_or_comes_last() {
        let arguments = |words| template(words).unwrap().arguments("a {}").collect::<Vec<_>>();
        assert_eq!(arguments("cp {} out/{}.{}"), ["a {}", "out/a {}.a {}"]);
        assert_eq!(arguments("gzip -9"), ["-9", "a {}"]);
    }

    #[test]
    fn an_item_never_becomes_a_program_or_a_script() {
        for words in [
            "{}",
            "./{}.sh x",
            "sh -c",
            "sh -c echo;{}",
            "/bin/bash -euc {}",
            "bash -o pipefail -c {}",
            "bash -ceo pipefail {}",
            "bash --norc -c -- {}",
            "fish --command={}",
            "env A=1 timeout 5 dash -c {} x",
        ] {
            assert!(template(words).is_err(), "{words}");
        }
    }

    #[test]
    fn an_item_may_be_an_argument_of_a_script() {
        for words in ["sh -c echo", "sh -c echo sh {}", "bash -e run.sh -c {}", "wc -c {}"] {
            assert!(template(words).is_ok(), "{words}");
        }
    }
}
