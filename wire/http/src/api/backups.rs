//! Hands out the files of a backup. The client writes them, so no request names a path for the server.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::Serialize;
use stoa_engine::access::random_text;
use stoa_engine::backup::{Backup, BackupFile};
use utoipa::ToSchema;

use super::Deleted;
use super::error::{Answer, ApiError, Created};
use super::request::{IgnoredBody, Scope};

const MAX_OPEN: usize = 8;
/// A backup keeps replaced files on the disk, so it ends once nobody has read from it for this long.
const IDLE_TIME: Duration = Duration::from_secs(120);

/// The backups that are being read, each with when it last was.
#[derive(Clone, Default)]
pub(crate) struct Backups(Arc<Mutex<Open>>);

type Open = HashMap<String, (Arc<Backup>, Instant)>;

#[derive(Serialize, ToSchema)]
pub(super) struct Listing {
    id: String,
    files: Vec<Listed>,
}

#[derive(Serialize, ToSchema)]
struct Listed {
    /// Its path in a data directory.
    name: String,
    bytes: u64,
    /// For a file that never changes, where the server has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    local: Option<Local>,
}

/// Enough for a client on the same machine to know the file when it sees it.
#[derive(Serialize, ToSchema)]
struct Local {
    path: String,
    inode: u64,
    modified: [i64; 2],
}

impl Backups {
    fn open(&self) -> MutexGuard<'_, Open> {
        self.0.lock().expect("no holder panics")
    }

    fn touch(&self, id: &str) -> Result<Arc<Backup>, ApiError> {
        let gone = || {
            ApiError::new(
                StatusCode::NOT_FOUND,
                "this server has no such backup, or has ended it because it was not read",
            )
        };
        let open = &mut *self.open();
        let (backup, read) = open.get_mut(id).ok_or_else(gone)?;
        *read = Instant::now();
        Ok(backup.clone())
    }

    async fn end_once_idle(self, id: String) {
        while let Some(left) =
            { self.open().get(&id).and_then(|(_, read)| IDLE_TIME.checked_sub(read.elapsed())) }
        {
            tokio::time::sleep(left).await;
        }
        self.open().remove(&id);
    }
}

fn listed(file: BackupFile<'_>) -> Listed {
    let local = file.path.and_then(|path| {
        let (found, path) = (
            path.metadata().ok()?,
            std::path::absolute(path).ok()?.into_os_string().into_string().ok()?,
        );
        Some(Local { path, inode: found.ino(), modified: [found.mtime(), found.mtime_nsec()] })
    });
    Listed { name: file.name.to_owned(), bytes: file.size_bytes, local }
}

impl Scope {
    /// A backup has every view's events, and what signs every user's tokens.
    fn backups(&self) -> Result<&Backups, ApiError> {
        self.check_server_admin()?;
        self.check_not_by_token().map(|()| &self.server.backups)
    }
}

/// Begin a backup of the whole server, and list its files
#[utoipa::path(post, path = "/backups", responses((status = 201, body = Listing)))]
pub(super) async fn begin_backup(scope: Scope, _: IgnoredBody) -> Created<Listing> {
    let (backups, id) = (scope.backups()?, random_text());
    let busy = || {
        let cause = format!("{MAX_OPEN} backups are being read already");
        ApiError::new(StatusCode::SERVICE_UNAVAILABLE, cause)
    };
    // Beginning one pauses every shard's commits.
    if backups.open().len() >= MAX_OPEN {
        return Err(busy());
    }
    let backup = Arc::new(scope.engine().begin_backup_as(&scope.principal).await??);
    match &mut *backups.open() {
        open if open.len() < MAX_OPEN => open.insert(id.clone(), (backup.clone(), Instant::now())),
        _ => return Err(busy()),
    };
    tokio::spawn(backups.clone().end_once_idle(id.clone()));
    tracing::info!(by = scope.principal.user(), "began a backup");
    let files = scope.engine().offload(move || backup.files().map(listed).collect()).await;
    Ok((StatusCode::CREATED, Json(Listing { id, files })))
}

/// Read one file of a backup
#[utoipa::path(get, path = "/backups/{name}/files/{file}", responses((status = 200, content_type = "application/octet-stream")))]
pub(super) async fn read_backup_file(scope: Scope) -> Result<impl IntoResponse, ApiError> {
    let (backups, name, engine) =
        (scope.backups()?.clone(), scope.path["file"].clone(), scope.engine().clone());
    let (backup, id) = (backups.touch(&scope.name)?, scope.name);
    let pieces = engine
        .offload(move || backup.read(&name).map_err(|error| (name, error)))
        .await
        .map_err(|(name, error)| {
            let status = if error.kind() == ErrorKind::NotFound {
                StatusCode::NOT_FOUND
            } else {
                StatusCode::INTERNAL_SERVER_ERROR
            };
            ApiError::new(status, format!("cannot read {name:?}: {error}"))
        })?;
    let stream = futures::stream::unfold(pieces, move |mut pieces| {
        let _ = backups.touch(&id);
        let read = move || {
            let piece = pieces
                .next()?
                .inspect_err(|error| tracing::error!(%error, "a file of a backup cannot be read"));
            Some((piece, pieces))
        };
        let engine = engine.clone();
        async move { engine.offload(read).await }
    });
    Ok(([(header::CONTENT_TYPE, "application/octet-stream")], Body::from_stream(stream)))
}

/// End a backup, so that the server lets go of its files
#[utoipa::path(delete, path = "/backups/{name}", responses((status = 200, body = Deleted)))]
pub(super) async fn end_backup(scope: Scope) -> Answer<Deleted> {
    scope.backups()?.touch(&scope.name)?;
    scope.backups()?.open().remove(&scope.name);
    Ok(Json(Deleted { deleted: scope.name }))
}
