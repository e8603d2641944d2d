//! Opens a shard: replays its newest segment, and starts another.
//!
//! Recovery never writes to an old segment. The new one's first commit holds the checkpoint, the
//! old segment's last commit once more, and the raised epoch. Until that commit is durable the old
//! segment still counts, so a crash during recovery is harmless.

use std::sync::Arc;

use stoa_catalog::{Catalog, Table};
use stoa_format::{ClosedSegment, Epoch, IndexLocation, Offset, SealedFile, SegmentNumber};
use stoa_io::{At, SECTOR_BYTES, StorageError};
use stoa_shard::{Change, Shard, State};
use stoa_storage::{
    Edit, LiveFiles, NewPages, Pins, ShardContext, Store, closed_mark_name, file_id, is_shard_file,
    segment_name, segment_number,
};

use crate::replay::{Damage, Replay, malformed_block, newest_segment_lost};
use crate::standalone::BlockingDriver;

/// How many offsets a repair passes over in a partition whose last events may be lost. It is more
/// than one segment can hold in practice, so none that was acknowledged is given out again.
pub const REPAIR_GAP: i64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The data directory has no catalog yet, so the shard may have no segment.
    Create,
    Recover,
    /// Accepts corruption of the newest segment, and turns it into offset gaps.
    Repair,
}

/// Blocks until the shard can serve.
pub fn open_shard(
    context: ShardContext,
    catalog: Arc<Catalog>,
    mode: Mode,
) -> Result<Shard, StorageError> {
    reopen_shard(context, catalog, mode, Pins::default())
}

/// The same, in a process whose readers may hold `pins` of the shard's last life.
pub fn reopen_shard(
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
    let mut names = store.list()?;
    let mut replay = Replay::read(&store, &names)?;
    check(replay.as_ref(), &store, &catalog, mode)?;

    let mut state = State::default();
    if let Some(replay) = &mut replay {
        state = close_old_segment(replay, &store)?;
    }
    let newest = replay.as_ref().map_or(SegmentNumber(0), |replay| replay.number);
    remove_unfinished(&store, &mut names, newest)?;
    let next = SegmentNumber(newest.0 + 1);
    let mut shard = Shard::begin(context, catalog.clone(), state, next, store.space()?, pins);
    if let Some(Replay { length, last_commit, damage, .. }) = replay {
        let end = last_commit.last().map_or(length, |block| block.location.end());
        let repeated =
            shard.commit_again((newest, end.next_multiple_of(SECTOR_BYTES as u64)), last_commit);
        repeated.map_err(|location| malformed_block(&store.segment_path(newest), location))?;
        if shard.state().catalog > catalog.version {
            let detail = "the catalog is missing, or older than one that this shard has seen";
            return Err(StorageError::damaged(directory.parent().unwrap_or(directory), detail));
        }
        shard.change(Change::Epoch(Epoch(shard.epoch().0 + 1)));
        if let Some(damage) = damage.filter(Damage::touches_blocks) {
            skip_lost_offsets(&mut shard, &damage);
        }
    }
    if mode == Mode::Repair {
        give_up_lost_pages(&mut shard);
    }
    shard.load_pages(|page| store.read_page(page).map(Some))?;
    let present: foldhash::HashSet<_> =
        names.iter().filter_map(|name| segment_number(name)).collect();
    shard.check_window(|number| present.contains(&number));
    retire_orphans(&mut shard, &names, mode)?;
    shard.resume();
    shard.run_until_settled()?;
    shard.measure_space();
    Ok(shard)
}

