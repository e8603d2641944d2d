//! One object that has been found, and sending a range of it.

use std::ops::Range;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use futures::{SinkExt, channel::mpsc};
use s3s::dto::{ETag, StreamingBlob, Timestamp};
use s3s::{S3Result, s3_error};
use stoa_engine::error::StorageError;
use stoa_engine::host::Engine;
use stoa_engine::read::Published;
use stoa_iceberg::IcebergError;

use super::{internal, keys};

/// A download is read and verified in pieces of this size.
const PIECE_BYTES: u64 = 256 << 10;
const PARQUET: &str = "application/vnd.apache.parquet";

/// It blocks.
type Reader = Arc<dyn Fn(Range<u64>) -> Result<Bytes, StorageError> + Send + Sync>;

pub(super) struct Object {
    pub(super) length: u64,
    pub(super) tag: ETag,
    pub(super) modified: Timestamp,
    pub(super) content_type: &'static str,
    /// It blocks.
    open: Box<dyn FnOnce() -> Result<Reader, StorageError> + Send>,
}

impl Object {
    pub(super) fn sealed(file: Published) -> Object {
        Object {
            length: file.length(),
            tag: keys::tag(file.checksum(), file.length()),
            modified: keys::modified(&file),
            content_type: PARQUET,
            open: Box::new(move || {
                let download = file.open()?;
                Ok(Arc::new(move |range| download.read(range)))
            }),
        }
    }

    pub(super) fn of_snapshot(
        found: Result<stoa_iceberg::Object, IcebergError>,
        key: &str,
    ) -> S3Result<Object> {
        let object = found.map_err(|error| match error {
            IcebergError::Denied(_) => s3_error!(AccessDenied, "{error}"),
            IcebergError::Gone => s3_error!(NoSuchKey, "{error}"),
            _ => internal(error),
        })?;
        Ok(Object {
            length: object.length(),
            tag: keys::tag(object.checksum(), object.length()),
            // No key is ever used for other bytes.
            modified: UNIX_EPOCH.into(),
            content_type: if key.ends_with(".parquet") {
                PARQUET
            } else {
                "application/octet-stream"
            },
            open: Box::new(move || Ok(Arc::new(move |range| object.read(range)))),
        })
    }

    pub(super) async fn download(
        self,
        engine: Engine,
        range: Range<u64>,
    ) -> S3Result<StreamingBlob> {
        let (open, end) = (self.open, range.end);
        let piece = move |start: u64| start..end.min(start + PIECE_BYTES);
        // Damage in the first piece gets a status. Later damage breaks the response off.
        let first = move || open().and_then(|reader| Ok((reader(piece(range.start))?, reader)));
        let (first, reader) = engine.offload(first).await.map_err(internal)?;
        let (mut sender, pieces) = mpsc::channel(0);
        tokio::spawn(async move {
            sender.send(Ok(first)).await?;
            for start in range.step_by(PIECE_BYTES as usize).skip(1) {
                let reader = reader.clone();
                sender.send(engine.offload(move || reader(piece(start))).await).await?;
            }
            Ok::<_, mpsc::SendError>(())
        });
        Ok(StreamingBlob::wrap(pieces))
    }
}
