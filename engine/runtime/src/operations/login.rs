//! Checks passwords and tokens, for every protocol.

use std::sync::Arc;

use stoa_catalog::{Hash, User, Verifier, View};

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

    pub fn user_with_token(&self, view: &View, token: &str) -> Option<Arc<User>> {
        view.user_with_token(token, self.0.clock.wall_ms()).cloned()
    }
}
