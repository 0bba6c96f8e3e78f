//! Says what would leave, and lets the user choose, before anything does.

use std::cell::Cell;

use gloo::utils::window;
use stackglass_analysis::explorer::pack::{Describe, Pack, Packed};
use stackglass_analysis::share::{self, Contents, Holding, Part};
use wasm_bindgen_futures::spawn_local;
use web_sys::{HtmlInputElement, HtmlSelectElement};
use yew::prelude::*;

use super::send::{self, PROFILES, THIS_SERVER, UploadOptions};
use super::sent::{self, Done, Sent, Uploads};
use crate::app::{self, UrlState, use_answer, use_explorer};
use crate::browser;
use crate::ui::Icon;

const PARTS: [Part; 8] = [
    Part::Source,
    Part::Paths,
    Part::Command,
    Part::IoTargets,
    Part::Host,
    Part::Labels,
    Part::Run,
    Part::Queries,
];
const LIFETIMES: [(u64, &str); 4] =
    [(3600, "an hour"), (86_400, "a day"), (604_800, "a week"), (2_592_000, "30 days")];
const ITEMS_SHOWN: usize = 500;

#[derive(Clone, PartialEq)]
enum UploadState {
    Choosing,
    /// The part that has been sent.
    Sending(f64),
    Failed(String),
    Sent(Sent),
}

#[component]
pub fn Form() -> Html {
    let explorer = use_explorer();
    let omitted = use_state(|| vec![Part::UnsampledSource]);
    let stage = use_state(|| UploadState::Choosing);
    let contents = use_answer(Describe {
        only_selection: omitted.contains(&Part::Unselected),
        whole_files: !omitted.contains(&Part::UnsampledSource),
    });
    let (token, lifetime) = (use_node_ref(), use_node_ref());
    let is_cancelled = use_memo((), |()| Cell::new(false));
    use_effect_with((), {
        let is_cancelled = is_cancelled.clone();
        move |()| move || is_cancelled.set(true)
    });
    // The button that had the focus was disabled during the attempt.
    use_effect_with(
        (matches!(*stage, UploadState::Failed(_)), token.clone()),
        |(has_failed, token)| {
            let field = token.cast().or_else(|| browser::find(".share button.primary"));
            if let Some(field) = field.filter(|_| *has_failed) {
                let _ = field.focus();
            }
        },
    );
    let host = browser::meta("host");
    let relayed = host.as_deref() != Some(THIS_SERVER);
    if let UploadState::Sent(sent) = &*stage {
        return html! { <Done sent={sent.clone()} {relayed} /> };
    }

    let checkbox = |part: Part, checked: bool| {
        let omitted = omitted.clone();
        let toggle = move |_| {
            let others = omitted.iter().copied().filter(|&other| other != part);
            omitted.set(others.chain((!omitted.contains(&part)).then_some(part)).collect());
        };
        html! { <input type="checkbox" {checked} onchange={toggle} /> }
    };
    let save = {
        let (omitted, stage) = (omitted.clone(), stage.setter());
        move |_| spawn_local(save((*omitted).clone(), stage.clone()))
    };
    let submit = {
        let (omitted, stage) = (omitted.clone(), stage.setter());
        let (token, lifetime) = (token.clone(), lifetime.clone());
        move |event: SubmitEvent| {
            event.prevent_default();
            let token =
                token.cast::<HtmlInputElement>().map(|field| field.value()).unwrap_or_default();
            let lifetime = lifetime.cast::<HtmlSelectElement>().map(|list| list.value());
            let (omitted, stage) = ((*omitted).clone(), stage.clone());
            let terms = UploadOptions {
                lifetime: lifetime.unwrap_or_default(),
                token: token.trim().into(),
                is_cancelled: is_cancelled.clone(),
            };
            stage.set(UploadState::Sending(0.0));
            spawn_local(async move {
                let sent = upload(omitted, &terms, &stage).await;
                stage.set(sent.map_or_else(UploadState::Failed, UploadState::Sent));
            });
        }
    };
    let is_busy =
        contents.stale || contents.error.is_some() || matches!(*stage, UploadState::Sending(_));
    let failure = match &*stage {
        UploadState::Failed(cause) => Some(cause),
        _ => contents.error.as_ref(),
    };

    html! {
        <form class="fields" onsubmit={submit}>
            if let Some(link) = link_to_this_view(&explorer.url_state).filter(|_| !relayed) {
                <p>{ "It is on this host already. This link opens the view as it is now." }</p>
                { sent::link_field(&link, &NodeRef::default()) }
                <h3>{ "Or send a copy" }</h3>
            }
            <p>{ introduction(host.as_deref()) }</p>
            <div class="holdings" aria-busy={contents.stale.to_string()}>
                if let Some(all) = &contents.value {
                    <div class="holding always">
                        { Icon::Check.html() }{ each(all, |contents| Some(contents.always.clone())) }
                    </div>
                    { span_names(all) }
                    for part in PARTS {
                        { holding(all, part, checkbox(part, !omitted.contains(&part))) }
                        if part == Part::Source && !omitted.contains(&part) && has_source_text(all) {
                            <div class="holding choice">
                                <label>
                                    { checkbox(Part::UnsampledSource, !omitted.contains(&Part::UnsampledSource)) }
                                    { "Whole files, and not only the sampled functions" }
                                </label>
                            </div>
                        }
                    }
                }
                if share::is_narrowed(&explorer.url_state.query) {
                    <div class="holding">
                        <label>
                            { checkbox(Part::Unselected, !omitted.contains(&Part::Unselected)) }
                            { "What lies outside the current selection" }
                        </label>
                    </div>
                }
            </div>
            if let Some(note) = contents.value.as_ref().and_then(|all| withheld(all)) {
                <p class="dim">{ note }</p>
            }
            if browser::meta("token").is_some() {
                <label>
                    { "The host's upload token" }
                    <input ref={token} type="password" required=true autocomplete="current-password" />
                </label>
            }
            if let Some(cause) = failure {
                <p class="failure" role="alert">{ cause }</p>
            }
            if let UploadState::Sending(part) = *stage {
                <progress aria-label="Uploading" value={part.to_string()} />
            }
            <div class="row">
                if host.is_some() {
                    { lifetimes(&lifetime) }
                }
                <span class="spacer" />
                <button type="button" class={classes!(host.is_none().then_some("primary"))} disabled={is_busy} onclick={save}>
                    { Icon::Download.html() }{ "Save a file" }
                </button>
                if host.is_some() {
                    <button class="primary" disabled={is_busy}>{ "Upload" }</button>
                }
            </div>
            if host.is_none() {
                <p class="dim">
                    { "For a link instead, run " }<code>{ "stackglass upload FILE --to URL" }</code>
                    { ", or set " }<code>{ "STACKGLASS_HOST" }</code>{ " before " }<code>{ "stackglass view" }</code>{ "." }
                </p>
            }
            <Uploads key={matches!(*stage, UploadState::Failed(_)).to_string()} />
        </form>
    }
}

