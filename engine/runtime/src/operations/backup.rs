//! Holds all of a server's files as they were at one moment, for whoever copies them.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use stoa_catalog::{CATALOG_FILE, Catalog, Denied, Principal};
use stoa_format::{
    CatalogVersion, Document, FileId, FileRole, HEAD_BYTES, Manifest, Nonce, SegmentNumber, ShardId,
};
use stoa_io::{Access, MIB};
use stoa_storage::{Unavailable, file_name, segment_name, shard_directory_name};
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::call::Call;
use crate::engine::Engine;
use crate::shard_thread::local::LocalShard;

/// A shard lets go of a backup's files if it hears nothing for this long.
const LEASE: Duration = Duration::from_secs(60);
const ATTEMPTS: u32 = 8;
const PIECE_BYTES: u64 = 4 * MIB as u64;

/// Answers with the shard's catalog, once its commit is durable. `None` if another backup is taking its own.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct BeginCut(Nonce);

/// Answers with the files of that commit, unless others have followed it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct EndCut(Nonce);

/// Keeps them for this much longer. It fails if the shard cannot commit.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct KeepCut(Nonce, Duration);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum ShardFile {
    Segment(SegmentNumber, Manifest),
    /// With its length.
    Sealed(FileId, u64),
}

impl Call for BeginCut {
    type Answer = Option<CatalogVersion>;

    const IS_REPEATABLE: bool = false;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        let (has_begun, ticket) = shard.with(|shard| (shard.begin_cut(self.0), shard.ticket()));
        if has_begun {
            shard.durable(ticket).await?;
        }
        Ok(has_begun.then(|| shard.with(|shard| shard.catalog().version)))
    }
}

impl Call for EndCut {
    type Answer = Option<Vec<ShardFile>>;

    async fn answer(self, shard: LocalShard) -> Result<Self::Answer, Unavailable> {
        let Some(cut) = shard.with(|shard| shard.end_cut(self.0)) else { return Ok(None) };
        shard.0.backups.borrow_mut().insert(self.0, (cut._pin, Instant::now() + LEASE));
        let listing = tokio::task::spawn_blocking(move || {
            let closed =
                cut.files.segments.iter().map(|(number, length)| {
                    ShardFile::Segment(*number, Manifest::of_closed(*length))
                });
            let sealed =
                cut.files.sealed.iter().map(|(_, file)| ShardFile::Sealed(file.id, file.length));
            closed.chain([ShardFile::Segment(cut.segment, cut.manifest)]).chain(sealed).collect()
        });
        Ok(listing.await.ok())
    }
}

impl Call for KeepCut {
    type Answer = ();

    async fn answer(self, shard: LocalShard) -> Result<(), Unavailable> {
        shard
            .0
            .backups
            .borrow_mut()
            .entry(self.0)
            .and_modify(|(_, until)| *until = Instant::now() + self.1);
        shard.commit(|_| ()).await
    }
}

/// The files stay for as long as this lives.
pub struct Backup {
    engine: Engine,
    catalog: Bytes,
    /// By their paths in a data directory.
    files: BTreeMap<String, (ShardId, ShardFile)>,
    _keeps: oneshot::Sender<()>,
}

pub struct BackupFile<'a> {
    /// In a data directory.
    pub name: &'a str,
    pub size_bytes: u64,
    /// For a file that never changes, where this server may have it.
    pub path: Option<PathBuf>,
}

impl ShardFile {
    fn size_bytes(self) -> u64 {
        match self {
            ShardFile::Segment(_, manifest) => manifest.length,
            ShardFile::Sealed(_, length) => length,
        }
    }
}

impl Engine {
    /// It holds every view, so it is for the server's admins.
    #[doc(hidden)]
    pub async fn begin_backup_as(
        &self,
        principal: &Principal,
    ) -> Result<Result<Backup, Unavailable>, Denied> {
        self.catalog().check_server_admin(principal)?;
        let engine = self.clone();
        // A task of its own, so that the shards go on at once even if the caller gives up.
        let taking = tokio::spawn(async move {
            for attempt in 1..ATTEMPTS {
                match engine.try_backup().await {
                    Ok(backup) => return Ok(backup),
                    Err(_) => {
                        tokio::time::sleep(
                            Duration::from_millis(20 + Nonce::new(&*engine.0.clock).0 % 200)
                                * attempt,
                        )
                        .await
                    }
                }
            }
            engine.try_backup().await
        });
        Ok(taking.await.unwrap_or(Err(Unavailable(ShardId(0)))))
    }

