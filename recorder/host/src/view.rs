//! The viewer: the page and one profile, on loopback, for whoever knows the URL.

use std::env;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use futures_util::FutureExt;
use stackglass_analysis::glass;
use stackglass_analysis::model::Profile;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::client::{self, Destination};
use super::one_time_link::{self, OneTimeLink, OneTimeLinks};
use super::page::{self, Page};
use super::protocol::{self, MEDIA_TYPE, PROFILES, UploadParameters};
use super::refusal::Refusal;
use super::server;

pub const BASELINE: &str = "before.glass";
/// The most that the page may hand over for uploading.
const MAX_SHARE: usize = 1 << 30;

/// Shows `profile` in a browser until the user interrupts. Its words go to stderr.
pub fn open(profile: &Profile) -> Result<()> {
    let viewer = Viewer::start(Content::of(profile, &profile.meta.title)?, 0)?;
    let link = viewer.one_time_link("");
    viewer.until_interrupted(|url| {
        anstream::eprintln!("Showing it at {url} until you press Ctrl+C.");
        open_browser(link);
        Ok(())
    })
}

/// What the page opens on.
pub enum Content {
    FirstScreen,
    Profile {
        name: String,
        glass: Bytes,
        /// The earlier profile of a comparison, which the page finds as [`BASELINE`].
        baseline: Option<Bytes>,
    },
    /// A recording under way, and the routes by which the page's live bar drives it.
    Live {
        name: String,
        routes: Router,
    },
}

impl Content {
    pub fn of(profile: &Profile, name: &str) -> Result<Self> {
        Self::compared(profile, None, name)
    }

    pub fn compared(profile: &Profile, baseline: Option<&Profile>, name: &str) -> Result<Self> {
        let encode = |profile: &Profile| -> Result<Bytes> {
            let mut glass = Vec::new();
            glass::write(profile, &mut glass)?;
            Ok(glass.into())
        };
        let baseline = baseline.map(encode).transpose()?;
        Ok(Self::Profile { name: name.into(), glass: encode(profile)?, baseline })
    }
}

/// Serves on a thread of its own until it is dropped.
pub struct Viewer {
    url: String,
    links: OneTimeLinks,
    runtime: Runtime,
    stop: oneshot::Sender<()>,
    serving: JoinHandle<()>,
}

impl Viewer {
    /// A `port` of 0 is any that is free.
    pub fn start(content: Content, port: u16) -> Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let listener = runtime
            .block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, port)))
            .with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
        let secret = protocol::secret();
        let url = format!("http://{}/{secret}/", listener.local_addr()?);
        let links = OneTimeLinks::new(listener.local_addr()?);
        let routes = routes(content, &secret, &links);
        let patience = Duration::from_secs(60);
        let (stop, stopped) = oneshot::channel();
        let serving = runtime.spawn(server::run(listener, routes, patience, stopped.map(drop)));
        Ok(Self { url, links, runtime, stop, serving })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// A link for a browser's arguments, to the page with `fragment` appended.
    pub fn one_time_link(&self, fragment: &str) -> OneTimeLink {
        self.links.to(format!("{}{fragment}", self.url))
    }

    /// Calls `announce` with the URL, then waits for SIGINT or SIGTERM.
    pub fn until_interrupted(self, announce: impl FnOnce(&str) -> Result<()>) -> Result<()> {
        let interrupted = self.runtime.block_on(async { server::termination() })?;
        announce(self.url())?;
        self.runtime.block_on(interrupted);
        self.close();
        Ok(())
    }

    /// Gives the answers that are under way a moment to leave.
    pub fn close(self) {
        drop(self.stop);
        let _ =
            self.runtime.block_on(async { timeout(Duration::from_secs(2), self.serving).await });
        self.runtime.shutdown_background();
    }
}

pub fn has_display() -> bool {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    ["DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"].into_iter().any(is_set)
}

/// Does nothing without a display: a text browser would take the terminal and could not draw.
pub fn open_browser(link: OneTimeLink) {
    if has_display() {
        std::thread::spawn(move || {
            if let Err(error) = webbrowser::open(link.url()) {
                anstream::eprintln!("Could not open a browser ({error}). Open the URL yourself.");
            }
        });
    }
}

fn routes(content: Content, secret: &str, links: &OneTimeLinks) -> Router {
    let base = format!("/{secret}/");
    let mut page = Page::default();
    let mut routes = page::assets(&base).merge(links.routes());
    match content {
        Content::FirstScreen => {}
        Content::Profile { name, glass, baseline } => {
            page.title(&name);
            page.profile("profile.glass", &name);
            let profile = async move || ([(header::CONTENT_TYPE, MEDIA_TYPE)], glass);
            routes = routes.route(&format!("{base}profile.glass"), get(profile));
            if let Some(glass) = baseline {
                let baseline = async move || ([(header::CONTENT_TYPE, MEDIA_TYPE)], glass);
                routes = routes.route(&format!("{base}{BASELINE}"), get(baseline));
            }
        }
        Content::Live { name, routes: live } => {
            page.title(&name);
            page.setting("live", "live");
            routes = routes.nest(&format!("{base}live"), live);
        }
    }
    match Destination::from_environment() {
        Ok(None) => {}
        Ok(Some(destination)) => {
            page.setting("host", destination.url().as_str());
            let relay = post(relay).layer(DefaultBodyLimit::max(MAX_SHARE));
            routes = routes.route(&format!("{base}{PROFILES}"), relay.with_state(destination));
        }
        Err(error) => anstream::eprintln!("Share will only save files: {error:#}"),
    }
    let (page, with_slash) = (Arc::new(page), Redirect::temporary(&base));
    routes
        .route(&base, get(async move || page.respond("blob:")))
        .route(&format!("/{secret}"), get(async move || with_slash))
        .fallback(page::not_found)
        .layer(middleware::from_fn_with_state(Arc::from(secret), admit))
}

/// Other users of this machine lack the secret, and a site whose name has been pointed at
/// loopback gives that name as the host. The port may be any: a tunnel changes it.
async fn admit(State(secret): State<Arc<str>>, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST);
    let host = host.and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_loopback = host.is_some_and(|host| {
        ["127.0.0.1", "localhost", "[::1]"]
            .iter()
            .any(|name| host.host().eq_ignore_ascii_case(name))
    });
    let given = request.uri().path().split('/').nth(1).unwrap_or_default();
    let reason = if !is_loopback {
        "This viewer answers only as localhost. To show others, use `stackglass upload`."
    } else if given != one_time_link::SEGMENT
        && !bool::from(given.as_bytes().ct_eq(secret.as_bytes()))
    {
        "Open the whole URL that stackglass printed: its last part is a secret."
    } else {
        return next.run(request).await;
    };
    Refusal::new(StatusCode::FORBIDDEN, reason).into_response()
}

/// Uploads for the page, which thus never learns the host's token, and whose uploads are then
/// listed by `stackglass uploads`.
async fn relay(
    State(destination): State<Destination>,
    Query(parameters): Query<UploadParameters>,
    glass: Bytes,
) -> Result<impl IntoResponse, Refusal> {
    let upload = move || {
        let expires = parameters.expires.as_deref().map(humantime::parse_duration).transpose()?;
        client::send(&destination, glass, expires)
    };
    let outcome =
        tokio::task::spawn_blocking(upload).await.unwrap_or_else(|error| Err(error.into()));
    match outcome {
        Ok(receipt) => Ok((StatusCode::CREATED, axum::Json(receipt))),
        Err(error) => Err(Refusal::new(StatusCode::FAILED_DEPENDENCY, format!("{error:#}"))),
    }
}
