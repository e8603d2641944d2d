//! Opens a shard: replays its newest segment, and starts another.
//!
//! Recovery never writes to an old segment. The new one's first commit holds the checkpoint, the
//! old segment's last commit once more, and the raised epoch. Until that commit is durable the old
//! segment still counts, so a crash during recovery is harmless.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::upkeep::segment_bytes;
use super::{Change, Pins, Replay, Shard, ShardContext, State, replay};
use crate::cache::Key;
use crate::catalog::Catalog;
use crate::disk::SECTOR_BYTES;
use crate::error::{At, StorageError};
use crate::groups::Groups;
use crate::ids::{Epoch, Offset, SegmentNumber};
use crate::segment::{BlockKind, Writer};
use crate::source::{ClosedSegment, IndexSource};
use crate::store::Store;

/// How many offsets a repair passes over in a partition whose last events may be lost. It is more
/// than one segment can hold in practice, so none that was acknowledged is given out again.
pub(crate) const REPAIR_GAP: i64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// The data directory has no catalog yet, so the shard may have no segment.
    Create,
    Recover,
    /// Accepts corruption of the newest segment, and turns it into offset gaps.
    Repair,
}

impl Shard {
    /// Blocks until the shard can serve.
    pub(crate) fn open(
        context: ShardContext,
        catalog: Arc<Catalog>,
        mode: Mode,
    ) -> Result<Shard, StorageError> {
        Shard::reopen(context, catalog, mode, Pins::default())
    }

    /// The same, in a process whose readers may hold `pins` of the shard's last life.
    pub(crate) fn reopen(
        context: ShardContext,
        catalog: Arc<Catalog>,
        mode: Mode,
        pins: Pins,
    ) -> Result<Shard, StorageError> {
        let store = context.store.clone();
        let (disk, directory) = (&*store.disk, &store.directory);
        if mode == Mode::Create {
            disk.create_directory(directory).at(directory)?;
        }
        // Segment numbers must have no gaps after a power cut, whatever a dead process left cached.
        disk.flush_directory(directory).at(directory)?;
        let mut names = disk.list(directory).at(directory)?;
        let mut replay = Replay::read(&store, &names)?;
        check(replay.as_ref(), &store, &catalog, mode)?;

        let mut state = State::default();
        if let Some(replay) = &mut replay {
            state = close_old_segment(replay, &store)?;
        }
        let newest = replay.as_ref().map_or(SegmentNumber(0), |replay| replay.number);
        remove_unfinished(&store, &mut names, newest)?;
        let mut shard = Shard::begin(context, catalog.clone(), state, SegmentNumber(newest.0 + 1))?;
        shard.commits.inherited = pins;
        shard.measure_space();
        if let Some(replay) = &mut replay {
            let end = replay.last_commit.last().map_or(replay.length, |block| block.place.end());
            shard.recovered = (replay.number, end.next_multiple_of(SECTOR_BYTES as u64));
            shard.commit_again(replay)?;
            if shard.state.catalog > catalog.version {
                let detail = "the catalog is missing, or older than one that this shard has seen";
                return Err(StorageError::damaged(directory.parent().unwrap_or(directory), detail));
            }
            shard.change(Change::Epoch(Epoch(shard.epoch().0 + 1)));
            shard.skip_lost_offsets(replay);
        }
        shard.state.reveal();
        shard.retire_orphans(&names, mode)?;
        shard.install(catalog);
        shard.load_groups();
        shard.run_until_settled()?;
        shard.measure_space();
        Ok(shard)
    }

    /// A shard whose open commit holds `state`, as the checkpoint of segment `number`.
    pub(crate) fn begin(
        context: ShardContext,
        catalog: Arc<Catalog>,
        state: State,
        number: SegmentNumber,
    ) -> Result<Shard, StorageError> {
        let store = &context.store;
        let space = store.disk.space(&store.directory).at(&store.directory)?;
        let writer = Writer::new(
            store.clone(),
            number,
            segment_bytes(context.memory.segment, space, catalog.shards),
        );
        let mut shard = Shard::with(context, catalog, state, writer);
        shard.write_checkpoint();
        Ok(shard)
    }

    /// Stands in for a shard that another node serves. It has the catalog, and nothing else.
    pub(crate) fn vacant(context: ShardContext, catalog: Arc<Catalog>) -> Shard {
        let writer = Writer::new(context.store.clone(), SegmentNumber(0), 0);
        let mut shard =
            Shard::with(context, catalog, State { epoch: Epoch(-1), ..State::default() }, writer);
        shard.vacate();
        shard.load_groups();
        shard
    }

