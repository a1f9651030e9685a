//! Finds the places in a command line where a value that is put in would be executed.

const SHELLS: [&str; 10] =
    ["sh", "ash", "bash", "dash", "ksh", "mksh", "zsh", "fish", "csh", "tcsh"];
/// These hand the word after `-c` to a shell, wherever among their arguments it stands.
const SHELL_CALLERS: [&str; 5] = ["su", "runuser", "sg", "flock", "script"];
/// Programs that run another: the short options that take a value, and how many operands come first.
const WRAPPERS: [(&str, &str, usize); 14] = [
    ("chrt", "", 1),
    ("doas", "uC", 0),
    ("env", "uC", 0),
    ("flock", "wE", 1),
    ("ionice", "cn", 0),
    ("nice", "n", 0),
    ("nohup", "", 0),
    ("runuser", "ugG", 0),
    ("setsid", "", 0),
    ("stdbuf", "ioe", 0),
    ("sudo", "ugCDp", 0),
    ("taskset", "", 1),
    ("time", "fo", 0),
    ("timeout", "sk", 1),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Smuggled {
    AsProgram,
    AsScript,
}

/// How the value that replaces `mark` would be executed, if it would.
pub fn smuggled(words: &[String], mark: &str) -> Option<Smuggled> {
    // Every word may be a shell, since any wrapper can come before it.
    let has_script = (0..words.len()).any(|at| match (base_name(&words[at]), &words[at + 1..]) {
        (name, arguments) if SHELLS.contains(&name) => {
            script(arguments, mark).is_some_and(|script| script.contains(mark))
        }
        (name, arguments) => SHELL_CALLERS.contains(&name) && has_command_option(arguments, mark),
    });
    if has_script {
        return Some(Smuggled::AsScript);
    }
    program(words).filter(|program| program.contains(mark)).map(|_| Smuggled::AsProgram)
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The one that is executed in the end, behind any wrappers.
fn program(words: &[String]) -> Option<&str> {
    let mut words = words.iter().map(String::as_str);
    let mut program = words.next()?;
    while let Some(&(_, valued, mut operands)) =
        WRAPPERS.iter().find(|(name, ..)| *name == base_name(program))
    {
        program = loop {
            match words.next()? {
                option if option.starts_with('-') => {
                    if option.len() == 2 && option.ends_with(|letter| valued.contains(letter)) {
                        words.next();
                    }
                }
                variable if variable.contains('=') => {}
                _ if operands > 0 => operands -= 1,
                program => break program,
            }
        };
    }
    Some(program)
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

/// Up to the second operand, after which the options are another program's.
fn has_command_option(arguments: &[String], mark: &str) -> bool {
    let (mut operands, mut previous) = (0, "");
    for word in arguments.iter().take_while(|word| *word != "--") {
        let is_short_c = previous.starts_with('-') && previous.ends_with('c');
        let is_script = is_short_c || previous == "--command" || word.starts_with("--command=");
        if is_script && word.contains(mark) {
            return true;
        }
        operands += usize::from(!word.starts_with('-') && !previous.starts_with('-'));
        if operands > 1 {
            break;
        }
        previous = word;
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(words: &str) -> Option<Smuggled> {
        smuggled(&words.split(' ').map(String::from).collect::<Vec<_>>(), "{}")
    }

    #[test]
    fn a_value_is_found_where_it_would_be_the_program() {
        for words in
            ["{}", "./{}.sh x", "env A=1 {}", "nice -n 5 timeout -s KILL 5 {}", "sudo -u erp {}"]
        {
            assert_eq!(verdict(words), Some(Smuggled::AsProgram), "{words}");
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
            "env A=1 timeout 5 dash -c {} x",
            "su -c {}",
            "su -s /bin/sh erp -lc {}",
            "flock -n lock --command {}",
        ] {
            assert_eq!(verdict(words), Some(Smuggled::AsScript), "{words}");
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
        ] {
            assert_eq!(verdict(words), None, "{words}");
        }
    }
}