fn introduction(host: Option<&str>) -> String {
    let address = match host {
        None => return "The file will hold what is ticked. It opens in any stackglass.".into(),
        Some(THIS_SERVER) => window().location().host().unwrap_or_default(),
        Some(url) => url.trim_end_matches('/').into(),
    };
    format!("Upload sends what is ticked to {address}, where anyone with the link can read it.")
}

/// The page's address, if it shows nothing but what this server has.
fn link_to_this_view(url_state: &UrlState) -> Option<String> {
    let inputs = &url_state.inputs;
    let is_hosted = |input: &String| input.starts_with(PROFILES) || input == app::OWN_PROFILE;
    inputs.all().all(is_hosted).then(|| window().location().href().ok())?
}

/// One text for the profile, with Before's after it in a comparison.
fn each(all: &[Contents], text: impl Fn(&Contents) -> Option<String>) -> String {
    let labelled = all.iter().zip(["", "Before: "]);
    let texts =
        labelled.filter_map(|(contents, label)| Some(format!("{label}{}", text(contents)?)));
    texts.collect::<Vec<_>>().join(". ")
}

fn find(contents: &Contents, part: Part) -> Option<&Holding> {
    contents.optional.iter().find(|holding| holding.part == part)
}

fn has_source_text(all: &[Contents]) -> bool {
    all.iter().filter_map(|it| find(it, Part::Source)).any(|source| !source.items.is_empty())
}

fn holding(all: &[Contents], part: Part, checkbox: Html) -> Html {
    let summary = each(all, |contents| Some(find(contents, part)?.summary.clone()));
    let items = all.iter().filter_map(|it| find(it, part)).flat_map(|holding| &holding.items);
    html! {
        if !summary.is_empty() {
            <div class="holding">
                <label>{ checkbox }{ summary }</label>
                { list(items.collect()) }
            </div>
        }
    }
}

