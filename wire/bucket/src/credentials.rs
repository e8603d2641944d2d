//! Keeps using a role's keys while new ones cannot be had. `object_store` asks for new keys minutes
//! before the old ones expire, and fails every request for as long as that fails.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use object_store::CredentialProvider;
use object_store::aws::{AwsCredential, AwsCredentialProvider};
use tokio::time::{Instant, timeout};

/// How long a request waits for new keys, if there are old ones.
const PATIENCE: Duration = Duration::from_millis(100);
/// A request for keys that stalls must not keep the next from being made.
const ANSWER_TIME: Duration = Duration::from_secs(10);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct LastingCredentials {
    source: AwsCredentialProvider,
    known: Arc<Mutex<Known>>,
}

#[derive(Debug, Default)]
struct Known {
    /// Once they have expired, the store refuses them.
    keys: Option<Arc<AwsCredential>>,
    is_asking: bool,
    failed_at: Option<Instant>,
}

fn lock(known: &Mutex<Known>) -> MutexGuard<'_, Known> {
    known.lock().expect("no holder panics")
}

impl LastingCredentials {
    pub(crate) fn around(source: AwsCredentialProvider) -> AwsCredentialProvider {
        Arc::new(LastingCredentials { source, known: Arc::default() })
    }
}

#[async_trait]
impl CredentialProvider for LastingCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let Some(old) = lock(&self.known).keys.clone() else {
            let keys = self.source.get_credential().await?;
            return Ok(lock(&self.known).keys.insert(keys).clone());
        };
        {
            let mut known = lock(&self.known);
            if known.is_asking
                || known.failed_at.is_some_and(|at| at.elapsed() < PAUSE_AFTER_FAILURE)
            {
                return Ok(old);
            }
            known.is_asking = true;
        }
        // A task of its own, so that a slow answer is not lost.
        let (source, shared) = (self.source.clone(), self.known.clone());
        let asking = tokio::spawn(async move {
            let outcome = match timeout(ANSWER_TIME, source.get_credential()).await {
                Ok(outcome) => outcome.map_err(|error| error.to_string()),
                Err(late) => Err(late.to_string()),
            };
            let mut known = lock(&shared);
            if let (Err(error), None) = (&outcome, known.failed_at) {
                tracing::warn!(%error, "the role's keys could not be renewed, so the old ones are used");
            }
            (known.is_asking, known.failed_at) = (false, outcome.is_err().then(Instant::now));
            outcome.ok().map(|keys| known.keys.insert(keys).clone())
        });
        Ok(timeout(PATIENCE, asking).await.ok().and_then(Result::ok).flatten().unwrap_or(old))
    }
}
