//! Small services of the browser.

use gloo::timers::callback::Timeout;
use gloo::utils::{document, window};
use js_sys::{Array, Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use web_sys::{Blob, Element, Event, File, FilePropertyBag, HtmlAnchorElement, HtmlElement, Url};

#[wasm_bindgen(js_namespace = stackglassBoot)]
extern "C" {
    /// From `boot.js`: a file of an offline copy as a `Blob`, or undefined.
    pub(crate) fn embedded(name: &str) -> Promise;

    /// From `boot.js`: a `Worker` that is ready for requests.
    #[wasm_bindgen(js_name = startWorker)]
    pub(crate) fn start_worker() -> Promise;
}

pub fn find(selector: &str) -> Option<HtmlElement> {
    document().query_selector(selector).ok()??.dyn_into().ok()
}

/// The nearest element that matches `selector`, from the event's target outwards.
pub fn closest(event: &Event, selector: &str) -> Option<Element> {
    event.target()?.dyn_into::<Element>().ok()?.closest(selector).ok()?
}

/// The content of `<meta name="stackglass-NAME">`, by which a server speaks to the page.
pub fn meta(name: &str) -> Option<String> {
    find(&format!("meta[name=stackglass-{name}]"))?.get_attribute("content")
}

pub fn blob(bytes: &[u8]) -> Blob {
    Blob::new_with_u8_array_sequence(&Array::of1(&Uint8Array::from(bytes))).unwrap_throw()
}

/// `modified` is in milliseconds since 1970. `name` may be a path.
pub fn file(contents: &Blob, name: &str, modified: f64) -> Result<File, JsValue> {
    let options = FilePropertyBag::new();
    options.set_last_modified(modified);
    File::new_with_blob_sequence_and_options(&Array::of1(contents), name, &options)
}

/// Offers `contents` as a download.
pub fn save(name: &str, contents: &Blob) {
    let Ok(url) = Url::create_object_url_with_blob(contents) else { return };
    let link: HtmlAnchorElement = document().create_element("a").unwrap_throw().unchecked_into();
    link.set_href(&url);
    link.set_download(name);
    link.click();
    Timeout::new(60_000, move || drop(Url::revoke_object_url(&url))).forget();
}

/// Whether the browser has a clipboard to copy to: it withholds it from plain HTTP pages.
pub fn can_copy() -> bool {
    window().is_secure_context()
}

pub fn copy(text: &str) {
    if can_copy() {
        let _ = window().navigator().clipboard().write_text(text);
        announce("Copied");
    }
}

/// Has a screen reader say `text`.
pub fn announce(text: &str) {
    if let Some(region) = find("#announcer") {
        region.set_text_content(Some(text));
    }
}

/// Sets a performance mark, for tests and benchmarks.
pub fn mark(name: &str) {
    if let Some(performance) = window().performance() {
        let _ = performance.mark(name);
    }
}

/// Sets the performance mark `drawn:VIEW`.
pub fn mark_drawn(view: &str) {
    mark(&format!("drawn:{view}"));
}

/// The value of a CSS custom property such as `--text`, for painting on a canvas.
pub fn css_value(name: &str) -> String {
    let style = window().get_computed_style(&gloo::utils::document_element()).ok().flatten();
    style.and_then(|style| style.get_property_value(name).ok()).unwrap_or_default()
}

/// A setting of this browser. Storage may be switched off, and then nothing is kept.
pub(crate) fn setting(name: &str) -> Option<String> {
    window().local_storage().ok()??.get_item(&format!("stackglass-{name}")).ok()?
}

pub(crate) fn keep_setting(name: &str, value: &str) {
    if let Ok(Some(storage)) = window().local_storage() {
        let _ = storage.set_item(&format!("stackglass-{name}"), value);
    }
}

/// The message of a thrown value.
pub fn reason(error: JsValue) -> String {
    let message = js_sys::Reflect::get(&error, &"message".into()).unwrap_or(error);
    message.as_string().unwrap_or_else(|| "the browser gave no reason".into())
}
