//! Finds the places in a command line where a value that is put in would be executed.

const SHELLS: [&str; 10] =
    ["sh", "ash", "bash", "dash", "ksh", "mksh", "zsh", "fish", "csh", "tcsh"];
/// Programs that run another: the options that take a value, and how many operands come first.
const WRAPPERS: [(&str, &str, usize); 16] = [
    ("chrt", "", 1),
    ("doas", "-u -C", 0),
    ("env", "-u --unset -C --chdir", 0),
    ("flock", "-c --command -w --wait --timeout -E --conflict-exit-code", 1),
    ("ionice", "-c --class -n --classdata", 0),
    ("nice", "-n --adjustment", 0),
    ("nohup", "", 0),
    ("runuser", SU_OPTIONS, usize::MAX),
    ("script", "-c --command", usize::MAX),
    ("setsid", "", 0),
    ("stdbuf", "-i --input -o --output -e --error", 0),
    ("su", SU_OPTIONS, usize::MAX),
    ("sudo", "-u --user -g --group -C --close-from -D --chdir -p --prompt", 0),
    ("taskset", "", 1),
    ("time", "-f --format -o --output", 0),
    ("timeout", "-s --signal -k --kill-after", 1),
];
const SU_OPTIONS: &str = "-c --command -u --user -g --group -G --supp-group -s --shell";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Injection {
    Program,
    Script,
    /// As the name in `env NAME=value`.
    Variable,
}

/// How the value that replaces `mark` would be executed, if it would.
pub fn find_injection(words: &[String], mark: &str) -> Option<Injection> {
    // Every word may be a shell, since any wrapper can come before it.
    let shells = (0..words.len()).filter(|at| SHELLS.contains(&base_name(&words[*at])));
    let mut scripts = shells.filter_map(|at| script(&words[at + 1..], mark));
    if scripts.any(|script| script.contains(mark)) {
        return Some(Injection::Script);
    }
    let mut variables = Vec::new();
    let executed = executed(words, mark, &mut variables).filter(|(word, _)| word.contains(mark));
    let names_a_variable = variables.iter().any(|name| name.contains(mark));
    executed.map(|(_, how)| how).or(names_a_variable.then_some(Injection::Variable))
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The word that is executed in the end, behind any wrappers. Adds the names of the variables that those set.
fn executed<'a>(
    words: &'a [String],
    mark: &str,
    variables: &mut Vec<&'a str>,
) -> Option<(&'a str, Injection)> {
    let mut words = words.iter().map(String::as_str);
    let mut program = words.next()?;
    while let Some(&(_, valued, mut operands)) =
        WRAPPERS.iter().find(|(name, ..)| *name == base_name(program))
    {
        program = loop {
            match words.next()? {
                "--" if operands > 1 => operands = 0,
                word if word.starts_with('-') => {
                    let Some((option, attached)) = valued_option(word, valued) else {
                        // It may be -S, which splits its value into a command line.
                        if base_name(program) == "env" && word.contains(mark) {
                            return Some((word, Injection::Script));
                        }
                        continue;
                    };
                    let value = if attached.is_empty() { words.next()? } else { attached };
                    if valued.contains("--command") && ["-c", "--command"].contains(&option) {
                        return Some((value, Injection::Script));
                    }
                }
                _ if operands > 0 => operands -= 1,
                word => match word.split_once('=') {
                    Some((name, _)) => variables.push(name),
                    None => break word,
                },
            }
        };
    }
    Some((program, Injection::Program))
}

/// The one among `valued` that the word gives, with any value that is attached to it.
fn valued_option<'a>(word: &'a str, valued: &'a str) -> Option<(&'a str, &'a str)> {
    let known = |option: &str| valued.split(' ').find(|known| *known == option);
    if word.starts_with("--") {
        let (option, attached) = word.split_once('=').unwrap_or((word, ""));
        return Some((known(option)?, attached));
    }
    let mut letters = word.char_indices().skip(1);
    letters.find_map(|(at, letter)| Some((known(&format!("-{letter}"))?, &word[at + 1..])))
}

/// After a `-c`, the script is the first argument that is neither an option nor an option's value.
fn script<'a>(arguments: &'a [String], mark: &str) -> Option<&'a str> {
    let (mut arguments, mut has_c) = (arguments.iter().map(String::as_str), false);
    loop {
        match arguments.next()? {
            "--" | "-" => return arguments.next().filter(|_| has_c),
            "--command" => has_c = true,
            "--rcfile" | "--init-file" => {
                arguments.next();
            }
            option if option.starts_with(['-', '+']) && option.contains(mark) => {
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

    fn injection_in(words: &str) -> Option<Injection> {
        find_injection(&words.split(' ').map(String::from).collect::<Vec<_>>(), "{}")
    }

    #[test]
    fn a_value_is_found_where_it_would_be_the_program() {
        for words in [
            "{}",
            "./{}.sh x",
            "env A=1 {}",
            "env {}=1 {}",
            "nice -n 5 timeout -s KILL 5 {}",
            "sudo -u erp {}",
            "timeout --signal KILL 5 {}",
            "runuser -u erp -- {}",
        ] {
            assert_eq!(injection_in(words), Some(Injection::Program), "{words}");
        }
    }

    #[test]
    fn a_value_is_found_where_it_would_be_a_script() {
        for words in [
            "sh -c echo;{}",
            "/bin/bash -euc {}",
            "bash -o pipefail -c {}",
            "bash -c -o pipefail {}",
            "bash -ceo pipefail {}",
            "bash --norc -c -- {}",
            "fish --command={}",
            "env -S{}",
            "env --split-string={}",
            "env A=1 timeout 5 dash -c {} x",
            "su -c {}",
            "su -s /bin/sh erp -lc {}",
            "flock -n lock --command {}",
        ] {
            assert_eq!(injection_in(words), Some(Injection::Script), "{words}");
        }
    }

    #[test]
    fn a_value_may_be_an_argument() {
        for words in [
            "sh -c echo sh {}",
            "bash -e run.sh -c {}",
            "wc -c {}",
            "env NAME={} report",
            "timeout 5 gzip {}",
            "sudo -u {} id",
            "flock {} wc -c {}",
            "flock -n lock gzip -c {}",
            "flock --timeout 5 {}.lock true",
            "sudo -iu {} id",
            "ionice -c {} sync",
            "grep script -c {}",
        ] {
            assert_eq!(injection_in(words), None, "{words}");
        }
    }
}
