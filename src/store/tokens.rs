//! `lancio_stored_tokens`: a hash of each named token, and what it stands for.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use super::values::{Param, Row, params, to_json};
use super::{Result, Store, schema};
use crate::model::{CommandText, Grant, Issuer};

impl Store {
    /// False if the name is taken.
    pub async fn add_token(
        &self,
        token: &str,
        grant: &Grant,
        issuer: &Issuer,
        reason: Option<String>,
    ) -> Result<bool> {
        self.write(async |session| {
            schema::require_current(session).await?;
            let insert = "insert into lancio_stored_tokens (company, name, hash, terms)
                 values ($1, $2, $3, $4) on conflict do nothing returning name";
            let values = [Param::from(&*grant.name), hash(token).into(), to_json(grant)];
            let is_new = session.query_one(insert, values).await?.is_some();
            if is_new {
                let terms = serde_json::to_string(grant).ok();
                let text = CommandText::new("add-token", Some(grant.name.clone()), terms);
                session
                    .note_done(
                        &CommandText { reason: reason.clone(), ..text },
                        issuer,
                        "the token is added",
                    )
                    .await?;
            }
            Ok(is_new)
        })
        .await
    }

    /// False if there is none of that name.
    pub async fn remove_token(
        &self,
        name: &str,
        issuer: &Issuer,
        reason: Option<String>,
    ) -> Result<bool> {
        self.write(async |session| {
            schema::require_current(session).await?;
            let delete =
                "delete from lancio_stored_tokens where company = $1 and name = $2 returning name";
            let was_there = session.query_one(delete, params![name]).await?.is_some();
            if was_there {
                let text = CommandText::new("remove-token", Some(name.into()), None);
                session
                    .note_done(
                        &CommandText { reason: reason.clone(), ..text },
                        issuer,
                        "the token is removed",
                    )
                    .await?;
            }
            Ok(was_there)
        })
        .await
    }

    /// In order of name.
    pub async fn grants(&self) -> Result<Vec<Grant>> {
        let mut grants = self.read_grants("", Vec::new()).await?;
        grants.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(grants)
    }

    pub async fn grant_of(&self, token: &str) -> Result<Option<Grant>> {
        Ok(self.read_grants("and hash = $2", vec![hash(token).into()]).await?.pop())
    }

    async fn read_grants(&self, condition: &str, values: Vec<Param>) -> Result<Vec<Grant>> {
        let select =
            format!("select terms from lancio_stored_tokens where company = $1 {condition}");
        self.read(async |session| {
            if !schema::is_current(session).await? {
                return Ok(Vec::new());
            }
            let read = |row: &Row| row.json("terms").transpose();
            session.query(&select, values.clone()).await?.iter().filter_map(read).collect()
        })
        .await
    }
}

/// A token is random and long, so a slow hash would add nothing.
fn hash(token: &str) -> String {
    BASE64_STANDARD.encode(Sha256::digest(token))
}
