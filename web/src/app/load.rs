//! Opens files. Each set gets a new worker, so the open profile survives a failure or a Cancel.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use js_sys::Promise;
use wasm_bindgen_futures::spawn_local;
use web_sys::Blob;

use super::url_state::OWN_PROFILE;
use super::worker_client::WorkerClient;
use super::{History, Inputs, Loading, Opened, UrlState, fetch, storage};
use crate::browser;
use crate::protocol::{self, Request};

thread_local! {
    /// Counts loads. One that is no longer the latest stops at its next step.
    static LATEST: Cell<u32> = const { Cell::new(0) };
    static READING: RefCell<Option<Rc<WorkerClient>>> = RefCell::default();
    static SPARE: RefCell<Option<Promise>> = RefCell::default();
}

/// Starts a worker before it is needed.
pub(crate) fn prepare() {
    SPARE.with_borrow_mut(|spare| _ = spare.get_or_insert_with(browser::start_worker));
}

/// Opens the inputs of `url_state` and, once that has worked, goes there.
pub(crate) fn open(url_state: UrlState) {
    start(url_state, Some(History::Push));
}

/// Swaps in a newer state of the page's own profile. The view and the query stay.
pub fn refresh(contents: Blob) {
    fetch::replace_own_profile(contents);
    let state = super::state();
    let own = Inputs { profiles: vec![OWN_PROFILE.into()], ..Inputs::default() };
    match &state.opened {
        // Whatever the user is opening comes first.
        _ if is_busy() => {}
        None => {
            start(UrlState { inputs: own, ..(*state.url_state).clone() }, Some(History::Replace))
        }
        Some(_) if state.url_state.inputs.profiles == own.profiles => {
            start((*state.url_state).clone(), None)
        }
        Some(_) => {}
    }
}

pub(crate) fn is_busy() -> bool {
    super::state().loading.is_some() || READING.with_borrow(Option::is_some)
}

pub(crate) fn cancel() {
    LATEST.set(LATEST.get() + 1);
    if let Some(worker) = READING.take() {
        worker.close();
    }
    super::update(|state| state.loading = None);
}

/// Without `history`, it shows no progress and leaves the user wherever they are by then.
pub(super) fn start(url_state: UrlState, history: Option<History>) {
    cancel();
    let serial = LATEST.get();
    let report = move |phase, done, size| {
        let current = LATEST.get() == serial;
        if current && history.is_some() {
            super::update(|state| state.loading = Some(Loading { phase, done, size }));
        }
        current
    };
    report("Starting", 0, 0);
    spawn_local(async move {
        let outcome = load(&url_state.inputs, serial, report).await;
        if LATEST.get() != serial {
            return;
        }
        READING.take();
        super::update(|state| state.loading = None);
        match outcome {
            Ok(opened) => {
                let Inputs { profiles, baselines, binaries } = url_state.inputs.clone();
                let mut url_state = url_state;
                url_state.query.hide_idle_threads |=
                    !url_state.is_settled && opened.outline.hides_idle_threads;
                url_state.is_settled = true;
                super::update(|state| {
                    state.problem = None;
                    if let Some(old) = state.opened.replace(Rc::new(opened)) {
                        old.worker.close();
                    }
                });
                if let Some(history) = history {
                    super::arrive(url_state, history);
                }
                // Without storage, all that is lost is that a reload asks for the file again.
                let _ = storage::keep([profiles, baselines, binaries].concat()).await;
            }
            Err(cause) => {
                super::complain("That could not be opened", cause);
                super::restore_url();
            }
        }
    });
}

async fn load(
    inputs: &Inputs,
    serial: u32,
    report: impl Fn(&'static str, u64, u64) -> bool + Copy + 'static,
) -> Result<Opened, String> {
    let Inputs { profiles, baselines, binaries } = inputs;
    let started = SPARE.take().unwrap_or_else(browser::start_worker);
    let mut files = Vec::new();
    for input in profiles.iter().chain(baselines).chain(binaries) {
        files.push(fetch::file(input, &|done, size| report("Downloading", done, size)).await?);
    }
    let size = files[..files.len() - binaries.len()].iter().map(|file| file.size() as u64).sum();
    let on_read = move |done| {
        report(if done < size { "Reading" } else { "Adding up" }, done, size);
    };
    let worker = Rc::new(WorkerClient::new(started, on_read).await?);
    if !report("Reading", 0, size) {
        return Err("Cancelled.".into());
    }
    READING.set(Some(worker.clone()));
    let request = Request::Open { profiles: profiles.len(), baselines: baselines.len() };
    let outline = worker.send(&request, files.into_iter().map(Into::into).collect()).await?;
    Ok(Opened { serial, worker, outline: Rc::new(protocol::decode(&outline)) })
}
