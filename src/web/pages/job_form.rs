//! The form that adds a stored job, or edits one.

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::ContentType;
use actix_web::web::{Form, Query};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::forms::{FormFields, hidden, parameter_field};
use super::layout::NavigationTab;
use super::parts::sentence;
use super::request::PageRequest;
use crate::log::printable;
use crate::model::{Grant, Instruction, Job, JobDefinition, Role};
use crate::report::check::schedule_words;
use crate::report::forecast::occurrences;
use crate::settings::{DefinitionEditor, Settings};
use crate::web::permission::Permission;
use crate::web::snapshot::SiteSnapshot;
use crate::web::{HttpError, tokens};

const TIMES_SHOWN: usize = 4;
/// The keys of a definition, each with its kind of field and an example.
const FIELDS: [(&str, FieldKind, &str); 13] = [
    ("description", FieldKind::Paragraph, ""),
    ("every", FieldKind::Text, "5m"),
    ("start", FieldKind::Text, "2027-01-15 10:00"),
    ("cooldown", FieldKind::Text, "20m"),
    ("at", FieldKind::Lines, "07:30 (one a line)"),
    ("cron", FieldKind::Lines, "*/5 8-18 * * 1-5"),
    ("once", FieldKind::Text, "2027-01-15 10:00"),
    ("enabled", FieldKind::Flag, ""),
    ("instance", FieldKind::Number, "0"),
    ("id", FieldKind::Number, ""),
    ("tags", FieldKind::Words, "shops, nightly"),
    ("operation", FieldKind::Text, ""),
    ("direction", FieldKind::Text, ""),
];

#[derive(Clone, Copy)]
enum FieldKind {
    Text,
    Paragraph,
    /// A list, with an item on each line.
    Lines,
    /// A list in which a comma parts items too.
    Words,
    Number,
    Flag,
}

/// A stored job's name, or else a template's.
#[derive(Deserialize)]
pub(in crate::web) struct JobFormQuery {
    name: Option<String>,
    template: Option<String>,
}

/// The job's name and definition, if the token may put that.
pub(in crate::web) fn definition_in(
    form: &FormFields,
    settings: &Settings,
    grant: &Grant,
) -> Result<(String, JobDefinition), HttpError> {
    let (name, is_new) = (form.get("name"), !form.get("new").is_empty());
    let stored = settings.definitions.jobs.get(name);
    let definition = definition(form, stored);
    Permission { grant, settings }
        .require(&Instruction::Define(name.into(), Some(definition.clone())))?;
    if is_new == stored.is_some() {
        let what = if is_new { "exists already" } else { "has been removed" };
        return Err(HttpError::bad(format!("the job {name:?} {what}")));
    }
    if stored.is_some_and(|it| !["", &*version(it)].contains(&form.get("version"))) {
        let cause =
            format!("the job {name:?} has been changed since this form was opened: open it again");
        return Err(HttpError::new(StatusCode::CONFLICT, cause));
    }
    Ok((name.into(), definition))
}

fn version(definition: &JobDefinition) -> String {
    tokens::digest(&[&definition.to_json()])
}

/// An empty field leaves its key to the template, unless that is how the `stored` value is shown.
fn definition(form: &FormFields, stored: Option<&JobDefinition>) -> JobDefinition {
    let stored = Value::from(stored.map(|it| it.0.clone()));
    let is_blank = |value: Option<&Value>| value.is_some_and(|it| written(it).is_empty());
    let filled =
        FIELDS.iter().filter(|(key, ..)| !form.get(key).is_empty() || is_blank(stored.get(key)));
    let value = |text: &str, kind| match kind {
        FieldKind::Text | FieldKind::Paragraph => text.replace("\r\n", "\n").into(),
        FieldKind::Lines if !text.starts_with('[') => items(text.lines()),
        // A stored tag may have a comma in it.
        FieldKind::Words => items(text.lines().flat_map(|line| {
            let is_stored = written(&stored["tags"]).lines().any(|tag| tag == line.trim());
            line.split(move |c| c == ',' && !is_stored)
        })),
        FieldKind::Lines | FieldKind::Number | FieldKind::Flag => {
            serde_json::from_str(text).unwrap_or_else(|_| Value::from(text))
        }
    };
    let mut keys: Map<_, _> =
        filled.map(|&(key, kind, _)| (key.to_owned(), value(form.get(key), kind))).collect();
    let params = form
        .params()
        .filter(|(name, text)| !text.is_empty() || is_blank(stored["params"].get(name)));
    keys.insert("params".into(), params.collect());
    keys.insert("template".into(), form.get("template").into());
    JobDefinition(keys)
}

