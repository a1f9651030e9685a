//! Who may see and do what through the web server.

use serde::{Deserialize, Serialize};

use super::{Instruction, Job, JobInstruction};
use crate::time::Time;

/// Each may do all that those before it may.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Role {
    Viewer,
    Operator,
    Admin,
}

/// What a token stands for. A stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub name: String,
    pub role: Role,
    /// Patterns for names. With neither these nor tags, it is for the whole site.
    pub jobs: Vec<String>,
    pub tags: Vec<String>,
    pub expires: Option<Time>,
}

/// The names of the two tokens in each state folder.
pub const HOST_TOKEN_NAMES: [&str; 2] = ["admin", "read-only"];

impl Grant {
    pub fn unrestricted(name: &str, role: Role) -> Self {
        Self { name: name.into(), role, jobs: Vec::new(), tags: Vec::new(), expires: None }
    }

    pub fn is_narrowed(&self) -> bool {
        !(self.jobs.is_empty() && self.tags.is_empty())
    }

    pub fn has_expired(&self, now: Time) -> bool {
        self.expires.is_some_and(|time| time <= now)
    }

    pub fn covers(&self, job: &Job) -> bool {
        self.covers_name(&job.name) || job.tags.iter().any(|tag| self.tags.contains(tag))
    }

    /// For a job whose tags are not known, since it is gone or still to be made.
    pub fn covers_name(&self, name: &str) -> bool {
        !self.is_narrowed() || self.jobs.iter().any(|pattern| matches(pattern, name))
    }
}

/// Only `*` is special, since a job's name may have any other character.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(first).and_then(|it| it.strip_suffix(last));
    between
        .and_then(|text| {
            middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))
        })
        .is_some()
}

impl Instruction {
    pub fn least_role(&self) -> Role {
        use JobInstruction::{Cancel, Pause, Resume, Trigger};
        match self {
            Self::Job(_, Trigger(_) | Cancel | Pause(_) | Resume) => Role::Operator,
            _ => Role::Admin,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_pattern_matches_the_whole_name_and_only_a_star_is_special() {
        for (pattern, name, is_match) in [
            ("sync", "sync", true),
            ("sync", "sync-2", false),
            ("shop-*", "shop-", true),
            ("shop-*", "a-shop-1", false),
            ("a*a", "a", false),
            ("*-x-*-y", "1-x-2-x-3-y", true),
            ("*b*a*", "ab", false),
            ("[ab]?", "a1", false),
        ] {
            assert_eq!(matches(pattern, name), is_match, "{pattern} {name}");
        }
    }
}
