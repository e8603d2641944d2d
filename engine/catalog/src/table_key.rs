//! An S3 key that reads one table's exports for a short time. Nothing of it is kept on the server.
//!
//! The access key says who it is for and what it allows. The secret is the user's signature of that.

use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use stoa_format::{TableId, ViewId};

use crate::catalog::Catalog;
use crate::table::Table;
use crate::user::{User, expiry_of};

const PREFIX: &str = "STOATABLE";

#[derive(Clone)]
#[non_exhaustive]
pub struct TableKey {
    pub access_key: String,
    pub secret: String,
    pub view: ViewId,
    pub user: Arc<User>,
    pub table: TableId,
}

impl TableKey {
    /// If the user has logged in with a `token`, the key ends when that does at the latest.
    pub fn new(user: &Arc<User>, token: Option<&str>, table: &Table, expires_ms: i64) -> TableKey {
        let token_ms = token.and_then(expiry_of).unwrap_or(i64::MAX);
        let name = BASE64_URL_SAFE_NO_PAD.encode(&user.name);
        let access_key = format!("{PREFIX}.{name}.{}.{expires_ms}.{token_ms}", table.id);
        TableKey::signed(access_key, user, table)
    }

    fn signed(access_key: String, user: &Arc<User>, table: &Table) -> TableKey {
        let secret = BASE64_URL_SAFE_NO_PAD.encode(user.sign(access_key.as_bytes()));
        TableKey { access_key, secret, view: table.view, user: user.clone(), table: table.id }
    }

    /// Whether an access key has this form, even if it is no longer good.
    pub fn is_like(access_key: &str) -> bool {
        access_key.starts_with(PREFIX)
    }

    /// The key, if it is still good. Whoever presents it must yet prove that they have the secret.
    pub fn find(catalog: &Catalog, access_key: &str, now_ms: i64) -> Option<TableKey> {
        let [PREFIX, name, table, expires_ms, token_ms] =
            Vec::from_iter(access_key.splitn(5, '.'))[..]
        else {
            return None;
        };
        let table = catalog.table(TableId(u128::from_str_radix(table, 16).ok()?.to_be_bytes()))?;
        let name = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(name).ok()?).ok()?;
        let user = catalog.view(table.view).ok()?.user(&name).ok()?;
        let (expires_ms, token_ms) = (expires_ms.parse::<i64>().ok()?, token_ms.parse().ok()?);
        let is_good = now_ms < expires_ms.min(token_ms) && !user.has_ended_token(token_ms);
        is_good.then(|| TableKey::signed(access_key.to_owned(), user, table))
    }
}
