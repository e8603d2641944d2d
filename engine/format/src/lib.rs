//! What Stoa stores, and how each file is written and read. It decides nothing about when they are written.
//!
//! | To | Use |
//! | --- | --- |
//! | Read or build a Kafka record batch | [`Batch`], [`BatchBuilder`] |
//! | Lay out the blocks of a segment, or read them back | [`Appender`]; [`Blocks`], [`RowsBlock`], [`SegmentIndex`] |
//! | Write or read a sealed file, which is Parquet | [`SealedWriter`]; [`Footer`] |
//! | Name some rows, and store those that are deleted | [`RowSet`]; [`VectorWriter`] |
//! | Store a small document with a checksum | [`Document`] |

mod batch;
mod column;
mod crc;
mod data_file;
mod document;
mod encoding;
mod events;
mod export_file;
mod format1;
mod ids;
mod mirrored;
mod page_file;
mod panics;
mod row_set;
mod schema;
mod sealed;
mod segment;
mod summary;
mod time_unit;
mod vector_file;
pub mod versions;
mod widening;

pub use batch::NO_TIMESTAMP;
pub use batch::builder::{BatchBuilder, Event};
pub use batch::codec::Codec;
pub use batch::error::BatchError;
pub use batch::header::{Batch, HEADER_BYTES, Sequence, Stamp, claims_of, codec_of, restamp};
pub use batch::legacy::LegacyMessage;
pub use batch::record::{Headers, Record, Records};
pub use column::{Column, ColumnType, Declared, Precision, write_identifier};
pub use data_file::{
    ClosedSegment, DataFile, FileId, FileLocation, FileRole, IndexLocation, SealedFile,
};
pub use document::{Document, Documents, replace_file, write_draft};
pub use encoding::{decode, encode};
pub use events::{Events, HeaderColumn};
pub use export_file::{read_export, write_export};
pub use ids::{
    CatalogVersion, Epoch, FieldId, Nonce, Offset, PartitionId, Producer, ProducerId,
    SegmentNumber, ShardId, TableId, TablePartition, ViewId, ViewName,
};
pub use mirrored::plausible_ms;
pub use page_file::{PageIndex, Reached, read_page, read_page_index, verify_page, write_page};
pub use panics::{contain_panic, panic_is_contained};
pub use row_set::{RowSet, RowSetBuilder};
pub use schema::{BROKER_TIME, field, position_in, topic, topic_schema, with_nested_ids};
pub use sealed::checked::Stream;
pub use sealed::download::Download;
pub use sealed::fetched::{FetchedSlab, SlabEvents, SlabPlan};
pub use sealed::footer::{Footer, Rows};
pub use sealed::iceberg_types::{iceberg_type, rest_id};
pub use sealed::unflushed::Unflushed;
pub use sealed::writer::{SealedWriter, runs_in_slab, writer_bytes};
pub use sealed::{RANGE_BYTES, SealedDirectory, SealedExtent};
pub use segment::SegmentId;
pub use segment::appender::{Appender, Chunk, EventSink};
pub use segment::batches::{Pieces, max_records_bytes};
pub use segment::block::{BLOCK_HEADER_BYTES, Block, BlockKind, BlockLocation, Blocks, Found};
pub use segment::columns::Span;
pub use segment::draft::{Draft, stored_bytes};
pub use segment::index::{BlockEntry, IndexDirectory, RunEntry, SegmentIndex, TableIndex};
pub use segment::manifest::{HEAD_BYTES, Manifest, Slot};
pub use segment::rows::{MADE_ROW_BYTES, RowsBlock, Run, RunParts};
pub use summary::{Extent, Summary};
pub use time_unit::TimeUnit;
pub use vector_file::{VectorDirectory, VectorWriter};
pub use widening::{with_former_columns, without_former_columns};
