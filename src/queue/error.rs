//! Why a call on a queue failed.

use crate::store;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call on a queue failed. An item's own failure is no error, but part of its entry.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The database is unreachable, frozen, locked or full: worth trying again.
    #[error("{0}")]
    Away(String),
    /// It will not work until a person changes something.
    #[error("{0}")]
    Refused(String),
}

#[doc(hidden)]
impl From<store::StoreError> for Error {
    fn from(error: store::StoreError) -> Self {
        match error {
            store::StoreError::Unavailable(cause) | store::StoreError::Busy(cause) => {
                Self::Away(cause)
            }
            store::StoreError::Conflict(_) | store::StoreError::Superseded => {
                Self::Away(error.to_string())
            }
            store::StoreError::Refused(_)
            | store::StoreError::Corrupt(_)
            | store::StoreError::Unregistered => Self::Refused(error.to_string()),
        }
    }
}
