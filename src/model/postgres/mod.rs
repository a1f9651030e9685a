//! How to reach PostgreSQL, in libpq's terms.

mod keywords;
mod url;

pub use keywords::{PgKeywords, PgVariables};
pub use url::PgUrl;
