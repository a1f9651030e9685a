//! An alert as each service's webhook takes it: within its fields and sizes, and with no markup or
//! mention that a job's output could set off.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use url::Url;

use super::http::HttpPost;
use super::message::AlertMessage;
use super::{DeliveryFailure, TIMEOUT};
use crate::model::SecretUrl;
use crate::settings::{AlertKind, WebhookFormat};

/// In bytes, which are never fewer than characters. Past this Slack, and Mattermost before 5.0,
/// split a message and its code block with it. Google Chat, Telegram and ntfy take 4,096.
const USUAL_LIMIT: usize = 3_900;
const DISCORD_LIMIT: usize = 2_000;
/// Teams takes 28 KB, and may count two bytes for each character.
const TEAMS_LIMIT: usize = 13_000;
const NTFY_TITLE_LIMIT: usize = 250;
/// Teams reports some failures with the status 200, and the real one after these words.
const TEAMS_FAILURE: &str = "Microsoft Teams endpoint returned HTTP error ";

pub(super) fn send(
    message: &AlertMessage,
    url: &SecretUrl,
    format: Option<WebhookFormat>,
) -> Result<(), DeliveryFailure> {
    let url = url.secret_url();
    let format = format.unwrap_or_else(|| WebhookFormat::usual_for(url));
    format.check(url).map_err(str::to_owned)?;
    let mut answer = request(message, url.clone(), format).send(TIMEOUT)?;
    let real_status =
        answer.excerpt.split_once(TEAMS_FAILURE).and_then(|(_, rest)| rest.get(..3)?.parse().ok());
    answer.status = real_status.unwrap_or(answer.status);
    answer.into_result()
}

/// All the alert's fields, with a text that Slack shows. A command gets this too.
pub(super) fn whole_json(message: &AlertMessage) -> String {
    let mut json = json!(message);
    json["text"] = slack_block(&message.short_text()).into();
    json.to_string()
}

fn request(message: &AlertMessage, mut url: Url, format: WebhookFormat) -> HttpPost {
    let query = |key: &str| {
        url.query_pairs().find(|(name, _)| name == key).map(|(_, value)| value.into_owned())
    };
    let body = match format {
        WebhookFormat::Json => return HttpPost::new(url, "application/json", whole_json(message)),
        WebhookFormat::Ntfy => return ntfy_request(message, url),
        WebhookFormat::Slack => json!({ "text": message.fitted(USUAL_LIMIT, slack_block) }),
        WebhookFormat::Mattermost => json!({ "text": message.fitted(USUAL_LIMIT, code_block) }),
        WebhookFormat::GoogleChat => {
            json!({ "text": message.fitted(USUAL_LIMIT, google_chat_block) })
        }
        WebhookFormat::Discord => {
            // Or it would not say that a message was not saved.
            if query("wait").is_none() {
                url.query_pairs_mut().append_pair("wait", "true");
            }
            // That address takes Slack's form, in which mentions cannot be turned off.
            if let Some(own) = url.path().strip_suffix("/slack").map(str::to_owned) {
                url.set_path(&own);
            }
            let content = message.fitted(DISCORD_LIMIT, code_block);
            json!({ "content": content, "allowed_mentions": { "parse": [] } })
        }
        WebhookFormat::Teams => {
            let card = message.fitted(TEAMS_LIMIT, |text| teams_card(text).to_string());
            return HttpPost::new(url, "application/json", card);
        }
        WebhookFormat::Telegram => {
            let text = message.fitted(USUAL_LIMIT, |text| text.trim_end().to_owned());
            let as_code =
                json!({ "type": "pre", "offset": 0, "length": text.encode_utf16().count() });
            json!({ "chat_id": query("chat_id"), "text": text, "entities": [as_code] })
        }
    };
    HttpPost::new(url, "application/json", body.to_string())
}

fn code_block(text: &str) -> String {
    format!("```\n{}```", text.replace("```", "'''"))
}

/// Slack reads `<…>` in a code block too.
fn slack_block(text: &str) -> String {
    code_block(&text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}

/// A zero-width space keeps Google Chat from reading a mention or a link.
fn google_chat_block(text: &str) -> String {
    code_block(&text.replace("<users/", "<\u{200b}users/").replace("<http", "<\u{200b}http"))
}

/// A text run has no Markdown. Not every client breaks the lines within one.
fn teams_card(text: &str) -> Value {
    let block = |line: &str| {
        let line = if line.is_empty() { " " } else { line };
        let run = json!({ "type": "TextRun", "fontType": "Monospace", "text": line });
        json!({ "type": "RichTextBlock", "spacing": "None", "inlines": [run] })
    };
    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "msteams": { "width": "Full" },
        "body": text.lines().map(block).collect::<Vec<_>>(),
    });
    json!({
        "type": "message",
        "attachments": [{ "contentType": "application/vnd.microsoft.card.adaptive", "content": card }],
    })
}

fn ntfy_request(message: &AlertMessage, url: Url) -> HttpPost {
    let mut post = HttpPost::new(url, "text/plain", message.fitted(USUAL_LIMIT, str::to_owned));
    let title = &message.subject[..message.subject.floor_char_boundary(NTFY_TITLE_LIMIT)];
    let is_plain = title.is_ascii() && !title.contains("=?");
    let encoded = || format!("=?UTF-8?B?{}?=", BASE64_STANDARD.encode(title));
    post.headers.push(("Title", if is_plain { title.into() } else { encoded() }));
    post.headers.extend((message.kind == AlertKind::Critical).then(|| ("Priority", "high".into())));
    post
}
