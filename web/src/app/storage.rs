//! Keeps the latest dropped files in the browser, so that a reload finds them.

use std::cell::RefCell;
use std::collections::BTreeMap;

use js_sys::{Array, Promise};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{File, IdbDatabase, IdbObjectStore, IdbRequest, IdbTransactionMode};

pub(super) const SCHEME: &str = "local:";
const STORE: &str = "files";
const MOST_FILES: u32 = 8;

thread_local! {
    /// This visit's files, which need no storage.
    static HELD: RefCell<BTreeMap<String, File>> = RefCell::default();
}

/// Gives `file` the name by which a URL refers to it. Names sort by age.
pub(crate) fn hold(file: File) -> String {
    HELD.with_borrow_mut(|held| {
        let name = format!("{SCHEME}{:x}-{:x}", js_sys::Date::now() as u64, held.len());
        held.insert(name.clone(), file);
        name
    })
}

pub(super) async fn find(name: &str) -> Option<File> {
    if let Some(file) = HELD.with_borrow(|held| held.get(name).cloned()) {
        return Some(file);
    }
    finished(&store().await.ok()?.get(&name.into()).ok()?).await.ok()?.dyn_into().ok()
}

/// Stores those of `names` that were dropped, and forgets the oldest others.
pub(super) async fn keep(names: Vec<String>) -> Result<(), JsValue> {
    let store = store().await?;
    for name in &names {
        if let Some(file) = HELD.with_borrow(|held| held.get(name).cloned()) {
            store.put_with_key(&file, &name.into())?;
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
