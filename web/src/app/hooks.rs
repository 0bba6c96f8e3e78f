//! What a component needs from the page.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use gloo::events::{EventListener, EventListenerOptions};
use stackglass_analysis::explorer::outline::Outline;
use stackglass_analysis::query::Query;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::spawn_local;
use web_sys::{Element, ResizeObserver};
use yew::prelude::*;

use super::{State, UrlState};
use crate::browser;
use crate::protocol::Question;

/// The context of everything that is shown while a profile is open.
#[derive(Clone, PartialEq)]
pub struct Explorer {
    pub url_state: Rc<UrlState>,
    pub outline: Rc<Outline>,
    /// A canvas must be painted again when this changes.
    pub dark: bool,
    /// Changes whenever the worker's profile does.
    pub(crate) version: u32,
    /// The URL is as a link or Back gave it. A view then moves nothing to show the selection.
    pub is_restored: bool,
}

#[hook]
pub fn use_explorer() -> Explorer {
    use_context().expect("a profile is open")
}

/// The whole state, for the root component, which is drawn again whenever it changes.
#[hook]
pub(crate) fn use_state_of_page() -> State {
    let redraw = use_force_update();
    super::REDRAW.set(Callback::from(move |()| redraw.force_update()));
    super::state()
}

/// The latest answer to a question. While a newer one is on its way, it is `stale`.
pub struct Answer<T> {
    pub value: Option<Rc<T>>,
    pub error: Option<String>,
    pub stale: bool,
}

impl<T> Answer<T> {
    /// Fills the view with `content`, dimmed if it stays stale, or with the error.
    pub fn show(&self, content: impl FnOnce(&Rc<T>) -> Html) -> Html {
        html! {
            <div class="answer" aria-busy={self.stale.to_string()}>
                if let Some(error) = &self.error {
                    <p class="empty" role="alert">{ error }</p>
                } else {
                    { self.value.as_ref().map(content).unwrap_or_default() }
                }
            </div>
        }
    }
}

type Asked<Q> = (Q, Query, u32);

struct QuestionState<Q: Question> {
    wanted: Option<Asked<Q>>,
    answered: Option<Asked<Q>>,
    outcome: Option<Result<Rc<Q::Answer>, String>>,
    under_way: bool,
}

/// Asks the worker, and again whenever the question, the query or the profile changes.
///
/// Only one request is ever under way, so a slow worker skips to the newest question.
#[hook]
pub fn use_answer<Q>(question: Q) -> Answer<Q::Answer>
where
    Q: Question,
{
    use_answer_if(Some(question))
}

/// Like [`use_answer`], with no answer while there is no question.
#[hook]
pub fn use_answer_if<Q>(question: Option<Q>) -> Answer<Q::Answer>
where
    Q: Question,
{
    let explorer = use_explorer();
    let redraw = use_force_update();
    let shared = use_mut_ref(|| QuestionState::<Q> {
        wanted: None,
        answered: None,
        outcome: None,
        under_way: false,
    });
    let mut exchange = shared.borrow_mut();
    exchange.wanted =
        question.map(|asked| (asked, explorer.url_state.query.clone(), explorer.version));
    if exchange.wanted.is_none() {
        (exchange.answered, exchange.outcome) = (None, None);
    }
    let stale = exchange.wanted != exchange.answered;
    if stale && !exchange.under_way {
        exchange.under_way = true;
        spawn_local(ask_wanted(shared.clone(), redraw));
    }
    Answer {
        value: exchange.outcome.clone().and_then(Result::ok),
        error: exchange.outcome.clone().and_then(Result::err),
        stale,
    }
}

async fn ask_wanted<Q: Question>(
    shared: Rc<RefCell<QuestionState<Q>>>,
    redraw: UseForceUpdateHandle,
) {
    if Q::ASIDE {
        yew::platform::time::sleep(Duration::ZERO).await;
    }
    let asked = shared.borrow().wanted.clone();
    if let Some((question, query, version)) = asked.clone() {
        let encoded = crate::protocol::encode(&question).into();
        let outcome = super::send(std::any::type_name::<Q>(), encoded, query).await;
        // A worker that was replaced meanwhile fails its requests, which is no news to the user.
        if super::state().opened.is_some_and(|opened| opened.serial == version) {
            let mut exchange = shared.borrow_mut();
            exchange.outcome = Some(outcome.map(|bytes| Rc::new(crate::protocol::decode(&bytes))));
            exchange.answered = asked;
        }
    }
    shared.borrow_mut().under_way = false;
    redraw.force_update();
}

/// Sets the mark `drawn:VIEW` each time a current answer has been rendered.
#[hook]
pub fn use_drawn<T>(view: &'static str, answer: &Answer<T>)
where
    T: 'static,
{
    let drawn = answer.value.as_ref().filter(|_| !answer.stale).map(Rc::as_ptr);
    use_effect_with(drawn, move |drawn| {
        if drawn.is_some() {
            browser::mark_drawn(view);
        }
    });
}

/// Offers `handle` each single-key shortcut, as `KeyboardEvent.key`. It says whether it took it.
///
/// Keys meant for a field, menu or dialog are not offered, nor Enter and Space on a control.
#[hook]
pub fn use_keys<F>(handle: F)
where
    F: Fn(&str) -> bool + 'static,
{
    use_keydown(move |event| is_shortcut(event) && handle(&event.key()));
}

/// Offers `handle` every key, wherever the focus is. It says whether it took it.
#[hook]
pub fn use_keydown<F>(handle: F)
where
    F: Fn(&KeyboardEvent) -> bool + 'static,
{
    let latest = use_mut_ref(|| None);
    *latest.borrow_mut() = Some(Rc::new(handle));
    use_effect_with((), move |()| {
        let options = EventListenerOptions::enable_prevent_default();
        let listener = EventListener::new_with_options(
            &gloo::utils::window(),
            "keydown",
            options,
            move |event| {
                let handle = latest.borrow().clone();
                if handle.zip(event.dyn_ref()).is_some_and(|(handle, key)| handle(key)) {
                    event.prevent_default();
                }
            },
        );
        move || drop(listener)
    });
}

fn is_shortcut(event: &KeyboardEvent) -> bool {
    let key = event.key();
    let owners = match key.as_str() {
        "Enter" | " " => "input, textarea, select, dialog, [role=menu], button, a, summary",
        _ => "input:not([type=checkbox]), textarea, select, dialog, [role=menu]",
    };
    let switched_off =
        key.chars().count() == 1 && browser::setting("keys").as_deref() == Some("off");
    let modified = event.ctrl_key() || event.meta_key() || event.alt_key();
    !(modified || switched_off || event.default_prevented())
        && browser::closest(event, owners).is_none()
        && browser::find("dialog[open]").is_none()
}

/// The inner width and height of an element in CSS pixels; zero until it is laid out.
#[hook]
pub fn use_size(node: &NodeRef) -> (f64, f64) {
    let size = use_state_eq(|| (0.0, 0.0));
    let setter = size.setter();
    use_effect_with(node.clone(), move |node| {
        let watching = node.cast::<Element>().and_then(|element| {
            let measured = element.clone();
            let measure = move || {
                setter.set((measured.client_width().into(), measured.client_height().into()));
            };
            measure();
            let measure = Closure::<dyn Fn()>::new(measure);
            let observer = ResizeObserver::new(measure.as_ref().unchecked_ref()).ok()?;
            observer.observe(&element);
            Some((observer, measure))
        });
        move || watching.into_iter().for_each(|(observer, _)| observer.disconnect())
    });
    *size
}
