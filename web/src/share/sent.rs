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
}

/// This browser's uploads to this host that have not expired, newest first.
pub fn remembered() -> Vec<Sent> {
    let all =
        browser::setting(SETTING).and_then(|json| serde_json::from_str::<Vec<Sent>>(&json).ok());
    let now = (js_sys::Date::now() / 1000.0) as u64;
    let lasts = |receipt: &Receipt| receipt.expires.is_none_or(|expires| now < expires);
    all.into_iter().flatten().filter(|sent| sent.receipts.iter().any(lasts)).collect()
}

pub fn remember(sent: &Sent) {
    edit(|all| all.insert(0, sent.clone()));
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
    let until = sent.receipts.first().and_then(|receipt| receipt.expires).map(|expires| {
        let date = js_sys::Date::new(&(expires as f64 * 1000.0).into());
        format!(" until {}", String::from(date.to_locale_string("default", &js_sys::Object::new())))
    });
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
    html! {
        <div class="row upload">
            if *outcome == Some(Ok(())) {
                <span role="status">{ format!("{} has been deleted from the host.", sent.name) }</span>
            } else {
                <a class="clipped" href={sent.link.clone()} target="_blank">{ &sent.name }</a>
                <button type="button" class="link" onclick={delete}>{ "Delete from the host" }</button>
                if let Some(Err(cause)) = &*outcome {
                    <span class="failure" role="alert">{ cause }</span>
                }
            }
        </div>
    }
}

async fn delete(sent: &Sent) -> Result<(), String> {
    for receipt in &sent.receipts {
        send::delete(receipt).await?;
    }
    edit(|all| all.retain(|other| other != sent));
    Ok(())
}
