//! Why a try at a delivery failed.

use std::fmt;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct DeliveryFailure {
    /// It holds no secret of the destination.
    pub cause: String,
    /// Whether the same message would be refused again.
    pub is_permanent: bool,
    /// The pause that the server has asked for.
    pub retry_after: Option<Duration>,
}

impl From<String> for DeliveryFailure {
    fn from(cause: String) -> Self {
        let cause = crate::host::with_certificate_remedy(cause);
        Self { cause, is_permanent: false, retry_after: None }
    }
}

impl fmt::Display for DeliveryFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}
