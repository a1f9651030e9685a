use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde::Serialize;

use super::{CliError, GlobalOptions, Result, print};
use crate::alert::{AlertCommandRunner, AlertContent, AlertSender, PendingAlert, Ping, PingSignal};
use crate::host;
use crate::settings::AlertKind;

const WORDS: &str = "this is a test, and nothing is wrong";

#[derive(clap::Subcommand)]
pub(super) enum AlertSubcommand {
    /// Send a test to each alert's destination and each ping's check, with no daemon needed
    Test,
}

#[derive(Serialize)]
struct AlertTestResult {
    destination: String,
    delivered: bool,
    error: Option<String>,
}

impl AlertTestResult {
    fn new(destination: String, result: std::result::Result<(), String>) -> Self {
        Self { destination, delivered: result.is_ok(), error: result.err() }
    }
}

pub(super) fn run(context: &GlobalOptions, AlertSubcommand::Test: &AlertSubcommand) -> Result {
    let settings = Arc::new(context.settings()?);
    if settings.alerts.is_silent() {
        return Err(format!("{} has no [[alert]] or ping to test", settings.file.display()).into());
    }
    let sender =
        AlertSender { settings, host: host::name(), runner: AlertCommandRunner::AtTerminal };
    let results = [try_alerts(&sender), try_pings(&sender)].into_iter().flatten().collect();
    let shown = context.show(&results, |results: &Vec<AlertTestResult>| {
        let rows = results.iter().map(|AlertTestResult { destination, error, .. }| {
            [destination.clone(), error.as_ref().map_or("sent".into(), |e| format!("failed: {e}"))]
        });
        print::table(["DESTINATION", "RESULT"], rows)
    });
    super::failure::unless_reader_left(shown)?;
    if results.iter().all(|result| result.delivered) { Ok(()) } else { Err(CliError::Shown) }
}

fn try_alerts(sender: &AlertSender) -> Vec<AlertTestResult> {
    let mut seen = BTreeSet::new();
    let rules = sender.settings.alerts.rules.iter();
    let results =
        (1..).zip(rules.filter(|rule| seen.insert(&rule.destination_id))).map(|(number, rule)| {
            let raised = host::now();
            let notice = AlertContent::new(AlertKind::Test, WORDS.into(), raised, "status");
            let alert = PendingAlert { number, raised, is_reminder: false, notice, digest: None };
            let result = sender
                .deliver(&alert, &rule.destination)
                .map_err(|failure| failure.cause)
                .and_then(|unreached| {
                    let causes: Vec<_> = unreached
                        .iter()
                        .map(|(to, failure)| format!("for {to}: {failure}"))
                        .collect();
                    if causes.is_empty() { Ok(()) } else { Err(causes.join("; ")) }
                });
            AlertTestResult::new(rule.destination.to_string(), result)
        });
    results.collect()
}

/// With the signal that changes no check's state.
fn try_pings(AlertSender { settings, .. }: &AlertSender) -> Vec<AlertTestResult> {
    let of_daemon = settings.alerts.ping.iter().map(|check| ("the daemon", check));
    let of_jobs = settings.jobs.iter().filter_map(|job| Some((&*job.name, job.ping.as_ref()?)));
    let mut seen = HashSet::new();
    let results =
        of_daemon.chain(of_jobs).filter(|(_, check)| seen.insert(*check)).map(|(owner, check)| {
            let result = Ping::new(check, PingSignal::Log, WORDS)
                .send(settings)
                .map_err(|failure| failure.cause);
            AlertTestResult::new(format!("ping of {owner} at {check}"), result)
        });
    results.collect()
}
