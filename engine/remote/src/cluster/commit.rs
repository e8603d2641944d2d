//! One commit as an object: a header, and the bytes that the commit adds to its segment.
//!
//! ```text
//! "STOACMIT" | version u32 | chain u32 | writer u64 | start u64 | commit u64 | length u64 | checksum u32
//! ```

use std::path::Path;

use bytes::{Buf, BufMut, Bytes};
use stoa_format::{Manifest, Nonce, SegmentId, SegmentNumber, ShardId};
use stoa_io::{FORMAT_VERSION, StorageError};
use stoa_storage::shard_directory_name;

const MAGIC: &[u8; 8] = b"STOACMIT";
pub(super) const COMMIT_HEADER_BYTES: usize = 52;

/// An object's place in a shard's log. Names sort as these do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CommitNumber {
    pub(super) segment: SegmentNumber,
    pub(super) index: u64,
}

pub(super) fn folder(shard: ShardId) -> String {
    format!("{}/log", shard_directory_name(0, shard))
}

impl CommitNumber {
    pub(super) fn name(self) -> String {
        format!("{:012}-{:06}", self.segment.0, self.index)
    }

    pub(super) fn object(self, shard: ShardId) -> String {
        format!("{}/{}", folder(shard), self.name())
    }

    pub(super) fn parse(name: &str) -> Option<CommitNumber> {
        let (segment, index) = name.split_once('-')?;
        Some(CommitNumber {
            segment: SegmentNumber(segment.parse().ok()?),
            index: index.parse().ok()?,
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct CommitHeader {
    pub(super) writer: Nonce,
    /// Where the bytes go in the segment. They end at the manifest's length.
    pub(super) start: u64,
    pub(super) manifest: Manifest,
}

impl CommitHeader {
    pub(super) fn encode(&self, segment: SegmentId) -> Bytes {
        let mut bytes = MAGIC.to_vec();
        bytes.put_u32_le(FORMAT_VERSION);
        bytes.put_u32_le(self.manifest.chain);
        for number in [self.writer.0, self.start, self.manifest.commit, self.manifest.length] {
            bytes.put_u64_le(number);
        }
        bytes.put_u32_le(segment.checksum(0, &bytes));
        bytes.into()
    }

    /// Verifies the header of a whole object, which must go on from `start`.
    pub(super) fn decode(
        object: &[u8],
        segment: SegmentId,
        start: u64,
        path: &Path,
    ) -> Result<CommitHeader, StorageError> {
        let fields =
            object.get(..COMMIT_HEADER_BYTES).and_then(|header| header.strip_prefix(MAGIC));
        let mut fields = fields.ok_or_else(|| StorageError::damaged(path, "it is not a commit"))?;
        let (version, chain) = (fields.get_u32_le(), fields.get_u32_le());
        let [writer, found_start, commit, length] = std::array::from_fn(|_| fields.get_u64_le());
        if fields.get_u32_le() != segment.checksum(0, &object[..COMMIT_HEADER_BYTES - 4]) {
            return Err(StorageError::damaged(path, "its header does not verify"));
        }
        StorageError::check_version(path, version)?;
        if found_start != start
            || length.checked_sub(start) != Some((object.len() - COMMIT_HEADER_BYTES) as u64)
        {
            return Err(StorageError::damaged(
                path,
                "it is cut short, or the commit before it is gone",
            ));
        }
        Ok(CommitHeader {
            writer: Nonce(writer),
            start,
            manifest: Manifest { commit, length, chain },
        })
    }
}
