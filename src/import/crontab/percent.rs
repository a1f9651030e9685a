//! Cron's rule for `%`: the first ends the command, and the rest of the line is its input.

use super::CronDialect;

pub(super) struct CommandWithInput {
    pub command: String,
    /// None if the line has no `%` but escaped ones.
    pub input: Option<String>,
}

/// In the command, `\%` becomes `%`. All but cronie also turn `\\` into `\`.
pub(super) fn split(text: &str, dialect: CronDialect) -> CommandWithInput {
    if !dialect.is_vixie() {
        return CommandWithInput { command: text.trim_end().into(), input: None };
    }
    let mut command = String::new();
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '%' => {
                return CommandWithInput {
                    command,
                    input: Some(input(&chars.collect::<String>())),
                };
            }
            '\\' if dialect == CronDialect::Cronie && chars.next_if_eq(&'\\').is_some() => {
                command += r"\\"
            }
            '\\' => command.push(chars.next_if(|next| matches!(next, '%' | '\\')).unwrap_or(c)),
            _ => command.push(c),
        }
    }
    // Blanks at the end of the line mean nothing to the shell, unless one is escaped.
    let trimmed = command.trim_end_matches([' ', '\t']);
    CommandWithInput {
        command: if trimmed.ends_with('\\') { command } else { trimmed.into() },
        input: None,
    }
}

/// In the input, `%` is a line end and `\%` the only escape. The last line always gets its end.
fn input(text: &str) -> String {
    let parts: Vec<_> = text.split("\\%").map(|part| part.replace('%', "\n")).collect();
    let mut input = parts.join("%");
    if !input.is_empty() && !input.ends_with('\n') {
        input.push('\n');
    }
    input
}

impl CommandWithInput {
    /// Whether a `%` fell inside quotes, a substitution or the format of `date`.
    pub fn is_cut_short(&self) -> bool {
        let count = |c: char| self.command.matches(c).count();
        self.input.is_some()
            && (shlex::split(&self.command).is_none()
                || count('(') > count(')')
                || count('`') % 2 == 1
                || self.command.ends_with('+'))
    }
}
