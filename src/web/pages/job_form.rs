//! The form that adds a stored job, or edits one.

use std::collections::HashMap;

use actix_web::HttpResponse;
use actix_web::web::Query;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{NavigationTab, PageRequest};
use crate::log::printable;
use crate::model::{Job, JobDefinition};
use crate::web::snapshot::SiteSnapshot;
use crate::web::{AccessLevel, HttpError};

const PARAMETER: &str = "params.";
/// The keys of a definition, each with its kind of field and an example.
const FIELDS: [(&str, FieldKind, &str); 13] = [
    ("description", FieldKind::Paragraph, ""),
    ("every", FieldKind::Text, "5m"),
    ("start", FieldKind::Text, "2027-01-15 10:00"),
    ("cooldown", FieldKind::Text, "20m"),
    ("at", FieldKind::Lines, "mon-fri 07:30"),
    ("cron", FieldKind::Lines, "*/5 8-18 * * 1-5"),
    ("once", FieldKind::Text, "2027-01-15 10:00"),
    ("enabled", FieldKind::Literal, "true"),
    ("instance", FieldKind::Literal, "0"),
    ("id", FieldKind::Literal, ""),
    ("tags", FieldKind::Lines, ""),
    ("operation", FieldKind::Text, ""),
    ("direction", FieldKind::Text, ""),
];

#[derive(Clone, Copy)]
enum FieldKind {
    Text,
    Paragraph,
    /// A list, with an item on each line.
    Lines,
    /// A number, `true` or `false`.
    Literal,
}

/// A stored job's name, or else a template's.
#[derive(Deserialize)]
pub(in crate::web) struct JobFormQuery {
    name: Option<String>,
    template: Option<String>,
}

/// As the browser sends it.
#[derive(Deserialize)]
#[serde(transparent)]
pub(in crate::web) struct JobForm(HashMap<String, String>);

impl JobForm {
    pub fn field(&self, name: &str) -> &str {
        self.0.get(name).map_or("", |text| text.trim())
    }

    /// An empty field leaves its key to the template, unless that is how the `stored` value is shown.
    pub fn definition(&self, stored: Option<&JobDefinition>) -> Value {
        let stored = Value::from(stored.map(|it| it.0.clone()));
        let is_blank = |value: Option<&Value>| value.is_some_and(|it| written(it).is_empty());
        let filled = FIELDS
            .iter()
            .filter(|(key, ..)| !self.field(key).is_empty() || is_blank(stored.get(key)));
        let value = |text: &str, kind| match kind {
            FieldKind::Text | FieldKind::Paragraph => text.replace("\r\n", "\n").into(),
            FieldKind::Lines => text.lines().map(str::trim).filter(|it| !it.is_empty()).collect(),
            FieldKind::Literal => serde_json::from_str(text).unwrap_or_else(|_| Value::from(text)),
        };
        let mut keys: Map<_, _> =
            filled.map(|&(key, kind, _)| (key.to_owned(), value(self.field(key), kind))).collect();
        let given = self.0.iter();
        let params =
            given.filter_map(|(name, text)| Some((name.strip_prefix(PARAMETER)?, &**text)));
        let params =
            params.filter(|(name, text)| !text.is_empty() || is_blank(stored["params"].get(name)));
        keys.insert("params".into(), params.collect());
        keys.insert("template".into(), self.field("template").into());
        keys.into()
    }
}

pub(in crate::web) async fn job_form(
    page_request: PageRequest,
    Query(JobFormQuery { name, template }): Query<JobFormQuery>,
) -> HttpResponse {
    let content = async |snapshot: &SiteSnapshot| {
        if page_request.access != AccessLevel::Full {
            return Err(HttpError::forbidden("the read-only token changes nothing"));
        }
        let (settings, blank) = (snapshot.settings(), JobDefinition::default());
        let stored = name.as_ref().and_then(|name| settings.definitions.jobs.get_key_value(name));
        let template = stored.and_then(|(_, it)| it.template()).or(template.as_deref());
        let template = template.and_then(|name| settings.template(name));
        let template = template.ok_or(HttpError::not_found("the file has no such template"))?;
        let (name, definition) = stored.map_or((None, &blank), |(name, it)| (Some(name), it));
        Ok(html! {
            h1 { @if let Some(name) = name { "Edit " (name) } @else { "Add a job" } }
            form.card.fields method="post" action="/job/edit" {
                p.quiet {
                    "What is left empty comes from the template " code { (printable(&template.name)) } ". "
                    "Give one kind of schedule at most."
                }
                input type="hidden" name="key" value=(page_request.site.tokens.form_key(page_request.access));
                input type="hidden" name="template" value=(template.name);
                @if name.is_none() { input type="hidden" name="new" value="1"; }
                label { "name" input name="name" value=[name] readonly[name.is_some()] required; }
                (fields(template, definition))
                div { button.primary { "Save" } }
            }
        })
    };
    page_request.show(NavigationTab::Jobs, name.as_deref().unwrap_or("Add a job"), content).await
}

fn fields(template: &Job, JobDefinition(keys): &JobDefinition) -> Markup {
    let given = |name| keys.get("params").and_then(|params| params.get(name)).map(written);
    html! {
        @for parameter in template.params.iter() {
            label title=[&parameter.description] {
                (parameter.name)
                input name={ (PARAMETER) (parameter.name) } value=[given(&parameter.name)]
                    placeholder=[&parameter.default] required[parameter.default.is_none()];
            }
        }
        @for (key, kind, example) in FIELDS {
            @let text = keys.get(key).map(written).unwrap_or_default();
            @let hint = (!example.is_empty()).then(|| format!("such as {example}"));
            label {
                (key)
                @if matches!(kind, FieldKind::Paragraph | FieldKind::Lines) {
                    textarea name=(key) rows=(text.lines().count().max(1)) placeholder=[hint] { (text) }
                } @else {
                    input name=(key) value=(text) placeholder=[hint];
                }
            }
        }
    }
}

fn written(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(written).collect::<Vec<_>>().join("\n"),
        other => other.to_string(),
    }
}
