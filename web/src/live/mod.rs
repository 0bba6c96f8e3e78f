//! The controls of a recording that is under way.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use gloo::utils::window;
use serde::Deserialize;
use stackglass_analysis::model::Unit;
use stackglass_analysis::words;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{JsFuture, spawn_local};
use web_sys::{RequestInit, Response};
use yew::platform::time::sleep;
use yew::prelude::*;

use crate::{app, browser};

const POLL: Duration = Duration::from_millis(400);
/// Gathering holds up the recorder, so it is followed by a rest in proportion, within limits.
const REST_PER_GATHERING: f64 = 10.0;
const REST_MILLISECONDS: (f64, f64) = (2000.0, 20_000.0);

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Phase {
    Recording,
    Paused,
    Ended,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
struct Status {
    phase: Phase,
    /// Nanoseconds for which it has been recording.
    recorded: u64,
}

#[component]
pub fn LiveBar() -> Html {
    html! {
        if let Some(base) = browser::meta("live") {
            <Bar {base} />
        }
    }
}

/// Stands in for the views until the recorder has something to show.
#[component]
pub fn Waiting() -> Html {
    let advice = html! { "The profile appears here once the recording has been started and has its first samples." };
    html! { <main>{ crate::ui::empty("Nothing has been recorded yet", advice) }</main> }
}

#[derive(PartialEq, Properties)]
struct BarProps {
    base: AttrValue,
}

#[component]
fn Bar(BarProps { base }: &BarProps) -> Html {
    // `Err` once the recorder no longer answers.
    let status = use_state_eq(|| None::<Result<Status, ()>>);
    let follows = use_memo((), |()| Cell::new(true));
    use_effect_with((), {
        let (base, status, follows) = (base.clone(), status.setter(), follows.clone());
        move |()| spawn_local(watch(base, status, follows))
    });
    let Some(Ok(Status { phase, recorded })) = *status else {
        return html! {
            if status.is_some() {
                <section class="live" aria-label="Recording">
                    <span role="status">{ "The recorder no longer answers. Its terminal says what it wrote." }</span>
                </section>
            }
        };
    };
    let (words, action) = match phase {
        Phase::Recording => ("Recording", Some(("Stop", "stop"))),
        Phase::Paused => ("Paused", Some(("Start", "start"))),
        Phase::Ended => ("The recording has ended", None),
    };
    let button = action.map(|(label, path)| {
        let url = format!("{base}/{path}");
        let press = move |_| {
            let url = url.clone();
            spawn_local(async move { drop(request("POST", &url).await) });
        };
        html! { <button class="primary" onclick={press}>{ label }</button> }
    });
    let gathered = match recorded {
        0 => "nothing gathered yet".into(),
        time => format!("{} gathered", words::amount(time as f64, Unit::Nanoseconds)),
    };
    html! {
        <section class={classes!("live", (phase == Phase::Recording).then_some("recording"))} aria-label="Recording">
            { button.unwrap_or_default() }
            <b role="status">{ words }</b>
            <span class="dim figure">{ gathered }</span>
            <span class="spacer" />
            if phase != Phase::Ended {
                <label>
                    <input type="checkbox" checked={follows.get()} onchange={move |_| follows.set(!follows.get())} />
                    { "Update while recording" }
                </label>
            }
        </section>
    }
}

/// Follows the recorder until it has ended and its last profile is shown.
async fn watch(
    base: AttrValue,
    show: UseStateSetter<Option<Result<Status, ()>>>,
    follows: Rc<Cell<bool>>,
) {
    let (mut shown, mut rest_until) = (None, 0.0);
    loop {
        let status = status(&base).await.ok();
        show.set(Some(status.ok_or(())));
        if let Some(status) = status.filter(|status| status.recorded > 0 && Some(*status) != shown)
        {
            let began = js_sys::Date::now();
            let is_due = status.phase != Phase::Recording || follows.get() && began >= rest_until;
            if is_due && let Ok(profile) = profile(&base).await {
                let now = js_sys::Date::now();
                let (shortest, longest) = REST_MILLISECONDS;
                rest_until = now + ((now - began) * REST_PER_GATHERING).clamp(shortest, longest);
                // A page that is busy opening something would drop it.
                if !app::load::is_busy() {
                    app::refresh(profile);
                    shown = Some(status);
                }
            }
        }
        if shown.is_some_and(|shown| shown.phase == Phase::Ended) {
            return;
        }
        sleep(POLL).await;
    }
}

async fn status(base: &str) -> Result<Status, JsValue> {
    let text = JsFuture::from(request("GET", &format!("{base}/status")).await?.text()?).await?;
    serde_json::from_str(&text.as_string().unwrap_or_default()).map_err(|_| JsValue::NULL)
}

async fn profile(base: &str) -> Result<web_sys::Blob, JsValue> {
    JsFuture::from(request("GET", &format!("{base}/profile")).await?.blob()?).await?.dyn_into()
}

async fn request(method: &str, url: &str) -> Result<Response, JsValue> {
    let options = RequestInit::new();
    options.set_method(method);
    let response: Response =
        JsFuture::from(window().fetch_with_str_and_init(url, &options)).await?.dyn_into()?;
    if response.ok() { Ok(response) } else { Err(response.into()) }
}
