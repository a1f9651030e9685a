use super::context::with_stored_jobs;
use super::print::{self, maybe};
use super::{GlobalOptions, Result};
use crate::host;
use crate::log::counted;
use crate::model::Parameter;
use crate::report::check::{CheckedQueue, check};
use crate::settings::Settings;

pub(super) fn run(context: &GlobalOptions) -> Result {
    let mut loaded = context.checked_settings()?;
    if let Err(refusal) = loaded.claim_folder(&context.overrides()) {
        loaded.warnings.push(refusal.into());
    }
    loaded.settings = with_stored_jobs(loaded.settings);
    loaded.warnings.extend(loaded.settings.stored_job_warnings().into_iter().map(Into::into));
    loaded.warnings.extend(loaded.settings.unreadable_values().into_iter().map(Into::into));
    let Settings { alerts, jobs, queues, .. } = &loaded.settings;
    if alerts.rules.is_empty() && (jobs.iter().any(|job| job.ping.is_none()) || !queues.is_empty())
    {
        loaded
            .warnings
            .push("there is no [[alert]], so nobody is told when a job fails".to_owned().into());
    }
    context.show(&check(&loaded, host::now()), |report| {
        let rows = report.jobs.iter().map(|job| {
            let schedule = if job.enabled {
                job.description.clone()
            } else {
                format!("{} (disabled)", job.description)
            };
            let pools = job.uses.iter().map(|(pool, places)| format!("; takes {places} of {pool}"));
            let words = |it: &Parameter| {
                it.default.as_ref().map_or(it.name.clone(), |value| format!("{}={value}", it.name))
            };
            let params: Vec<_> = job.params.iter().map(words).collect();
            [
                job.name.to_owned(),
                maybe(job.id),
                job.instance.to_string(),
                schedule + &pools.collect::<Vec<_>>().concat(),
                params.join(", "),
            ]
        });
        print::table(["JOB", "ID", "INSTANCE", "SCHEDULE", "PARAMETERS"], rows)?;
        if !report.queues.is_empty() {
            let row = |it: &CheckedQueue| {
                let (timeout, rate) = (maybe(it.timeout.as_ref()), maybe(it.rate.as_ref()));
                [
                    it.name.into(),
                    it.workers.to_string(),
                    it.program.into(),
                    it.retries.to_string(),
                    timeout,
                    rate,
                ]
            };
            print::line("")?;
            print::table(
                ["QUEUE", "WORKERS", "PROGRAM", "RETRIES", "TIMEOUT", "RATE"],
                report.queues.iter().map(row),
            )?;
        }
        let joins = report.jobs.iter().filter_map(|job| Some((job.name, job.pairing.as_ref()?)));
        let calendars = report
            .calendars
            .iter()
            .map(|(name, days)| format!("Days off in calendar {name}: {days}"));
        let templates = (!report.templates.is_empty())
            .then(|| format!("Templates: {}", report.templates.join(", ")));
        let standby = report.standby.as_ref().map(|standby| format!("Standby: {standby}"));
        let lines = joins
            .map(|(name, pairing)| format!("{name}: {pairing}"))
            .chain(calendars)
            .chain(standby)
            .chain(templates);
        for (number, line) in lines.enumerate() {
            if number == 0 {
                print::line("")?;
            }
            print::line(format_args!("{line}."))?;
        }
        for warning in &loaded.warnings {
            print::message(&format!("\n{}", warning.render_as_warning()));
        }
        let settings = &loaded.settings;
        print::message("");
        print::note(format_args!(
            "{} is valid: {} on {}, {}. Times are in {}.",
            settings.file.display(),
            counted(settings.jobs.len(), "job"),
            counted(settings.instances.len(), "instance"),
            counted(loaded.warnings.len(), "warning"),
            settings.zone.name(),
        ));
        Ok(())
    })
}