/// The files that only such a page named become orphans, which a repair sets aside.
fn give_up_lost_pages(shard: &mut Shard) {
    let store = shard.context().store.clone();
    let store = &store;
    let lost = shard.state().tables.iter().flat_map(|(table, own)| {
        let is_lost = |page: SealedFile| store.read_page(page).is_err_and(|error| error.is_loss());
        let pages = own.files.pages().iter().enumerate().rev();
        pages
            .filter(move |(_, page)| page.stored().is_some_and(is_lost))
            .map(|(position, page)| (*table, position, page.stored()))
    });
    // What is left of them goes on in pages with no file.
    for (table, position, stored) in lost.collect::<Vec<_>>() {
        let mut new = NewPages {
            replaced: position..position + 1,
            released: vec![stored],
            pages: Vec::new(),
        };
        shard.state().tables[&table].files.catch_up(&mut new);
        shard.change(Change::Edit(Edit { table, pages: Some(new), ..Edit::default() }));
    }
}

fn skip_lost_offsets(shard: &mut Shard, damage: &Damage) {
    // A mirror gives out no offsets, and copies the lost events again. But an expansion may still have their rows.
    let needs_gap = |table: &&Arc<Table>| !table.takes_copies() || table.expansion.is_some();
    for table in shard.catalog().clone().tables().filter(needs_gap) {
        for at in table.partitions_on(shard.id()).map(|partition| table.at(partition)) {
            if !damage.resumed.contains(&at) {
                let next =
                    shard.state().partition(at).map_or(Offset(0), |partition| partition.next);
                shard.change(Change::Skip { at, to: next + REPAIR_GAP });
            }
        }
    }
}

/// Files that the state does not name were replaced, or belong to work that never committed.
fn retire_orphans(shard: &mut Shard, names: &[String], mode: Mode) -> Result<(), StorageError> {
    let store = &shard.context().store;
    let LiveFiles { segments, sealed } = shard.state().live_files();
    let kept = shard.state().window.segments().map(|segment| segment.number);
    let sealed: foldhash::HashSet<_> =
        sealed.iter().map(|(_, file)| file.id).chain(shard.state().held_files()).collect();
    let segments: foldhash::HashSet<_> = segments
        .into_keys()
        .chain(kept)
        .flat_map(|number| [segment_name(number), closed_mark_name(number)])
        .collect();
    let is_live = |name: &String| match file_id(name) {
        Some(id) => sealed.contains(&id),
        None => segments.contains(name),
    };
    let ours = names.iter().filter(|name| is_shard_file(name) && !is_live(name));
    let orphans: Vec<_> = ours.map(|name| store.directory.join(name)).collect();
    // Damage may have taken the edit that named one, and then it is the only copy of its rows.
    for orphan in orphans.iter().filter(|_| mode == Mode::Repair) {
        store.set_aside(orphan, 0..u64::MAX, "")?;
    }
    shard.retire(orphans);
    Ok(())
}

/// Removes the segments after `newest`, in which nothing was ever committed. Without this, every
/// attempt on a failing disk would leave one more.
fn remove_unfinished(
    store: &Store,
    names: &mut Vec<String>,
    newest: SegmentNumber,
) -> Result<(), StorageError> {
    let mut unfinished: Vec<_> =
        names.extract_if(.., |name| segment_number(name) > Some(newest)).collect();
    unfinished.sort();
    // The last goes first, so that a crash leaves no gap in the numbers.
    unfinished.iter().rev().map(|name| store.directory.join(name)).try_for_each(|path| {
        store.remove(&path).and_then(|()| store.disk.flush_directory(&store.directory)).at(&path)
    })
}

fn check(
    replay: Option<&Replay>,
    store: &Store,
    catalog: &Catalog,
    mode: Mode,
) -> Result<(), StorageError> {
    match replay {
        None if mode != Mode::Create => Err(newest_segment_lost(store)),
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
    let mut index = IndexLocation::Rebuilt;
    if replay.damage.is_some() {
        store.set_aside(&path, 0..u64::MAX, "")?;
        index = IndexLocation::Salvaged;
    }
    let mut state = std::mem::take(&mut replay.state);
    let segment = ClosedSegment { number, length: replay.length, index };
    state.close_segment(segment, &replay.index);
    store.keep_index(segment, Arc::new(std::mem::take(&mut replay.index)));
    Ok(state)
}
