//! Healthchecks' protocol: a POST to a check's URL, whose last segment says what happened.

use std::time::Duration;

use super::message::{SHORT_OUTPUT_BYTES, output_end};
use super::{RunEnded, http};
use crate::folder::Folder;
use crate::log::printable;
use crate::model::{Outcome, RunId, SecretUrl};

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PingSignal {
    Start,
    Success,
    Fail,
    /// Is recorded, and leaves the check as it is.
    Log,
}

#[derive(Clone)]
pub struct Ping {
    pub check: SecretUrl,
    pub signal: PingSignal,
    pub words: String,
    /// The run whose output goes with it.
    pub run: Option<RunId>,
}

impl Ping {
    pub fn new(check: &SecretUrl, signal: PingSignal, words: impl Into<String>) -> Self {
        Self { check: check.clone(), signal, words: words.into(), run: None }
    }

    pub fn of_ending(
        check: &SecretUrl,
        RunEnded { job, run, ending, will_retry, .. }: &RunEnded,
    ) -> Self {
        let signal = match ending.outcome {
            Outcome::Succeeded => PingSignal::Success,
            Outcome::Cancelled => PingSignal::Log,
            _ if *will_retry => PingSignal::Log,
            _ => PingSignal::Fail,
        };
        let run = Some(*run).filter(|_| signal == PingSignal::Fail);
        Self { run, ..Self::new(check, signal, format!("{job} {}", ending.words())) }
    }

    /// One try.
    pub fn send(&self, folder: &Folder) -> Result<(), String> {
        let mut url = self.check.secret_url().clone();
        let segment = match self.signal {
            PingSignal::Start => Some("start"),
            PingSignal::Success => None,
            PingSignal::Fail => Some("fail"),
            PingSignal::Log => Some("log"),
        };
        if let (Some(segment), Ok(mut path)) = (segment, url.path_segments_mut()) {
            path.pop_if_empty().push(segment);
        }
        let output = self.run.and_then(|run| output_end(folder, run, SHORT_OUTPUT_BYTES));
        let body = format!("{}\n{}", printable(&self.words), output.unwrap_or_default());
        http::post(&url, "text/plain; charset=utf-8", body.trim_end(), TIMEOUT)
    }
}
