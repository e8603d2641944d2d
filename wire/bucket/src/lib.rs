//! An S3-compatible store as the engine's [`Bucket`], through the `object_store` crate.

mod credentials;
mod location;
mod transport;

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3;
use object_store::path::Path;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode, PutPayload, UpdateVersion};
use stoa_engine::bucket::{Bucket, Condition, Listed, TRANSFER_BYTES, Usage, Version};
use stoa_engine::disk::File;
use tokio::runtime::Runtime;

use transport::{Silence, THROTTLED_TIME, WrongRegion, time_for};

/// A larger file is uploaded in parts of this size.
const PART_BYTES: u64 = TRANSFER_BYTES;
/// In one page of a listing, and in one request to delete.
const NAMES_IN_A_REQUEST: usize = 1000;

#[derive(Debug)]
pub struct S3Bucket {
    url: String,
    prefix: Path,
    store: Arc<AmazonS3>,
    /// `None` only while it is being dropped.
    runtime: Option<Runtime>,
    usage: Mutex<Usage>,
}

/// One step of a call, which sends or receives `bytes`. The transport gives up sooner on a store that
/// is silent before it answers.
async fn within<T>(bytes: u64, step: impl Future<Output = Result<T, Error>>) -> io::Result<T> {
    let limit = THROTTLED_TIME + time_for(bytes);
    let late = |limit| io::Error::new(io::ErrorKind::TimedOut, Silence(limit));
    tokio::time::timeout(limit, step).await.map_err(|_| late(limit))?.map_err(|error| {
        let root =
            std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source())
                .last();
        if let Some(Silence(limit)) = root.and_then(|root| root.downcast_ref()) {
            return late(*limit);
        }
        if let Some(wrong) = root.and_then(|root| root.downcast_ref::<WrongRegion>()) {
            return io::Error::new(io::ErrorKind::InvalidInput, wrong.to_string());
        }
        let kind = match error {
            Error::NotFound { .. } => io::ErrorKind::NotFound,
            Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => {
                io::ErrorKind::PermissionDenied
            }
            Error::AlreadyExists { .. } | Error::Precondition { .. } => {
                io::ErrorKind::AlreadyExists
            }
            _ => io::ErrorKind::Other,
        };
        let (mut text, cause) =
            (error.to_string(), root.map(ToString::to_string).unwrap_or_default());
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
        if kind == io::ErrorKind::PermissionDenied {
            text = format!("the store refused the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the role: {text}");
        }
        io::Error::new(kind, text.split_whitespace().collect::<Vec<_>>().join(" "))
    })
}

fn version(tag: Option<String>) -> io::Result<Version> {
    tag.map(Version).ok_or_else(|| io::Error::other("the store gives its objects no ETag"))
}

async fn get(store: Arc<AmazonS3>, path: Path) -> io::Result<(Bytes, Version)> {
    let found = within(0, store.get(&path)).await?;
    let (tag, length) = (found.meta.e_tag.clone(), found.meta.size);
    Ok((within(length, found.bytes()).await?, version(tag)?))
}

impl S3Bucket {
    /// `url` is `s3://BUCKET/PREFIX`. The rest comes from the `AWS_*` variables. It sends no request.
    ///
    /// The process must have a default `rustls` provider.
    pub fn open(url: &str) -> io::Result<Arc<S3Bucket>> {
        let (name, prefix) = location::parse(url)?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("stoa-s3")
            .enable_all()
            .build()?;
        let url = format!("s3://{name}/{prefix}").trim_end_matches('/').to_owned();
        let store = Arc::new(location::connect(name)?);
        Ok(Arc::new(S3Bucket {
            url,
            prefix,
            store,
            runtime: Some(runtime),
            usage: Mutex::default(),
        }))
    }

    fn path(&self, name: &str) -> Path {
        self.prefix.parts().chain(Path::from(name).parts()).collect()
    }

    fn count(&self, count: impl FnOnce(&mut Usage)) {
        count(&mut self.usage.lock().expect("no holder panics"));
    }

    /// It works on any thread, and none of the work is done on the caller's core.
    fn wait<T: Send + 'static>(
        &self,
        call: impl Future<Output = io::Result<T>> + Send + 'static,
    ) -> io::Result<T> {
        let (reply, outcome) = std::sync::mpsc::channel();
        self.runtime
            .as_ref()
            .expect("it is not dropped")
            .spawn(async move { reply.send(call.await) });
        outcome.recv().map_err(io::Error::other)?.inspect_err(|error| {
            let is_answer =
                matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists);
            self.count(|usage| usage.failures += u64::from(!is_answer));
        })
    }
}

impl Bucket for S3Bucket {
    fn url(&self) -> &str {
        &self.url
    }

