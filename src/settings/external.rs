//! Values that the file leaves to a variable or another file: `{ env = "NAME" }` and `{ file = "PATH" }`.

use std::collections::{BTreeSet, HashSet};

use super::Settings;
use super::alerts::{AlertDestination, read_mail_server, read_web_address};
use super::table::TomlValue;
use super::values;
use crate::model::{ConfigValue, Endpoint, EnvEntries, SecretUrl, ValueSource};
use crate::variables::read_value;

/// `read` is for a value that is written out.
pub(super) fn value<T>(
    value: &TomlValue,
    read: impl FnOnce(&str) -> Result<T, String>,
) -> Result<ConfigValue<T>, String> {
    let Some(table) = value.as_table() else {
        return read(&values::text(value)?).map(ConfigValue::Written);
    };
    let source = match table.iter().next().filter(|_| table.len() == 1) {
        Some((key, name)) if key.get_ref() == "env" => {
            ValueSource::Env(variable_name(name.get_ref())?)
        }
        Some((key, path)) if key.get_ref() == "file" => {
            ValueSource::File(values::filled_text(path.get_ref())?.into())
        }
        _ => return Err(r#"expected text in quotes, { env = "NAME" } or { file = "PATH" }"#.into()),
    };
    Ok(ConfigValue::External(source.into()))
}

fn variable_name(value: &TomlValue) -> Result<String, String> {
    let is_name =
        |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-{}".contains(c));
    Some(values::filled_text(value)?)
        .filter(is_name)
        .ok_or("`env` takes a variable's name, without a $".into())
}

impl Settings {
    /// The URL of a webhook or a ping, as it is now.
    pub fn web_address(&self, endpoint: &Endpoint) -> Result<SecretUrl, String> {
        self.url(endpoint, read_web_address)
    }

    pub fn mail_server(&self, endpoint: &Endpoint) -> Result<SecretUrl, String> {
        self.url(endpoint, read_mail_server)
    }

    /// A command's `env`, between the variable that it may replace and those that it may not.
    pub fn env_with(
        &self,
        env: &EnvEntries,
        fixed: impl IntoIterator<Item = (String, String)>,
    ) -> EnvEntries {
        let file = ("LANCIO_CONFIG".to_owned(), self.file.display().to_string().into());
        let own = env.iter().map(|(name, value)| (name.clone(), value.under(&self.base)));
        let fixed = fixed.into_iter().map(|(name, value)| (name, value.into()));
        std::iter::once(file).chain(own).chain(fixed).collect()
    }

    /// What is wrong with the values that the daemon itself must read.
    pub fn unreadable_values(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        let fault = |(key, endpoint): (&str, &Endpoint)| {
            endpoint.source().filter(|source| seen.insert((*source).clone()))?;
            let url =
                if key == "url" { self.mail_server(endpoint) } else { self.web_address(endpoint) };
            Some(format!("`{key}`: {}", url.err()?))
        };
        self.endpoints().filter_map(fault).chain(self.unread_database.clone()).collect()
    }

    /// The variables that any value comes from.
    pub(super) fn source_variables(&self) -> Vec<String> {
        let jobs = self.jobs.iter().chain(self.templates.jobs.values());
        let env = jobs
            .map(|job| &job.process.env)
            .chain(self.queues.iter().map(|queue| &queue.command.env));
        let sources = (env.flatten().filter_map(|(_, value)| value.source()))
            .chain(self.endpoints().filter_map(|(_, endpoint)| endpoint.source()))
            .chain(self.layer.database_source());
        let names = sources
            .filter_map(|it| if let ValueSource::Env(name) = it { Some(name) } else { None });
        names.collect::<BTreeSet<_>>().into_iter().cloned().collect()
    }

    /// Each with its key.
    fn endpoints(&self) -> impl Iterator<Item = (&'static str, &Endpoint)> {
        let webhooks = self.alerts.rules.iter().filter_map(|rule| match &rule.destination {
            AlertDestination::Webhook(url, _) => Some(("webhook", url)),
            _ => None,
        });
        let of_jobs =
            self.jobs.iter().chain(self.templates.jobs.values()).flat_map(|job| &job.ping);
        let pings = self.alerts.ping.iter().chain(of_jobs).map(|url| ("ping", url));
        webhooks.chain(pings).chain(self.alerts.mail.url.iter().map(|url| ("url", url)))
    }

    fn url(
        &self,
        endpoint: &Endpoint,
        read: fn(&str) -> Result<SecretUrl, String>,
    ) -> Result<SecretUrl, String> {
        match endpoint {
            Endpoint::Written(url) => Ok(url.clone()),
            Endpoint::External(source) => {
                read_value(source, &self.base, |name| std::env::var(name).ok())
                    .map_err(|error| error.to_string())
                    .and_then(|text| read(text.trim()))
                    .map_err(|cause| format!("cannot read {source}: {cause}"))
            }
        }
    }
}
