//! Small pieces that several pages use. maud escapes markup; `printable` shows control characters.

use maud::{Markup, html};
use url::form_urlencoded::Serializer;

use crate::log::printable;
use crate::model::{Instance, Outcome, RunId};
use crate::report::LocalTime;
use crate::report::status::{InstanceActivity, JobActivity};
use crate::time::{Duration, Time, roughly, whole_second};
use crate::web::snapshot::SiteSnapshot;

/// Leaves out the empty values.
pub(super) fn link(path: &str, query: &[(&str, &str)]) -> String {
    let given = query.iter().filter(|(_, value)| !value.is_empty());
    format!("{path}?{}", Serializer::new(String::new()).extend_pairs(given).finish())
}

/// The name goes in the query, since a path cannot carry every name: `..`, for one.
pub(in crate::web) fn job_link(name: &str) -> String {
    link("/job", &[("name", name)])
}

pub(super) fn run_link(name: &str, run: RunId) -> String {
    format!("{}&run={run}", job_link(name))
}

pub(super) fn job_name(name: &str) -> Markup {
    html! { a.name href=(job_link(name)) { (printable(name)) } }
}

pub(super) fn instance_name(instance: &Instance) -> Markup {
    html! { span.number { (instance.id) } " " (printable(instance.name.as_deref().unwrap_or_default())) }
}

/// A report's words, with a capital, a full stop, and its `commands` set as such.
pub(super) fn sentence(words: &str) -> Markup {
    let mut text = printable(words).into_owned() + ".";
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    html! {
        @for (index, piece) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (piece) } } @else { (piece) }
        }
    }
}

/// A state has a sign and a word, so that its colour is never needed.
pub(super) fn badge(tone: &str, sign: char, state: &str) -> Markup {
    html! { span.badge.(tone) { span aria-hidden="true" { (sign) } " " (state.replace('_', " ")) } }
}

pub(super) fn outcome(outcome: Outcome) -> Markup {
    let (tone, sign) = match outcome {
        Outcome::Running | Outcome::Waiting => ("busy", '▸'),
        Outcome::Succeeded => ("good", '✓'),
        Outcome::Failed | Outcome::TimedOut | Outcome::Lost => ("bad", '✕'),
        Outcome::Unavailable => ("bad", '!'),
        Outcome::Cancelled | Outcome::Skipped => ("calm", '–'),
    };
    badge(tone, sign, outcome.into())
}

pub(super) fn standing(state: JobActivity) -> Markup {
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
        let form = if is_today { "%T" } else { "%a %F %T" };
        html! { time datetime=(zone.rfc3339(time)) { (zone.wall(time).format(form)) } }
    }

    /// "in 5m", "3s ago".
    pub(super) fn distance(&self, LocalTime(time): LocalTime) -> String {
        match whole_second(time.to_utc()) - whole_second(self.now) {
            gap if gap.is_zero() => "now".into(),
            gap if gap > Duration::zero() => format!("in {}", roughly(gap)),
            gap => format!("{} ago", roughly(-gap)),
        }
    }
}
