//! Commands from a button or a program. Both become a row of `lancio_commands`.

use std::time::{Duration, Instant};

use actix_web::http::StatusCode;
use actix_web::web::{Data, Form, Json, Path, ReqData};
use actix_web::{HttpRequest, HttpResponse};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::access::{Caller, local_address};
use super::pages::{self, FormFields};
use super::permission::Permission;
use super::{HttpError, LARGEST_BODY, WebState, queries, tokens};
use crate::model::{CommandText, Instruction, Role};
use crate::report::counted;
use crate::store::CommandAnswer;
use crate::store::queue::State;

/// After this the client is told that the command is pending.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CommandRequest {
    /// As on the command line, such as `trigger`.
    command: String,
    /// A job's name, or an instance's number.
    target: Option<String>,
    /// Text, or for `put-job` an object.
    argument: Option<Value>,
    reason: Option<String>,
    /// For `trigger`, an object with the parameters' values.
    params: Option<Value>,
    /// A browser's form key. A bearer token needs none.
    #[serde(default)]
    key: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct CommandReply {
    id: i64,
    /// `done`, `refused` or `pending`.
    state: String,
    answer: Option<String>,
}

type CommandResponse = Result<HttpResponse, HttpError>;

pub(super) async fn from_json(
    request: HttpRequest,
    site: Data<WebState>,
    caller: ReqData<Caller>,
    Json(CommandRequest { command, target, argument, reason, params, key }): Json<CommandRequest>,
) -> CommandResponse {
    caller.check_form(&key)?;
    let argument = argument.map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned));
    let params = params.map(|params| params.to_string());
    let text = CommandText { command, target, argument, params, reason };
    let request_key = match request.headers().get("idempotency-key").map(|key| key.to_str()) {
        None => None,
        Some(Ok(key)) if !key.is_empty() => Some(tokens::digest(&[&caller.grant.name, key])),
        Some(_) => return Err(HttpError::bad("an Idempotency-Key is ASCII text, and not empty")),
    };
    let id = give(&site, &caller, &text, request_key.as_deref()).await?;
    look_up(site, caller, id.into()).await
}

pub(super) async fn look_up(
    site: Data<WebState>,
    caller: ReqData<Caller>,
    id: Path<i64>,
) -> CommandResponse {
    let entry = queries::command(&site, &caller.grant, *id).await?;
    let status = match &*entry.state {
        "done" => StatusCode::OK,
        "pending" => StatusCode::ACCEPTED,
        _ => StatusCode::CONFLICT,
    };
    Ok(HttpResponse::build(status).json(CommandReply {
        id: *id,
        state: entry.state,
        answer: entry.answer,
    }))
}

pub(super) async fn from_form(
    site: Data<WebState>,
    caller: ReqData<Caller>,
    Form(form): Form<FormFields>,
) -> CommandResponse {
    caller.check_form(form.get("key"))?;
    let id = give(&site, &caller, &form.command(), None).await?;
    Ok(pages::with_answer(local_address(form.get("back")), id))
}

pub(super) async fn from_job_form(
    site: Data<WebState>,
    caller: ReqData<Caller>,
    Form(form): Form<FormFields>,
) -> CommandResponse {
    caller.check_form(form.get("key"))?;
    let (name, definition) = pages::definition_in(&form, &site.settings(), &caller.grant)?;
    let text = CommandText::new(
        "put-job",
        Some(name.clone()),
        Some(Value::from(definition.0).to_string()),
    );
    Ok(pages::with_answer(&pages::job_link(&name), give(&site, &caller, &text, None).await?))
}

/// The failed item with the form's `id`, or else all of them.
pub(super) async fn retry_items(
    site: Data<WebState>,
    caller: ReqData<Caller>,
    Form(form): Form<FormFields>,
) -> CommandResponse {
    caller.check_form(form.get("key"))?;
    Permission { grant: &caller.grant, settings: &site.settings() }.require_role(Role::Admin)?;
    let (queue, store) = (form.exact("target"), site.store());
    let item = match form.get("id") {
        "" => None,
        id => {
            let id: i64 = id.parse().map_err(HttpError::bad)?;
            let first =
                store.entries_that_are(State::Failed, queue, (id.saturating_sub(1), 1)).await?;
            let entry = first.into_iter().find(|entry| entry.id == id);
            Some(entry.ok_or_else(|| HttpError::not_found("that item is no longer failed"))?.item)
        }
    };
    let count = store.retry_items(queue, |it| item.as_ref().is_none_or(|item| item == it)).await?;
    let answer =
        format!("{} will be tried again", counted(count.try_into().unwrap_or(usize::MAX), "item"));
    let text = CommandText::new("retry-items", Some(queue.into()), item);
    let id = store.note_done(&text, &caller.issuer(), &answer).await?;
    site.snapshots.note_change();
    Ok(pages::with_answer(local_address(form.get("back")), id))
}

/// Refuses what the token may not do, or what could not be obeyed.
pub(super) fn check(permission: Permission, text: &CommandText) -> Result<Instruction, HttpError> {
    permission.require_role(Role::Operator)?;
    let CommandText { command, target, argument, reason, .. } = text;
    let short_argument = argument.as_ref().filter(|it| !it.starts_with('{'));
    let texts =
        [Some(command), target.as_ref(), short_argument, reason.as_ref()].into_iter().flatten();
    if texts.clone().map(String::len).sum::<usize>() > LARGEST_BODY {
        return Err(HttpError::too_large("the limit for a command without its JSON is 4 KiB"));
    }
    let instruction = text.parse().map_err(HttpError::bad)?;
    permission.require(&instruction)?;
    permission.settings.check_values(std::slice::from_ref(&instruction)).map_err(HttpError::bad)?;
    if texts.into_iter().any(|text| text.contains('\0')) {
        return Err(HttpError::bad("no name or reason holds a NUL"));
    }
    Ok(instruction)
}

/// Stores the command, waits a while for its answer, and returns its id.
async fn give(
    site: &WebState,
    caller: &Caller,
    text: &CommandText,
    request_key: Option<&str>,
) -> Result<i64, HttpError> {
    let (settings, store) = (&site.settings(), site.store());
    let instruction = check(Permission { grant: &caller.grant, settings }, text)?;
    let id = match request_key {
        Some(key) => store.issue_once(text, &caller.issuer(), key).await?,
        None => store.issue(text, &caller.issuer()).await?,
    };
    if request_key.is_some() && store.command(id).await?.is_some_and(|first| first.text != *text) {
        let cause = "that Idempotency-Key was used for another command";
        return Err(HttpError::new(StatusCode::UNPROCESSABLE_ENTITY, cause));
    }
    settings.folder().wake_nodes(None);
    let start = Instant::now();
    // A new job is answered for just before the node has it, and its page is wanted next.
    let is_over = |answer: Option<CommandAnswer>| match (&instruction, answer.map(|it| it.verdict))
    {
        (Instruction::Define(name, Some(_)), Some(Ok(_))) => {
            site.settings().definitions.jobs.contains_key(name) || start.elapsed() > PATIENCE / 10
        }
        (_, verdict) => verdict.is_some(),
    };
    while !is_over(store.answer_to(id).await?) && start.elapsed() < PATIENCE {
        tokio::time::sleep((start.elapsed() / 4).min(Duration::from_millis(200))).await;
    }
    site.snapshots.note_change();
    site.days.note_change();
    Ok(id)
}
