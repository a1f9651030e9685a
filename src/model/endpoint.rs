use std::fmt;
use std::sync::Arc;

use url::Url;

pub type Endpoint = super::ConfigValue<SecretUrl>;

/// A URL that is a secret, as a webhook's is. It prints as its host alone, in `Debug` too.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SecretUrl(Arc<Url>);

impl SecretUrl {
    /// None unless it is a URL with a host and one of the schemes.
    pub fn parse(text: &str, schemes: &[&str]) -> Option<Self> {
        let url = Url::parse(text).ok()?;
        // An unescaped `/`, `?` or `#` in a password ends the host early, which is then printed.
        let is_misread = url.port().is_some() && url.username().is_empty() && text.contains('@');
        (schemes.contains(&url.scheme()) && url.has_host() && !is_misread).then(|| Self(url.into()))
    }

    pub fn secret_url(&self) -> &Url {
        &self.0
    }
}

impl Endpoint {
    /// Tells it from any other. It is for a digest, since it holds the secret.
    pub fn identity(&self) -> super::ConfigValue<&str> {
        match self {
            Self::Written(url) => url.0.as_str().into(),
            Self::External(source) => super::ConfigValue::External(source.clone()),
        }
    }
}

impl fmt::Display for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0[url::Position::BeforeHost..url::Position::AfterPort])
    }
}

impl fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
