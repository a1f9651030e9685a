//! The API's routes, and its description in OpenAPI 3.1. Both come from one list, and the schemas
//! from the types that are sent.

use actix_web::body::BoxBody;
use actix_web::dev::ServiceRequest;
use actix_web::http::Method;
use actix_web::middleware::{Next, from_fn};
use actix_web::web::{ServiceConfig, route};
use actix_web::{FromRequest, Handler, HttpResponse, Responder, Route};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::HttpError;
use super::api::{self, JobList, JobQuery, OutputQuery};
use super::commands::{self, CommandReply, CommandRequest};
use super::queries::{AuditSearch, RunSearch};
use super::search::JobSearch;
use crate::report::audit::AuditEntry;
use crate::report::forecast::Forecast;
use crate::report::health::HealthReport;
use crate::report::history::HistoryRun;
use crate::report::stats::StatsReport;
use crate::report::status::StatusReport;
use crate::report::why::WhyReport;
use crate::schedule::listing;
use crate::store::queue::Summary;

type SchemaSource = fn(&mut SchemaGenerator) -> Schema;

struct Operation {
    method: Method,
    path: &'static str,
    summary: &'static str,
    route: Route,
    /// A query's fields, or for a POST the body.
    input: Option<SchemaSource>,
    /// None for bytes.
    output: Option<SchemaSource>,
}

fn operations() -> [Operation; 14] {
    [
        get("/api/status", "The instances and jobs as they are now", api::status)
            .gives::<StatusReport>(),
        get("/api/health", "Whatever keeps lancio from its work", api::health)
            .gives::<HealthReport>(),
        get("/api/plan", "What will run when", api::plan).gives::<Option<Forecast>>(),
        get("/api/stats", "Totals for today and yesterday", api::stats).gives::<StatsReport>(),
        get("/api/queues", "How far each queue has got", api::queues).gives::<Vec<Summary>>(),
        get("/api/jobs", "Jobs, 50 at a time", api::jobs).takes::<JobSearch>().gives::<JobList>(),
        get("/api/why", "Why a job is not running", api::why)
            .takes::<JobQuery>()
            .gives::<WhyReport>(),
        get("/api/history", "Runs, newest first", api::history)
            .takes::<RunSearch>()
            .gives::<Vec<HistoryRun>>(),
        get("/api/logs", "A run's output, 1 MiB at a time", api::logs).takes::<OutputQuery>(),
        get("/api/logs/download", "All that was kept of a run's output", api::download)
            .takes::<OutputQuery>(),
        get("/api/audit", "Commands, newest first", api::audit)
            .takes::<AuditSearch>()
            .gives::<Vec<AuditEntry>>(),
        Operation {
            method: Method::POST,
            ..get(
                "/api/commands",
                "Give a command, and wait up to ten seconds for its answer",
                commands::from_json,
            )
            .takes::<CommandRequest>()
            .gives::<CommandReply>()
        },
        get("/api/commands/{id}", "A command's answer", commands::look_up).gives::<CommandReply>(),
        get("/api/openapi.json", "This description", async || {
            HttpResponse::Ok().json(description())
        })
        .gives::<Map<String, Value>>(),
    ]
}

pub(super) fn routes(config: &mut ServiceConfig) {
    for Operation { method, path, route, input, .. } in operations() {
        let schema = input.filter(|_| method == Method::GET).map(|it| it(&mut input_generator()));
        let fields = schema.and_then(|it| it.get("properties")?.as_object().cloned());
        let check = move |request: ServiceRequest, next: Next<BoxBody>| {
            let known =
                fields.as_ref().map_or(Ok(()), |it| require_known(request.query_string(), it));
            async move {
                match known {
                    Ok(()) => next.call(request).await,
                    Err(error) => Ok(request.error_response(error)),
                }
            }
        };
        config.route(path, route.method(method).wrap(from_fn(check)));
    }
}

/// A mistyped filter would otherwise let everything through.
fn require_known(query: &str, fields: &Map<String, Value>) -> Result<(), HttpError> {
    let mut names = url::form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name);
    // That is how scripts get past a cache.
    let Some(name) = names.find(|name| name != "_" && !fields.contains_key(&**name)) else {
        return Ok(());
    };
    let known: Vec<_> = fields.keys().cloned().collect();
    Err(HttpError::bad(format!("there is no field {name:?} here, only {}", listing(&known))))
}

fn input_generator() -> SchemaGenerator {
    SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true).into_generator()
}

fn description() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|it| it.definitions_path = "/components/schemas".into());
    let mut outputs = settings.for_serialize().into_generator();
    let mut inputs = input_generator();
    let mut paths = Map::new();
    for operation in operations() {
        let method = operation.method.as_str().to_lowercase();
        paths.insert(
            operation.path.into(),
            json!({ method: operation.describe(&mut inputs, &mut outputs) }),
        );
    }
    json!({
        "openapi": "3.1.0",
        "info": { "title": "lancio", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "schemas": outputs.take_definitions(true),
        },
    })
}

fn get<Arguments: FromRequest + 'static>(
    path: &'static str,
    summary: &'static str,
    handler: impl Handler<Arguments, Output: Responder + 'static>,
) -> Operation {
    Operation {
        method: Method::GET,
        path,
        summary,
        route: route().to(handler),
        input: None,
        output: None,
    }
}

impl Operation {
    fn takes<T: JsonSchema>(self) -> Self {
        Self { input: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    fn gives<T: JsonSchema>(self) -> Self {
        Self { output: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    fn describe(&self, inputs: &mut SchemaGenerator, outputs: &mut SchemaGenerator) -> Value {
        let as_json = |schema: Value| json!({ "application/json": { "schema": schema } });
        let content =
            self.output.map_or(json!({ "text/plain": {} }), |it| as_json(it(outputs).into()));
        let error = json!({ "type": "object", "required": ["error"], "properties": { "error": { "type": "string" } } });
        let mut described = json!({
            "operationId": slug::slugify(format!("{} {}", self.method, self.path)),
            "summary": self.summary,
            "responses": {
                "200": { "description": "The answer", "content": content },
                "default": { "description": "Why there is none", "content": as_json(error) },
            },
        });
        if self.path.starts_with("/api/commands") {
            described["responses"]["202"] =
                json!({ "description": "It is pending", "content": content });
            described["responses"]["409"] =
                json!({ "description": "It was refused", "content": content });
        }
        if self.path == "/api/logs" {
            described["responses"]["200"]["headers"] = json!({
                "Lancio-Next": { "description": "The next `from`", "schema": { "type": "integer" } },
                "Lancio-Outcome": { "description": "The run's outcome so far", "schema": { "type": "string" } },
            });
        }
        let input = Value::from(self.input.map(|it| it(inputs).to_value()));
        described["parameters"] = if self.method == Method::POST {
            described["requestBody"] = json!({ "required": true, "content": as_json(input) });
            let meaning =
                "For 7 days, a repeat gets the first answer, and another command with this key 422";
            json!([{ "name": "Idempotency-Key", "in": "header", "description": meaning, "schema": { "type": "string" } }])
        } else if self.path.ends_with("{id}") {
            json!([{ "name": "id", "in": "path", "required": true, "schema": { "type": "integer" } }])
        } else {
            let is_required = |name: &str| {
                input["required"].as_array().is_some_and(|all| all.contains(&name.into()))
            };
            let field = |(name, schema): (&String, _)| json!({ "name": name, "in": "query", "required": is_required(name), "schema": schema });
            input["properties"].as_object().into_iter().flatten().map(field).collect()
        };
        described
    }
}
