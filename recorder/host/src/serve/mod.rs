//! The host: the page and an HTTP API over a store. It keeps no state of its own.

mod backend;
mod cache;
pub mod convert;
mod id;
mod proxy;
mod receive;
mod share;
mod store;
mod upload_auth;

use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{Mode, umask};
use tokio::net::TcpListener;

pub use self::backend::Location;
use self::receive::Capacity;
use self::store::Store;
use self::upload_auth::UploadAuth;
use super::client::Destination;
use super::page::{self, Page};
use super::protocol::PROFILES;
use super::refusal::Refusal;
use super::server;

const SWEEP_INTERVAL: Duration = Duration::from_secs(600);

pub struct Settings {
    pub listen: Vec<SocketAddr>,
    /// The name or address in `--listen`.
    pub name: String,
    pub store: Location,
    /// Lets an S3 store ask the machine's or container's metadata service for credentials.
    pub cloud_credentials: bool,
    pub public_url: Option<Destination>,
    /// The last address in `X-Forwarded-For` is the client's.
    pub behind_proxy: bool,
    pub token: Option<String>,
    /// Anyone may upload.
    pub is_open: bool,
    /// In bytes.
    pub max_size: u64,
    pub uploads_per_minute: std::num::NonZeroU32,
    /// How long a client may stall.
    pub patience: Duration,
    /// The longest that any upload is kept.
    pub expires: Option<Duration>,
}

struct Host {
    settings: Settings,
    store: Store,
    upload_auth: UploadAuth,
    capacity: Capacity,
}

/// Serves until SIGINT or SIGTERM. Prints its URL on stdout and logs on stderr.
pub fn run(settings: Settings) -> Result<()> {
    tracing_subscriber::fmt().json().flatten_event(true).with_writer(std::io::stderr).init();
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    // The store's library makes its files with the usual mode.
    umask(Mode::S_IRWXG | Mode::S_IRWXO);
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(serve(settings));
    runtime.shutdown_background();
    outcome
}

async fn serve(settings: Settings) -> Result<()> {
    let store = Store::open(&settings.store, settings.cloud_credentials).await?;
    let listener = TcpListener::bind(&settings.listen[..]).await.with_context(|| {
        format!("cannot listen on {}; choose another address with --listen", settings.listen[0])
    })?;
    let (address, patience) = (listener.local_addr()?, settings.patience);
    let upload_auth = UploadAuth::new(&settings, address.port());
    let host = Arc::new(Host { settings, store, upload_auth, capacity: Capacity::default() });
    let terminated = server::termination()?;
    tracing::info!(%address, store = %host.settings.store, "listening");
    writeln!(std::io::stdout(), "http://{address}/")?;

    tokio::spawn(sweep(host.clone()));
    server::run(listener, routes(host), patience, terminated).await;
    tracing::info!("stopped");
    Ok(())
}

fn routes(host: Arc<Host>) -> Router {
    page::assets("/")
        .route("/", get(async |host: State<Arc<Host>>| Host::respond(&host.page())))
        .route("/health", get(health))
        .route("/{id}", get(share::page))
        .route(&format!("/{PROFILES}"), post(receive::upload))
        .route(&format!("/{PROFILES}/{{id}}"), get(share::download).delete(share::delete))
        .fallback(page::not_found)
        .layer(middleware::from_fn(log))
        .with_state(host)
}

impl Host {
    fn page(&self) -> Page {
        let mut page = Page::default();
        page.setting("host", ".");
        if self.settings.token.is_some() {
            page.setting("token", "required");
        }
        if let Some(expires) = self.settings.expires {
            page.setting("expires", &expires.as_secs().to_string());
        }
        page
    }

    /// `#url=` may name any server.
    fn respond(page: &Page) -> Response {
        page.respond("blob: https: http:")
    }

    /// The host's own URL, ending in a slash, as the client of `request` knows it.
    fn url(&self, request: &HeaderMap) -> String {
        if let Some(public) = &self.settings.public_url {
            return public.url().into();
        }
        let text_of = |name| request.get(name).and_then(|value| value.to_str().ok());
        let secure = self.settings.behind_proxy && text_of("x-forwarded-proto") == Some("https");
        let name = text_of(header::HOST.as_str()).unwrap_or("localhost");
        format!("{}://{name}/", if secure { "https" } else { "http" })
    }
}

async fn health(State(host): State<Arc<Host>>) -> Result<&'static str, Refusal> {
    host.store.probe().await.map(|()| "ok\n").map_err(unavailable)
}

/// The operator gets the details, which may name paths and endpoints; the client gets advice.
fn unavailable(error: impl Into<anyhow::Error>) -> Refusal {
    use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let error = error.into();
    tracing::error!(error = format!("{error:#}"), "storage failed");
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    if causes.any(|cause| matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge)) {
        let reason = "The host's disk is full. Tell its operator, or try again later.";
        return Refusal::new(StatusCode::INSUFFICIENT_STORAGE, reason);
    }
    let reason = "The host cannot reach its store. Try again later, or tell its operator.";
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, reason).retry_after(Duration::from_secs(1))
}

/// Logs only the start of an id: a whole one would give the log's reader the profile.
async fn log(request: Request, next: Next) -> Response {
    let (method, began) = (request.method().clone(), Instant::now());
    let segments = request.uri().path().split('/').take(8);
    let path: Vec<&str> =
        segments.map(|part| part.get(..8).filter(|_| part.len() > 16).unwrap_or(part)).collect();
    let path = path.join("/");
    let response = next.run(request).await;
    tracing::info!(
        %method,
        path,
        status = response.status().as_u16(),
        milliseconds = began.elapsed().as_millis() as u64,
        "request"
    );
    response
}

async fn sweep(host: Arc<Host>) {
    loop {
        if let Err(error) = host.store.sweep().await {
            tracing::warn!(error = format!("{error:#}"), "cannot remove expired profiles");
        }
        host.upload_auth.forget_idle_clients();
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}
