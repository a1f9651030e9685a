//! Small pieces that several pages use. maud escapes markup; `printable` shows control characters.

use maud::{Markup, html};
use url::form_urlencoded::Serializer;

use crate::log::printable;
use crate::model::{Instance, NamedValues, Outcome, RunId};
use crate::report::LocalTime;
use crate::report::pipeline::StepState;
use crate::report::status::{InstanceActivity, JobActivity, JobStatus};
use crate::time::{Duration, Time, rounded_duration, whole_second};
use crate::web::snapshot::SiteSnapshot;

/// Leaves out the empty values.
pub(super) fn link(path: &str, query: &[(&str, &str)]) -> String {
    let given = query.iter().filter(|(_, value)| !value.is_empty());
    let query = Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { path.into() } else { format!("{path}?{query}") }
}

/// The name goes in the query, since a path cannot carry every name: `..`, for one.
pub(in crate::web) fn job_link(name: &str) -> String {
    link("/job", &[("name", name)])
}

pub(super) fn run_link(run: RunId) -> String {
    format!("/run?id={run}")
}

/// "a=1 b=2"
pub(super) fn values(values: &NamedValues) -> Markup {
    html! { @for (name, value) in values { code.value { (printable(name)) "=" (printable(value)) } " " } }
}

/// The links to other pages of a list, after a remark.
pub(super) fn pager(label: &str, remark: &str, links: &[(&str, Option<String>)]) -> Markup {
    html! {
        @if !remark.is_empty() || links.iter().any(|link| link.1.is_some()) {
            nav.pager aria-label=(label) {
                span.grow.quiet { (remark) }
                @for (text, address) in links { @if let Some(address) = address { a href=(address) { (text) } } }
            }
        }
    }
}

pub(super) fn job_name(name: &str) -> Markup {
    html! { a.name href=(job_link(name)) { (printable(name)) } }
}

pub(super) fn instance_name(instance: &Instance) -> Markup {
    html! { span.number { (instance.id) } " " (printable(instance.name.as_deref().unwrap_or_default())) }
}

/// A report's words, with a full stop and its `commands` set as such. It gets a capital only where
/// it does not begin with a name, whose case matters.
pub(super) fn sentence(words: &str) -> Markup {
    const OPENINGS: &str = "a after an at cannot daily every instance it its next no nothing once \
        only run still that the there this";
    let mut text = printable(words).into_owned() + if words.ends_with('?') { "" } else { "." };
    if OPENINGS.split(' ').any(|word| text.split(' ').next() == Some(word)) {
        text[..1].make_ascii_uppercase();
    }
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @for (index, piece) in text.split(|c| c == '`' && is_paired).enumerate() {
            @if index % 2 == 1 { code { (piece) } } @else { (piece) }
        }
    }
}

/// A state has a sign and a word, so that its colour is never needed.
pub(super) fn badge(tone: &str, sign: char, state: &str) -> Markup {
    html! { span.badge.(tone) { span aria-hidden="true" { (sign) } " " (state.replace('_', " ")) } }
}

pub(super) fn outcome(outcome: Outcome) -> Markup {
    step_state(StepState::Ran(outcome))
}

pub(super) fn step_state(state: StepState) -> Markup {
    let (tone, sign) = step_sign(state);
    badge(tone, sign, state.words())
}

pub(super) fn step_sign(state: StepState) -> (&'static str, char) {
    match state {
        StepState::Waiting => ("warn", '…'),
        StepState::Absent => ("calm", '○'),
        StepState::Ran(Outcome::Running | Outcome::Waiting) => ("busy", '▸'),
        StepState::Ran(Outcome::Succeeded) => ("good", '✓'),
        StepState::Ran(Outcome::Failed | Outcome::TimedOut | Outcome::Lost) => ("bad", '✕'),
        StepState::Ran(Outcome::Unavailable) => ("bad", '!'),
        StepState::Ran(Outcome::Cancelled | Outcome::Skipped) => ("calm", '–'),
    }
}

fn standing(state: JobActivity) -> Markup {
    let (tone, sign) = match state {
        JobActivity::Stuck | JobActivity::Unavailable => ("bad", '!'),
        JobActivity::Blocked => ("warn", '!'),
        JobActivity::Retrying => ("warn", '↻'),
        JobActivity::Waiting => ("warn", '…'),
        JobActivity::Running => ("busy", '▸'),
        JobActivity::Paused => ("warn", '‖'),
        JobActivity::Idle => ("calm", '○'),
        JobActivity::Disabled | JobActivity::Finished => ("calm", '–'),
    };
    badge(tone, sign, &state.to_string())
}

/// A job whose last run failed is not called idle.
pub(super) fn job_state(status: &JobStatus) -> Markup {
    match status.state {
        JobActivity::Idle | JobActivity::Finished if status.is_failing() => {
            badge("bad", '✕', "failing")
        }
        state => standing(state),
    }
}

pub(super) fn instance_state(state: InstanceActivity) -> Markup {
    use InstanceActivity::{
        Idle, NoDaemon, NodeLost, Off, Running, Silent, Standby, Stopped, Stopping,
    };
    let (tone, sign) = match state {
        Running => ("busy", '▸'),
        Idle | Standby => ("calm", '○'),
        Off | Stopping | Stopped => ("warn", '–'),
        Silent | NodeLost | NoDaemon => ("bad", '!'),
    };
    badge(tone, sign, &state.to_string())
}

impl SiteSnapshot {
    /// The time of day, with the date if it is not today's.
    pub(super) fn clock(&self, time: Time) -> Markup {
        let zone = &self.settings().zone;
        let is_today = zone.wall(time).date() == zone.wall(self.now).date();
        if is_today { self.time_as(time, "%T") } else { self.date_and_clock(time) }
    }

    pub(super) fn date_and_clock(&self, time: Time) -> Markup {
        self.time_as(time, "%a %F %T")
    }

    fn time_as(&self, time: Time, form: &str) -> Markup {
        let zone = &self.settings().zone;
        html! { time datetime=(zone.rfc3339(time)) { (zone.wall(time).format(form)) } }
    }

    /// As a field of a form or a link has it: on the site's clock, unless that shows it twice.
    pub(super) fn written(&self, time: Time) -> String {
        let (zone, time) = (&self.settings().zone, whole_second(time));
        let wall = zone.wall(time);
        if zone.instant(wall) == time {
            wall.format("%F %T").to_string()
        } else {
            zone.rfc3339(time)
        }
    }

    /// "in 5m", "3s ago".
    pub(super) fn distance(&self, LocalTime(time): LocalTime) -> String {
        match whole_second(time.to_utc()) - whole_second(self.now) {
            gap if gap.is_zero() => "now".into(),
            gap if gap > Duration::zero() => format!("in {}", rounded_duration(gap)),
            gap => format!("{} ago", rounded_duration(-gap)),
        }
    }
}
