//! Healthchecks' protocol: a POST to a check's URL, whose last segment says what happened.

use std::time::Duration;

use super::http::HttpPost;
use super::message::{SHORT_OUTPUT_BYTES, output_end};
use super::{DeliveryFailure, RunEnded};
use crate::log::printable;
use crate::model::{Endpoint, Outcome, RunId};
use crate::settings::Settings;

const TIMEOUT: Duration = Duration::from_secs(10);
const PAUSES_BEFORE_RETRIES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];
/// A ping that must wait longer would be out of date.
const LONGEST_PAUSE: Duration = Duration::from_mins(1);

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
    pub check: Endpoint,
    pub signal: PingSignal,
    pub words: String,
    /// The run whose output goes with it.
    pub run: Option<RunId>,
}

impl Ping {
    pub fn new(check: &Endpoint, signal: PingSignal, words: impl Into<String>) -> Self {
        Self { check: check.clone(), signal, words: words.into(), run: None }
    }

    pub fn of_ending(
        check: &Endpoint,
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

    pub fn send_with_retries(&self, settings: &Settings) -> Result<(), String> {
        let mut pauses = PAUSES_BEFORE_RETRIES.into_iter();
        loop {
            let Err(failure) = self.send(settings) else { return Ok(()) };
            let pause =
                pauses.next().map(|pause| pause.max(failure.retry_after.unwrap_or_default()));
            match pause.filter(|pause| !failure.is_permanent && *pause <= LONGEST_PAUSE) {
                Some(pause) => std::thread::sleep(pause),
                None => return Err(failure.cause),
            }
        }
    }

    /// One try.
    pub fn send(&self, settings: &Settings) -> Result<(), DeliveryFailure> {
        let mut url = settings.web_address(&self.check)?.secret_url().clone();
        let segment = match self.signal {
            PingSignal::Start => Some("start"),
            PingSignal::Success => None,
            PingSignal::Fail => Some("fail"),
            PingSignal::Log => Some("log"),
        };
        if let (Some(segment), Ok(mut path)) = (segment, url.path_segments_mut()) {
            path.pop_if_empty().push(segment);
        }
        let output =
            self.run.and_then(|run| output_end(&settings.folder(), run, SHORT_OUTPUT_BYTES));
        let body = format!("{}\n{}", printable(&self.words), output.unwrap_or_default());
        let answer = HttpPost::new(url, "text/plain", body.trim_end().into()).send(TIMEOUT)?;
        // As in "OK (not found)", which comes with the status 200.
        match answer.excerpt.strip_prefix("OK (").map(|why| why.starts_with("rate limited")) {
            Some(is_transient) => {
                Err(DeliveryFailure { is_permanent: !is_transient, ..answer.into_failure() })
            }
            None => answer.into_result(),
        }
    }
}
