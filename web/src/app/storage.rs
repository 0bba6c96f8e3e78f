//! Keeps the latest dropped files in the browser, so that a reload finds them.

use std::cell::RefCell;
use std::collections::BTreeMap;

use js_sys::{Array, Promise};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{File, IdbDatabase, IdbObjectStore, IdbRequest, IdbTransactionMode, Response};

use crate::browser;

pub(super) const SCHEME: &str = "local:";
const STORE: &str = "files";
const MOST_FILES: u32 = 12;

/// Files up to this size are copied before their profile is shown, and larger ones afterwards.
pub(super) const SMALL: f64 = (8 << 20) as f64;

#[derive(Clone)]
struct Held {
    files: Vec<File>,
    /// The browser has their bytes. Until then they are read from the disk, where they may change.
    is_copy: bool,
}

thread_local! {
    /// This visit's files, which need no storage.
    static HELD: RefCell<BTreeMap<String, Held>> = RefCell::default();
}

/// Gives `files` the name by which a URL refers to them. Names sort by age.
pub(crate) fn hold(files: Vec<File>) -> String {
    HELD.with_borrow_mut(|held| {
        let name = format!("{SCHEME}{:x}-{:x}", js_sys::Date::now() as u64, held.len());
        held.insert(name.clone(), Held { files, is_copy: false });
        name
    })
}

fn held(name: &str) -> Option<Held> {
    HELD.with_borrow(|held| held.get(name).cloned())
}

pub(super) async fn find(name: &str) -> Option<Vec<File>> {
    if let Some(held) = held(name) {
        return Some(held.files);
    }
    let stored = finished(&store().await.ok()?.get(&name.into()).ok()?).await.ok()?;
    // The value is a file, or a list of them.
    Array::of1(&stored).flat(1).iter().map(|file| file.dyn_into().ok()).collect()
}

pub(super) fn has_uncopied(names: &[String]) -> bool {
    names.iter().filter_map(|name| held(name)).any(|held| !held.is_copy)
}

/// Copies the bytes of those of `names` that were dropped and are no larger than `most`.
pub(super) async fn copy_bytes(names: &[String], most: f64) {
    for name in names {
        let is_due =
            |it: &Held| !it.is_copy && it.files.iter().map(|file| file.size()).sum::<f64>() <= most;
        let Some(Held { mut files, .. }) = held(name).filter(is_due) else { continue };
        for file in &mut files {
            // A browser that has no room for the copy can still read the file while it is unchanged.
            if let Ok(copy) = copy(file).await {
                *file = copy;
            }
        }
        HELD.with_borrow_mut(|held| held.insert(name.clone(), Held { files, is_copy: true }));
    }
}

async fn copy(file: &File) -> Result<File, JsValue> {
    let bytes = Response::new_with_opt_readable_stream(Some(&file.stream()))?.blob()?;
    browser::file(&JsFuture::from(bytes).await?.dyn_into()?, &file.name(), file.last_modified())
}

/// Stores those of `names` that were dropped, and forgets the oldest others.
pub(super) async fn keep(names: Vec<String>) -> Result<(), JsValue> {
    copy_bytes(&names, f64::INFINITY).await;
    let store = store().await?;
    for name in &names {
        if let Some(held) = held(name) {
            store.put_with_key(&Array::from_iter(held.files), &name.into())?;
        }
    }
    let stored: Array = finished(&store.get_all_keys()?).await?.unchecked_into();
    for old in stored.slice(0, stored.length().saturating_sub(MOST_FILES)) {
        if !names.iter().any(|name| old == *name) {
            store.delete(&old)?;
        }
    }
    Ok(())
}

async fn store() -> Result<IdbObjectStore, JsValue> {
    let factory = gloo::utils::window().indexed_db()?.ok_or(JsValue::NULL)?;
    let opening = factory.open("stackglass")?;
    let upgrading = opening.clone();
    let create = Closure::once_into_js(move || {
        upgrading.result()?.unchecked_into::<IdbDatabase>().create_object_store(STORE).map(drop)
    });
    opening.set_onupgradeneeded(Some(create.unchecked_ref()));
    let database: IdbDatabase = finished(&opening).await?.unchecked_into();
    database
        .transaction_with_str_and_mode(STORE, IdbTransactionMode::Readwrite)?
        .object_store(STORE)
}

async fn finished(request: &IdbRequest) -> Result<JsValue, JsValue> {
    JsFuture::from(Promise::new(&mut |resolve, reject| {
        request.set_onsuccess(Some(&resolve));
        request.set_onerror(Some(&reject));
    }))
    .await?;
    request.result()
}