    fn with(context: ShardContext, catalog: Arc<Catalog>, state: State, writer: Writer) -> Shard {
        Shard {
            writer,
            context,
            catalog,
            state,
            groups: Groups::default(),
            ended: Default::default(),
            recovered: Default::default(),
            commits: Default::default(),
            expansions: Default::default(),
            upkeep: Default::default(),
            metrics: Default::default(),
            damage: Default::default(),
            scratch: Vec::new(),
            serial: 0,
            is_leaving: false,
            failure: None,
        }
    }

    fn commit_again(&mut self, replay: &mut Replay) -> Result<(), StorageError> {
        let path = self.context.store.segment_path(replay.number);
        // Each block is let go of once it has been copied, because a commit can be large.
        for block in replay.last_commit.drain(..).filter(|block| block.kind != BlockKind::Index) {
            match replay::apply(&mut self.state, &block, &path, None)? {
                Some(rows) => self.writer.appender.rows_again(&block.body, &rows),
                None => drop(self.writer.appender.block(block.kind, &block.body)),
            }
        }
        Ok(())
    }

    fn skip_lost_offsets(&mut self, replay: &Replay) {
        let Some(damage) = replay.damage.as_ref().filter(|damage| damage.touches_blocks()) else {
            return;
        };
        for table in self.catalog.clone().tables() {
            for at in table.partitions_on(self.id()).map(|partition| table.at(partition)) {
                if !damage.resumed.contains(&at) {
                    let next =
                        self.state.partition(at).map_or(Offset(0), |partition| partition.next);
                    self.change(Change::Skip { at, to: next + REPAIR_GAP });
                }
            }
        }
    }

    /// Files that the state does not name were replaced, or belong to work that never committed.
    fn retire_orphans(&mut self, names: &[String], mode: Mode) -> Result<(), StorageError> {
        let store = &self.context.store;
        let live: BTreeSet<_> =
            self.state.sources().map(|(_, source)| store.path(source.location)).collect();
        let ours = names.iter().filter(|name| Store::holds_rows(name));
        let orphans: Vec<_> = ours
            .map(|name| store.directory.join(name))
            .filter(|path| !live.contains(path))
            .collect();
        // Damage may have taken the edit that named one, and then it is the only copy of its rows.
        for orphan in orphans.iter().filter(|_| mode == Mode::Repair) {
            store.set_aside(orphan, 0..u64::MAX, "")?;
        }
        self.retire(orphans);
        Ok(())
    }
}

/// Removes the segments after `newest`, in which nothing was ever committed. Without this, every
/// attempt on a failing disk would leave one more.
fn remove_unfinished(
    store: &Store,
    names: &mut Vec<String>,
    newest: SegmentNumber,
) -> Result<(), StorageError> {
    let mut unfinished: Vec<_> =
        names.extract_if(.., |name| Store::segment_number(name) > Some(newest)).collect();
    unfinished.sort();
    // The last goes first, so that a crash leaves no gap in the numbers.
    unfinished.iter().rev().map(|name| store.directory.join(name)).try_for_each(|path| {
        store
            .disk
            .remove(&path)
            .and_then(|()| store.disk.flush_directory(&store.directory))
            .at(&path)
    })
}

fn check(
    replay: Option<&Replay>,
    store: &Store,
    catalog: &Catalog,
    mode: Mode,
) -> Result<(), StorageError> {
    match replay {
        None if mode != Mode::Create => {
            Err(StorageError::damaged(&store.directory, "it has no segment"))
        }
        Some(Replay { damage: Some(damage), number, .. }) if mode != Mode::Repair => {
            Err(StorageError::damaged(&store.segment_path(*number), damage.describe(catalog)))
        }
        _ => Ok(()),
    }
}

/// Keeps what is discarded of the old segment, and returns the state in which it is closed.
fn close_old_segment(replay: &mut Replay, store: &Store) -> Result<State, StorageError> {
    let (number, path) = (replay.number, store.segment_path(replay.number));
    if let Some(torn) = replay.torn.clone() {
        let kept = store.set_aside(&path, torn.clone(), &format!(".from-{}", torn.start))?;
        tracing::warn!(
            segment = %path.display(),
            kept = %kept.display(),
            "the last commit is torn or damaged, so the one before it stands"
        );
    }
    let mut index = IndexSource::Rebuilt;
    if replay.damage.is_some() {
        store.set_aside(&path, 0..u64::MAX, "")?;
        index = IndexSource::Salvaged;
    }
    let mut state = std::mem::take(&mut replay.state);
    state.close_segment(ClosedSegment { number, length: replay.length, index }, &replay.index);
    store
        .cache
        .insert(Key::Index(number, replay.length), Arc::new(std::mem::take(&mut replay.index)));
    Ok(state)
}
