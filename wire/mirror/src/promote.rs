//! Ends a mirror, so that its topics take producers. After a promotion they go on where the source ended.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use stoa_engine::catalog::{Catalog, CatalogError, Table};
use stoa_engine::host::Engine;
use stoa_engine::ids::{Offset, TablePartition, ViewId};
use stoa_engine::mirror::{CopyError, Mirror, MirrorPosition, PartitionCopy};
use tokio::time::sleep;

use crate::client::source::{Bound, Cluster, Source};
use crate::error::{MirrorError, Result};
use crate::link::Link;
use crate::registry::Schemas;
use crate::report::{Findings, Problem};
use crate::{acls, groups, topics};

/// The source must take no event for this long.
const QUIET_TIME: Duration = Duration::from_secs(3);
/// How long it waits for a copy that gets no further.
const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(50);

type Bounds = BTreeMap<TablePartition, Offset>;

struct Promotion {
    link: Link,
    source: Source,
    is_forced: bool,
    /// Its problems are what only force overrides.
    findings: Findings,
    /// The source's, as far as they have been read.
    starts: Bounds,
    ends: Bounds,
}

/// Returns what a person should know, such as what `is_forced` has overridden.
pub async fn promote(
    engine: &Engine,
    view: ViewId,
    name: &str,
    is_forced: bool,
) -> Result<Vec<String>> {
    let current = engine.catalog().view(view)?.clone();
    let link = Link::new(engine, view, current.copying(current.mirror(name)?)?)?;
    let (source, findings, starts, ends) =
        (link.source(), Findings::default(), Bounds::new(), Bounds::new());
    let mut promotion = Promotion { link, source, is_forced, findings, starts, ends };
    if let Err(error) = promotion.catch_up().await {
        promotion.findings.problems.push(error.into());
        promotion.findings.add(Findings::last(engine, &promotion.link.mirror).await?);
    }
    if promotion.link.view()?.topics_of(&promotion.link.mirror).next().is_none() {
        promotion.findings.problems.push(Problem::general(topics::NONE_MATCHES));
    }
    promotion.object_to_stopped_topics()?;
    promotion.check()?;
    // A task of its own, because a caller who gives up must not leave gaps in a mirror that goes on.
    tokio::spawn(promotion.finish()).await.expect("it does not panic")
}

/// Its topics stay as they are, and become ordinary ones.
pub async fn delete(engine: &Engine, view: ViewId, name: &str) -> Result<()> {
    let mirror = engine.catalog().view(view)?.mirror(name)?.clone();
    end(engine, view, mirror, |catalog, view, mirror| catalog.delete_mirror(view, &mirror.name))
        .await
}

/// A group that the mirror has put beyond a partition's end would skip the next events, so it is moved back.
async fn end(
    engine: &Engine,
    view: ViewId,
    mirror: Arc<Mirror>,
    change: fn(&mut Catalog, ViewId, &Mirror) -> Result<(), CatalogError>,
) -> Result<()> {
    let topics = engine.catalog().view(view)?.topics_of(&mirror).map(|topic| topic.id).collect();
    let positions = engine.mirror_positions(topics).await?;
    let ends = Bounds::from_iter(positions.into_iter().map(|(at, position)| (at, position.next)));
    // Before, in case the server dies. After, because the mirror may have moved a group again.
    engine.limit_mirrored_offsets(ends.clone()).await?;
    engine.change_catalog(move |catalog, _| change(catalog, view, &mirror)).await?;
    Ok(engine.limit_mirrored_offsets(ends).await?)
}

impl Promotion {
    async fn finish(mut self) -> Result<Vec<String>> {
        self.go_to_the_ends().await?;
        if let Err(error) = self.object_to_retention().await {
            self.findings.problems.push(error.into());
        }
        self.check()?;
        let Link { engine, view, mirror, .. } = &self.link;
        end(engine, *view, mirror.clone(), Catalog::promote_mirror).await?;
        tracing::info!(mirror = mirror.name, is_forced = self.is_forced, "promoted a mirror");
        let Findings { problems, notes } = self.findings;
        Ok(problems.iter().map(|problem| format!("Overridden: {problem}")).chain(notes).collect())
    }

    fn is_refused(&self) -> bool {
        !self.is_forced && !self.findings.problems.is_empty()
    }

    fn check(&mut self) -> Result<()> {
        self.findings.problems.sort();
        self.findings.problems.dedup();
        let list = Problem::list(&self.findings.problems);
        match self.is_refused() {
            true => Err(MirrorError::Refused(format!(
                "the mirror is not promoted.\n{list}\nMend that, or give --force"
            ))),
            false => Ok(()),
        }
    }

    fn object(&mut self, at: TablePartition, cause: &str) {
        if let Some(topic) = self.link.engine.catalog().table(at.table) {
            self.findings.problems.push(Problem::of_topic(&topic.name.table, cause));
        }
    }

    async fn bounds(&mut self, cluster: &Cluster, bound: Bound) -> Result<Bounds> {
        let topics = self.link.topics()?;
        let names = Vec::from_iter(topics.iter().map(|topic| &*topic.name.table));
        let found = self.source.offsets(cluster, &names, bound).await?;
        let of_topic = |topic: &Arc<Table>| {
            Vec::from_iter(topic.partitions().filter_map(|(partition, _)| {
                Some((topic.at(partition), *found.get(&(topic.name.table.clone(), partition))?))
            }))
        };
        Ok(topics.iter().flat_map(of_topic).collect())
    }

