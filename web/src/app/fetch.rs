//! Turns the name of an input into its files.

use std::cell::RefCell;

use js_sys::{Array, Reflect, Uint8Array};
use stackglass_analysis::model::base_name;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Blob, File, ReadableStreamDefaultReader, Response};

use super::OWN_PROFILE;
use super::storage;
use crate::browser;

thread_local! {
    /// Replaces what the page came with, in a live recording.
    static NEWEST: RefCell<Option<Blob>> = RefCell::default();
}

/// Told the bytes that have arrived and how many are expected, or 0. Returns whether to go on.
pub(super) type Progress<'a> = &'a dyn Fn(u64, u64) -> bool;

pub(super) fn has_own_profile() -> bool {
    NEWEST.with_borrow(Option::is_some)
        || browser::meta("profile").is_some()
        || browser::find("script[data-file=profile]").is_some()
}

pub(super) fn replace_own_profile(contents: Blob) {
    NEWEST.set(Some(contents));
}

pub(super) async fn files(input: &str, progress: Progress<'_>) -> Result<Vec<File>, String> {
    if input.starts_with(storage::SCHEME) {
        let gone = "This link is to a file that was dropped into a browser, and this browser does \
            not have it. Drop the file again; to pass a profile on, use Share.";
        return storage::find(input).await.ok_or(gone.into());
    }
    let (name, contents) = if input == OWN_PROFILE {
        let name = browser::find("meta[name=stackglass-profile]")
            .and_then(|meta| meta.get_attribute("data-name"));
        let contents = match (NEWEST.with_borrow(Clone::clone), browser::meta("profile")) {
            (Some(newest), _) => newest,
            (None, Some(url)) => download(&url, progress).await?,
            (None, None) => JsFuture::from(browser::embedded("profile"))
                .await
                .and_then(JsCast::dyn_into)
                .map_err(|_| "This page holds no readable profile. Drop one on it.")?,
        };
        (name.unwrap_or_default(), contents)
    } else {
        let path = input.split(['?', '#']).next().unwrap_or(input);
        (base_name(path).into(), download(input, progress).await?)
    };
    File::new_with_blob_sequence(&Array::of1(&contents), &name)
        .map(|file| vec![file])
        .map_err(browser::reason)
}

async fn download(url: &str, progress: Progress<'_>) -> Result<Blob, String> {
    let failed = |error| {
        format!(
            "{url} could not be fetched ({}). Its server must be running and allow this page to \
             read it; otherwise download the file and drop it here.",
            browser::reason(error)
        )
    };
    let fetched = JsFuture::from(gloo::utils::window().fetch_with_str(url)).await;
    let response: Response = fetched.map_err(failed)?.unchecked_into();
    let header = |name| response.headers().get(name).ok().flatten().unwrap_or_default();
    if !response.ok() {
        let mut said = String::new();
        if header("content-type").starts_with("text/plain") {
            let text = JsFuture::from(response.text().map_err(failed)?).await.map_err(failed)?;
            said = text.as_string().unwrap_or_default().chars().take(500).collect();
        }
        return Err(format!("The server answered {} for {url}. {said}", response.status()));
    }
    if response.redirected() && header("content-type").starts_with("text/html") {
        return Err(format!(
            "{url} leads to a web page, and not to a profile. If you have to sign in, reload this page."
        ));
    }
    let size = header("content-length").parse().unwrap_or(0);
    read(&response, &|bytes| progress(bytes, size)).await.map_err(failed)
}

async fn read(response: &Response, progress: &dyn Fn(u64) -> bool) -> Result<Blob, JsValue> {
    let (chunks, mut bytes) = (Array::new(), 0);
    if let Some(body) = response.body() {
        let reader = ReadableStreamDefaultReader::new(&body)?;
        while let Ok(chunk) = Reflect::get(&JsFuture::from(reader.read()).await?, &"value".into())?
            .dyn_into::<Uint8Array>()
        {
            bytes += u64::from(chunk.length());
            chunks.push(&chunk);
            if bytes > crate::protocol::LARGEST_INPUT || !progress(bytes) {
                let _ = reader.cancel();
                return Err("it is over the browser's limit of 1 GiB".into());
            }
        }
    }
    Blob::new_with_u8_array_sequence(&chunks)
}
