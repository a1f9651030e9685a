use serde::{Deserialize, Serialize};

use super::InstanceId;

/// Something that is wrong with a node right now, and needs a person.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HealthProblem {
    pub holds_up: HeldUp,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HeldUp {
    Nothing,
    Everything,
    Instances(Vec<InstanceId>),
    Jobs(Vec<String>),
}

impl HeldUp {
    pub fn includes(&self, instance: InstanceId, job: Option<&str>) -> bool {
        match self {
            Self::Nothing => false,
            Self::Everything => true,
            Self::Instances(instances) => instances.contains(&instance),
            Self::Jobs(jobs) => jobs.iter().any(|held| Some(held.as_str()) == job),
        }
    }
}
