//! What every part of one mirror needs: the engine, the mirror, and the way to its source.

use std::sync::Arc;

use regex::{Regex, RegexBuilder};
use stoa_engine::catalog::{Catalog, CatalogError, Table, View};
use stoa_engine::clock::Clock;
use stoa_engine::host::Engine;
use stoa_engine::ids::ViewId;
use stoa_engine::mirror::{Mirror, MirrorSource};

use crate::client::settings::Settings;
use crate::client::source::{Address, Source};
use crate::error::{MirrorError, Result};

const MAX_PATTERN_BYTES: usize = 256 << 10;

/// A mirror's source, as its settings describe it.
pub(crate) struct Route {
    pub(crate) settings: Arc<Settings>,
    bootstrap: Vec<Address>,
    pattern: Option<Regex>,
}

impl Route {
    pub(crate) fn new(source: &MirrorSource) -> Result<Route> {
        let compile = |text: &String| {
            let build =
                |text: &str| RegexBuilder::new(text).size_limit(40 * MAX_PATTERN_BYTES).build();
            if text.len() > MAX_PATTERN_BYTES {
                return Err(MirrorError::Invalid("--topics has more than 256 KiB".into()));
            }
            // The first check keeps `a)(b` from being valid once it is wrapped.
            let whole = build(text).and_then(|_| build(&format!("^(?:{text})$")));
            whole.map_err(|error| {
                MirrorError::Invalid(format!("--topics is not a regular expression: {error}"))
            })
        };
        Ok(Route {
            settings: Settings::read(&source.properties)?.into(),
            bootstrap: Address::parse_all(&source.from)?,
            pattern: source.topics.as_ref().map(compile).transpose()?,
        })
    }

    /// It connects when it is first used.
    pub(crate) fn source(&self, cluster_id: Option<String>) -> Source {
        Source::new(self.settings.clone(), self.bootstrap.clone(), cluster_id)
    }

    pub(crate) fn takes_all(&self) -> bool {
        self.pattern.is_none()
    }

    /// Brokers keep their own state in topics whose names begin with two underscores.
    pub(crate) fn takes(&self, topic: &str) -> bool {
        self.pattern.as_ref().map_or(!topic.starts_with("__"), |pattern| pattern.is_match(topic))
    }
}

pub(crate) struct Link {
    pub(crate) engine: Engine,
    pub(crate) view: ViewId,
    pub(crate) mirror: Arc<Mirror>,
    pub(crate) route: Route,
}

impl Link {
    pub(crate) fn new(engine: &Engine, view: ViewId, mirror: &Arc<Mirror>) -> Result<Link> {
        Ok(Link {
            engine: engine.clone(),
            view,
            mirror: mirror.clone(),
            route: Route::new(&mirror.source)?,
        })
    }

    pub(crate) fn source(&self) -> Source {
        self.route.source(self.mirror.cluster_id.clone())
    }

    /// As it is now.
    pub(crate) fn view(&self) -> Result<Arc<View>> {
        Ok(self.engine.catalog().view(self.view)?.clone())
    }

    /// Those that have not been stopped.
    pub(crate) fn topics(&self) -> Result<Vec<Arc<Table>>> {
        Ok(self
            .view()?
            .topics_of(&self.mirror)
            .filter(|topic| topic.takes_copies())
            .cloned()
            .collect())
    }

    /// Changes the catalog, unless the mirror has ended. Most changes turn out to be none, and those cost no write.
    pub(crate) async fn change<T: Send + 'static>(
        &self,
        change: impl Fn(&mut Catalog, ViewId, &Mirror, &dyn Clock) -> Result<T, CatalogError>
        + Send
        + Sync
        + 'static,
    ) -> Result<T> {
        let (engine, view, mirror, change) =
            (self.engine.clone(), self.view, self.mirror.clone(), Arc::new(change));
        let checked = move |catalog: &mut Catalog, clock: &dyn Clock| {
            let before = catalog.clone();
            before.view(view)?.copying(&mirror)?;
            change(catalog, view, &mirror, clock)
                .map(|outcome| (outcome, catalog.is_unchanged_since(&before)))
        };
        let rehearsal = checked.clone();
        match self.engine.offload(move || engine.rehearse(rehearsal)).await? {
            (outcome, true) => Ok(outcome),
            _ => Ok(self.engine.change_catalog(checked).await?.0),
        }
    }
}
