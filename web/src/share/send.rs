//! Uploads to the page's own server: a host, or a viewer that passes them on to one.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use gloo::events::EventListener;
use js_sys::{Promise, Uint8Array};
use serde::{Deserialize, Serialize};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Blob, ProgressEvent, XmlHttpRequest};
use yew::Callback;
use yew::platform::time::sleep;

use crate::browser;

pub const PROFILES: &str = "api/profiles";
/// How a host's own page names its host. A viewer gives the URL of the one that it passes uploads to.
pub const THIS_SERVER: &str = ".";
pub const CANCELLED: &str = "The upload was cancelled.";
const NOT_THE_HOST: &str = "Something other than the host answered, such as a proxy's login page. \
    Reload this page to sign in, and try again.";
/// Between attempts.
const PAUSES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];

#[wasm_bindgen(js_namespace = crypto)]
extern "C" {
    #[wasm_bindgen(js_name = getRandomValues)]
    fn fill_at_random(bytes: &Uint8Array);
}

thread_local! {
    /// Kept until an upload succeeds, so that however often it is tried, the host has one copy.
    static KEY: RefCell<Option<String>> = RefCell::default();
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub id: String,
    pub url: String,
    pub delete_token: String,
    /// In seconds since 1970.
    pub expires: Option<u64>,
}

pub struct UploadOptions {
    /// A length of time, or empty.
    pub lifetime: String,
    pub token: String,
    /// Stops the upload. One that has been sent whole is left to finish, since only the host's
    /// answer tells how to delete it.
    pub is_cancelled: Rc<Cell<bool>>,
}

/// `progress` is told the part that has been sent.
pub async fn upload(
    glass: &[u8],
    UploadOptions { lifetime: expires, token, is_cancelled }: &UploadOptions,
    progress: &Callback<f64>,
) -> Result<Receipt, String> {
    let key = KEY.with_borrow_mut(|key| key.get_or_insert_with(new_key).clone());
    let url =
        if expires.is_empty() { PROFILES.into() } else { format!("{PROFILES}?expires={expires}") };
    let (body, mut pauses) = (browser::blob(glass), PAUSES.into_iter());
    loop {
        if is_cancelled.get() {
            return Err(CANCELLED.into());
        }
        let request = Request::new("POST", &url, token)?;
        request.0.set_request_header("Idempotency-Key", &key).map_err(browser::reason)?;
        let (progress, is_cancelled, sending) =
            (progress.clone(), is_cancelled.clone(), request.0.clone());
        let _listener = request.0.upload().map(|upload| {
            EventListener::new(&upload, "progress", move |event| {
                let event: &ProgressEvent = event.unchecked_ref();
                if is_cancelled.get() && event.loaded() < event.total() {
                    let _ = sending.abort();
                }
                progress.emit(event.loaded() / event.total().max(1.0));
            })
        });
        match (request.send(Some(&body)).await, pauses.next()) {
            (Ok(answer), _) => {
                let receipt = serde_json::from_str(&answer).map_err(|_| NOT_THE_HOST)?;
                KEY.take();
                return Ok(receipt);
            }
            (Err((0 | 500.., _)), Some(pause)) => sleep(pause).await,
            (Err((_, reason)), _) => return Err(reason),
        }
    }
}

/// Succeeds only on the host's own answer. A browser follows redirects without being asked.
pub async fn delete(receipt: &Receipt) -> Result<(), String> {
    let path = format!("{PROFILES}/{}", receipt.id);
    let request = Request::new("DELETE", &path, &receipt.delete_token)?;
    request.send(None).await.map_err(|(_, reason)| reason)?;
    let is_deleted =
        request.0.status() == Ok(204) && request.0.response_url().ends_with(&format!("/{path}"));
    if is_deleted { Ok(()) } else { Err(format!("It is not deleted. {NOT_THE_HOST}")) }
}

/// Not `fetch`, which tells nothing of an upload's progress.
struct Request(XmlHttpRequest);

impl Request {
    fn new(method: &str, url: &str, token: &str) -> Result<Self, String> {
        let request = XmlHttpRequest::new().map_err(browser::reason)?;
        request.open(method, url).map_err(browser::reason)?;
        if !token.is_empty() {
            request
                .set_request_header("Authorization", &format!("Bearer {token}"))
                .map_err(|_| "That is not a token. Copy it again.")?;
        }
        Ok(Self(request))
    }

    /// Fails with the status, which is 0 if there was no answer, and a sentence.
    async fn send(&self, body: Option<&Blob>) -> Result<String, (u16, String)> {
        let ended = Promise::new(&mut |resolve, _| self.0.set_onloadend(Some(&resolve)));
        if self.0.send_with_opt_blob(body).is_ok() {
            let _ = JsFuture::from(ended).await;
        }
        let text = self.0.response_text().ok().flatten().unwrap_or_default();
        let kind = self.0.get_response_header("content-type").ok().flatten().unwrap_or_default();
        match self.0.status().unwrap_or(0) {
            200..300 => Ok(text),
            0 => Err((
                0,
                "The server did not answer. Check that it is running, reload this page if it needs \
                 you to sign in, and try again.".into(),
            )),
            status if kind.starts_with("text/plain") => Err((status, text)),
            status => Err((status, format!("The server answered {status}. Try again later."))),
        }
    }
}

fn new_key() -> String {
    let bytes = Uint8Array::new_with_length(16);
    fill_at_random(&bytes);
    hex::encode(bytes.to_vec())
}
