//! The page's state, and the ways to change it.

mod fetch;
mod hooks;
pub(crate) mod load;
mod postponed;
pub(crate) mod storage;

mod worker_client;

use std::cell::RefCell;
use std::rc::Rc;

use gloo::events::EventListener;
use gloo::timers::callback::Timeout;
use gloo::utils::window;
use stackglass_analysis::explorer::outline::Outline;
use stackglass_analysis::query::{FunctionKey, Query, Transform};
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::spawn_local;
use yew::Callback;

pub(crate) use hooks::use_state_of_page;
pub use hooks::{
    Answer, Explorer, use_answer, use_answer_if, use_drawn, use_explorer, use_keydown, use_keys,
    use_size,
};
pub use load::refresh;
pub use stackglass_analysis::explorer::highlighting::Selected;

pub use postponed::Postponed;
pub use stackglass_analysis::explorer::link::parts::{COLOURING, Colouring};
pub use stackglass_analysis::explorer::link::{Inputs, OWN_PROFILE, UrlState, View};

use crate::browser;
use crate::protocol::{self, Question, Request};

#[derive(Clone, Default)]
pub(crate) struct State {
    pub url_state: Rc<UrlState>,
    pub opened: Option<Rc<Opened>>,
    pub loading: Option<Loading>,
    /// A heading and its cause.
    pub problem: Option<(&'static str, String)>,
    /// `url_state` is as a link or Back gave it, so views show it as it is and move nothing.
    pub is_restored: bool,
    pub dark: bool,
}

pub(crate) struct Opened {
    pub serial: u32,
    pub outline: Rc<Outline>,
    worker: Rc<worker_client::WorkerClient>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Loading {
    pub phase: &'static str,
    pub done: u64,
    /// 0 if unknown.
    pub size: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum History {
    Push,
    Replace,
}

thread_local! {
    static STATE: RefCell<State> = RefCell::default();
    static REDRAW: RefCell<Callback<()>> = RefCell::default();
    static LATE_URL: RefCell<Option<Timeout>> = RefCell::default();
}

pub(crate) fn state() -> State {
    STATE.with_borrow(Clone::clone)
}

pub(crate) fn update(change: impl FnOnce(&mut State)) {
    STATE.with_borrow_mut(change);
    REDRAW.with_borrow(Clone::clone).emit(());
}

/// Where the user is now. Components get it from [`use_explorer`], which also follows it.
pub fn url_state() -> Rc<UrlState> {
    state().url_state
}

/// Changes the URL as a step that Back undoes: for chips and views.
pub fn go(change: impl FnOnce(&mut UrlState)) {
    navigate(change, History::Push);
}

/// Changes the URL without a step in the history: for selecting, panning and zooming.
pub fn adjust(change: impl FnOnce(&mut UrlState)) {
    navigate(change, History::Replace);
}

pub fn select(function: FunctionKey) {
    adjust(|url_state| url_state.selected = Some(Selected::from(function)));
}

/// Selects `function` in `view`.
pub fn show(view: View, function: FunctionKey) {
    go(|url_state| {
        url_state.view = view;
        if url_state
            .selected
            .as_ref()
            .is_none_or(|it| it.function != function || it.group.is_some())
        {
            url_state.selected = Some(Selected::from(function));
        }
    });
}

pub fn transform(transform: Transform) {
    go(|url_state| {
        if url_state.query.transforms.last() != Some(&transform) {
            url_state.query.transforms.push(transform);
        }
    });
}

/// Asks the worker once, under the current query. A component usually wants [`use_answer`].
pub async fn ask<Q: Question>(question: Q) -> Result<Q::Answer, String> {
    let query = url_state().query.clone();
    let answer =
        send(std::any::type_name::<Q>(), protocol::encode(&question).into(), query).await?;
    Ok(protocol::decode(&answer))
}

async fn send(kind: &str, question: JsValue, query: Query) -> Result<JsValue, String> {
    let opened = state().opened.ok_or("No profile is open.")?;
    opened.worker.send(&Request::Ask { kind: kind.into(), query }, vec![question]).await
}

/// The name for an export: the profile's, then `ending`, such as `-graph.svg`.
pub fn export_name(ending: &str) -> String {
    let name = state().opened.map(|opened| opened.outline.name.clone()).unwrap_or_default();
    format!("{}{ending}", name.trim_end_matches(".glass"))
}

/// Saves the worker's answer as a file. `ending` is as for [`export_name`].
pub fn export(ending: &str, question: impl Question<Answer = Vec<u8>>) {
    let name = export_name(ending);
    spawn_local(async move {
        match ask(question).await {
            Ok(bytes) => browser::save(&name, &browser::blob(&bytes)),
            Err(cause) => complain("That could not be exported", cause),
        }
    });
}

/// Like [`export`], for what holds one side of a comparison. The file's name says which.
pub fn export_side(ending: &str, question: impl Question<Answer = Vec<u8>>) {
    export(&with_side(ending), question);
}

/// An export's `ending`, after the side of a comparison that is shown.
pub fn with_side(ending: &str) -> String {
    let State { opened, url_state, .. } = state();
    let side = match opened.is_some_and(|opened| opened.outline.baseline.is_some()) {
        true if url_state.flipped => "-before",
        true => "-after",
        false => "",
    };
    format!("{side}{ending}")
}

/// Shows an error until the user dismisses it.
pub fn complain(heading: &'static str, cause: String) {
    update(|state| state.problem = Some((heading, cause)));
}

fn navigate(change: impl FnOnce(&mut UrlState), history: History) {
    if history == History::Push {
        postponed::flush();
    }
    let old = url_state();
    let mut new = (*old).clone();
    change(&mut new);
    if new.query != old.query {
        new.follow_query(&old.query);
    }
    if new != *old {
        update(|state| state.is_restored = false);
        arrive(new, history);
    }
}

fn arrive(new: UrlState, history: History) {
    let write = |url_state: &UrlState, history| {
        let url = format!("#{}", url_state.fragment());
        let _ = window().history().and_then(|list| match history {
            History::Push => list.push_state_with_url(&JsValue::NULL, "", Some(&url)),
            History::Replace => list.replace_state_with_url(&JsValue::NULL, "", Some(&url)),
        });
    };
    let owed = LATE_URL.take().is_some();
    if history == History::Push {
        if owed {
            write(&url_state(), History::Replace);
        }
        write(&new, History::Push);
    } else {
        // Browsers refuse a page that rewrites its URL as often as a held key repeats.
        if !owed {
            write(&new, History::Replace);
        }
        let later = move || {
            LATE_URL.take();
            write(&url_state(), History::Replace);
        };
        LATE_URL.set(Some(Timeout::new(200, later)));
    }
    update(|state| state.url_state = Rc::new(new));
}

/// Goes where the URL says, now and whenever Back or the user changes it.
pub(crate) fn follow_url() {
    let follow = || {
        LATE_URL.take();
        let mut url_state = UrlState::parse(&window().location().hash().unwrap_or_default())
            .unwrap_or_else(|cause| {
                complain("This link could not be followed", cause.to_string());
                UrlState::default()
            });
        if url_state.inputs.profiles.is_empty() && fetch::has_own_profile() {
            url_state.inputs.profiles.push(OWN_PROFILE.into());
        }
        postponed::forget();
        update(|state| state.is_restored = true);
        let state = state();
        load::cancel();
        if url_state.inputs.profiles.is_empty() {
            update(|state| (state.opened, state.url_state) = (None, Rc::new(url_state)));
        } else if state.opened.is_some() && state.url_state.inputs == url_state.inputs {
            update(|state| state.url_state = Rc::new(url_state));
        } else {
            load::start(url_state, Vec::new(), Some(History::Replace));
        }
    };
    follow();
    EventListener::new(&window(), "popstate", move |_| follow()).forget();
}

/// Makes the URL say what is shown again, after a link that was not followed to its end.
pub(crate) fn restore_url() {
    if state().opened.is_some() {
        arrive((*url_state()).clone(), History::Replace);
    }
}
