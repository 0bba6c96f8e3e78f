//! The store's layout, version 1:
//!
//! | object | holds |
//! |---|---|
//! | `v1/layout` | a line of text, whose presence shows that the store can be reached |
//! | `v1/profiles/ID.glass` | the profile |
//! | `v1/records/ID.json` | its [`Record`]. Written last: a profile without one does not exist |
//! | `v1/due/SECONDS-ID` | nothing. Written first: from then on the profile may need removing |

use std::fs::File;
use std::io::Seek;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{GetResultPayload, ObjectStore, ObjectStoreExt, PutPayload};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;
use tokio_util::io::ReaderStream;

use super::backend::Location;
use super::cache::Cache;
use super::id::Id;
use crate::private_folder;
use crate::protocol::now;

const LAYOUT: &str = "v1/layout";
const DUE: &str = "v1/due";
/// The smallest part that S3 takes.
const PART: u64 = 5 << 20;
/// Seconds after which an upload that has no record has surely been abandoned.
const ABANDONED: u64 = 24 * 3600;
/// Seconds for which a sweep leaves a new upload alone, however soon it expires.
const SETTLED: u64 = 600;
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);

/// What is known of an upload. Times are seconds since 1970.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub title: String,
    pub description: String,
    pub size: u64,
    pub uploaded: u64,
    pub expires: Option<u64>,
}

pub struct Store {
    objects: Arc<dyn ObjectStore>,
    /// For files on their way in. The store's own folder, since `/tmp` is often memory.
    scratch: PathBuf,
    is_folder: bool,
    cache: Cache,
}

impl Store {
    /// A bucket that cannot be reached yet is only logged: it may be starting beside us.
    pub async fn open(location: &Location, cloud_credentials: bool) -> Result<Self> {
        let objects = location.connect(cloud_credentials)?;
        let (scratch, is_folder) = match location {
            Location::Folder(folder) => (folder.clone(), true),
            Location::S3 { .. } => (std::env::temp_dir(), false),
        };
        let store = Self { objects, scratch, is_folder, cache: Cache::default() };
        match store.probe().await {
            Err(error) if is_folder => {
                return Err(
                    error.context(format!("cannot write to {location}; give another --store"))
                );
            }
            Err(error) => tracing::error!(error = format!("{error:#}"), "cannot reach the store"),
            Ok(()) => {}
        }
        Ok(store)
    }

    pub async fn probe(&self) -> Result<()> {
        if found(reading(self.objects.head(&LAYOUT.into())).await)?.is_none() {
            self.put(&LAYOUT.into(), "stackglass store, layout 1\n").await?;
        }
        Ok(())
    }

    /// A file without a name, which therefore cannot outlive the process.
    pub fn scratch_file(&self) -> std::io::Result<File> {
        tempfile::tempfile_in(&self.scratch)
    }

    /// When this returns, the upload is durable. Until then it cannot be read.
    pub async fn add(&self, id: Id, mut glass: File, record: &Record) -> Result<()> {
        self.mark_due(id, record).await?;
        glass.rewind()?;
        self.put_file(&profile_path(id), glass.into(), record.size).await?;
        self.put(&record_path(id), serde_json::to_vec(record)?).await
    }

    pub async fn replace_record(&self, id: Id, record: &Record) -> Result<()> {
        self.mark_due(id, record).await?;
        self.put(&record_path(id), serde_json::to_vec(record)?).await
    }

    async fn mark_due(&self, id: Id, record: &Record) -> Result<()> {
        let due = record.expires.unwrap_or(now() + ABANDONED).max(now() + SETTLED);
        self.put(&format!("{DUE}/{due:012}-{id}").into(), Bytes::new()).await
    }

    /// `None` also once it has expired.
    pub async fn record(&self, id: Id) -> Result<Option<Record>> {
        let json = reading(async { self.objects.get(&record_path(id)).await?.bytes().await });
        let record: Option<Record> =
            found(json.await)?.map(|json| serde_json::from_slice(&json)).transpose()?;
        if record.as_ref().and_then(|record| record.expires).is_some_and(|time| time <= now()) {
            // If this fails, the sweep will do it.
            let _ = self.remove(id).await;
            return Ok(None);
        }
        Ok(record)
    }

    /// The bytes of a profile whose record has been found.
    pub async fn profile(&self, id: Id) -> Result<Option<Body>> {
        if let Some(bytes) = self.cache.get(id) {
            return Ok(Some(bytes.into()));
        }
        let Some(object) = found(reading(self.objects.get(&profile_path(id))).await)? else {
            return Ok(None);
        };
        if let Some(_leave) = self.cache.may_load(object.meta.size) {
            let bytes = reading(object.bytes()).await?;
            self.cache.insert(id, bytes.clone());
            return Ok(Some(bytes.into()));
        }
        Ok(Some(match object.payload {
            // The library's own stream goes to a blocking thread for every 8 KiB.
            GetResultPayload::File(file, _) => Body::from_stream(ReaderStream::with_capacity(
                tokio::fs::File::from(file),
                128 << 10,
            )),
            GetResultPayload::Stream(stream) => Body::from_stream(stream),
        }))
    }

