use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::schedule::Standby;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    schemars::JsonSchema,
    Deserialize,
)]
pub struct InstanceId(u8);

impl InstanceId {
    pub fn number(self) -> u8 {
        self.0
    }
}

impl TryFrom<i64> for InstanceId {
    type Error = String;

    fn try_from(number: i64) -> Result<Self, String> {
        match u8::try_from(number) {
            Ok(number @ 0..=99) => Ok(Self(number)),
            _ => Err(format!("instances are numbered 0 to 99, not {number}")),
        }
    }
}

impl FromStr for InstanceId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number: i64 =
            text.parse().map_err(|_| format!("{text:?} is not an instance's number"))?;
        number.try_into()
    }
}

impl fmt::Display for InstanceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Concurrency {
    Slots(usize),
    Unlimited,
}

impl Concurrency {
    pub fn slots(self) -> Option<usize> {
        match self {
            Self::Slots(slots) => Some(slots),
            Self::Unlimited => None,
        }
    }
}

/// A numbered lane that runs its jobs in turn.
#[derive(Clone, Debug, PartialEq)]
pub struct Instance {
    pub id: InstanceId,
    pub name: Option<String>,
    pub concurrency: Concurrency,
    /// The part of the standby that this instance does not ignore.
    pub standby: Standby,
}