    async fn try_backup(&self) -> Result<Backup, Unavailable> {
        let (id, (keeps, dropped)) = (Nonce::new(&*self.0.clock), oneshot::channel());
        // So that no shard is held while another turns out to be away.
        self.call_each(self.shard_ids(), KeepCut(id, LEASE)).await?;
        let begun = join_all(self.shard_ids().map(|shard| self.call(shard, BeginCut(id)))).await;
        let catalog = self.catalog();
        let ended = join_all(self.shard_ids().map(|shard| self.call(shard, EndCut(id)))).await;
        tokio::spawn(self.clone().keep_cut(id, dropped));
        let mut files = BTreeMap::new();
        for (shard, (begun, ended)) in self.shard_ids().zip(begun.into_iter().zip(ended)) {
            let is_known = begun?.is_some_and(|version| version <= catalog.version);
            for file in ended?.filter(|_| is_known).ok_or(Unavailable(shard))? {
                let name = match file {
                    ShardFile::Segment(number, _) => segment_name(number),
                    ShardFile::Sealed(id, _) => file_name(id),
                };
                files.insert(
                    format!("{}/{name}", shard_directory_name(catalog.layout, shard)),
                    (shard, file),
                );
            }
        }
        let catalog = self.compute(move || Catalog::encode(&catalog)).await;
        Ok(Backup { engine: self.clone(), catalog, files, _keeps: keeps })
    }

    async fn keep_cut(self, id: Nonce, mut dropped: oneshot::Receiver<()>) {
        let keep = |time| {
            join_all(
                self.shard_ids()
                    .map(|shard| self.call(shard, KeepCut(id, time)))
                    .collect::<Vec<_>>(),
            )
        };
        while tokio::time::timeout(LEASE / 6, &mut dropped).await.is_err() {
            keep(LEASE).await;
        }
        keep(Duration::ZERO).await;
    }
}

impl Backup {
    pub fn files(&self) -> impl Iterator<Item = BackupFile<'_>> {
        let of_shards = self.files.iter().map(|(name, (shard, file))| {
            let path = match file {
                ShardFile::Sealed(id, _) if id.role == FileRole::Rows => {
                    Some(self.engine.store(*shard).sealed_path(*id))
                }
                _ => None,
            };
            BackupFile { name, size_bytes: file.size_bytes(), path }
        });
        of_shards.chain([BackupFile {
            name: CATALOG_FILE,
            size_bytes: self.catalog.len() as u64,
            path: None,
        }])
    }

    /// A file's bytes, a few mebibytes at a time. This and each step may block.
    pub fn read(
        &self,
        name: &str,
    ) -> io::Result<Box<dyn Iterator<Item = io::Result<Bytes>> + Send>> {
        let Some((shard, listed)) = self.files.get(name).copied() else {
            let catalog = (name == CATALOG_FILE)
                .then(|| self.catalog.clone())
                .ok_or(io::ErrorKind::NotFound)?;
            return Ok(Box::new([Ok(catalog)].into_iter()));
        };
        let store = self.engine.store(shard);
        let (head, start, file): (_, _, Arc<dyn stoa_io::File>) = match listed {
            ShardFile::Segment(number, manifest) => (
                Some(manifest.head_of_copy(store.segment_id(number))),
                HEAD_BYTES,
                store.log.open(number, Access::Direct)?,
            ),
            ShardFile::Sealed(id, _) => {
                (None, 0, store.disk.open(&store.sealed_path(id), Access::Direct)?)
            }
        };
        let end = listed.size_bytes();
        let pieces = (start..end)
            .step_by(PIECE_BYTES as usize)
            .map(move |at| file.read(at, PIECE_BYTES.min(end - at) as usize));
        Ok(Box::new(head.map(|head| Ok(head.into())).into_iter().chain(pieces)))
    }
}
