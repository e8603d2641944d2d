//! Checks passwords and tokens, for every protocol.

use std::sync::Arc;

use stoa_catalog::{Hash, Table, TableKey, User, Verifier, View};

use crate::engine::Engine;

/// A check takes milliseconds, and strangers can call for any number of them.
pub(crate) const PASSWORD_CHECKS_AT_A_TIME: usize = 2;

impl Engine {
    /// A wrong name takes as long as a wrong password.
    pub async fn user_with_password(
        &self,
        view: &View,
        name: &str,
        password: &[u8],
    ) -> Option<Arc<User>> {
        let user = view.user(name).ok().cloned();
        if user.as_ref().is_some_and(|user| user.remembers(password)) {
            return user;
        }
        let turn = self.0.password_checks.clone().acquire_owned().await;
        let (decoy, password) = (Verifier::decoy(Hash::Sha256, name), password.to_vec());
        let check = move || {
            let _turn = turn;
            let accepted = user
                .as_ref()
                .map_or_else(|| decoy.accepts(&password), |user| user.accepts(&password));
            user.filter(|_| accepted)
        };
        self.offload(check).await
    }

    /// It stands for the user's password for a day, or until that changes or the token is ended.
    pub fn token_for(&self, user: &User) -> String {
        user.token(self.0.clock.wall_ms())
    }

    /// It lasts for as long as an export of the table that is served now.
    pub fn table_key_for(&self, user: &Arc<User>, token: Option<&str>, table: &Table) -> TableKey {
        TableKey::new(
            user,
            token,
            table,
            self.0.clock.wall_ms() + table.settings.iceberg_retention_ms,
        )
    }

    /// `None` unless the access key is one of those, and still good.
    pub fn table_key(&self, access_key: &str) -> Option<TableKey> {
        TableKey::find(&self.catalog(), access_key, self.0.clock.wall_ms())
    }

    pub fn user_with_token(&self, view: &View, token: &str) -> Option<Arc<User>> {
        view.user_with_token(token, self.0.clock.wall_ms()).cloned()
    }
}