    async fn positions(&self) -> Result<BTreeMap<TablePartition, MirrorPosition>> {
        Ok(self
            .link
            .engine
            .mirror_positions(self.link.topics()?.iter().map(|topic| topic.id).collect())
            .await?)
    }

    /// Reads the source's topics and their ends. It objects to any that have moved since the last time.
    async fn read_ends(&mut self) -> Result<Cluster> {
        let cluster = self.source.cluster().await?;
        let findings = topics::follow(&self.link, &mut self.source, &cluster).await?;
        self.findings.problems.extend(findings.problems);
        let ends = self.bounds(&cluster, Bound::End).await?;
        let before = std::mem::replace(&mut self.ends, ends.clone());
        for (at, _) in
            ends.iter().filter(|(at, end)| !before.is_empty() && before.get(at) != Some(end))
        {
            self.object(*at, "the source still takes events; stop its producers");
        }
        Ok(cluster)
    }

    /// It returns early once the promotion is sure to be refused.
    async fn catch_up(&mut self) -> Result<()> {
        let mut cluster = self.read_ends().await?;
        if !self.is_forced && !self.is_refused() {
            sleep(QUIET_TIME).await;
            cluster = self.read_ends().await?;
        }
        let stable = self.bounds(&cluster, Bound::Stable).await?;
        for (at, _) in stable
            .iter()
            .filter(|(at, stable)| self.ends.get(at).is_some_and(|end| end > stable))
            .collect::<Vec<_>>()
        {
            self.object(*at, "the source has an open transaction; wait for it to end");
        }
        if self.is_refused() {
            return Ok(());
        }
        self.await_copies(&stable).await?;
        self.findings.add(groups::follow(&self.link, &mut self.source, &cluster).await?);
        self.findings.add(Findings::of(acls::follow(&self.link, &mut self.source).await));
        if let Some(schemas) = Schemas::of(&self.link)? {
            self.findings.add(Findings::of(schemas.follow(&self.link).await));
        }
        cluster = self.read_ends().await?;
        self.starts = self.bounds(&cluster, Bound::Start).await?;
        Ok(())
    }

    async fn await_copies(&mut self, wanted: &Bounds) -> Result<()> {
        let (mut least_left, mut moved) = (i64::MAX, Instant::now());
        loop {
            let positions = self.positions().await?;
            let left = |(at, end): (&TablePartition, &Offset)| {
                Some((*at, *end - positions.get(at)?.next)).filter(|(_, left)| *left > 0)
            };
            let behind = Vec::from_iter(wanted.iter().filter_map(left));
            let left = behind.iter().map(|(_, left)| *left).fold(0, i64::saturating_add);
            if left < least_left {
                (least_left, moved) = (left, Instant::now());
            }
            if left == 0 || moved.elapsed() > PATIENCE {
                behind.iter().for_each(|(at, _)| {
                    self.object(
                        *at,
                        "the copy is behind, and gets no further; see `stoa mirror show`",
                    )
                });
                return Ok(());
            }
            sleep(POLL).await;
        }
    }

    fn object_to_stopped_topics(&mut self) -> Result<()> {
        for topic in self.link.view()?.topics_of(&self.link.mirror) {
            let stopped = topic.mirrored().and_then(|own| own.stopped.as_ref());
            self.findings
                .problems
                .extend(stopped.map(|cause| Problem::of_topic(&topic.name.table, cause)));
        }
        Ok(())
    }

    /// No new event may get an offset that the source has given to another. So what has not been copied becomes a gap.
    async fn go_to_the_ends(&mut self) -> Result<()> {
        let (mut copies, mut skipped) = (Vec::new(), 0_i64);
        for (at, mut position) in self.positions().await? {
            let end = self.ends.get(&at).copied().unwrap_or(position.mark.end);
            if end < position.next && !self.is_forced {
                self.object(at, "the source has fewer events than have been copied: it has been truncated, or still takes events");
            }
            skipped = skipped.saturating_add((end - position.next).max(0));
            (position.start, position.next) =
                (self.starts.get(&at).copied().unwrap_or(position.start), position.next.max(end));
            copies.push(PartitionCopy { batches: Vec::new(), position });
        }
        if skipped > 0 {
            self.findings.problems.push(Problem::general(format!(
                "{skipped} of the source's offsets have not been copied, and would stay empty"
            )));
        }
        self.check()?;
        match self.link.engine.store_copies(copies).await {
            Err(CopyError::Unavailable(error)) => Err(error.into()),
            Err(_) => {
                Err(MirrorError::Refused("the mirror's topics have just changed; try again".into()))
            }
            Ok(()) => Ok(()),
        }
    }

    async fn object_to_retention(&mut self) -> Result<()> {
        for topic in self.link.topics()? {
            if let Some((partition, setting)) = self.link.engine.find_expiring(&topic).await? {
                let name = &topic.name.table;
                let cause = format!(
                    "its {setting} would remove events of partition {partition} that the source still holds; raise it with `stoa topic set {name} {setting}=...`"
                );
                self.findings.problems.push(Problem::of_topic(name, cause));
            }
        }
        Ok(())
    }
}
