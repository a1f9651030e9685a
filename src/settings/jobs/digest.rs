//! A hash of a job's keys, by which the nodes of a cluster compare their files. It is stored.

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::model::{Job, RunLimits, SecretUrl};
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
        name, id, renamed_from, description, tags, operation, direction, on_start, missed, overlap,
        retries, retry_delay, retry_max_delay, expected, command, shell, dir, user, env_file, stdin,
        requires, nice, stuck_after, fresh_within
    } but {
        instance, enabled, schedule, zone, env, secrets, not_secret, limits, ping, digest
    } = job, blank);
    add_each!(RunLimits {
        timeout, kill_after, output_bytes, leftovers, success_codes, release_after_timeout
    } but {} = &job.limits, blank.limits);
    add_set(&mut text, "env", &job.env);
    add_set(&mut text, "secrets", &job.secrets);
    add_set(&mut text, "not_secret", &job.not_secret);
    add_set(&mut text, "timezone", zone.map(Zone::name));
    add_set(&mut text, "ping", job.ping.iter().map(SecretUrl::secret_url).map(url::Url::as_str));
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
