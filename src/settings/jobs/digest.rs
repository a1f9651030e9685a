//! A hash of a job's keys, by which the nodes of a cluster compare their files. It is stored.

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::model::{Endpoint, Job, JobDefinition, NamedValues, ProcessOptions, RunLimits};
use crate::time::Zone;

/// The job's paths must still be as written, and `zone` only one that was written, since hosts may
/// differ in folder and zone. A key that is as in `blank` is left out, so that a release which adds
/// a key agrees with the one before. The store compares instance, `enabled` and schedule itself.
pub(super) fn of(job: &Job, zone: Option<&Zone>, blank: &Job) -> i64 {
    let mut text = Vec::with_capacity(256);
    macro_rules! add_each {
        ($type:ident { $($key:ident),* } but { $($other:ident),* } = $value:expr, $blank:expr) => {
            // Without `..`, so that no new key can be forgotten.
            let $type { $($key,)* $($other: _,)* } = $value;
            $(if *$key != $blank.$key { add(&mut text, stringify!($key), $key) })*
        };
    }
    add_each!(Job {
        name, id, renamed_from, description, tags, operation, direction, on_start, when, missed, overlap,
        retries, retry_delay, retry_max_delay, expected, command, params, shell, dir, stuck_after,
        fresh_within, workdays, spread, uses
    } but {
        instance, enabled, schedule, zone, process, limits, ping, digest, delay, is_stored, subject, defect
    } = job, blank);
    add_each!(ProcessOptions {
        user, env_file, stdin, requires, nice
    } but { env, secrets, not_secret } = &*job.process, blank.process);
    add_each!(RunLimits {
        timeout, kill_after, output_bytes, leftovers, success_codes, release_after_timeout, memory_bytes,
        cpu_percent
    } but {} = &job.limits, blank.limits);
    add_set(&mut text, "env", &job.process.env);
    add_set(&mut text, "secrets", &job.process.secrets);
    add_set(&mut text, "not_secret", &job.process.not_secret);
    add_set(&mut text, "timezone", zone.map(Zone::name));
    add_set(&mut text, "ping", job.ping.iter().map(Endpoint::identity));
    job.schedule.watch().inspect(|rule| add(&mut text, "watch", rule));
    hash(&text)
}

/// For a job that is made from a template.
pub(in crate::settings) fn with_definition(template: i64, definition: &JobDefinition) -> i64 {
    hash(format!("{template} {}", definition.to_json()).as_bytes())
}

pub(in crate::settings) fn of_subject(template: Option<&str>, values: &NamedValues) -> i64 {
    hash(serde_json::json!([template, values]).to_string().as_bytes())
}

fn hash(text: &[u8]) -> i64 {
    Sha256::digest(text)[..8].iter().fold(0, |number, byte| number << 8 | i64::from(*byte))
}

fn add(text: &mut Vec<u8>, key: &str, value: &impl Serialize) {
    serde_json::to_writer(text, &(key, value)).expect("it was read from TOML");
}

/// For values whose order means nothing.
fn add_set(text: &mut Vec<u8>, key: &str, values: impl IntoIterator<Item: Ord + Serialize>) {
    for value in values.into_iter().collect::<std::collections::BTreeSet<_>>() {
        add(text, key, &value);
    }
}

#[cfg(test)]
mod tests {
    use crate::settings::{SettingsOverrides, load};

    /// `keys` are separated by semicolons.
    fn job(command: &str, keys: &str) -> String {
        format!("[[job]]\nname = 'sync'\ncommand = '{command}'\n{}\n", keys.replace(';', "\n"))
    }

    /// As a host with a folder of its own reads it.
    fn digest(text: &str) -> i64 {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("lancio.toml");
        std::fs::write(
            &file,
            format!("cluster = true\npools = {{ a = 2, b = 2 }}\ncalendar.a = {{}}\n{text}"),
        )
        .unwrap();
        load(&file, &SettingsOverrides::default(), None).unwrap().settings.jobs[0].digest
    }

    #[test]
    fn every_key_counts() {
        let keys = [
            "",
            "id = 1",
            "renamed_from = 'a'",
            "description = 'a'",
            "tags = 'a'",
            "operation = 'a'",
            "direction = 'a'",
            "timezone = 'Asia/Tokyo'",
            "on_start = true",
            "missed = 'all'",
            "overlap = 'queue'",
            "retries = 1",
            "retry_delay = '1m'",
            "retry_max_delay = '1m'",
            "expected = '1m'",
            "shell = 'bash'",
            "params.a = { type = 'bool' }",
            "params.a = { pattern = 'a' }",
            "params.a = { pattern = 'b' }",
            "dir = 'a'",
            "dir = '/'",
            "dir = '~'",
            "user = 'a'",
            "env_file = 'a'",
            "stdin = 'a'",
            "nice = 1",
            "memory_limit = '1GiB'",
            "cpu_limit = 1.5",
            "requires = 'a'",
            "env.A = 'a'",
            "env.A = 'b'",
            "env.A = { env = 'a' }",
            "env.A = { file = 'a' }",
            "ping = { env = 'a' }",
            "secrets = 'A'",
            "not_secret = 'A'",
            "uses = 'a'",
            "uses = 'b'",
            "uses = { a = 2 }",
            "every = '1h'; spread = '1m'",
            "every = '1h'; calendar = 'a'",
            "every = '1h'; calendar = 'a'; on_holiday = 'next'",
            "watch = '*.csv'",
            "watch = '*.csv'; move_to = 'done'",
            "timeout = '1m'",
            "kill_after = '1m'",
            "output_limit = '1MiB'",
            "leftovers = 'kill'",
            "release_after_timeout = true",
            "success_codes = [0, 1]",
            "stuck_after = '1m'",
            "fresh_within = '1m'",
            "ping = 'https://example.com/a'",
            "ping = 'https://example.com/b'",
        ];
        let mut seen = std::collections::HashSet::from([digest(&job("false", ""))]);
        for key in keys {
            assert!(seen.insert(digest(&job("true", key))), "{key}");
        }
    }

    #[test]
    fn spelling_order_defaults_and_the_folder_do_not_count() {
        let paths = "dir = 'sub'; env_file = '.env'; requires = ['/mnt', 'input']";
        let one = job("true", &format!("timeout = '1m'; env = {{ A = '1', B = '2' }}; {paths}"));
        let other = format!(
            "[defaults]\ntimeout = \"60s\" # a minute\nenv.B = '2'\nuser = 'nobody'\n{}",
            job("true", &format!("{paths}; retries = 0; user = 'none'; env.A = '1'"))
        );
        assert_eq!(digest(&one), digest(&other));
    }
}
