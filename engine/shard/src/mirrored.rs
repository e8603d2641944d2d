//! What a shard is told of events that come from another cluster, and what it remembers of that.

use serde::{Deserialize, Serialize};
use stoa_format::{Epoch, Offset, Records, Run, TablePartition, plausible_ms};

/// Where a batch comes from. Its records count up from 0, as a producer's do.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Copied {
    /// The offset of its first event, there and here.
    pub first: Offset,
    /// The source's own time, if that stood for every event's.
    pub appended_ms: Option<i64>,
}

/// What a mirror needs in order to find out whether a source still has the history that was copied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceMark {
    /// The source's high watermark, when it was last seen.
    #[serde(rename = "h")]
    pub end: Offset,
    /// A recent event's offset, and a digest of it.
    #[serde(rename = "v")]
    pub event: Option<(Offset, u64)>,
    /// A leader's epoch there, and an offset that it had reached.
    #[serde(rename = "e")]
    pub epoch: Option<(Epoch, Offset)>,
}

/// How far a partition has been copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MirrorPosition {
    #[serde(rename = "p")]
    pub at: TablePartition,
    /// The source has expired what is before this.
    #[serde(rename = "s")]
    pub start: Offset,
    /// Every committed event before this is here.
    #[serde(rename = "n")]
    pub next: Offset,
    #[serde(rename = "m")]
    pub mark: SourceMark,
}

/// What a copied batch's own timestamps say of its broker's times. Only the plausible ones count.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CopiedTimes {
    copied: Copied,
    now_ms: i64,
    /// Of the first event.
    own_ms: Option<i64>,
    /// The first that there is, in this batch or in one that follows it.
    pub(crate) following_ms: Option<i64>,
    latest_ms: Option<i64>,
}

impl CopiedTimes {
    pub(crate) fn new(copied: Copied, records: Records<'_>, now_ms: i64) -> CopiedTimes {
        let mut times =
            CopiedTimes { copied, now_ms, own_ms: None, following_ms: None, latest_ms: None };
        for record in records.flatten() {
            let time_ms = times.time_of(record.timestamp_ms);
            times.own_ms = if record.offset_delta == 0 { time_ms } else { times.own_ms };
            times.following_ms = times.following_ms.or(time_ms);
            times.latest_ms = times.latest_ms.max(time_ms);
        }
        times
    }

    pub(crate) fn time_of(&self, timestamp_ms: i64) -> Option<i64> {
        plausible_ms(self.copied.appended_ms.unwrap_or(timestamp_ms), self.now_ms)
    }

    /// Moves `run` to the source's offsets and times. `before_ms` is that of the partition's last event, or 0.
    pub(crate) fn place(&self, run: Run, before_ms: i64) -> Run {
        let neighbour_ms = Some(before_ms).filter(|ms| *ms > 0).or(self.following_ms);
        let first_ms = self.own_ms.or(neighbour_ms).unwrap_or(self.now_ms).max(before_ms);
        let broker_ms = self.latest_ms.map_or(first_ms, |latest_ms| latest_ms.max(first_ms));
        Run { first: self.copied.first, mirrored_ms: Some(first_ms), broker_ms, ..run }
    }
}
