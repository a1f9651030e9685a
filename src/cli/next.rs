use std::sync::Arc;

use super::context::read_store;
use super::{GlobalOptions, Result, print};
use crate::host;
use crate::report::forecast::occurrences;
use crate::report::{LocalTime, Snapshot};
use crate::schedule::{CalendarRule, CalendarSchedule, Schedule};
use crate::settings::zone_named;
use crate::time::{Time, WrittenTime, Zone};

const OVER: &str = "no more occurrences";

#[derive(clap::Args)]
pub(super) struct NextArgs {
    /// A job of the configuration
    #[arg(required_unless_present = "cron", conflicts_with_all = ["cron", "timezone"])]
    job: Option<String>,
    /// A cron line to try instead; this needs no configuration
    #[arg(long, value_name = "LINE", value_parser = |text: &str| CalendarRule::cron(text).map(Arc::new))]
    cron: Option<Arc<CalendarRule>>,
    /// The cron line's zone [default: the host's]
    #[arg(long, value_name = "ZONE", value_parser = zone_named)]
    timezone: Option<Zone>,
    /// Show occurrences later than this [default: now]
    #[arg(long, value_name = "TIME")]
    from: Option<WrittenTime>,
    /// How many to show
    #[arg(short = 'n', long, default_value_t = 5, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    count: u32,
}

impl NextArgs {
    fn from(&self, zone: &Zone) -> Time {
        self.from.map_or_else(host::now, |stamp| stamp.instant(zone))
    }

    fn occurrences(&self, schedule: &Schedule, seen: Time, zone: &Zone) -> Vec<LocalTime> {
        let times = occurrences(schedule, seen, self.from(zone)).take(self.count as usize);
        times.map(|time| LocalTime::new(zone, time)).collect()
    }
}

struct NextOccurrences {
    times: Vec<LocalTime>,
    words: String,
    if_none: &'static str,
}

pub(super) fn run(context: &GlobalOptions, args: &NextArgs) -> Result {
    let NextOccurrences { times, words, if_none } = match &args.job {
        Some(name) => of_job(context, args, name)?,
        None => {
            let zone = args.timezone.clone().map_or_else(crate::settings::host_zone, Ok)?;
            let schedule = Schedule::Cron(CalendarSchedule {
                lines: args.cron.iter().cloned().collect(),
                zone: zone.clone(),
                workdays: None,
            });
            let times = args.occurrences(&schedule, host::now(), &zone);
            NextOccurrences { times, words: schedule.words(&zone), if_none: OVER }
        }
    };
    context.show(&times, |times| {
        print::note(if times.is_empty() {
            format!("{words}: {if_none}")
        } else {
            format!("{words}:")
        });
        times.iter().try_for_each(|LocalTime(time)| print::line(time.format("%a %F %T %:z")))
    })
}

fn of_job(context: &GlobalOptions, args: &NextArgs, name: &str) -> Result<NextOccurrences> {
    let settings = context.settings()?;
    let mut job = settings.job(name)?.clone();
    let from = args.from(&job.zone);
    // Only these depend on what has happened so far, and on `set-interval`.
    let (mut seen, mut due, mut remark) = (from, None, "");
    if matches!(job.schedule, Schedule::Cooldown(_) | Schedule::Every(_)) {
        let snapshot =
            read_store(&settings, async |store| Snapshot::take(&settings, store, from).await)?;
        let (lane, key) = snapshot.find(name).ok_or_else(|| format!("{name} is on no instance"))?;
        let state = lane.job_state(key);
        (job, seen, due) = (lane.job(key).clone(), state.seen, lane.next_due(key));
        remark = if state.interval_override.is_some() { " (set by an operator)" } else { "" };
    }
    let (times, if_none) = match (&job.schedule, due) {
        (Schedule::Cooldown(_), Some(due)) if due > from => {
            (vec![LocalTime::new(&job.zone, due)], "")
        }
        (Schedule::Cooldown(_), Some(_)) => (Vec::new(), "it is due now"),
        (schedule, _) if schedule.is_timed() => (args.occurrences(schedule, seen, &job.zone), OVER),
        _ => (Vec::new(), "it has no fixed times"),
    };
    let disabled = if job.enabled { "" } else { " (disabled)" };
    Ok(NextOccurrences {
        times,
        words: format!("{}{remark}{disabled}", job.schedule.words(&settings.zone)),
        if_none,
    })
}
