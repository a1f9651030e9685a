//! What a run may use, and how its end is judged.

use serde::{Deserialize, Serialize};

use crate::time::Duration;

/// What holds for a run with or without a daemon. It is stored in the run's journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunLimits {
    pub timeout: Option<Duration>,
    pub kill_after: Duration,
    pub output_bytes: u64,
    #[serde(default)]
    pub leftovers: LeftoversPolicy,
    #[serde(default)]
    pub success_codes: SuccessCodes,
    /// Whether other hosts may take the run to be over once its deadline has passed.
    #[serde(default = "released_in_format_1")]
    pub release_after_timeout: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_bytes: Option<u64>,
    /// In hundredths of a core.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_percent: Option<u32>,
}

fn released_in_format_1() -> bool {
    true
}

/// What becomes of a run's other processes when its main one exits by itself.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum LeftoversPolicy {
    #[default]
    Keep,
    Wait,
    Kill,
}

/// The exit codes that count as a success, a bit for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<u8>", into = "Vec<u8>")]
pub struct SuccessCodes([u64; 4]);

impl SuccessCodes {
    pub fn contains(self, code: u8) -> bool {
        self.0[usize::from(code / 64)] >> (code % 64) & 1 == 1
    }
}

impl Default for SuccessCodes {
    fn default() -> Self {
        Self([1, 0, 0, 0])
    }
}

impl From<Vec<u8>> for SuccessCodes {
    fn from(codes: Vec<u8>) -> Self {
        let mut bits = [0; 4];
        for code in codes {
            bits[usize::from(code / 64)] |= 1 << (code % 64);
        }
        Self(bits)
    }
}

impl From<SuccessCodes> for Vec<u8> {
    fn from(codes: SuccessCodes) -> Self {
        (0..=u8::MAX).filter(|code| codes.contains(*code)).collect()
    }
}