    /// The bytes go first, so that a crash cannot leave them behind without their record.
    pub async fn remove(&self, id: Id) -> Result<()> {
        self.delete(&profile_path(id)).await?;
        self.delete(&record_path(id)).await
    }

    /// Removes expired and abandoned uploads. Any number of replicas may do so at once.
    pub async fn sweep(&self) -> Result<()> {
        if self.is_folder {
            let folder = self.scratch.clone();
            tokio::task::spawn_blocking(move || remove_half_written(&folder)).await?;
        }
        let mut markers = self.objects.list(Some(&DUE.into())).map_ok(|marker| marker.location);
        while let Some(marker) = markers.next().await.transpose()? {
            let parts = marker.filename().and_then(|name| name.split_once('-'));
            let parts = parts.and_then(|(due, id)| due.parse::<u64>().ok().zip(Id::parse(id)));
            let Some((_, id)) = parts.filter(|&(due, _)| due <= now()) else { continue };
            // Its marker stays, so the next sweep tries again. The other uploads do not wait.
            if let Err(error) = self.remove_if_over(id, &marker).await {
                tracing::warn!(id = id.for_log(), error = format!("{error:#}"), "cannot sweep");
            }
        }
        Ok(())
    }

    async fn remove_if_over(&self, id: Id, marker: &Path) -> Result<()> {
        if self.record(id).await?.is_none() {
            self.remove(id).await?;
            tracing::info!(id = id.for_log(), "removed");
        }
        self.delete(marker).await
    }

    /// Holds one part at a time.
    async fn put_file(&self, path: &Path, mut file: tokio::fs::File, size: u64) -> Result<()> {
        file.set_max_buf_size(256 << 10);
        let mut read_part = async |offset: u64| -> Result<Vec<u8>> {
            let mut part = vec![0; PART.min(size - offset) as usize];
            file.read_exact(&mut part).await?;
            Ok(part)
        };
        if size <= PART {
            return self.put(path, read_part(0).await?).await;
        }
        let mut upload = writing(self.objects.put_multipart(path)).await?;
        let outcome = async {
            for offset in (0..size).step_by(PART as usize) {
                writing(upload.put_part(read_part(offset).await?.into())).await?;
            }
            writing(upload.complete()).await?;
            self.give_to_owner(path)
        };
        let outcome = outcome.await;
        if outcome.is_err() {
            let _ = reading(upload.abort()).await;
        }
        outcome
    }

    async fn put(&self, path: &Path, bytes: impl Into<PutPayload>) -> Result<()> {
        writing(self.objects.put(path, bytes.into())).await?;
        self.give_to_owner(path)
    }

    /// Root may be writing into a user's store. The object's folder may be as new as the object.
    fn give_to_owner(&self, object: &Path) -> Result<()> {
        if self.is_folder {
            let file = self.scratch.join(object.as_ref());
            let folder = file.parent().filter(|_| object.parts().count() > 2);
            folder.into_iter().chain([&*file]).try_for_each(private_folder::inherit_owner)?;
        }
        Ok(())
    }

    async fn delete(&self, path: &Path) -> Result<()> {
        found(writing(self.objects.delete(path)).await).map(drop)
    }
}

/// A folder store writes under `NAME#1`, `NAME#2` and so on, which its listings hide. Those that
/// nobody has written to for long were left by a host that was killed.
fn remove_half_written(store: &std::path::Path) {
    let folders = ["v1", "v1/profiles", "v1/records", DUE];
    let entries = folders.into_iter().flat_map(|it| std::fs::read_dir(store.join(it))).flatten();
    for entry in entries.flatten().filter(|it| it.file_name().as_encoded_bytes().contains(&b'#')) {
        let age =
            entry.metadata().and_then(|it| it.modified()).ok().and_then(|it| it.elapsed().ok());
        if age.is_some_and(|age| age.as_secs() > SETTLED) {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

fn profile_path(id: Id) -> Path {
    format!("v1/profiles/{id}.glass").into()
}

fn record_path(id: Id) -> Path {
    format!("v1/records/{id}.json").into()
}

async fn reading<T>(call: impl Future<Output = object_store::Result<T>>) -> Result<T> {
    Ok(timeout(READ_TIMEOUT, call).await.context("the store does not answer")??)
}

async fn writing<T>(call: impl Future<Output = object_store::Result<T>>) -> Result<T> {
    Ok(timeout(WRITE_TIMEOUT, call).await.context("the store does not answer")??)
}

fn found<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error)
            if matches!(error.downcast_ref(), Some(object_store::Error::NotFound { .. })) =>
        {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
