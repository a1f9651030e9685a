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
use crate::host;
use crate::log::{counted, some_of};
use crate::model::{CommandState, CommandText, Instruction, Role, RunId};
use crate::store::CommandAnswer;
use crate::time::Time;

/// After this the client is told that the command is pending.
const PATIENCE: Duration = Duration::from_secs(10);
/// Of those that are retried, in the audit.
const MOST_ITEMS_NOTED: usize = 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CommandRequest {
    /// One of off, on, reload, trigger, backfill, watermark, export-all, cancel, disable, enable,
    /// pause, resume, set-interval, reset, stop, start, heartbeat, standby, put-job, remove-job and release.
    command: String,
    /// A job's name, an instance's number, or for `backfill` a list of names.
    target: Option<Value>,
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
    pub id: i64,
    pub state: CommandState,
    pub answer: Option<String>,
}

type CommandResponse = Result<HttpResponse, HttpError>;

pub(super) async fn from_json(
    request: HttpRequest,
    site: Data<WebState>,
    caller: ReqData<Caller>,
    Json(CommandRequest { command, target, argument, reason, params, key }): Json<CommandRequest>,
) -> CommandResponse {
    caller.check_form(&key)?;
    let as_text = |it: Value| it.as_str().map_or_else(|| it.to_string(), str::to_owned);
    let (target, argument) = (target.map(as_text), argument.map(as_text));
    let params = params.map(|params| params.to_string());
    let text = CommandText { command, target, argument, params, reason };
    let request_key = match request.headers().get("idempotency-key").map(|key| key.to_str()) {
        None => None,
        Some(Ok(key)) if !key.is_empty() => Some(tokens::digest(&[&caller.form_key, key])),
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
    let reply = queries::command(&site, &caller.grant, *id).await?;
    let status = match reply.state {
        CommandState::Done => StatusCode::OK,
        CommandState::Pending => StatusCode::ACCEPTED,
        CommandState::Refused => StatusCode::CONFLICT,
    };
    Ok(HttpResponse::build(status).json(reply))
}

pub(super) async fn from_form(
    site: Data<WebState>,
    caller: ReqData<Caller>,
    Form(form): Form<FormFields>,
) -> CommandResponse {
    caller.check_form(form.get("key"))?;
    // A page that has been left open must not cancel a later run.
    if let Ok(id) = form.get("run").parse().map(RunId)
        && !queries::run(&site, &caller.grant, id).await?.outcome.is_open()
    {
        return Err(HttpError::new(StatusCode::CONFLICT, format!("run {id} has ended already")));
    }
    let mut text = form.command();
    // While its window is the latest, a plain trigger is for that too, and also moves the watermark.
    if form.get("current_until").parse().is_ok_and(|until: Time| host::now() < until) {
        text.argument = None;
    }
    let id = give(&site, &caller, &text, None).await?;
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

/// With `all`, each failed item; else those with the form's `id`s.
pub(super) async fn retry_items(
    site: Data<WebState>,
    caller: ReqData<Caller>,
    Form(form): Form<FormFields>,
) -> CommandResponse {
    caller.check_form(form.get("key"))?;
    Permission { grant: &caller.grant, settings: &site.settings() }.require_role(Role::Admin)?;
    let (queue, store) = (form.exact("target"), site.store());
    if !site.snapshots.current().await.reports()?.status.queues.iter().any(|it| it.queue == queue) {
        return Err(HttpError::not_found(format!("there is no queue named {queue:?}")));
    }
    let ids: Result<Vec<i64>, _> = form.all("id").map(str::parse).collect();
    let (is_for_all, ids, mut items) =
        (!form.get("all").is_empty(), ids.map_err(HttpError::bad)?, Vec::new());
    let is_chosen = |id, item: &str| {
        let is_ticked = ids.contains(&id);
        items.extend(is_ticked.then(|| item.to_owned()));
        is_for_all || is_ticked
    };
    let count = store.retry_items(queue, is_chosen).await?;
    let answer = format!("{} will be tried again", counted(count, "item"));
    let chosen = (!is_for_all).then(|| some_of(&items, MOST_ITEMS_NOTED));
    let text = CommandText::new("retry-items", Some(queue.into()), chosen);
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
    let permission = Permission { grant: &caller.grant, settings };
    permission.require_role(Role::Operator)?;
    // A repeat gets the first answer, though its command may no longer fit the configuration.
    let first = match request_key {
        Some(key) => store.issued_with(key).await?,
        None => None,
    };
    let id = match (first, request_key) {
        (Some(id), _) => id,
        (None, key) => {
            check(permission, text)?;
            match key {
                Some(key) => store.issue_once(text, &caller.issuer(), key).await?,
                None => store.issue(text, &caller.issuer()).await?,
            }
        }
    };
    if request_key.is_some() && store.command(id).await?.is_some_and(|first| first.text != *text) {
        let cause = "that Idempotency-Key was used for another command";
        return Err(HttpError::new(StatusCode::UNPROCESSABLE_ENTITY, cause));
    }
    settings.folder().wake_nodes(None);
    let (start, instruction) = (Instant::now(), text.parse().map_err(HttpError::bad)?);
    // A new job is answered for just before the node has it, and its page is wanted next.
    let is_over = |answer: Option<CommandAnswer>| match (&instruction, answer.map(|it| it.result)) {
        (Instruction::Define(name, Some(_)), Some(Ok(_))) => {
            site.settings().definitions.jobs.contains_key(name) || start.elapsed() > PATIENCE / 10
        }
        (_, result) => result.is_some(),
    };
    while !is_over(store.answer_to(id).await?) && start.elapsed() < PATIENCE {
        tokio::time::sleep((start.elapsed() / 4).min(Duration::from_millis(200))).await;
    }
    site.snapshots.note_change();
    site.days.note_change();
    Ok(id)
}
