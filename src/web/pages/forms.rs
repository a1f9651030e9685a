//! Forms: those that give a command, those that filter a list, and what either sends.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::parts::link;
use super::request::PageRequest;
use crate::log::{counted, printable};
use crate::model::{CommandText, Parameter, Role, ValueRule};
use crate::report::status::JobStatus;
use crate::settings::Settings;

const PARAMETER: &str = "params.";
/// Such a field is a clause of the argument: `argument.for` gives "for VALUE".
const CLAUSE: &str = "argument.";
/// A field finds any other by its name.
const MOST_TAGS_OFFERED: usize = 200;

/// In the order in which the browser sends them.
#[derive(Deserialize)]
#[serde(transparent)]
pub(in crate::web) struct FormFields(pub(super) Vec<(String, String)>);

impl FormFields {
    /// Empty if there is none.
    pub fn exact(&self, name: &str) -> &str {
        self.0.iter().find(|field| field.0 == name).map_or("", |field| &field.1)
    }

    pub fn get(&self, name: &str) -> &str {
        self.exact(name).trim()
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |field| field.0 == name).map(|field| &*field.1)
    }

    /// Empty ones too.
    pub(super) fn params(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(name, text)| Some((name.strip_prefix(PARAMETER)?, &**text)))
    }

    /// What is left empty is not given.
    pub fn command(&self) -> CommandText {
        let given = |name| Some(self.get(name).to_owned()).filter(|text| !text.is_empty());
        let clauses =
            self.0.iter().filter(|(_, text)| !text.trim().is_empty()).filter_map(|(name, text)| {
                let keyword = name.strip_prefix(CLAUSE)?;
                // That is what a checkbox sends.
                Some(if text == "on" {
                    keyword.into()
                } else {
                    format!("{keyword} {}", text.trim())
                })
            });
        let params: Map<_, _> = self
            .params()
            .filter(|(_, text)| !text.is_empty())
            .map(|(name, text)| (name.into(), text.into()))
            .collect();
        CommandText {
            command: self.get("command").into(),
            target: given("target"),
            argument: given("argument")
                .into_iter()
                .chain(clauses)
                .reduce(|a, b| format!("{a}, {b}")),
            params: (!params.is_empty()).then(|| Value::from(params).to_string()),
            reason: given("reason"),
        }
    }
}

impl PageRequest {
    /// It comes back to this page, unless `content` has a `back` of its own.
    pub(super) fn form(&self, action: &str, class: &str, content: &Markup) -> Markup {
        html! {
            form class=(class) method="post" action=(action) {
                (content) (hidden("key", &self.caller.form_key)) (hidden("back", &self.address))
            }
        }
    }

    /// One that cannot be pressed is still there, so that the others keep their places.
    pub(super) fn button(
        &self,
        label: &str,
        command: &str,
        target: &str,
        is_possible: bool,
    ) -> Markup {
        let button = html! {
            (hidden("target", target))
            button name="command" value=(command) disabled[!is_possible] { (label) }
        };
        self.form("/commands", "", &button)
    }

    /// Nothing, unless the job has a part in a backfill.
    pub(super) fn backfill_card(&self, status: &JobStatus) -> Markup {
        let cancel = html! {
            (hidden("target", &status.name)) (hidden("argument", "backfill"))
            button name="command" value="cancel" { "Cancel the backfill" }
        };
        html! {
            @if status.backfill > 0 {
                section #backfilling .card.heading aria-label="Backfill under way" {
                    p.grow { "A backfill has " (counted(status.backfill, "window")) " to go." }
                    @if self.is_at_least(Role::Admin) { (self.form("/commands", "", &cancel)) }
                }
            }
        }
    }

    /// To a page that says what the command would do, and then comes back here.
    pub(super) fn preview_link(&self, fields: &[(&str, &str)]) -> String {
        link("/preview", &[fields, &[("back", &self.address)]].concat())
    }
}

pub(super) fn hidden(name: &str, value: &str) -> Markup {
    html! { input type="hidden" name=(name) value=(value); }
}

pub(super) fn parameter_name(name: &str) -> String {
    format!("{PARAMETER}{name}")
}

/// Left empty, it has its default.
pub(super) fn parameter_field(parameter: &Parameter, given: Option<&str>) -> Markup {
    let Parameter { name, description, default, rule } = parameter;
    let (field, is_required) = (parameter_name(name), default.is_none());
    let choices = match rule {
        ValueRule::Choices(choices) => choices.clone(),
        ValueRule::Bool => vec!["true".into(), "false".into()],
        _ => Vec::new(),
    };
    html! {
        label {
            (name)
            @if choices.is_empty() {
                input type=(if *rule == ValueRule::Date { "date" } else { "text" }) name=(field)
                    value=[given] placeholder=[default] required[is_required];
            } @else {
                select name=(field) required[is_required] {
                    option value="" { @if let Some(default) = default { (printable(default)) " (default)" } }
                    @for choice in &choices { option value=(choice) selected[given == Some(choice)] { (printable(choice)) } }
                }
            }
            small {
                @if let Some(description) = description { (printable(description.trim_end_matches('.'))) ". " }
                @if choices.is_empty() { "It must " (printable(&rule.words())) "." }
            }
        }
    }
}

/// A browser that went back would otherwise show the fields as they were left, above another list.
pub(super) fn filters(action: &str, fields: &Markup) -> Markup {
    html! { form.filters role="search" action=(action) autocomplete="off" { (fields) button.primary { "Search" } } }
}

pub(super) fn choice(
    name: &str,
    chosen: &str,
    options: impl IntoIterator<Item = (String, String)>,
) -> Markup {
    html! {
        select name=(name) aria-label=(name) {
            option value="" { "Any " (name) }
            @for (value, label) in options { option value=(value) selected[value == chosen] { (printable(&label)) } }
        }
    }
}

pub(super) fn word_choice(name: &str, chosen: &str, words: &[&str]) -> Markup {
    choice(name, chosen, words.iter().map(|word| ((*word).into(), word.replace('_', " "))))
}

/// Those of the jobs that the token covers.
pub(super) fn instance_and_tag(
    page: &PageRequest,
    settings: &Settings,
    instance: &str,
    tag: &str,
) -> Markup {
    let jobs = settings.jobs.iter().filter(|job| page.grant().covers(job));
    let tags: std::collections::BTreeSet<_> = jobs.clone().flat_map(|job| &job.tags).collect();
    let tags =
        tags.into_iter().enumerate().filter(|(index, it)| *index < MOST_TAGS_OFFERED || *it == tag);
    let used: std::collections::BTreeSet<_> = jobs.map(|job| job.instance).collect();
    let instances = settings
        .instances
        .values()
        .filter(|it| !page.grant().is_narrowed() || used.contains(&it.id));
    let instances = instances.map(|it| {
        (it.id.to_string(), format!("{} {}", it.id, it.name.as_deref().unwrap_or_default()))
    });
    html! {
        (choice("instance", instance, instances))
        (choice("tag", tag, tags.map(|(_, tag)| (tag.clone(), tag.clone()))))
    }
}
