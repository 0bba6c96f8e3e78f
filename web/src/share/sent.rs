//! Links that have been made, and taking them back.

use serde::{Deserialize, Serialize};
use wasm_bindgen_futures::spawn_local;
use web_sys::HtmlInputElement;
use yew::prelude::*;

use super::send::{self, Receipt};
use crate::browser;
use crate::ui::Icon;

const SETTING: &str = "uploads";

/// One link. A comparison takes two uploads.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Sent {
    pub name: String,
    pub link: String,
    pub receipts: Vec<Receipt>,
    /// In seconds since 1970. The first release did not keep it.
    #[serde(default)]
    pub uploaded: Option<u64>,
}

impl Sent {
    pub fn new(name: String) -> Self {
        Self { name, link: String::new(), receipts: Vec::new(), uploaded: Some(now()) }
    }
}

fn now() -> u64 {
    (js_sys::Date::now() / 1000.0) as u64
}

fn date(seconds: u64) -> String {
    let date = js_sys::Date::new(&(seconds as f64 * 1000.0).into());
    date.to_locale_string("default", &js_sys::Object::new()).into()
}

/// A viewer that passes uploads on remembers them itself.
fn is_on_a_host() -> bool {
    browser::meta("host").as_deref() == Some(send::THIS_SERVER)
}

/// This browser's uploads to this host that have not expired, newest first.
fn remembered() -> Vec<Sent> {
    let all =
        browser::setting(SETTING).and_then(|json| serde_json::from_str::<Vec<Sent>>(&json).ok());
    let lasts = |receipt: &Receipt| receipt.expires.is_none_or(|expires| now() < expires);
    all.into_iter().flatten().filter(|sent| sent.receipts.iter().any(lasts)).collect()
}

pub fn remember(sent: &Sent) {
    if is_on_a_host() {
        edit(|all| all.insert(0, sent.clone()));
    }
}

fn edit(change: impl FnOnce(&mut Vec<Sent>)) {
    let mut all = remembered();
    change(&mut all);
    browser::keep_setting(SETTING, &serde_json::to_string(&all).unwrap_or_default());
}

/// A link to copy. A page without a clipboard leaves that to the user.
pub fn link_field(link: &str, autofocus: &NodeRef) -> Html {
    let copied = link.to_owned();
    let select = |event: FocusEvent| {
        // Backwards, so that the field shows the start of the link.
        let field: HtmlInputElement = event.target_unchecked_into();
        let _ = field.set_selection_range_with_direction(0, u32::MAX, "backward");
    };
    html! {
        <div class="row">
            <input ref={autofocus} readonly=true aria-label="Link" value={link.to_owned()} onfocus={select} />
            if browser::can_copy() {
                <button type="button" onclick={move |_| browser::copy(&copied)}>{ Icon::Copy.html() }{ "Copy" }</button>
            }
        </div>
    }
}

#[derive(PartialEq, Properties)]
pub struct SentProps {
    pub sent: Sent,
    /// It went through a viewer, which remembers it in place of the browser.
    #[prop_or_default]
    pub relayed: bool,
}

/// What follows an upload.
#[component]
pub fn Done(SentProps { sent, relayed }: &SentProps) -> Html {
    let field = use_node_ref();
    use_effect_with(field.clone(), |field| {
        drop(field.cast::<HtmlInputElement>().map(|field| field.focus()))
    });
    let until = sent
        .receipts
        .first()
        .and_then(|receipt| receipt.expires)
        .map(|expires| format!(" until {}", date(expires)));
    let ids: Vec<&str> = sent.receipts.iter().map(|receipt| &receipt.id[..]).collect();
    html! {
        <div class="fields">
            <p role="status">{ format!("Anyone with this link can open this view{}.", until.unwrap_or_default()) }</p>
            { link_field(&sent.link, &field) }
            if *relayed {
                <p class="dim">{ "To take it back: " }<code>{ "stackglass uploads --delete " }{ ids.join(" ") }</code></p>
            } else {
                <Upload sent={sent.clone()} />
            }
        </div>
    }
}

/// This browser's uploads to this host, if it has any.
#[component]
pub fn Uploads() -> Html {
    let all = if is_on_a_host() { remembered() } else { Vec::new() };
    html! {
        if !all.is_empty() {
            <details class="uploads">
                <summary>{ format!("Uploaded from this browser ({})", all.len()) }</summary>
                for sent in all { <Upload key={sent.link.clone()} sent={sent.clone()} /> }
            </details>
        }
    }
}

/// A line with the upload's name and a button that deletes it.
#[component]
pub fn Upload(SentProps { sent, .. }: &SentProps) -> Html {
    let outcome = use_state(|| None::<Result<(), String>>);
    let delete = {
        let (sent, outcome) = (sent.clone(), outcome.clone());
        move |_| {
            let (sent, outcome) = (sent.clone(), outcome.clone());
            spawn_local(async move { outcome.set(Some(delete(&sent).await)) });
        }
    };
    let until = sent.receipts.first().and_then(|receipt| receipt.expires);
    let dates = [sent.uploaded.map(date), until.map(|it| format!("kept until {}", date(it)))];
    let dates = Vec::from_iter(dates.into_iter().flatten()).join(", ");
    html! {
        <div class="row upload">
            if *outcome == Some(Ok(())) {
                <span role="status">{ format!("{} has been deleted from the host.", sent.name) }</span>
            } else {
                <a class="clipped" href={sent.link.clone()} target="_blank">{ &sent.name }</a>
                <span class="dim">{ dates }</span>
                <button type="button" class="link" onclick={delete}>{ "Delete from the host" }</button>
                if let Some(Err(cause)) = &*outcome {
                    <span class="failure" role="alert">{ cause }</span>
                }
            }
        </div>
    }
}

pub async fn delete(sent: &Sent) -> Result<(), String> {
    for receipt in &sent.receipts {
        send::delete(receipt).await?;
    }
    edit(|all| all.retain(|other| other != sent));
    Ok(())
}