/// They cannot be left out, so their list is open from the start.
fn span_names(all: &[Contents]) -> Html {
    let summary = each(all, Contents::span_summary);
    let names: Vec<&String> = all.iter().flat_map(|contents| &contents.span_names).collect();
    html! {
        if !summary.is_empty() {
            <div class="holding">
                <div class="always">{ Icon::Check.html() }{ summary }</div>
                { items(&names) }
            </div>
        }
    }
}

fn list(all: Vec<&String>) -> Html {
    html! {
        if !all.is_empty() {
            <details><summary>{ "Show" }</summary>{ items(&all) }</details>
        }
    }
}

fn items(all: &[&String]) -> Html {
    html! {
        <ul class="code" tabindex="0">
            for item in all.iter().take(ITEMS_SHOWN) {
                <li>{ *item }</li>
            }
            if all.len() > ITEMS_SHOWN {
                <li class="dim">{ format!("and {} more", all.len() - ITEMS_SHOWN) }</li>
            }
        </ul>
    }
}

fn withheld(all: &[Contents]) -> Option<String> {
    let names = [
        "the source",
        "the folders of paths",
        "the command line",
        "I/O targets",
        "the machine's name",
        "labels",
        "the start time and exit status",
        "database statements",
    ];
    let is_withheld = |part: &Part| all.iter().any(|contents| contents.withheld.contains(part));
    let withheld = PARTS.iter().zip(names).filter(|(part, _)| is_withheld(part));
    let names: Vec<&str> = withheld.map(|(_, name)| name).collect();
    (!names.is_empty()).then(|| format!("Left out of this profile for good: {}.", names.join(", ")))
}

fn lifetimes(node: &NodeRef) -> Html {
    let limit: Option<u64> = browser::meta("expires").and_then(|seconds| seconds.parse().ok());
    let allowed =
        LIFETIMES.into_iter().filter(|&(seconds, _)| limit.is_none_or(|limit| seconds < limit));
    let unlimited = limit.is_none() && browser::meta("host").as_deref() == Some(THIS_SERVER);
    html! {
        <select ref={node} aria-label="How long the host keeps it">
            <option value="" selected=true>
                { if unlimited { "Keep until deleted" } else { "Keep as long as allowed" } }
            </option>
            for (seconds, label) in allowed {
                <option value={format!("{seconds}s")}>{ "Keep for " }{ label }</option>
            }
        </select>
    }
}

async fn pack(omitted: Vec<Part>) -> Result<Packed, String> {
    app::ask(Pack { omitted, fragment: app::url_state().fragment() }).await
}

async fn save(omitted: Vec<Part>, stage: UseStateSetter<UploadState>) {
    match pack(omitted).await {
        Ok(packed) => {
            for (glass, ending) in packed.files.iter().zip([".glass", "-before.glass"]) {
                browser::save(&app::export_name(ending), &browser::blob(glass));
            }
        }
        Err(cause) => stage.set(UploadState::Failed(cause)),
    }
}

async fn upload(
    omitted: Vec<Part>,
    terms: &UploadOptions,
    stage: &UseStateSetter<UploadState>,
) -> Result<Sent, String> {
    let packed = pack(omitted).await?;
    let mut sent = Sent::new(app::export_name(""));
    let mut failure = None;
    for (index, glass) in packed.files.iter().enumerate() {
        let (stage, count) = (stage.clone(), packed.files.len() as f64);
        let progress = Callback::from(move |part| {
            stage.set(UploadState::Sending((index as f64 + part) / count))
        });
        match send::upload(glass, terms, &progress).await {
            Ok(receipt) => sent.receipts.push(receipt),
            Err(cause) => {
                failure = Some(cause);
                break;
            }
        }
    }
    sent.link = sent.receipts.first().map(|receipt| receipt.url.clone()).unwrap_or_default();
    if let Some(cause) = failure.or(terms.is_cancelled.get().then(|| send::CANCELLED.into())) {
        // What has arrived is of no use alone. If it cannot be deleted now, it stays in the list.
        if sent::delete(&sent).await.is_err() {
            sent::remember(&sent);
        }
        return Err(cause);
    }
    sent.link += &format!("#{}", packed.fragment);
    if let Some(before) = sent.receipts.get(1) {
        sent.link += &format!("&baseline={PROFILES}/{}", before.id);
    }
    sent::remember(&sent);
    Ok(sent)
}
