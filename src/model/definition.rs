//! Jobs that are kept in the database. Each names a template of the file, which alone says what is executed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::order::json_object;

/// A job's keys as JSON, not yet checked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobDefinition(pub Map<String, Value>);

/// The state folder has a copy as JSON, in case the database goes back in time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobDefinitions {
    /// Raised to the time of each change, so that the later one wins even across a restore.
    pub revision: u64,
    pub jobs: BTreeMap<String, JobDefinition>,
}

impl JobDefinition {
    /// The values may come in the definition, or as the command's `params`. A null is as good as no key.
    pub(super) fn parse(argument: Option<&str>, params: Option<&str>) -> Result<Self, String> {
        let usage = r#"put-job needs an argument such as {"template": "sync", "every": "5m"}"#;
        let mut keys = json_object(argument.ok_or(usage)?, "the argument of put-job")?;
        keys.retain(|_, value| !value.is_null());
        if let Some(params) = params
            && keys.insert("params".into(), json_object(params, "params")?.into()).is_some()
        {
            return Err("params are given twice: in the argument and in the `params` column".into());
        }
        Ok(Self(keys))
    }

    pub fn template(&self) -> Option<&str> {
        self.0.get("template")?.as_str()
    }

    pub fn to_json(&self) -> String {
        Value::from(self.0.clone()).to_string()
    }
}
