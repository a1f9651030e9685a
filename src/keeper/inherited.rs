//! The keeper's own environment, in the forms in which every start needs it.

use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::model::{OUTPUT_PREFIX, PARAMETER_PREFIX};
use crate::secrets;

pub(super) struct InheritedVariable {
    pub name: OsString,
    pub value: OsString,
    /// As `NAME=value`.
    pub entry: CString,
    /// False if it is a secret only to a job that says so.
    pub may_be_secret: bool,
}

impl InheritedVariable {
    pub fn all() -> Vec<Self> {
        let read = |(name, value): (OsString, OsString)| {
            let may_be_secret = secrets::may_be_in(name.as_bytes(), value.as_bytes());
            Some(Self { entry: env_entry(&name, &value).ok()?, name, value, may_be_secret })
        };
        // If the daemon is itself a job of lancio, its parameters would pass for this run's.
        let is_of_a_run = |name: &OsString| {
            [PARAMETER_PREFIX, OUTPUT_PREFIX]
                .iter()
                .any(|it| name.as_bytes().starts_with(it.as_bytes()))
        };
        std::env::vars_os().filter(|(name, _)| !is_of_a_run(name)).filter_map(read).collect()
    }
}

pub(super) fn value_of<'a>(
    variables: impl IntoIterator<Item = &'a InheritedVariable>,
    name: &str,
) -> Option<&'a OsString> {
    variables.into_iter().find(|variable| variable.name == name).map(|variable| &variable.value)
}

pub(super) fn env_entry(name: &OsStr, value: &OsStr) -> Result<CString, std::ffi::NulError> {
    CString::new([name.as_bytes(), b"=", value.as_bytes()].concat())
}
