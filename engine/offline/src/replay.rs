//! Reads a shard's newest segment and rebuilds its state. It writes nothing.
//!
//! | It finds | That means | It does |
//! | --- | --- | --- |
//! | The newer slot and its blocks verify | Committed | Uses them |
//! | The newer slot or the last commit is damaged | Torn by the crash | Uses the older slot |
//! | No valid manifest, and nothing after the first commit | An unfinished roll | Uses the segment before |
//! | Any other damage | Acknowledged data is corrupt | Reports it, and never truncates |

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use stoa_catalog::Catalog;
use stoa_format::{
    Block, BlockKind, BlockLocation, Blocks, Found, HEAD_BYTES, Manifest, Offset, Producer, Run,
    SegmentIndex, SegmentNumber, Slot, TablePartition,
};
use stoa_io::{Access, At, File, StorageError};
use stoa_shard::State;
use stoa_storage::{Store, closed_mark_name, segment_number};

/// The most partitions that an error names one by one.
const NAMED_GAPS: usize = 20;

/// What the newest segment holds.
#[derive(Debug)]
pub(crate) struct Replay {
    pub(crate) number: SegmentNumber,
    /// The state before the last commit, and the index and length that go with it.
    pub(crate) state: State,
    pub(crate) index: SegmentIndex,
    pub(crate) length: u64,
    /// After a failed flush the disk may not have these, however well they read.
    pub(crate) last_commit: Vec<Block>,
    /// Bytes of a commit that the crash tore.
    pub(crate) torn: Option<Range<u64>>,
    pub(crate) damage: Option<Damage>,
}

/// Corruption of acknowledged data.
#[derive(Debug, Default)]
pub(crate) struct Damage {
    pub(crate) bytes: Vec<Range<u64>>,
    /// Offsets that later blocks show to be missing.
    pub(crate) gaps: Vec<(TablePartition, Range<Offset>)>,
    /// Partitions with rows after the last damage, whose next offset is therefore known.
    pub(crate) resumed: BTreeSet<TablePartition>,
}

impl Replay {
    /// `None` for a directory in which no segment was ever completed.
    pub(crate) fn read(store: &Store, names: &[String]) -> Result<Option<Replay>, StorageError> {
        let mut numbers: Vec<_> = names.iter().filter_map(|name| segment_number(name)).collect();
        numbers.sort();
        while let Some(number) = numbers.pop() {
            if names.contains(&closed_mark_name(number)) {
                return Err(newest_segment_lost(store));
            }
            if let Some(replay) = read_segment(store, number)? {
                return Ok(Some(replay));
            }
            // A segment is removed only after its successor has two valid manifests.
            if numbers.last().map_or(0, |before| before.0) + 1 != number.0 {
                let detail = "it has no valid manifest, and the segment before it is gone";
                return Err(StorageError::damaged(&store.segment_path(number), detail));
            }
        }
        Ok(None)
    }

    /// Damage may have taken a marker. Left open, an aborted transaction would commit with its
    /// producer's next one.
    fn abort_open_transactions(&mut self, path: &Path) -> Result<(), StorageError> {
        self.absorb_last_commit(path)?;
        let open: Vec<_> = self
            .state
            .enlisted
            .iter()
            .map(|(id, open)| Producer { id: *id, epoch: open.epoch })
            .collect();
        open.into_iter().for_each(|producer| self.state.assume_marker(producer, false));
        Ok(())
    }

    /// Moves the last commit into the state and the index.
    pub(crate) fn absorb_last_commit(&mut self, path: &Path) -> Result<(), StorageError> {
        for block in std::mem::take(&mut self.last_commit) {
            self.length = block.location.end();
            let note_gap = |state: &State, table, run: &Run| {
                let Some(damage) = &mut self.damage else { return };
                let at = TablePartition { table, partition: run.partition };
                let next = state.partition(at).map_or(Offset(0), |partition| partition.next);
                damage.gaps.extend((run.first > next).then_some((at, next..run.first)));
                if damage.bytes.last().is_some_and(|last| last.end <= block.location.position) {
                    damage.resumed.insert(at);
                }
            };
            let replayed = self.state.replay(&block, note_gap);
            if let Some(rows) = replayed.ok_or_else(|| malformed_block(path, block.location))? {
                self.index.add(rows.table(), block.location, rows.runs());
            }
        }
        Ok(())
    }
}

/// It alone says what the shard holds, so there is nothing to repair from.
pub(crate) fn newest_segment_lost(store: &Store) -> StorageError {
    let detail = "its newest segment is missing or has no valid manifest. \
                  Restore the whole data directory from a backup or a replica";
    StorageError::unusable(&store.directory, detail)
}

pub(crate) fn malformed_block(path: &Path, location: BlockLocation) -> StorageError {
    StorageError::damaged(path, format!("the block at byte {} is malformed", location.position))
}

/// What a pass over a segment's blocks found, without their contents.
#[derive(Default)]
struct BlockScan {
    damage: Vec<Range<u64>>,
    chain: u32,
    newest_commit: u64,
    /// Where the last sound block ends.
    end: u64,
}

impl BlockScan {
    fn confirms(&self, manifest: Manifest) -> bool {
        self.damage.is_empty() && self.chain == manifest.chain
    }
}

struct Segment<'a> {
    store: &'a Store,
    number: SegmentNumber,
    path: PathBuf,
    file: &'a dyn File,
}

