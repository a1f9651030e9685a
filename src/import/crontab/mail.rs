//! Cron's mail, as alerts.

use toml_edit::{Array, Table, value};

use crate::import::draft::ConfigDraft;
use crate::settings::mailbox;

/// One for each kind and list of recipients, in the crontab's order.
#[derive(Default)]
pub(super) struct MailAlerts(Vec<MailAlert>);

struct MailAlert {
    kind: &'static str,
    to: Vec<String>,
    jobs: Array,
}

/// The addresses in a `MAILTO`, and the parts of it that are none.
pub(super) fn recipients(mailto: &str) -> (Vec<&str>, Vec<&str>) {
    let parts = mailto.split([',', ' ', '\t']).filter(|part| !part.is_empty());
    parts.partition(|part| {
        part.len() <= 200 && !part.contains('$') && mailbox(part, "localhost").is_ok()
    })
}

impl MailAlerts {
    pub fn add(&mut self, kind: &'static str, mailto: &str, job: &str) {
        let to: Vec<_> = recipients(mailto).0.into_iter().map(str::to_owned).collect();
        match self.0.iter_mut().find(|alert| alert.kind == kind && alert.to == to) {
            Some(alert) => alert.jobs.push(job),
            None if to.is_empty() => {}
            None => self.0.push(MailAlert { kind, to, jobs: Array::from_iter([job]) }),
        }
    }

    pub fn write(self, draft: &mut ConfigDraft) -> Result<(), String> {
        if self.0.len() > crate::settings::MOST_ALERTS {
            return Err("a configuration can have 1,000 alerts, and each MAILTO takes one".into());
        }
        for MailAlert { kind, to, mut jobs } in self.0 {
            if jobs.len() > 1 {
                jobs.iter_mut().for_each(|job| job.decor_mut().set_prefix("\n    "));
                jobs.set_trailing_comma(true);
                jobs.set_trailing("\n");
            }
            let to = match &to[..] {
                [only] => value(only),
                several => value(Array::from_iter(several)),
            };
            let alert =
                [("on", value(Array::from_iter([kind]))), ("mail", to), ("jobs", value(jobs))];
            draft.append("alert", Table::from_iter(alert));
        }
        Ok(())
    }
}
