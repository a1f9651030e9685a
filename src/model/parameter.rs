//! A job's parameters. Every value passes [`resolve_params`], whichever way it came.

use chrono::NaiveDate;
use regex_lite::Regex;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{Job, JobCommand, NamedValues};

const LONGEST_VALUE: usize = 4 << 10;
pub const PARAMETER_PREFIX: &str = "LANCIO_PARAM_";
pub const OUTPUT_PREFIX: &str = "LANCIO_OUT_";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Parameter {
    pub name: String,
    pub description: Option<String>,
    pub default: Option<String>,
    pub rule: ValueRule,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ValueRule {
    Choices(Vec<String>),
    Pattern(WholePattern),
    Integer { min: Option<i64>, max: Option<i64> },
    Bool,
    Date,
}

/// A regular expression that must match the whole of a value.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct WholePattern {
    text: String,
    #[serde(skip)]
    regex: Regex,
}

impl WholePattern {
    pub fn new(text: String) -> Result<Self, String> {
        // Alone first, or `a)|(b` would escape the anchors.
        let regex = Regex::new(&text).and_then(|_| Regex::new(&format!(r"\A(?:{text})\z")));
        regex.map(|regex| Self { text, regex }).map_err(|error| error.to_string())
    }
}

impl PartialEq for WholePattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Parameter {
    pub fn placeholder(&self) -> String {
        format!("{{{}}}", self.name)
    }

    /// The value in the one spelling that jobs get, or the rule that it breaks.
    pub fn read(&self, value: &str) -> Result<String, String> {
        if value.len() > LONGEST_VALUE {
            return Err("can have 4 KiB at most".into());
        } else if value.contains(char::is_control) {
            return Err("cannot hold control characters".into());
        }
        let read = match &self.rule {
            ValueRule::Choices(choices) => choices.iter().find(|it| *it == value).cloned(),
            ValueRule::Pattern(pattern) if !pattern.regex.is_match(value) => None,
            ValueRule::Pattern(_) if value.trim_start().starts_with('-') => {
                return Err(looks_like_an_option(value));
            }
            ValueRule::Pattern(_) => Some(value.to_owned()),
            ValueRule::Integer { min, max } => {
                let allowed = min.unwrap_or(i64::MIN)..=max.unwrap_or(i64::MAX);
                value.parse().ok().filter(|it| allowed.contains(it)).map(|it: i64| it.to_string())
            }
            ValueRule::Bool => value.to_lowercase().parse().ok().map(|flag: bool| flag.to_string()),
            ValueRule::Date => value
                .parse()
                .ok()
                .map(|day: NaiveDate| day.to_string())
                .filter(|day| day == value)
                .filter(|day| day.len() == "YYYY-MM-DD".len()),
        };
        read.ok_or_else(|| format!("must {}, not {value:?}", self.rule.words()))
    }

    /// A negative number would be an option where it begins an argument, unless `min` allows for it.
    fn read_for(&self, job: &Job, value: &str) -> Result<String, String> {
        let value = self.read(value)?;
        let begins_an_argument = || {
            let JobCommand::Direct(words) = &job.command else { return false };
            let mut before_dashes = words.iter().take_while(|word| *word != "--");
            before_dashes.any(|word| word.starts_with(&self.placeholder()))
        };
        let is_unbounded = matches!(self.rule, ValueRule::Integer { min: None, .. });
        if is_unbounded && value.starts_with('-') && begins_an_argument() {
            return Err(
                looks_like_an_option(&value) + "; give the parameter a `min` below 0 to allow that"
            );
        }
        Ok(value)
    }
}

fn looks_like_an_option(value: &str) -> String {
    format!("cannot begin with `-`, since {value:?} would be taken for an option")
}

impl ValueRule {
    /// As the rest of "it must …".
    pub fn words(&self) -> String {
        match self {
            Self::Choices(choices) => format!("be one of {}", choices.join(", ")),
            Self::Pattern(pattern) => format!("match the pattern {}", pattern.text),
            Self::Integer { min, max } => {
                let from = min.map(|min| format!(" from {min}")).unwrap_or_default();
                let to = max.map(|max| format!(" up to {max}")).unwrap_or_default();
                format!("be a whole number{from}{to}")
            }
            Self::Bool => "be true or false".into(),
            Self::Date => "be a date such as 2027-01-15".into(),
        }
    }
}

