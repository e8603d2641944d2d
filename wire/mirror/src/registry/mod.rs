//! Follows the source's schema registry, so that every schema has the ID here that events name it by.

pub(crate) mod client;
pub(crate) mod import;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use stoa_engine::registry::{Deleted, SchemaKey};

use crate::error::Result;
use crate::link::Link;
use crate::report::Findings;
use client::RegistryClient;

/// Bytes that only look like an ID are remembered for this long, and so many of them.
const REMEMBERED: (Duration, usize) = (Duration::from_secs(60), 10_000);
/// An ID further than this beyond the highest is taken for other bytes.
const MAX_ID_STEP: i32 = 200_000;

pub(crate) struct Schemas {
    client: RegistryClient,
    turn: tokio::sync::Mutex<Turn>,
}

struct Turn {
    /// When the last one began that reached the registry.
    began: Option<Instant>,
    /// Whether every version has been compared, and none is missing.
    is_level: bool,
    /// What events have named, and the source lacks too.
    unknown: (Instant, HashSet<SchemaKey>),
}

impl Schemas {
    /// `None` if the mirror has no registry.
    pub(crate) fn of(link: &Link) -> Result<Option<Schemas>> {
        let client = RegistryClient::of(&link.mirror.source, &link.route)?;
        let turn = Turn { began: None, is_level: false, unknown: (Instant::now(), HashSet::new()) };
        Ok(client.map(|client| Schemas { client, turn: turn.into() }))
    }

    /// It compares every version until none is missing. Then it reads only what is new.
    pub(crate) async fn follow(&self, link: &Link) -> Result<Findings> {
        let turn = &mut *self.turn.lock().await;
        self.take_turn(link, turn, !turn.is_level).await
    }

    async fn take_turn(
        &self,
        link: &Link,
        turn: &mut Turn,
        compares_all: bool,
    ) -> Result<Findings> {
        let began = Instant::now();
        let read = self.client.read(link.view()?.registry(), compares_all).await?;
        let findings = link.change(move |catalog, view, _, _| read.apply(catalog, view)).await?;
        turn.began = Some(began);
        turn.is_level = (turn.is_level || compares_all) && findings.problems.is_empty();
        Ok(findings)
    }

    /// Brings the schemas that some events name, which were fetched at that time. Otherwise a consumer or an
    /// expansion could meet an event before its schema.
    pub(crate) async fn bring(
        &self,
        link: &Link,
        mut named: HashSet<SchemaKey>,
        fetched: Instant,
    ) -> Result<()> {
        let view = link.view()?;
        named.retain(|key| view.registry().schema(*key).is_err());
        if named.is_empty() {
            return Ok(());
        }
        let highest = view
            .registry()
            .all_versions(Deleted::Shown)
            .map(|version| version.schema.id.0)
            .max()
            .unwrap_or(0);
        named.retain(|key| !matches!(key, SchemaKey::Id(id) if !(1..=highest.saturating_add(MAX_ID_STEP)).contains(&id.0)));
        if named.is_empty() {
            return Ok(());
        }
        let turn = &mut *self.turn.lock().await;
        if turn.unknown.0.elapsed() > REMEMBERED.0 || turn.unknown.1.len() > REMEMBERED.1 {
            turn.unknown = (Instant::now(), HashSet::new());
        }
        if !named.is_subset(&turn.unknown.1) && turn.began < Some(fetched) {
            self.take_turn(link, turn, turn.began.is_none()).await?;
            turn.unknown.1.extend(named);
        }
        Ok(())
    }
}
