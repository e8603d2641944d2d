//! Begins a life of a shard, from a state that recovery has read.

use std::sync::Arc;

use stoa_catalog::Catalog;
use stoa_format::{Block, BlockKind, BlockLocation, DataFile, Epoch, SealedFile, SegmentNumber};
use stoa_io::Space;
use stoa_storage::{Pins, Retirement, ShardContext, Writer};

use crate::groups::coordinator::GroupCoordinator;
use crate::shard::Shard;
use crate::space::segment_bytes;
use crate::state::State;

impl Shard {
    /// A shard whose open commit holds `state`, as the checkpoint of segment `number`. `space` is
    /// that of its disk, and readers may hold `pins` of its last life.
    pub fn begin(
        context: ShardContext,
        catalog: Arc<Catalog>,
        state: State,
        number: SegmentNumber,
        space: Space,
        pins: Pins,
    ) -> Shard {
        let size_bytes = segment_bytes(context.memory.segment, space, catalog.shards);
        let writer = Writer::new(context.store.clone(), number, size_bytes);
        let mut shard = Shard::with(context, catalog, state, writer);
        shard.retirement = Retirement::inheriting(pins);
        shard.write_checkpoint();
        shard.note_space(space);
        shard
    }

    /// Puts the last commit of segment `number` into the open one, and applies it. `end` is where
    /// that segment's commits end. An error names a block that is malformed.
    pub fn commit_again(
        &mut self,
        (number, end): (SegmentNumber, u64),
        blocks: Vec<Block>,
    ) -> Result<(), BlockLocation> {
        self.recovered = (number, end);
        // Each block is let go of once it has been copied, because a commit can be large.
        for block in blocks
            .into_iter()
            .filter(|block| !matches!(block.kind, BlockKind::Index | BlockKind::TableIndex))
        {
            match self.state.replay(&block, |_, _, _| {}).ok_or(block.location)? {
                Some(rows) => self.writer.appender.rows_again(&block.body, &rows),
                None => drop(self.writer.appender.block(block.kind, &block.body)),
            }
        }
        Ok(())
    }

    /// Completes the lists of files. `read` returns `None` for a page that is lost.
    pub fn load_pages<E>(
        &mut self,
        read: impl FnMut(SealedFile) -> Result<Option<Vec<DataFile>>, E>,
    ) -> Result<(), E> {
        self.state.load_pages(read)
    }

    /// Ends a recovery: shows the rows, catches up with the catalog, and gives members their timers.
    pub fn resume(&mut self) {
        self.commits.urgent_through = self.recovered.0;
        self.state.reveal();
        self.install(self.catalog.clone());
        self.with_groups(GroupCoordinator::restore_members);
    }

    /// Stands in for a shard that another node serves. It has the catalog, and nothing else.
    pub fn vacant(context: ShardContext, catalog: Arc<Catalog>) -> Shard {
        let writer = Writer::new(context.store.clone(), SegmentNumber(0), 0);
        let mut shard =
            Shard::with(context, catalog, State { epoch: Epoch(-1), ..State::default() }, writer);
        shard.vacate();
        shard.with_groups(GroupCoordinator::restore_members);
        shard
    }

    fn with(context: ShardContext, catalog: Arc<Catalog>, state: State, writer: Writer) -> Shard {
        Shard {
            writer,
            rules: context.store.log.rules(),
            context,
            catalog,
            state,
            retirement: Default::default(),
            spared: Vec::new(),
            ended: Default::default(),
            recovered: Default::default(),
            commits: Default::default(),
            expansions: Default::default(),
            spare_space: Default::default(),
            room: Default::default(),
            pauses_producers: false,
            timers: Default::default(),
            metrics: Default::default(),
            damage: Default::default(),
            scratch: Vec::new(),
            serial: 0,
            is_leaving: false,
            failure: None,
        }
    }
}