/// A value for each of the `declared` parameters, with the variant that they make.
pub fn resolve_params(
    job: &Job,
    declared: &[Parameter],
    given: &NamedValues,
) -> Result<(NamedValues, i64), String> {
    if let Some(unknown) = given.keys().find(|name| declared.iter().all(|it| it.name != **name)) {
        let names: Vec<_> = declared.iter().map(|parameter| parameter.name.as_str()).collect();
        let known = if names.is_empty() { "none".into() } else { names.join(", ") };
        return Err(format!("{} has no parameter {unknown:?}: it has {known}", job.name));
    }
    let mut values = NamedValues::new();
    for parameter @ Parameter { name, default, rule, .. } in declared {
        let value = match given.get(name) {
            Some(value) if Some(value) != default.as_ref() => parameter.read_for(job, value),
            _ => default.clone().ok_or_else(|| format!("is required, and must {}", rule.words())),
        };
        let value = value.map_err(|rule| format!("the parameter {name} of {} {rule}", job.name))?;
        values.insert(name.clone(), value);
    }
    let variant = variant_of(declared, &values);
    Ok((values, variant))
}

/// A hash of the declared parameters that are not at their defaults; 0 if there is none.
pub fn variant_of(declared: &[Parameter], values: &NamedValues) -> i64 {
    let line = |Parameter { name, default, .. }: &Parameter| {
        let value = values.get(name).filter(|value| Some(*value) != default.as_ref())?;
        Some(format!("{name}={value}\n"))
    };
    let lines: String = declared.iter().filter_map(line).collect();
    if lines.is_empty() {
        return 0;
    }
    Sha256::digest(lines)[..7].iter().fold(1, |number, byte| number << 8 | i64::from(*byte))
}

pub fn parameter_variable(name: &str) -> String {
    PARAMETER_PREFIX.to_owned() + &variable_part(name)
}

/// The part of a variable's name that stands for a parameter, a job or an output.
pub fn variable_part(name: &str) -> String {
    let letter = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' };
    name.chars().map(letter).collect()
}

/// Whether it can name a parameter or an output.
pub fn is_value_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

/// Replaces each `{name}` in one pass, so that no value is looked into.
pub fn fill_placeholders(word: &str, values: &NamedValues) -> String {
    let mut pieces = word.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('}').and_then(|(name, rest)| Some((values.get(name)?, rest))) {
            Some((value, rest)) => filled.extend([value, rest]),
            None => filled.extend(["{", piece]),
        }
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parameter(rule: ValueRule) -> Parameter {
        Parameter { name: "x".into(), description: None, default: None, rule }
    }

    fn pattern(text: &str) -> Parameter {
        parameter(ValueRule::Pattern(WholePattern::new(text.into()).unwrap()))
    }

    #[test]
    fn a_pattern_must_match_the_whole_value() {
        let either = pattern("a|b+");
        let read = ["a", "bb", "ab", "xa", "a\n"].map(|value| either.read(value).is_ok());
        assert_eq!(read, [true, true, false, false, false]);
        assert!(WholePattern::new("a)|(b".into()).is_err());
    }

    #[test]
    fn no_pattern_lets_in_an_option_a_control_character_or_too_much() {
        for value in ["-rf", " --delete", "a\0", "a\u{1b}[0m", &"x".repeat(4097)] {
            assert!(pattern("(?s).*").read(value).is_err(), "{value:?}");
        }
    }

    #[test]
    fn each_type_has_one_spelling() {
        let number = parameter(ValueRule::Integer { min: Some(1), max: Some(9) });
        assert_eq!(number.read("+07"), Ok("7".into()));
        assert_eq!(
            number.read("10"),
            Err("must be a whole number from 1 up to 9, not \"10\"".into())
        );
        assert_eq!(parameter(ValueRule::Bool).read("TRUE"), Ok("true".into()));
        for day in ["15-01-27", "2027-02-30", "2027-1-5", "-2027-01-05"] {
            assert!(parameter(ValueRule::Date).read(day).is_err(), "{day}");
        }
    }

    #[test]
    fn a_value_is_not_searched_for_placeholders() {
        let values = NamedValues::from([("a".into(), "{b}".into()), ("b".into(), "2".into())]);
        assert_eq!(fill_placeholders("{a}{{b}}{c}{", &values), "{b}{2}{c}{");
    }
}
