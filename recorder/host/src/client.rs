//! Talks to a host: uploads, downloads and deletes.

use std::env;
use std::io::{BufRead, BufReader, Read};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use futures_util::stream;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::redirect::Policy;
use reqwest::{StatusCode, Url, header};
use stackglass_analysis::{glass, words};

use super::protocol::{
    self, ADDRESSED_TO, IDEMPOTENCY_KEY, MEDIA_TYPE, PROFILES, Receipt, UploadParameters,
};
use super::upload_history::{self, Entry};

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

const MAYBE_A_PROXY: &str = "A proxy in front of the host may want you to sign in.";

/// A host to upload to.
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

    /// `STACKGLASS_TOKEN`, unless `STACKGLASS_HOST` says that it is another host's.
    fn token(&self) -> Token {
        let Some(token) = env::var("STACKGLASS_TOKEN").ok().filter(|token| !token.is_empty())
        else {
            return Token::Unset;
        };
        match Self::from_environment() {
            Ok(owner) if owner.as_ref().is_none_or(|owner| owner.url() == self.url()) => {
                Token::Own(token.trim().into())
            }
            _ => Token::OtherHosts,
        }
    }
}

enum Token {
    Unset,
    Own(String),
    OtherHosts,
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
    let request = blocking_client(Policy::default())?.get(url);
    let response = request.header(header::ACCEPT, format!("{MEDIA_TYPE}, */*")).send();
    let response = response.map_err(unreachable)?;
    if !response.status().is_success() {
        return Err(refusal_in(response));
    }
    let (size, is_html) = (response.content_length(), has_type(response.headers(), "text/html"));
    let mut body = BufReader::new(progress("Downloading", size).wrap_read(response));
    // Some servers give that type to every file that they do not know.
    ensure!(
        !is_html || !body.fill_buf()?.trim_ascii_start().starts_with(b"<"),
        "the answer is a web page, and no profile. If it asks you to sign in, open the link in a \
         browser and save the profile with Share"
    );
    Ok(body)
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
    if let Err(error) = upload_history::remember(&entry) {
        anstream::eprintln!(
            "The upload could not be remembered: {error:#}\nKeep its delete token: {}",
            receipt.delete_token
        );
    }
    Ok(receipt)
}

/// Succeeds only on the host's own answer, which it also gives if the upload was gone already.
pub fn delete(entry: &Entry) -> Result<()> {
    let url = format!("{}{PROFILES}/{}", entry.host, entry.receipt.id);
    // A redirect is a proxy's answer, and would lead to a login page that says 200.
    let client = blocking_client(Policy::none())?;
    let response = client.delete(&url).bearer_auth(&entry.receipt.delete_token).send();
    let response = response.map_err(unreachable)?;
    if response.status() != StatusCode::NO_CONTENT {
        return Err(refusal_in(response));
    }
    let remains =
        client.head(&url).send().is_ok_and(|answer| has_type(answer.headers(), MEDIA_TYPE));
    ensure!(
        !remains,
        "the host still has it. A proxy in front of it may have answered in its place"
    );
    Ok(())
}

struct Failure {
    error: anyhow::Error,
    /// Set if another attempt may succeed: the least time to wait for it.
    retry_after: Option<Duration>,
    wants_token: bool,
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
        .redirect(Policy::none())
        .build()?;
    let expires = expires.map(|expires| humantime::format_duration(expires).to_string());
    let mut request = client
        .post(destination.0.join(PROFILES)?)
        .query(&UploadParameters { expires })
        .header(header::CONTENT_TYPE, MEDIA_TYPE)
        .header(header::CONTENT_LENGTH, glass.len())
        .header(ADDRESSED_TO, destination.url().as_str())
        // So an attempt whose answer was lost and the next one are a single upload.
        .header(IDEMPOTENCY_KEY, protocol::secret());
    let token = destination.token();
    if let Token::Own(token) = &token {
        request = request.bearer_auth(token);
    }
    let mut pauses = PAUSES.into_iter();
    loop {
        let request = request.try_clone().context("STACKGLASS_TOKEN is not a valid token")?;
        let failure = match attempt(request, glass).await {
            Ok(receipt) => return Ok(with_reachable_url(receipt, destination)),
            Err(failure) if failure.wants_token && matches!(token, Token::OtherHosts) => bail!(
                "{} wants a token, and STACKGLASS_TOKEN goes only to STACKGLASS_HOST. Set both to \
                 this host's",
                destination.url()
            ),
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
    let passing = |error| Failure { error, retry_after: Some(Duration::ZERO), wants_token: false };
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
        return read_receipt(&answer).map_err(|error| Failure {
            error,
            retry_after: None,
            wants_token: false,
        });
    }
    let may_pass = status.is_server_error()
        || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT);
    let seconds =
        headers.get(header::RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse().ok());
    let retry_after = may_pass.then(|| Duration::from_secs(seconds.unwrap_or(0)));
    let wants_token = status == StatusCode::UNAUTHORIZED;
    Err(Failure { error: refused(status, headers, &answer), retry_after, wants_token })
}

