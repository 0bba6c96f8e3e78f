//! Talks to a host: uploads, downloads and deletes.

use std::env;
use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use futures_util::stream;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::{StatusCode, Url, header};
use stackglass_analysis::{glass, words};

use super::ledger::{self, Entry};
use super::protocol::{self, IDEMPOTENCY_KEY, MEDIA_TYPE, PROFILES, Receipt, UploadParameters};

const USER_AGENT: &str = concat!("stackglass/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a host may go without taking or giving a byte.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);
/// The pauses between attempts at an upload, unless the host names its own.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(3)];
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// The most that is read of an answer that is not a profile.
const MAX_ANSWER: usize = 4096;

/// A host to upload to. Its token, if it needs one, is `STACKGLASS_TOKEN`.
#[derive(Clone, Debug)]
pub struct Destination(Url);

impl std::str::FromStr for Destination {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let url = Url::parse(text.trim()).ok().filter(|url| is_url(url.as_str()));
        let mut url = url.with_context(|| {
            format!("{text:?} is not a host's URL; write it like https://profiles.example.com")
        })?;
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        url.set_query(None);
        url.set_fragment(None);
        Ok(Self(url))
    }
}

impl Destination {
    pub fn from_environment() -> Result<Option<Self>> {
        let host = env::var("STACKGLASS_HOST").ok().filter(|host| !host.is_empty());
        host.map(|host| host.parse().context("STACKGLASS_HOST is wrong")).transpose()
    }

    /// For showing, so without any user name and password.
    pub fn url(&self) -> Url {
        let mut url = self.0.clone();
        let _ = (url.set_username(""), url.set_password(None));
        url
    }
}

/// Has every TLS client in this process use ring. Call it before the first one is made.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
pub fn choose_cryptography() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}

pub fn is_url(text: &str) -> bool {
    let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    matches!(scheme.as_deref(), Some("http" | "https"))
}

/// The profile behind a share URL, or the file at any other.
pub fn fetch(url: &str) -> Result<impl Read + use<>> {
    let request = blocking_client()?.get(url).header(header::ACCEPT, format!("{MEDIA_TYPE}, */*"));
    let response = request.send().map_err(unreachable)?;
    let response = succeeded(response)?;
    Ok(progress("Downloading", response.content_length()).wrap_read(response))
}

/// Uploads a `.glass` file, trying again where that may help, and remembers how to delete it.
pub fn send(destination: &Destination, glass: Bytes, expires: Option<Duration>) -> Result<Receipt> {
    let title = glass::check(&glass[..], u64::MAX)?.title;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let receipt = runtime.block_on(send_with_retries(destination, &glass, expires))?;
    let entry = Entry {
        host: destination.url().into(),
        title,
        uploaded: protocol::now(),
        receipt: receipt.clone(),
    };
    if let Err(error) = ledger::remember(&entry) {
        anstream::eprintln!(
            "The upload could not be remembered: {error:#}\nKeep its delete token: {}",
            receipt.delete_token
        );
    }
    Ok(receipt)
}

/// Succeeds also if the upload was gone already.
pub fn delete(entry: &Entry) -> Result<()> {
    let url = format!("{}{PROFILES}/{}", entry.host, entry.receipt.id);
    let request = blocking_client()?.delete(url).bearer_auth(&entry.receipt.delete_token);
    succeeded(request.send().map_err(unreachable)?).map(drop)
}

struct Failure {
    error: anyhow::Error,
    /// Set if another attempt may succeed: the least time to wait for it.
    retry_after: Option<Duration>,
}

async fn send_with_retries(
    destination: &Destination,
    glass: &Bytes,
    expires: Option<Duration>,
) -> Result<Receipt> {
    let client = reqwest::Client::builder()
        .user_agent(USER_AGENT)
        .connect_timeout(CONNECT_TIMEOUT)
        // Most redirects would turn the POST into a GET.
        .redirect(reqwest::redirect::Policy::none())
        .build()?;
    let expires = expires.map(|expires| humantime::format_duration(expires).to_string());
    let mut request = client
        .post(destination.0.join(PROFILES)?)
        .query(&UploadParameters { expires })
        .header(header::CONTENT_TYPE, MEDIA_TYPE)
        .header(header::CONTENT_LENGTH, glass.len())
        // So an attempt whose answer was lost and the next one are a single upload.
        .header(IDEMPOTENCY_KEY, protocol::secret());
    if let Some(token) = env::var("STACKGLASS_TOKEN").ok().filter(|token| !token.is_empty()) {
        request = request.bearer_auth(token.trim());
    }
    let mut pauses = PAUSES.into_iter();
    loop {
        let request = request.try_clone().context("STACKGLASS_TOKEN is not a valid token")?;
        let failure = match attempt(request, glass).await {
            Ok(receipt) => return Ok(receipt),
            Err(failure) => failure,
        };
        let pause = failure.retry_after.zip(pauses.next()).map(|(least, usual)| least.max(usual));
        let Some(pause) = pause.filter(|&pause| pause <= LONGEST_PAUSE) else {
            return Err(failure.error.context(format!("cannot upload to {}", destination.url())));
        };
        anstream::eprintln!("Trying again: {:#}", failure.error);
        tokio::time::sleep(pause).await;
    }
}

