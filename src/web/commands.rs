//! Commands from a button or a program. Both become a row of `lancio_commands`.

use std::time::{Duration, Instant};

use actix_web::http::StatusCode;
use actix_web::http::header::LOCATION;
use actix_web::web::{Data, Form, Json, Path, ReqData};
use actix_web::{HttpRequest, HttpResponse};
use serde::Deserialize;
use serde_json::json;

use super::access::Authentication;
use super::{AccessLevel, HttpError, LARGEST_BODY, WebState, pages};
use crate::model::{CommandText, Instruction};
use crate::store::CommandAnswer;

/// After this the client is told that the command is pending.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CommandForm {
    command: String,
    target: Option<String>,
    /// Text, or for `put-job` an object.
    argument: Option<serde_json::Value>,
    reason: Option<String>,
    params: Option<serde_json::Value>,
    /// The form key, from a page.
    #[serde(default)]
    key: String,
}

pub(super) async fn from_json(
    request: HttpRequest,
    site: Data<WebState>,
    authentication: ReqData<Authentication>,
    Json(form): Json<CommandForm>,
) -> Result<HttpResponse, HttpError> {
    let (id, _) = give(&request, &site, *authentication, form).await?;
    look_up(site, id.into()).await
}

pub(super) async fn from_form(
    request: HttpRequest,
    site: Data<WebState>,
    authentication: ReqData<Authentication>,
    Form(form): Form<CommandForm>,
) -> HttpResponse {
    let back = match give(&request, &site, *authentication, form).await {
        Ok((id, Instruction::Define(_, None))) => format!("/jobs?command={id}"),
        Ok((id, Instruction::Job(name, _) | Instruction::Define(name, _))) => {
            format!("{}&command={id}", pages::job_link(&name))
        }
        Ok((id, _)) => format!("/?command={id}"),
        Err(error) => return pages::refused(&site, *authentication, &error),
    };
    HttpResponse::SeeOther().insert_header((LOCATION, back)).finish()
}

pub(super) async fn from_job_form(
    request: HttpRequest,
    site: Data<WebState>,
    authentication: ReqData<Authentication>,
    Form(form): Form<pages::JobForm>,
) -> HttpResponse {
    let name = form.field("name");
    let is_new = !form.field("new").is_empty();
    let stored = site.settings().definitions.jobs.get(name).cloned();
    if is_new == stored.is_some() {
        let what = if is_new { "exists already" } else { "has been removed" };
        let error = HttpError::bad(format!("the job {name:?} {what}"));
        return pages::refused(&site, *authentication, &error);
    }
    let command = CommandForm {
        command: "put-job".into(),
        target: Some(name.into()),
        argument: Some(form.definition(stored.as_ref())),
        reason: None,
        params: None,
        key: form.field("key").into(),
    };
    from_form(request, site, authentication, Form(command)).await
}

pub(super) async fn look_up(
    site: Data<WebState>,
    id: Path<i64>,
) -> Result<HttpResponse, HttpError> {
    let (status, state, answer) = match site.store().answer_to(*id).await? {
        Some(CommandAnswer { verdict: Ok(text), .. }) => (StatusCode::OK, "done", Some(text)),
        Some(CommandAnswer { verdict: Err(text), .. }) => {
            (StatusCode::CONFLICT, "refused", Some(text))
        }
        None if site.store().has_command(*id).await? => (StatusCode::ACCEPTED, "pending", None),
        None => return Err(HttpError::not_found(format!("there is no command {id}"))),
    };
    Ok(HttpResponse::build(status).json(json!({ "id": *id, "state": state, "answer": answer })))
}

/// Stores the command, waits a while for its answer, and returns its id.
async fn give(
    request: &HttpRequest,
    site: &WebState,
    authentication: Authentication,
    CommandForm { command, target, argument, params, reason, key }: CommandForm,
) -> Result<(i64, Instruction), HttpError> {
    if authentication.access != AccessLevel::Full {
        return Err(HttpError::forbidden("the read-only token changes nothing"));
    } else if authentication.is_by_cookie {
        authentication.check_form(site, &key)?;
    }
    let argument = argument.map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned));
    let short_argument = argument.as_ref().filter(|it| !it.starts_with('{'));
    if [Some(&command), target.as_ref(), short_argument, reason.as_ref()]
        .into_iter()
        .flatten()
        .map(String::len)
        .sum::<usize>()
        > LARGEST_BODY
    {
        return Err(HttpError::too_large("the limit for a command without its JSON is 4 KiB"));
    }
    let params = params.map(|params| params.to_string());
    let (text, settings) =
        (CommandText { command, target, argument, params, reason }, site.settings());
    let instruction = text.parse().map_err(HttpError::bad)?;
    settings.check_values(std::slice::from_ref(&instruction)).map_err(HttpError::bad)?;
    if [&text.target, &text.reason].into_iter().flatten().any(|text| text.contains('\0')) {
        return Err(HttpError::bad("no name or reason holds a NUL"));
    }

    let issuer = request.peer_addr().map_or("web".into(), |peer| format!("web@{}", peer.ip()));
    let id = site.store().issue(&text, &issuer).await?;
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
    while !is_over(site.store().answer_to(id).await?) && start.elapsed() < PATIENCE {
        tokio::time::sleep((start.elapsed() / 4).min(Duration::from_millis(200))).await;
    }
    site.snapshots.note_change();
    site.days.note_change();
    Ok((id, instruction))
}