fn read_segment(store: &Store, number: SegmentNumber) -> Result<Option<Replay>, StorageError> {
    let path = store.segment_path(number);
    let file = store.log.open(number, Access::Direct).at(&path)?;
    let slots = Slot::read_both(&*file, &path, store.segment_id(number))?;
    let mut manifests: Vec<_> = slots.iter().filter_map(|slot| slot.manifest()).collect();
    manifests.sort_by_key(|manifest| std::cmp::Reverse(manifest.commit));
    let file_length = file.length().at(&path)?;
    let segment = Segment { store, number, path, file: &*file };

    // After a clean stop or an ordinary crash, this one pass is all.
    if let Some(&newer) = manifests.first().filter(|_| !slots.contains(&Slot::Damaged)) {
        let (replay, scan) = segment.replay(newer.length, None)?;
        if scan.confirms(newer)
            && (manifests.len() == 2 || newer.commit == 0 && slots[1] == Slot::Blank)
        {
            return replay.map(Some).ok_or_else(|| segment.no_checkpoint());
        }
    }

    let (_, scan) = segment.replay(file_length, None)?;
    for manifest in &manifests {
        if let (Some(replay), checked) = segment.replay(manifest.length, None)?
            && checked.confirms(*manifest)
            // One commit can be in flight, and the blocks of one more. Anything later shows that
            // this manifest is stale.
            && scan.newest_commit <= manifest.commit + 2
        {
            let end = manifests[0].length.max(scan.end);
            return Ok(Some(Replay {
                torn: Some(manifest.length..end.max(manifest.length)),
                ..replay
            }));
        }
    }
    if scan.newest_commit == 0 && slots[1] == Slot::Blank {
        return Ok(None);
    }

    // With both slots valid, the end is known. Otherwise every sound block may have been acknowledged.
    let end = if manifests.len() == 2 {
        manifests[0].length
    } else {
        manifests.first().map_or(0, |only| only.length).max(scan.end)
    };
    let mut bytes: Vec<_> = segment.replay(end, None)?.1.damage;
    if manifests.len() < 2 || bytes.is_empty() {
        bytes.insert(0, 0..HEAD_BYTES);
    }
    let (replay, _) = segment.replay(end, Some(Damage { bytes, ..Damage::default() }))?;
    let mut replay = replay.ok_or_else(|| segment.no_checkpoint())?;
    replay.absorb_last_commit(&segment.path)?;
    Ok(Some(replay))
}

impl Segment<'_> {
    fn no_checkpoint(&self) -> StorageError {
        StorageError::damaged(&self.path, "neither copy of its checkpoint verifies")
    }

    /// Applies the sound blocks before `end`. The replay is `None` if no checkpoint is among them.
    fn replay(
        &self,
        end: u64,
        mut damage: Option<Damage>,
    ) -> Result<(Option<Replay>, BlockScan), StorageError> {
        let mut blocks =
            Blocks::new(self.file, self.store.segment_id(self.number), HEAD_BYTES..end)
                .at(&self.path)?;
        let (mut replay, mut scan) = (None::<Replay>, BlockScan::default());
        while let Some(found) = blocks.read_next().at(&self.path)? {
            let block = match found {
                Found::Block(block) => block,
                Found::Damage(range) => {
                    scan.damage.push(range);
                    if let Some(replay) = replay.as_mut().filter(|replay| replay.damage.is_some()) {
                        replay.abort_open_transactions(&self.path)?;
                    }
                    continue;
                }
            };
            scan.chain = Manifest::extend_chain(scan.chain, block.checksum);
            scan.newest_commit = scan.newest_commit.max(block.commit);
            scan.end = block.location.end();
            match &mut replay {
                None if block.kind == BlockKind::Checkpoint => {
                    replay = Some(Replay {
                        number: self.number,
                        state: State::decode(&block.body).ok_or_else(|| self.no_checkpoint())?,
                        index: SegmentIndex::default(),
                        length: block.location.end(),
                        last_commit: Vec::new(),
                        torn: None,
                        damage: damage.take(),
                    });
                }
                Some(replay) if block.kind != BlockKind::Checkpoint => {
                    if replay.last_commit.last().is_some_and(|last| last.commit != block.commit) {
                        replay.absorb_last_commit(&self.path)?;
                    }
                    replay.last_commit.push(block);
                }
                _ => {}
            }
        }
        Ok((replay, scan))
    }
}

impl Damage {
    /// Whether anything but the manifests is damaged.
    pub(crate) fn touches_blocks(&self) -> bool {
        self.bytes.iter().any(|range| range.start >= HEAD_BYTES)
    }

    pub(crate) fn describe(&self, catalog: &Catalog) -> String {
        let ranges: Vec<_> = self
            .bytes
            .iter()
            .take(NAMED_GAPS)
            .map(|range| format!("{}..{}", range.start, range.end))
            .collect();
        let mut text = format!("acknowledged data at bytes {} does not verify", ranges.join(", "));
        for (at, offsets) in self.gaps.iter().take(NAMED_GAPS) {
            text += &format!("; {}", catalog.describe_offsets(*at, offsets));
        }
        if self.gaps.len() > NAMED_GAPS {
            text += &format!("; and {} more ranges", self.gaps.len() - NAMED_GAPS);
        }
        if self.touches_blocks() {
            text += "; a partition with no later write may have lost its last events, a group its last commit, and a transaction that was open there is aborted";
        }
        text
    }
}