fn items<'a>(texts: impl Iterator<Item = &'a str>) -> Value {
    texts.map(str::trim).filter(|it| !it.is_empty()).collect()
}

pub(in crate::web) async fn job_form(
    page: PageRequest,
    Query(JobFormQuery { name, template }): Query<JobFormQuery>,
) -> HttpResponse {
    // An update would bring the version of a change that the fields do not show.
    let page = page.still_if(true);
    let content = async |snapshot: &SiteSnapshot| {
        snapshot.permission(page.grant()).require_role(Role::Admin)?;
        let (settings, blank) = (snapshot.settings(), JobDefinition::default());
        name.as_ref().map(|name| snapshot.job(name, page.grant())).transpose()?;
        let stored = name.as_ref().and_then(|name| settings.definitions.jobs.get_key_value(name));
        let template = stored.and_then(|(_, it)| it.template()).or(template.as_deref());
        let template = template.and_then(|name| settings.template(name));
        let template = template.filter(|it| stored.is_some() || page.grant().covers(it));
        let template = template.ok_or(HttpError::not_found("there is no such template"))?;
        let (name, definition) = stored.map_or((None, &blank), |(name, it)| (Some(name), it));
        let form = html! {
            p.quiet {
                "What is left empty comes from the template " code { (printable(&template.name)) } ". "
                "Give one kind of schedule at most."
            }
            (hidden("template", &template.name))
            @if name.is_none() { (hidden("new", "1")) } @else { (hidden("version", &version(definition))) }
            label { "name" input name="name" value=[name] readonly[name.is_some()] required; }
            (fields(template, definition))
            div.footer { button.primary { "Save" } output #preview {} }
        };
        Ok(html! {
            h1 { @if let Some(name) = name { "Edit " (printable(name)) } @else { "Add a job" } }
            (page.form("/job/edit", "card fields", &form))
        })
    };
    page.show(NavigationTab::Jobs, name.as_deref().unwrap_or("Add a job"), content).await
}

/// A piece of markup: the form's schedule in words with its next times, or what is wrong with it.
pub(in crate::web) async fn job_preview(
    page: PageRequest,
    Form(form): Form<FormFields>,
) -> Result<HttpResponse, HttpError> {
    page.caller.check_form(form.get("key"))?;
    let snapshot = page.site.snapshots.current().await;
    let settings = snapshot.settings();
    snapshot.permission(page.grant()).require_role(Role::Admin)?;
    let job = definition_in(&form, settings, page.grant())
        .map_err(|error| error.to_string())
        .and_then(|(name, definition)| {
            let name = if name.is_empty() { "job" } else { &name };
            DefinitionEditor::new(settings).job(name, &definition)
        });
    let markup = html! {
        @match job {
            Ok(job) => {
                (sentence(&snapshot.permission(page.grant()).schedule(&job, schedule_words(&job, &settings.zone))))
                span.times.quiet { @for time in occurrences(&job.schedule, snapshot.now, snapshot.now).take(TIMES_SHOWN) { (snapshot.clock(time)) } }
            },
            Err(cause) => span.wrong { (sentence(&cause)) },
        }
    };
    Ok(HttpResponse::Ok().content_type(ContentType::html()).body(markup.into_string()))
}

fn fields(template: &Job, JobDefinition(keys): &JobDefinition) -> Markup {
    let given = |name| keys.get("params").and_then(|params| params.get(name)).map(written);
    html! {
        @for parameter in template.params.iter() { (parameter_field(parameter, given(&parameter.name).as_deref())) }
        @for (key, kind, example) in FIELDS {
            @let text = keys.get(key).map(written).unwrap_or_default();
            @let hint = (!example.is_empty()).then(|| format!("such as {example}"));
            label {
                (key)
                @if matches!(kind, FieldKind::Flag) {
                    select name=(key) { @for word in ["", "true", "false"] { option selected[word == text] { (word) } } }
                } @else if matches!(kind, FieldKind::Paragraph | FieldKind::Lines | FieldKind::Words) {
                    textarea name=(key) rows=(text.lines().count().max(1)) placeholder=[hint] { (text) }
                } @else {
                    input type=(if matches!(kind, FieldKind::Number) { "number" } else { "text" }) name=(key) value=(text) placeholder=[hint];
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