async fn attempt(request: reqwest::RequestBuilder, glass: &Bytes) -> Result<Receipt, Failure> {
    let passing = |error| Failure { error, retry_after: Some(Duration::ZERO) };
    let bar = progress("Uploading", Some(glass.len() as u64));
    let pieces: Vec<Bytes> = glass.chunks(64 << 10).map(|piece| glass.slice_ref(piece)).collect();
    let counter = bar.clone();
    let body = stream::iter(pieces.into_iter().map(move |piece| {
        counter.inc(piece.len() as u64);
        Ok::<_, std::io::Error>(piece)
    }));
    let exchange = async {
        let mut response = request.body(reqwest::Body::wrap_stream(body)).send().await?;
        let mut answer = Vec::new();
        while let Some(chunk) = response.chunk().await?.filter(|_| answer.len() < MAX_ANSWER) {
            answer.extend(chunk);
        }
        Ok((response, answer))
    };
    let outcome = tokio::select! {
        outcome = exchange => outcome.map_err(unreachable),
        () = stalled(&bar) => Err(anyhow!("the host has stopped answering")),
    };
    bar.finish_and_clear();
    let (response, answer) = outcome.map_err(passing)?;
    let (status, headers) = (response.status(), response.headers());
    if status.is_success() {
        return read_receipt(&answer).map_err(|error| Failure { error, retry_after: None });
    }
    let may_pass = status.is_server_error()
        || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT);
    let seconds =
        headers.get(header::RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse().ok());
    let retry_after = may_pass.then(|| Duration::from_secs(seconds.unwrap_or(0)));
    Err(Failure { error: refused(status, headers, &answer), retry_after })
}

async fn stalled(bar: &ProgressBar) {
    let mut before = None;
    while before.replace(bar.position()) != Some(bar.position()) {
        tokio::time::sleep(STALL_TIMEOUT).await;
    }
}

/// The fields end up in a terminal and a file name, so a foreign server's are not taken on trust.
fn read_receipt(answer: &[u8]) -> Result<Receipt> {
    let foreign = "it does not answer like a stackglass host; check the URL";
    let receipt: Receipt = serde_json::from_slice(answer).map_err(|_| anyhow!(foreign))?;
    let is_word = |text: &str| !text.is_empty() && text.bytes().all(|c| c.is_ascii_alphanumeric());
    ensure!(is_word(&receipt.id) && is_word(&receipt.delete_token), foreign);
    ensure!(is_url(&receipt.url) && !receipt.url.contains(char::is_control), foreign);
    Ok(receipt)
}

fn blocking_client() -> Result<reqwest::blocking::Client> {
    let builder = reqwest::blocking::Client::builder().user_agent(USER_AGENT);
    Ok(builder.connect_timeout(CONNECT_TIMEOUT).timeout(STALL_TIMEOUT).build()?)
}

fn succeeded(mut response: reqwest::blocking::Response) -> Result<reqwest::blocking::Response> {
    if !response.status().is_success() {
        let mut answer = Vec::new();
        let _ = response.by_ref().take(MAX_ANSWER as u64).read_to_end(&mut answer);
        bail!(refused(response.status(), response.headers(), &answer));
    }
    Ok(response)
}

fn refused(status: StatusCode, headers: &header::HeaderMap, answer: &[u8]) -> anyhow::Error {
    let text_of = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let reason = match (text_of(header::LOCATION), text_of(header::CONTENT_TYPE)) {
        (Some(location), _) => format!("It has moved to {location}: use that address."),
        (_, Some(kind)) if kind.starts_with("text/plain") => String::from_utf8_lossy(answer).into(),
        _ => "Check the URL.".into(),
    };
    anyhow!("the host answered {status}. {}", words::plain(reason.trim()))
}

/// Keeps only the root cause: the layers above it say nothing that a user can act on.
fn unreachable(error: reqwest::Error) -> anyhow::Error {
    let error = anyhow::Error::from(error);
    anyhow!("no answer from the host ({}); check the URL and the network", error.root_cause())
}

/// Drawn only at a terminal.
fn progress(verb: &'static str, bytes: Option<u64>) -> ProgressBar {
    let template = "{msg} {bar:30} {bytes} of {total_bytes}, {eta} left";
    let (bar, template) = match bytes {
        Some(bytes) => (ProgressBar::new(bytes), template),
        None => (ProgressBar::no_length(), "{msg} {bytes}"),
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| bar.style());
    bar.with_style(style).with_message(verb).with_finish(ProgressFinish::AndClear)
}
