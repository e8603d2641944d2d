//! Reads a registry that has Confluent's API.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use stoa_engine::mirror::MirrorSource;
use stoa_engine::registry::{Compatibility, Deleted, Registry};

use crate::client::settings::REGISTRY_LOGIN;
use crate::error::{MirrorError, Result};
use crate::link::Route;
use crate::registry::import::{Import, Subject, Version};

const REQUEST_TIME: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 16 << 20;
/// Twice what a view's registry holds.
const MAX_READ_BYTES: usize = 128 << 20;
const REQUESTS_AT_A_TIME: usize = 4;

pub(crate) struct RegistryClient {
    http: reqwest::Client,
    url: String,
    login: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    compatibility_level: Option<Compatibility>,
}

/// Checks the registry's URL. A login in it moves among the secrets, since the URL is shown.
pub(crate) fn hide_login(source: &mut MirrorSource) -> Result<()> {
    let Some(given) = &source.registry else { return Ok(()) };
    let url = Url::parse(given).ok().filter(|url| {
        ["http", "https"].contains(&url.scheme()) && url.query().is_none() && given.len() < 4096
    });
    let mut url = url.ok_or_else(|| {
        MirrorError::Invalid("give --registry as an http:// or https:// URL, with no query".into())
    })?;
    if !url.username().is_empty() || url.password().is_some() {
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        source
            .properties
            .insert(REGISTRY_LOGIN.into(), percent_decode_str(&login).decode_utf8_lossy().into());
        let _ = (url.set_username(""), url.set_password(None));
    }
    url.set_fragment(None);
    source.registry = Some(url.as_str().trim_end_matches('/').to_owned());
    Ok(())
}

impl RegistryClient {
    /// `None` if the source has no registry.
    pub(crate) fn of(source: &MirrorSource, route: &Route) -> Result<Option<RegistryClient>> {
        let Some(url) = source.registry.clone() else { return Ok(None) };
        let builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(REQUEST_TIME);
        let http = builder.tls_backend_preconfigured(route.settings.tls_for_registry()?).build();
        let http = http.map_err(|error| MirrorError::Invalid(format!("--registry: {error}")))?;
        Ok(Some(RegistryClient { http, url, login: route.settings.registry_login.clone() }))
    }

    fn failure(&self, cause: impl std::fmt::Display) -> MirrorError {
        MirrorError::Source(format!("cannot read the registry at {}: {cause}", self.url))
    }

    /// `None` if it has no such thing.
    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let mut request = self.http.get(format!("{}{path}", self.url));
        if let Some(login) = &self.login {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            request = request.basic_auth(user, Some(password));
        }
        let failed = |error: reqwest::Error| {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
                error.source()
            });
            self.failure(causes.last().expect("there is the first"))
        };
        let (mut response, mut body) = (request.send().await.map_err(failed)?, Vec::new());
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => return Ok(None),
            StatusCode::UNAUTHORIZED => {
                return Err(self.failure(format!(
                    "it wants a login; check -X {REGISTRY_LOGIN}=USER:PASSWORD"
                )));
            }
            status => return Err(self.failure(format!("it answers {status}"))),
        }
        while let Some(piece) = response.chunk().await.map_err(failed)? {
            body.extend_from_slice(&piece);
            if body.len() > MAX_ANSWER_BYTES {
                return Err(self.failure("an answer has more than 16 MiB"));
            }
        }
        serde_json::from_slice(&body)
            .map(Some)
            .map_err(|_| self.failure("it does not answer as a schema registry does"))
    }

    /// What `here` lacks. If it `is_thorough` also all that it has, and the settings.
    pub(crate) async fn read(&self, here: &Registry, is_thorough: bool) -> Result<Import> {
        let names: Option<Vec<String>> = self.get("/subjects?deleted=true").await?;
        let names =
            names.ok_or_else(|| self.failure("it has no /subjects; check the URL's path"))?;
        let (in_contexts, names): (Vec<_>, Vec<_>) =
            names.into_iter().partition(|name| name.starts_with(":."));
        let mut import = Import {
            subjects: Vec::new(),
            compatibility: None,
            in_contexts: in_contexts.len(),
            is_thorough,
        };
        let mut subjects = stream::iter(names)
            .map(|name| self.read_subject(name, here, is_thorough))
            .buffered(REQUESTS_AT_A_TIME)
            .boxed();
        let mut size_bytes = 0;
        while let Some(subject) = subjects.try_next().await? {
            size_bytes +=
                subject.versions.iter().map(|version| version.schema.len()).sum::<usize>();
            if size_bytes > MAX_READ_BYTES {
                return Err(self.failure("its schemas take more than a view's registry holds"));
            }
            import.subjects.push(subject);
        }
        if is_thorough {
            import.compatibility =
                self.get::<Config>("/config").await?.and_then(|config| config.compatibility_level);
        }
        Ok(import)
    }

    async fn read_subject(
        &self,
        name: String,
        here: &Registry,
        is_thorough: bool,
    ) -> Result<Subject> {
        let escaped = utf8_percent_encode(&name, NON_ALPHANUMERIC).to_string();
        let all: BTreeSet<i32> = self
            .get(&format!("/subjects/{escaped}/versions?deleted=true"))
            .await?
            .unwrap_or_default();
        let live: BTreeSet<i32> =
            self.get(&format!("/subjects/{escaped}/versions")).await?.unwrap_or_default();
        let known =
            BTreeSet::from_iter(here.versions(&name, Deleted::Shown).map(|version| version.number));
        let mut subject =
            Subject { name, versions: Vec::new(), deleted: &all - &live, compatibility: None };
        // The newest may have been deleted for good, and its number given to another.
        for number in all
            .iter()
            .filter(|number| is_thorough || !known.contains(number) || all.last() == Some(number))
        {
            subject.versions.extend(
                self.get::<Version>(&format!("/subjects/{escaped}/versions/{number}?deleted=true"))
                    .await?,
            );
        }
        if is_thorough {
            subject.compatibility = self
                .get::<Config>(&format!("/config/{escaped}"))
                .await?
                .and_then(|config| config.compatibility_level);
        }
        Ok(subject)
    }
}
