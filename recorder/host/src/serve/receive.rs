//! An upload's way in: to a scratch file, through a check, into the store. None is held whole.

use std::fs::File;
use std::io::{BufReader, Seek};
use std::net::SocketAddr;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::BodyDataStream;
use axum::extract::{ConnectInfo, Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use futures_util::StreamExt;
use indicatif::HumanBytes;
use sha2::{Digest, Sha256};
use stackglass_analysis::glass::{self, GlassError, Summary};
use stackglass_analysis::model::Unit;
use stackglass_analysis::model::Wait;
use stackglass_analysis::{share, words};
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};

use super::id::{self, Id};
use super::store::Record;
use super::{Host, Settings, convert, unavailable};
use crate::protocol::{self, IDEMPOTENCY_KEY, Receipt, UploadParameters};
use crate::refusal::Refusal;

/// In bytes a second, averaged over the upload.
const SLOWEST_RATE: u64 = 8 << 10;
const SHORTEST_KEY: usize = 32;
/// A `.glass` file may unpack to this many times its size, or to `SMALL` bytes if that is more.
const MOST_EXPANSION: u64 = 100;
const SMALL: u64 = 128 << 20;
const LONGEST_QUEUE: Duration = Duration::from_secs(60);
/// In characters, for a link's preview.
const LONGEST_NAME: usize = 80;

/// How many uploads may be at each stage. These bound the host's memory.
pub struct Capacity {
    arriving: Semaphore,
    converting: Semaphore,
    checking: Semaphore,
    storing: Semaphore,
}

impl Default for Capacity {
    fn default() -> Self {
        Self {
            arriving: Semaphore::new(256),
            converting: Semaphore::new(1),
            checking: Semaphore::new(4),
            storing: Semaphore::new(8),
        }
    }
}

pub async fn upload(
    State(host): State<Arc<Host>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Query(parameters): Query<UploadParameters>,
    request: Request,
) -> Result<impl IntoResponse, Refusal> {
    let (head, body) = request.into_parts();
    host.upload_auth.admit(peer.ip(), &head)?;
    let lifetime = lifetime(&host.settings, &parameters)?;
    let key = key(&head.headers)?;
    let stated = head.headers.get(header::CONTENT_LENGTH);
    admit_size(
        &host.settings,
        stated.and_then(|size| size.to_str().ok()?.parse().ok()).unwrap_or(0),
    )?;
    let _arriving = host.capacity.arriving.try_acquire().map_err(|_| busy())?;

    let (file, digest) = spool(&host, body.into_data_stream()).await?;
    let delete_token = id::delete_token(&key, &digest);
    let id = Id::of(&delete_token);
    // A task of its own, so that a client that hangs up frees no place while its work goes on.
    let record =
        tokio::spawn(keep(host.clone(), id, file, lifetime)).await.map_err(unavailable)??;

    let url = format!("{}{id}", host.url(&head.headers));
    let receipt = Receipt { id: id.to_string(), url, delete_token, expires: record.expires };
    Ok((StatusCode::CREATED, [(header::LOCATION, receipt.url.clone())], Json(receipt)))
}

fn lifetime(settings: &Settings, asked: &UploadParameters) -> Result<Option<Duration>, Refusal> {
    let asked = asked.expires.as_deref().map(|text| {
        let reason = "Write `expires` as a length of time, such as 30m, 12h or 7d.";
        let lifetime = humantime::parse_duration(text).ok().filter(|time| time.as_secs() > 0);
        lifetime.ok_or(Refusal::new(StatusCode::BAD_REQUEST, reason))
    });
    Ok(asked.transpose()?.into_iter().chain(settings.expires).min())
}

fn key(request: &HeaderMap) -> Result<Vec<u8>, Refusal> {
    match request.get(IDEMPOTENCY_KEY) {
        None => Ok(protocol::secret().into()),
        Some(key) if key.len() >= SHORTEST_KEY => Ok(key.as_bytes().into()),
        Some(_) => {
            let reason =
                format!("An Idempotency-Key needs {SHORTEST_KEY} random characters or more.");
            Err(Refusal::new(StatusCode::BAD_REQUEST, reason))
        }
    }
}

fn admit_size(settings: &Settings, size: u64) -> Result<(), Refusal> {
    if size <= settings.max_size {
        return Ok(());
    }
    let reason = format!(
        "This host takes profiles of up to {}. Send less, with `stackglass upload --without \
         source` or a selection, or ask its operator to raise --max-size.",
        HumanBytes(settings.max_size)
    );
    Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, reason))
}

