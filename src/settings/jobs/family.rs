//! `each`: one table that stands for a job for each value, or each combination of values.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::injection_in;
use crate::model::{
    ConfigValue, Injection, Job, JobCommand, NamedValues, ValueSource, fill_placeholders,
    parameter_variable,
};
use crate::settings::table::{TableReader, TomlValue};
use crate::settings::values;

/// With no keys, it has one member.
#[derive(Default)]
pub(in crate::settings) struct JobFamily(Vec<(String, Vec<String>)>);

impl JobFamily {
    pub fn read(job: &mut TableReader) -> Self {
        let family = Self(job.table("each").map(|each| each.pairs(key)).unwrap_or_default());
        if job.has("each") && job.has("id") {
            job.error("id", "an `id` belongs to one job, so it cannot go with `each`");
        }
        let variables: BTreeSet<_> =
            family.0.iter().map(|(key, _)| parameter_variable(key)).collect();
        if variables.len() < family.0.len() {
            job.error("each", "two keys of `each` would give the same variable");
        }
        family
    }

    pub fn size(&self) -> usize {
        self.0.iter().fold(1, |size, (_, values)| size.saturating_mul(values.len()))
    }

    /// The last key changes fastest.
    pub fn members(&self) -> impl Iterator<Item = FamilyMember> {
        (0..self.size()).map(|mut number| {
            let pick = |(key, values): &(String, Vec<String>)| {
                let value = values[number % values.len()].clone();
                number /= values.len();
                (key.clone(), value)
            };
            FamilyMember(self.0.iter().rev().map(pick).collect())
        })
    }
}

fn key(name: &str, list: &TomlValue) -> Result<(String, Vec<String>), String> {
    let TomlValue::Array(items) = list else {
        return Err(format!("`each.{name}` takes a list, such as [\"milano\", \"roma\"]"));
    };
    let read = items.iter().map(|item| values::written(item.get_ref()));
    let read: Vec<_> =
        read.collect::<Result<_, _>>().map_err(|error| format!("`each.{name}`: {error}"))?;
    values::check_value_name(name, "a key of `each`")?;
    let mut seen = BTreeSet::new();
    match read.iter().find(|value| !seen.insert(*value)) {
        _ if read.is_empty() => Err(format!("`each.{name}` is empty, so there would be no job")),
        Some(value) => Err(format!("`each.{name}` has {value:?} twice")),
        None => Ok((name.to_owned(), read)),
    }
}

/// One value for each key.
#[derive(Default)]
pub(in crate::settings) struct FamilyMember(NamedValues);

impl FamilyMember {
    /// `${key}` stays, since it is the shell's own.
    pub fn fill(&self, text: String) -> String {
        if self.0.is_empty() {
            return text;
        }
        text.split("${").map(|part| fill_placeholders(part, &self.0)).collect::<Vec<_>>().join("${")
    }

    pub fn name(&self, value: &TomlValue) -> Result<String, String> {
        let name = self.fill(values::text(value)?);
        values::check_name(&name).map(|()| name)
    }

    /// For the job's own name, which must tell the members apart.
    pub fn distinct_name(&self, value: &TomlValue) -> Result<String, String> {
        match self
            .0
            .keys()
            .find(|key| value.as_str().is_some_and(|name| !name.contains(&format!("{{{key}}}"))))
        {
            Some(key) => Err(format!("it needs {{{key}}}, so that each job has a name of its own")),
            None => self.name(value),
        }
    }

    /// Fills the values into the command, description, tags and `env`, and gives each as a variable.
    pub fn complete(&self, job: &mut Job, table: &TableReader) {
        for (key, value) in &self.0 {
            let (mark, variable) = (format!("{{{key}}}"), parameter_variable(key));
            let is_in_a_script = injection_in(&job.command, &mark) == Some(Injection::Script);
            let is_plain = |c: char| c.is_alphanumeric() || "_-./:@%+=,".contains(c);
            if is_in_a_script && !value.chars().all(is_plain) {
                table.error("command", format!("a shell would not take {value:?} as one plain word: write \"${variable}\" for {mark}"));
            }
        }
        let command = match &mut job.command {
            JobCommand::Shell(text) => std::slice::from_mut(text),
            JobCommand::Direct(words) => words,
        };
        for text in command.iter_mut().chain(&mut job.description).chain(&mut job.tags) {
            *text = self.fill(std::mem::take(text));
        }
        for (_, value) in &mut job.process.env {
            match value {
                ConfigValue::Written(text) => *text = self.fill(std::mem::take(text)),
                ConfigValue::External(source) => match Arc::make_mut(source) {
                    ValueSource::Env(name) => *name = self.fill(std::mem::take(name)),
                    ValueSource::File(path) => *path = self.fill(path.display().to_string()).into(),
                },
            }
        }
        if let Some(Err(error)) =
            job.tags.iter().map(|tag| values::check_name(tag)).find(Result::is_err)
        {
            table.error("tags", format!("`tags`: {error}"));
        }
        job.process.env.extend(
            self.0.iter().map(|(key, value)| (parameter_variable(key), value.clone().into())),
        );
    }
}
