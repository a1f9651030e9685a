//! Draws a plan: a row for each instance, whose cells show how busy it is.

use super::{Result, print};
use crate::report::forecast::{Forecast, InstanceLoad};
use crate::settings::Settings;
use crate::time::{Duration, Time};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const STANDBY: char = '·';
const LONGEST_NAME: usize = 14;
/// Room for the figures after the cells.
const MARGIN: usize = 22;

/// The span, cut into equal cells.
struct TimeAxis {
    from: Time,
    cell: Duration,
    cells: i32,
}

pub(super) fn draw(plan: &Forecast, settings: &Settings) -> Result {
    let label = |load: &InstanceLoad| {
        let name: String =
            load.name.iter().flat_map(|name| name.chars()).take(LONGEST_NAME).collect();
        format!("{:>2} {name}", load.id)
    };
    let indent = plan.instances.iter().map(|load| label(load).chars().count()).max().unwrap_or(0);
    let width = usize::from(comfy_table::Table::new().width().unwrap_or(100));
    let cells =
        i32::try_from(width.saturating_sub(indent + MARGIN).clamp(24, 144) / 12 * 12).unwrap_or(24);
    let (from, until) = (plan.from.0.to_utc(), plan.until.0.to_utc());
    let axis =
        TimeAxis { from, cell: ((until - from) / cells).max(Duration::nanoseconds(1)), cells };

    print::line(format_args!("{:indent$} {}", "", axis.labels(settings)))?;
    for load in &plan.instances {
        let figures = match load.concurrency {
            Some(_) => format!("{:3.0}%", load.load * 100.0),
            None => format!("{:.2}×", load.load),
        };
        let runs = crate::log::counted(load.runs, "run");
        print::line(format_args!(
            "{:indent$} │{}│ {figures} {runs}",
            label(load),
            axis.row(plan, load)
        ))?;
    }
    print::line(format_args!(
        "{:indent$} ▁ to █ how busy, {STANDBY} standby; a cell is {}",
        "",
        crate::time::rounded_duration(axis.cell)
    ))
}

impl TimeAxis {
    fn start_of(&self, cell: i32) -> Time {
        self.from + self.cell * cell
    }

    /// One above every twelfth cell.
    fn labels(&self, settings: &Settings) -> String {
        let form = match self.cell * self.cells {
            span if span > Duration::days(6) => "%b %d %Hh",
            span if span > Duration::days(1) => "%a %H:%M",
            span if span > Duration::hours(1) => "%H:%M",
            _ => "%T",
        };
        let times = (0..self.cells)
            .step_by(12)
            .map(|cell| settings.zone.wall(self.start_of(cell)).format(form));
        let labels: Vec<_> = times.map(|time| format!("{:11}", time.to_string())).collect();
        format!(" {}", labels.join(" ").trim_end())
    }

    fn row(&self, plan: &Forecast, load: &InstanceLoad) -> String {
        let starts: Vec<_> = (0..self.cells).map(|cell| self.start_of(cell)).collect();
        let mut busy = vec![None::<Duration>; starts.len()];
        for run in plan.runs.iter().filter(|run| run.instance == load.id) {
            let (start, end) = (run.start.0.to_utc(), run.end.0.to_utc());
            let first = starts.partition_point(|cell| *cell <= start).saturating_sub(1);
            let touched =
                (first..starts.len()).take_while(|cell| *cell == first || starts[*cell] < end);
            for cell in touched {
                *busy[cell].get_or_insert_default() +=
                    end.min(starts[cell] + self.cell) - start.max(starts[cell]);
            }
        }
        // An unlimited instance is drawn against its own peak.
        let slots = load
            .concurrency
            .map(|slots| self.cell * i32::try_from(slots).unwrap_or(1).min(100_000));
        let full =
            slots.or(busy.iter().flatten().copied().max()).unwrap_or_default().max(self.cell);
        let standby = &load.standby;
        let glyph = |(busy, start): (&Option<Duration>, Time)| match busy {
            Some(busy) => BARS[(1..8).filter(|eighths| *busy > full / 8 * *eighths).count()],
            None if standby.holds(start + self.cell / 2) => STANDBY,
            None => ' ',
        };
        busy.iter().zip(starts).map(glyph).collect()
    }
}