/// Returns the body as a file, and its SHA-256.
async fn spool(host: &Host, mut body: BodyDataStream) -> Result<(File, [u8; 32]), Refusal> {
    let file = tokio::fs::File::from(host.store.scratch_file().map_err(unavailable)?);
    let mut file = BufWriter::with_capacity(128 << 10, file);
    let (began, mut size, mut digest) = (Instant::now(), 0, Sha256::new());
    loop {
        let earned = began + Duration::from_secs_f64(size as f64 / SLOWEST_RATE as f64);
        let deadline = earned.min(Instant::now()) + host.settings.patience;
        let chunk = timeout_at(deadline, body.next()).await.map_err(|_| {
            let reason = "The upload was too slow. Try again on a better connection.";
            Refusal::new(StatusCode::REQUEST_TIMEOUT, reason)
        })?;
        let Some(chunk) = chunk else { break };
        let chunk = chunk.map_err(|_| {
            Refusal::new(StatusCode::BAD_REQUEST, "The upload broke off. Try again.")
        })?;
        size += chunk.len() as u64;
        admit_size(&host.settings, size)?;
        digest.update(&chunk);
        file.write_all(&chunk).await.map_err(unavailable)?;
    }
    file.flush().await.map_err(unavailable)?;
    Ok((file.into_inner().into_std().await, digest.finalize().into()))
}

async fn keep(
    host: Arc<Host>,
    id: Id,
    mut file: File,
    lifetime: Option<Duration>,
) -> Result<Record, Refusal> {
    let expiry = |uploaded: u64| lifetime.map(|it| uploaded + it.as_secs().min(u32::MAX.into()));
    if let Some(mut earlier_attempt) = host.store.record(id).await.map_err(unavailable)? {
        // The user may have chosen another lifetime before trying again.
        if earlier_attempt.expires != expiry(earlier_attempt.uploaded) {
            earlier_attempt.uploaded = protocol::now();
            earlier_attempt.expires = expiry(earlier_attempt.uploaded);
            host.store.replace_record(id, &earlier_attempt).await.map_err(unavailable)?;
        }
        return Ok(earlier_attempt);
    }
    let mut start = [0; glass::MAGIC.len()];
    if file.read_exact_at(&mut start, 0).is_err() || start[..] != glass::MAGIC[..] {
        let _turn = turn(&host.capacity.converting).await?;
        file = convert::in_child(file, host.store.scratch_file().map_err(unavailable)?).await?;
    }
    let size = file.metadata().map_err(unavailable)?.len();
    admit_size(&host.settings, size)?;

    let checking = turn(&host.capacity.checking).await?;
    let checked =
        tokio::task::spawn_blocking(move || check(&file, size).map(|found| (found, file)));
    let (summary, file) = checked.await.map_err(unavailable)??;
    drop(checking);

    let uploaded = protocol::now();
    let expires = expiry(uploaded);
    let (title, description) = preview(&summary);
    let record = Record { title, description, size, uploaded, expires };
    let _turn = turn(&host.capacity.storing).await?;
    host.store.add(id, file, &record).await.map_err(unavailable)?;
    tracing::info!(id = id.for_log(), bytes = size, expires, "stored");
    Ok(record)
}

fn check(mut file: &File, size: u64) -> Result<Summary, Refusal> {
    file.rewind().map_err(unavailable)?;
    let most = size.saturating_mul(MOST_EXPANSION).max(SMALL);
    glass::check(BufReader::with_capacity(64 << 10, file), most).map_err(|error| {
        let status = match error {
            GlassError::Io(error) => return unavailable(error),
            GlassError::TooLarge(_) | GlassError::TableTooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Refusal::new(status, format!("The upload is refused: {error}."))
    })
}

/// The title and description that a link unfurls to. Chat programs keep these and show them to a
/// whole channel, so they have no paths, peers or credentials.
fn preview(summary: &Summary) -> (String, String) {
    let clip = |text: &str| words::plain(text).chars().take(LONGEST_NAME).collect::<String>();
    let title = clip(&share::title_without_folders(&share::mask_title(&summary.title)));
    let title = if title.is_empty() { "Profile".into() } else { title };
    let function = |name: &str| match Wait::named(name) {
        wait @ Wait { target: Some(_), .. } if name.starts_with('[') => {
            clip(&Wait { target: None, ..wait }.to_string())
        }
        _ => clip(&share::without_folders(name)),
    };
    let top: Vec<String> = (summary.top.iter().take(5))
        .map(|(name, cost)| format!("{} {}", function(name), words::share(*cost, summary.total)))
        .collect();
    let total = clip(&words::quantity(summary.total, &summary.metric));
    // Other quantities name what they count.
    let total = match summary.metric.unit {
        Unit::Nanoseconds | Unit::Bytes => {
            format!("{}: {total}", clip(&words::metric_label(&summary.metric)))
        }
        _ => total,
    };
    (title, format!("{total}. Top functions: {}", top.join(", ")))
}

async fn turn(stage: &Semaphore) -> Result<impl Drop, Refusal> {
    timeout(LONGEST_QUEUE, stage.acquire()).await.ok().and_then(Result::ok).ok_or_else(busy)
}

fn busy() -> Refusal {
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "The host is busy. Try again shortly.")
        .retry_after(Duration::from_secs(2))
}