/// Behind a proxy that does not pass `Host` on, a host knows only its own loopback address.
fn with_reachable_url(receipt: Receipt, destination: &Destination) -> Receipt {
    let is_loopback = Url::parse(&receipt.url)
        .is_ok_and(|url| matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")));
    let url =
        if is_loopback { format!("{}{}", destination.url(), receipt.id) } else { receipt.url };
    Receipt { url, ..receipt }
}

async fn stalled(bar: &ProgressBar) {
    let mut before = None;
    while before.replace(bar.position()) != Some(bar.position()) {
        tokio::time::sleep(STALL_TIMEOUT).await;
    }
}

/// The fields end up in a terminal and a file name, so a foreign server's are not taken on trust.
fn read_receipt(answer: &[u8]) -> Result<Receipt> {
    let foreign = "it does not answer like a stackglass host. Check the URL, and whether a proxy \
                   in front of the host wants you to sign in";
    let receipt: Receipt = serde_json::from_slice(answer).map_err(|_| anyhow!(foreign))?;
    let is_word = |text: &str| !text.is_empty() && text.bytes().all(|c| c.is_ascii_alphanumeric());
    ensure!(is_word(&receipt.id) && is_word(&receipt.delete_token), foreign);
    ensure!(is_url(&receipt.url) && !receipt.url.contains(char::is_control), foreign);
    Ok(receipt)
}

fn blocking_client(redirects: Policy) -> Result<reqwest::blocking::Client> {
    // A share URL is a secret, which the server behind a redirect must not learn.
    let builder = reqwest::blocking::Client::builder().referer(false).redirect(redirects);
    Ok(builder
        .user_agent(USER_AGENT)
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(STALL_TIMEOUT)
        .build()?)
}

fn has_type(headers: &header::HeaderMap, media_type: &str) -> bool {
    let stated = headers.get(header::CONTENT_TYPE);
    stated.is_some_and(|stated| stated.as_bytes().starts_with(media_type.as_bytes()))
}

fn refusal_in(mut response: reqwest::blocking::Response) -> anyhow::Error {
    let mut answer = Vec::new();
    let _ = response.by_ref().take(MAX_ANSWER as u64).read_to_end(&mut answer);
    refused(response.status(), response.headers(), &answer)
}

fn refused(status: StatusCode, headers: &header::HeaderMap, answer: &[u8]) -> anyhow::Error {
    let reason = match headers.get(header::LOCATION).and_then(|value| value.to_str().ok()) {
        Some(location) if location.contains(PROFILES) && !location.contains('?') => {
            format!("It has moved to {location}.")
        }
        Some(location) => format!("It leads to {location}. {MAYBE_A_PROXY}"),
        None if status.is_success() => format!("A stackglass host does not. {MAYBE_A_PROXY}"),
        None if has_type(headers, "text/plain") => String::from_utf8_lossy(answer).into(),
        None if matches!(status.as_u16(), 401 | 403) => MAYBE_A_PROXY.into(),
        None => "Check the URL.".into(),
    };
    anyhow!("the server answered {status}. {}", words::plain(reason.trim()))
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
