//! Opens files. Each set gets a new worker, so the open profile survives a failure or a Cancel.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use js_sys::{Array, Promise};
use stackglass_analysis::explorer::given::{Role, Usage};
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::{JsFuture, spawn_local};
use web_sys::{Blob, File};

use super::OWN_PROFILE;
use super::worker_client::WorkerClient;
use super::{History, Inputs, Loading, Opened, UrlState, fetch, storage};
use crate::browser;
use crate::protocol::{self, Opening, Request};
use crate::read_ahead::ReadAhead;

const FIRST_VIEWS: Duration = Duration::from_secs(1);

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
    open_with(url_state, Vec::new());
}

/// Like [`open`], and offers the profiles more binaries and sources. Those that are used become inputs.
pub(crate) fn open_with(url_state: UrlState, offered: Vec<(Role, File)>) {
    start(url_state, offered, Some(History::Push));
}

/// Swaps in a newer state of the page's own profile. The view and the query stay.
pub fn refresh(contents: Blob) {
    fetch::replace_own_profile(contents);
    let state = super::state();
    let own = Inputs::of(vec![OWN_PROFILE.into()]);
    match &state.opened {
        // Whatever the user is opening comes first.
        _ if is_busy() => {}
        None => {
            let mut url_state = (*state.url_state).clone();
            url_state.inputs = own;
            start(url_state, Vec::new(), Some(History::Replace));
        }
        Some(_) if state.url_state.inputs.profiles == own.profiles => {
            start((*state.url_state).clone(), Vec::new(), None)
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
pub(super) fn start(mut url_state: UrlState, offered: Vec<(Role, File)>, history: Option<History>) {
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
        let outcome = load(&mut url_state.inputs, offered, serial, report).await;
        if LATEST.get() != serial {
            return;
        }
        READING.take();
        super::update(|state| state.loading = None);
        match outcome {
            Ok((opened, reasons)) => {
                let inputs: Vec<String> = url_state.inputs.all().cloned().collect();
                let is_same_step = url_state == *super::url_state();
                url_state.query.hide_idle_threads |=
                    !url_state.is_settled && opened.outline.hides_idle_threads;
                url_state.is_settled = true;
                super::update(|state| {
                    state.problem =
                        (!reasons.is_empty()).then(|| ("Not everything was used", listed(reasons)));
                    if let Some(old) = state.opened.replace(Rc::new(opened)) {
                        old.worker.close();
                    }
                });
                if let Some(history) = history {
                    super::arrive(url_state, if is_same_step { History::Replace } else { history });
                }
                // Copying a large file would compete with its first views for the processor.
                if storage::has_uncopied(&inputs) {
                    yew::platform::time::sleep(FIRST_VIEWS).await;
                }
                // Without storage, all that is lost is that a reload asks for the file again.
                let _ = storage::keep(inputs).await;
            }
            Err(cause) => {
                super::complain("That could not be opened", cause);
                super::restore_url();
            }
        }
    });
}

fn listed(mut reasons: Vec<String>) -> String {
    const MOST: usize = 8;
    if reasons.len() > MOST {
        let more = reasons.drain(MOST..).count();
        reasons.push(format!("And {more} more."));
    }
    reasons.join("\n")
}

/// Also says why any of `offered` was not used, and adds the others to `inputs`.
async fn load(
    inputs: &mut Inputs,
    offered: Vec<(Role, File)>,
    serial: u32,
    report: impl Fn(&'static str, u64, u64) -> bool + Copy + 'static,
) -> Result<(Opened, Vec<String>), String> {
    let started = SPARE.take().unwrap_or_else(browser::start_worker);
    let fetch = async |inputs: &[String]| {
        let mut files = Vec::new();
        for input in inputs {
            files.extend(
                fetch::files(input, &|done, size| report("Downloading", done, size)).await?,
            );
        }
        Ok::<_, String>(files)
    };
    let (profiles, baselines) = (fetch(&inputs.profiles).await?, fetch(&inputs.baselines).await?);
    let mut given = Vec::new();
    for (role, inputs) in lists_by_role(inputs) {
        given.extend(fetch(inputs).await?.into_iter().map(|file| (role, file)));
    }
    let earlier = given.len();
    given.extend(offered);

    // Each takes memory until the worker comes to it, so of many files only the first have one.
    let ahead: Vec<_> = profiles.iter().chain(&baselines).take(2).map(ReadAhead::start).collect();
    let size = profiles.iter().chain(&baselines).map(|file| file.size() as u64).sum();
    let on_read = move |done| {
        report(if done < size { "Reading" } else { "Adding up" }, done, size);
    };
    let worker = Rc::new(WorkerClient::new(started, on_read).await?);
    if !report("Reading", 0, size) {
        return Err("Cancelled.".into());
    }
    READING.set(Some(worker.clone()));
    let roles = given.iter().map(|&(role, _)| role).collect();
    let request = Request::Open(Opening {
        profiles: profiles.len(),
        baselines: baselines.len(),
        roles,
        earlier,
    });
    let files = profiles.iter().chain(&baselines).chain(given.iter().map(|(_, file)| file));
    let mut attached = Vec::new();
    for (index, file) in files.enumerate() {
        attached.push(attachment(file, ahead.get(index).and_then(Option::as_ref)).await);
    }
    let answer = worker.send(&request, attached).await?;
    let (outline, Usage { used, reasons }) = protocol::decode(&answer);
    if used.iter().any(|&(_, index)| index >= earlier) {
        for (role, inputs) in lists_by_role(inputs) {
            let files: Vec<_> =
                used.iter().filter(|it| it.0 == role).map(|it| given[it.1].1.clone()).collect();
            *inputs = Vec::from_iter((!files.is_empty()).then(|| storage::hold(files)));
        }
    }
    storage::copy_bytes(&Vec::from_iter(inputs.all().cloned()), storage::SMALL).await;
    Ok((Opened { serial, worker, outline: Rc::new(outline) }, reasons))
}

/// A file as the worker takes it. In a page that was opened from disk, WebKit lets no worker read
/// a file, so there its bytes go with it.
async fn attachment(file: &File, ahead: Option<&ReadAhead>) -> JsValue {
    const LARGEST_COPIED: f64 = (64 << 20) as f64;
    let is_on_disk = gloo::utils::window().location().protocol().is_ok_and(|it| it == "file:");
    let bytes = match is_on_disk && file.size() <= LARGEST_COPIED {
        true => JsFuture::from(file.array_buffer()).await.unwrap_or_default(),
        false => JsValue::UNDEFINED,
    };
    Array::of3(file, &bytes, &ahead.map(ReadAhead::memory).unwrap_or_default()).into()
}

fn lists_by_role(inputs: &mut Inputs) -> [(Role, &mut Vec<String>); 3] {
    [
        (Role::Binary, &mut inputs.binaries),
        (Role::Source, &mut inputs.sources),
        (Role::BaselineSource, &mut inputs.baseline_sources),
    ]
}
