//! The page's files, and what a server tells the page about itself.

use std::io::Read;
use std::sync::{LazyLock, OnceLock};

use axum::Router;
use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use flate2::read::GzDecoder;
use headers::{HeaderMapExt, IfNoneMatch};
use html_escape::{encode_double_quoted_attribute, encode_text};
use sha2::{Digest, Sha256};

use super::refusal::Refusal;

/// The path and the gzipped bytes of each of the page's files.
pub type Files = &'static [(&'static str, &'static [u8])];

static FILES: OnceLock<Files> = OnceLock::new();

/// Call it before any server starts.
pub fn set_page(files: Files) {
    FILES.get_or_init(|| files);
}

fn files() -> Files {
    FILES.get().copied().unwrap_or_default()
}

pub const INDEX: &str = "index.html";

/// Changes with any file, so what is served under it can be cached for ever.
static VERSION: LazyLock<String> = LazyLock::new(|| {
    let digest =
        files().iter().fold(Sha256::new(), |digest, (_, bytes)| digest.chain_update(bytes));
    hex::encode(&digest.finalize()[..8])
});

/// Stands in for `index.html` in a binary that was built without the page.
const NO_PAGE: &str = "<!doctype html><html><head><title>stackglass</title></head><body>\
    This stackglass was built without its page. Build it with <code>cargo build --release</code>, \
    and without STACKGLASS_NO_PAGE.</body></html>";

/// The page, with the tags by which a server directs it.
#[derive(Default)]
pub struct Page {
    title: Option<String>,
    tags: String,
}

impl Page {
    pub fn title(&mut self, title: &str) {
        self.title = Some(format!("{title} · stackglass"));
    }

    /// Adds a `<meta>` element with these attributes.
    pub fn meta(&mut self, attributes: &[(&'static str, &str)]) {
        self.tags += "<meta";
        for (name, value) in attributes {
            self.tags += &format!(" {name}=\"{}\"", encode_double_quoted_attribute(value));
        }
        self.tags += ">\n";
    }

    /// Has the page open the profile at `url`.
    pub fn profile(&mut self, url: &str, name: &str) {
        self.meta(&[("name", "stackglass-profile"), ("content", url), ("data-name", name)]);
    }

    /// Tells the page's own components something, which they read as `stackglass-NAME`.
    pub fn setting(&mut self, name: &str, value: &str) {
        self.meta(&[("name", &format!("stackglass-{name}")), ("content", value)]);
    }

    /// Puts the title and the tags into `html`. It is the last edit, since they hold foreign text.
    pub fn fill(&self, html: &str) -> String {
        let parts = html.split_once("<title>").and_then(|(before, rest)| {
            rest.split_once("</title>").map(|(title, after)| (before, title, after))
        });
        let Some((before, title, after)) = parts else { return html.into() };
        let title = self.title.as_deref().map_or(title.into(), encode_text);
        format!("{before}<title>{title}</title>\n{}{after}", self.tags)
    }

    /// `connect` lists the sources, beside its own server, that the page may fetch profiles from.
    pub fn respond(&self, connect: &str) -> Response {
        static HTML: LazyLock<String> = LazyLock::new(|| {
            let html = text(INDEX).unwrap_or_else(|| NO_PAGE.into());
            files().iter().fold(html, |html, (path, _)| {
                html.replace(&format!("=\"{path}\""), &format!("=\"assets/{}/{path}\"", *VERSION))
            })
        });
        let policy = format!(
            "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; worker-src 'self'; \
             style-src 'self'; img-src 'self' data: blob:; connect-src 'self' {connect}; \
             base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
        );
        ([(header::CONTENT_SECURITY_POLICY, policy)], Html(self.fill(&HTML))).into_response()
    }
}

pub fn gzipped(path: &str) -> Option<&'static [u8]> {
    files().iter().find(|(name, _)| *name == path).map(|(_, bytes)| *bytes)
}

pub fn text(path: &str) -> Option<String> {
    std::io::read_to_string(GzDecoder::new(gzipped(path)?)).ok()
}

/// Serves each file below `base`, which ends in a slash: by its name, and under the version.
pub fn assets<State: Clone + Send + Sync + 'static>(base: &str) -> Router<State> {
    let mut routes = Router::new();
    for &(path, bytes) in files().iter().filter(|(path, _)| *path != INDEX) {
        let serve = |caching| get(async move |request| asset(path, bytes, caching, &request));
        let versioned = format!("{base}assets/{}/{path}", *VERSION);
        routes = routes
            .route(&format!("{base}{path}"), serve("no-cache"))
            .route(&versioned, serve("public, max-age=31536000, immutable"));
    }
    routes
}

pub async fn not_found() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "There is nothing at this address. Check that it is whole.")
}

/// Whether the client says that it has the version called `tag`.
pub fn is_fresh(request: &HeaderMap, tag: &str) -> bool {
    let known = request.typed_get::<IfNoneMatch>().zip(tag.parse().ok());
    known.is_some_and(|(known, tag)| !known.precondition_passes(&tag))
}

fn asset(path: &str, gzipped: &'static [u8], caching: &str, request: &HeaderMap) -> Response {
    let (media_type, tag) =
        (mime_guess::from_path(path).first_or_octet_stream(), format!("W/\"{}\"", *VERSION));
    let headers = [
        (header::CONTENT_TYPE, media_type.as_ref()),
        (header::CACHE_CONTROL, caching),
        (header::ETAG, &tag),
        (header::VARY, "accept-encoding"),
        // A worker is ruled by the policy that its own script came with.
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; connect-src 'self' blob:",
        ),
    ];
    if is_fresh(request, &tag) {
        return (StatusCode::NOT_MODIFIED, headers).into_response();
    }
    if request.get(header::ACCEPT_ENCODING).is_some_and(accepts_gzip) {
        return (headers, [(header::CONTENT_ENCODING, "gzip")], Body::from(gzipped))
            .into_response();
    }
    let mut plain = Vec::new();
    match GzDecoder::new(gzipped).read_to_end(&mut plain) {
        Ok(_) => (headers, plain).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

fn accepts_gzip(encodings: &HeaderValue) -> bool {
    encodings.to_str().unwrap_or_default().to_ascii_lowercase().split(',').any(|encoding| {
        let (name, weight) = encoding.split_once(';').unwrap_or((encoding, ""));
        let weight = weight.trim().strip_prefix("q=").and_then(|weight| weight.parse::<f32>().ok());
        name.trim() == "gzip" && weight != Some(0.0)
    })
}