    fn get(&self, name: &str) -> io::Result<(Bytes, Version)> {
        self.count(|usage| usage.reads += 1);
        self.wait(get(self.store.clone(), self.path(name)))
    }

    fn get_range(&self, name: &str, range: Range<u64>) -> io::Result<Bytes> {
        let (store, path) = (self.store.clone(), self.path(name));
        self.count(|usage| usage.reads += 1);
        self.wait(
            async move { within(range.end - range.start, store.get_range(&path, range)).await },
        )
    }

    fn get_all(&self, names: &[String]) -> io::Result<Vec<Bytes>> {
        let gets: Vec<_> =
            names.iter().map(|name| get(self.store.clone(), self.path(name))).collect();
        self.count(|usage| usage.reads += names.len() as u64);
        Ok(self
            .wait(futures::future::try_join_all(gets))?
            .into_iter()
            .map(|(bytes, _)| bytes)
            .collect())
    }

    fn length(&self, name: &str) -> io::Result<u64> {
        let (store, path) = (self.store.clone(), self.path(name));
        self.count(|usage| usage.reads += 1);
        self.wait(async move { Ok(within(0, store.head(&path)).await?.size) })
    }

    fn put(
        &self,
        name: &str,
        parts: &[Bytes],
        condition: &Condition,
    ) -> io::Result<Option<Version>> {
        let mode = match condition.clone() {
            Condition::Always => PutMode::Overwrite,
            Condition::Absent => PutMode::Create,
            Condition::Unchanged(Version(tag)) => {
                PutMode::Update(UpdateVersion { e_tag: Some(tag), version: None })
            }
        };
        let (store, path, payload) =
            (self.store.clone(), self.path(name), parts.iter().cloned().collect::<PutPayload>());
        let length = payload.content_length() as u64;
        self.count(|usage| usage.writes += 1);
        match self
            .wait(async move { within(length, store.put_opts(&path, payload, mode.into())).await })
        {
            Err(error)
                if error.kind() == io::ErrorKind::AlreadyExists
                    && *condition != Condition::Always =>
            {
                Ok(None)
            }
            written => version(written?.e_tag).map(Some),
        }
    }

    fn upload(&self, name: &str, file: &dyn File) -> io::Result<()> {
        let (store, path, length) = (self.store.clone(), self.path(name), file.length()?);
        if length <= PART_BYTES {
            return self.put(name, &[file.read(0, length as usize)?], &Condition::Always).map(drop);
        }
        self.count(|usage| usage.writes += 2 + length.div_ceil(PART_BYTES));
        let mut upload = self.wait(async move { within(0, store.put_multipart(&path)).await })?;
        let sent = (0..length).step_by(PART_BYTES as usize).try_for_each(|position| {
            let part = file.read(position, PART_BYTES.min(length - position) as usize)?;
            self.wait(within(PART_BYTES, upload.put_part(part.into())))
        });
        self.wait(async move {
            let completed = match sent {
                Ok(()) => within(PART_BYTES, upload.complete()).await.map(drop),
                failed => failed,
            };
            if completed.is_err() {
                let _ = within(0, upload.abort()).await;
            }
            completed
        })
    }

    fn list(&self, folder: &str, after: &str) -> io::Result<Vec<Listed>> {
        let mut objects = match (self.path(folder), after) {
            (folder, "") => self.store.list(Some(&folder)),
            (path, _) => {
                self.store.list_with_offset(Some(&path), &self.path(&format!("{folder}/{after}")))
            }
        };
        let mut listed = self.wait(async move {
            let mut listed = Vec::new();
            while let Some(object) = within(0, objects.try_next()).await? {
                let name = object.location.filename().unwrap_or_default().to_owned();
                listed.push(Listed { name, length: object.size, version: version(object.e_tag)? });
            }
            Ok(listed)
        })?;
        self.count(|usage| usage.lists += 1 + (listed.len() / NAMES_IN_A_REQUEST) as u64);
        listed.retain(|object| *object.name > *after);
        listed.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(listed)
    }

    fn delete(&self, names: &[String]) -> io::Result<()> {
        names.chunks(NAMES_IN_A_REQUEST).try_for_each(|names| {
            let paths: Vec<_> = names.iter().map(|name| Ok(self.path(name))).collect();
            let outcomes = self.store.delete_stream(stream::iter(paths).boxed());
            let failures = outcomes.filter(|outcome| {
                std::future::ready(!matches!(outcome, Ok(_) | Err(Error::NotFound { .. })))
            });
            self.count(|usage| usage.deletes += 1);
            self.wait(within(0, failures.try_collect::<Vec<_>>())).map(drop)
        })
    }

    fn usage(&self) -> Usage {
        *self.usage.lock().expect("no holder panics")
    }
}

/// The last holder may be a task of another runtime, where waiting for this one is not allowed.
impl Drop for S3Bucket {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
