//! The form of a webhook's body.

use url::Url;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum WebhookFormat {
    Slack,
    Mattermost,
    Discord,
    Teams,
    GoogleChat,
    Telegram,
    Ntfy,
    Json,
}

/// Their subdomains count too.
const DOMAINS: [(&str, WebhookFormat); 12] = [
    ("hooks.slack.com", WebhookFormat::Slack),
    ("hooks.slack-gov.com", WebhookFormat::Slack),
    ("cloud.mattermost.com", WebhookFormat::Mattermost),
    ("discord.com", WebhookFormat::Discord),
    ("discordapp.com", WebhookFormat::Discord),
    ("webhook.office.com", WebhookFormat::Teams),
    ("outlook.office.com", WebhookFormat::Teams),
    ("logic.azure.com", WebhookFormat::Teams),
    ("api.powerplatform.com", WebhookFormat::Teams),
    ("chat.googleapis.com", WebhookFormat::GoogleChat),
    ("api.telegram.org", WebhookFormat::Telegram),
    ("ntfy.sh", WebhookFormat::Ntfy),
];

impl WebhookFormat {
    pub fn usual_for(url: &Url) -> Self {
        let (host, path) = (format!(".{}", url.host_str().unwrap_or_default()), url.path());
        match DOMAINS.into_iter().find(|(domain, _)| host.ends_with(&format!(".{domain}"))) {
            // Slack's workflows take the fields that their makers have chosen.
            Some((_, Self::Slack))
                if path.starts_with("/triggers/") || path.starts_with("/workflows/") =>
            {
                Self::Json
            }
            Some((_, format)) => format,
            None => Self::Json,
        }
    }

    /// Refuses a URL with which no message of this form could arrive.
    pub fn check(self, url: &Url) -> Result<(), &'static str> {
        let has_chat = || url.query_pairs().any(|(key, chat)| key == "chat_id" && !chat.is_empty());
        match self {
            Self::Telegram if !(url.path().ends_with("/sendMessage") && has_chat()) => {
                Err("for Telegram, the URL must end in /botTOKEN/sendMessage?chat_id=CHAT")
            }
            Self::Ntfy if url.path() == "/" => Err("for ntfy, the URL must end in the topic"),
            _ => Ok(()),
        }
    }
}
