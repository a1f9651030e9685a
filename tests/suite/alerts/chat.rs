//! Each chat format, sent to a server that keeps to its service's documented fields, sizes and answers.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use tiny_http::Request;

use super::*;

const SERVICES: [(&str, &str); 7] = [
    ("slack", "hooks.slack.com/services/T0/B0/key"),
    ("mattermost", "erp.cloud.mattermost.com/hooks/key"),
    ("discord", "discord.com/api/webhooks/1/key"),
    ("teams", "erp.webhook.office.com/webhookb2/key"),
    ("google-chat", "chat.googleapis.com/v1/spaces/A/messages?key=k&token=t"),
    ("telegram", "api.telegram.org/bot1:key/sendMessage?chat_id=-100"),
    ("ntfy", "ntfy.sh/topic"),
];

/// It has every service's mentions, the end of a code block, and more than any of them takes.
const LOUD_JOB: &str = r#"
[[job]]
name = "sync è"
command = """yes '<&>😀' | head -n 900; echo '``` a<b @everyone @channel <!channel> <users/all> *the end*'; false"""
cooldown = "1h"
"#;

/// What the service would show, or else its answer.
type Shown = Result<String, (u16, &'static str)>;

fn require(holds: bool, refusal: (u16, &'static str)) -> Result<(), (u16, &'static str)> {
    holds.then_some(()).ok_or(refusal)
}

/// The text of one whole code block, within which nothing is markup.
fn code(text: &str) -> Shown {
    let inside = text.strip_prefix("```\n").and_then(|it| it.strip_suffix("\n```"));
    inside
        .filter(|it| !it.contains("```"))
        .map(str::to_owned)
        .ok_or((400, "this test wants one code block"))
}

fn show(service: &str, request: &Request, body: &str) -> Shown {
    let header = |name: &'static str| {
        request.headers().iter().find(|it| it.field.equiv(name)).map_or("", |it| it.value.as_str())
    };
    if service == "ntfy" {
        let encoded =
            header("Title").strip_prefix("=?UTF-8?B?").and_then(|it| it.strip_suffix("?="));
        let title =
            encoded.map_or(header("Title").into(), |it| BASE64_STANDARD.decode(it).unwrap());
        require(title.starts_with(b"[lancio ") && title.len() <= 1024, (400, r#"{"code":40057}"#))?;
        return require(body.len() <= 4096, (413, "attachment")).map(|()| body.into());
    }
    require(header("Content-Type").starts_with("application/json"), (415, ""))?;
    let json: Value = serde_json::from_str(body).map_err(|_| (400, "invalid_payload"))?;
    let has_only =
        |fields: &[&str]| json.as_object().unwrap().keys().all(|key| fields.contains(&&**key));
    let text_of = |field: &str, most: usize| {
        let text =
            json[field].as_str().filter(|it| (1..=most).contains(&it.encode_utf16().count()));
        text.ok_or((400, "the text is missing or too long"))
    };
    match service {
        "slack" => {
            require(has_only(&["text"]) && !body.contains(['<', '>']), (400, "invalid_payload"))?;
            Ok(code(text_of("text", 4000)?)?
                .replace("&lt;", "<")
                .replace("&gt;", ">")
                .replace("&amp;", "&"))
        }
        "mattermost" => code(text_of("text", 16_383)?),
        "discord" => {
            require(has_only(&["content", "allowed_mentions"]), (400, r#"{"code": 50035}"#))?;
            require(
                json["allowed_mentions"]["parse"] == json!([])
                    && request.url().ends_with("?wait=true"),
                (400, "it would ping"),
            )?;
            code(text_of("content", 2000)?)
        }
        "google-chat" => {
            require(has_only(&["text"]) && !body.contains("<users/"), (400, "INVALID_ARGUMENT"))?;
            code(text_of("text", 4096)?)
        }
        "telegram" => {
            require(
                has_only(&["chat_id", "text", "entities"]) && json["chat_id"] == "-100",
                (400, "chat not found"),
            )?;
            let text = text_of("text", 4096)?;
            let whole =
                json!([{ "type": "pre", "offset": 0, "length": text.encode_utf16().count() }]);
            require(json["entities"] == whole, (400, "can't parse entities")).map(|()| text.into())
        }
        _ => {
            require(
                body.len() <= 14_000,
                (200, "Microsoft Teams endpoint returned HTTP error 413"),
            )?;
            let attachment = &json["attachments"][0];
            let is_card = attachment["contentType"] == "application/vnd.microsoft.card.adaptive";
            require(
                json["type"] == "message"
                    && is_card
                    && attachment["content"]["type"] == "AdaptiveCard",
                (400, "Bad payload"),
            )?;
            let runs = attachment["content"]["body"]
                .as_array()
                .unwrap()
                .iter()
                .map(|block| &block["inlines"][0]);
            let lines = runs.map(|run| {
                require(run["type"] == "TextRun", (400, "it has Markdown"))
                    .map(|()| text(&run["text"]))
            });
            Ok(lines.collect::<Result<Vec<_>, _>>()?.join("\n"))
        }
    }
}

/// A stand-in for them all, and what it has shown for each.
struct ChatServices(Receiver, Arc<Mutex<BTreeMap<&'static str, Vec<Shown>>>>);

impl ChatServices {
    fn start() -> Self {
        let all = Arc::new(Mutex::new(BTreeMap::<_, Vec<_>>::new()));
        let noted = all.clone();
        let receiver = Receiver::answering(move |request, body| {
            let (service, _) =
                SERVICES.into_iter().find(|(_, url)| request.url().contains(url)).unwrap();
            let shown = show(service, request, body);
            let success = match service {
                "teams" => (202, ""),
                "slack" | "mattermost" => (200, "ok"),
                _ => (200, r#"{"ok": true}"#),
            };
            let (status, words) = shown.clone().err().unwrap_or(success);
            noted.lock().unwrap().entry(service).or_default().push(shown);
            answer(status, words)
        });
        Self(receiver, all)
    }

    #[track_caller]
    fn wait_for(&self, service: &str, part: &str) -> String {
        wait_for(&format!("{part} in {service}"), || {
            let shown = self.1.lock().unwrap().get(service)?.clone();
            shown
                .into_iter()
                .map(|it| it.unwrap_or_else(|it| panic!("{service}: {it:?}")))
                .find(|it| it.contains(part))
        })
    }
}

#[test]
fn each_service_shows_a_failure_as_it_was_printed_and_a_digest_with_its_count() {
    let services = ChatServices::start();
    let alerts = SERVICES
        .map(|(format, url)| services.0.alert(url, &format!("format = '{format}'")))
        .concat();
    let long = "x".repeat(190);
    let many = job(
        &format!("{long}-{{n}}"),
        "./hold gate; false",
        &format!("{AT_ONCE}; each.n = {:?}", (0..22).collect::<Vec<_>>()),
    );
    let site = Site::new(&[&alerts, LOUD_JOB, &many].concat());
    let _daemon = site.start();
    for (service, _) in SERVICES {
        let shown = services.wait_for(service, "sync è failed with exit code 1");
        for part in ["lancio -c ", "\n<&>😀\n", " a<b @everyone @channel <!channel> ", "*the end*"]
        {
            assert_contains(&shown, part);
        }
    }
    site.open("gate");
    for (service, _) in SERVICES {
        assert_contains(&services.wait_for(service, " failures in all, "), "Next:");
    }
    assert_eq!(site.events("alert.failed").len() + site.events("alert.refused").len(), 0);
}

#[test]
fn a_well_known_host_chooses_the_format() {
    let services = ChatServices::start();
    let mut site = Site::new(
        &SERVICES.map(|(_, url)| format!("[[alert]]\nwebhook = 'http://{url}'\n")).concat(),
    );
    // So that every request goes to the stand-in.
    site.env.push(("HTTP_PROXY", services.0.url("")));
    site.lancio("alert test").succeeded();
    for (service, _) in SERVICES {
        services.wait_for(service, "this is a test");
    }
}

#[test]
fn a_failure_that_teams_reports_as_a_success_is_one() {
    let words = "Webhook message delivery failed with error: Microsoft Teams endpoint returned HTTP error 429";
    let receiver = Receiver::answering(|_, _| answer(200, words));
    let tested = Site::new(&receiver.alert("hook", "format = 'teams'")).lancio("alert test");
    assert_eq!(tested.code, 1);
    assert_contains(&tested.stdout, "answered 429");
}

#[test]
fn a_format_that_cannot_work_is_an_error() {
    for (keys, error) in [
        ("webhook = 'https://api.telegram.org/bot1:key/sendMessage'", "chat_id"),
        ("webhook = 'https://ntfy.sh'", "topic"),
        ("webhook = 'https://example.com/a'\nformat = 'irc'", "google-chat"),
        ("mail = 'root'\nformat = 'slack'", "no `webhook`"),
    ] {
        assert_contains(&Site::new(&format!("[[alert]]\n{keys}")).lancio("check").exited(2), error);
    }
}
