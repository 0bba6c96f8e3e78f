//! The query as a row of chips, each of which can be removed alone.

use std::rc::Rc;

use stackglass_analysis::explorer::summary::{Chip, Summary};
use stackglass_analysis::query::{MyCode, Query, SpanPick, Transform};
use web_sys::HtmlInputElement;
use yew::prelude::*;

use crate::app::{self, use_explorer};
use crate::ui::{self, Dialog, Icon};

pub(super) fn remove(chip: Chip) {
    app::go(|url_state| chip.remove_from(&mut url_state.query));
    // The button that had the focus is about to go.
    if crate::browser::find(".crumbs :focus, .empty :focus").is_some()
        && let Some(row) = crate::browser::find(".crumbs")
    {
        let _ = row.focus();
    }
}

pub(super) fn label(chip: Chip, query: &Query, summary: Option<&Summary>) -> String {
    match (chip, &query.spans) {
        (Chip::Threads, _) => thread_names(query, summary),
        (Chip::IdleThreads, _) => "Without idle threads".into(),
        (Chip::Spans, Some(spans)) => match spans.pick {
            SpanPick::Number(number) => format!("{} #{number}", spans.name),
            SpanPick::Slow => format!("Slow {}", spans.name),
            SpanPick::Typical => format!("Typical {}", spans.name),
            _ => format!("Every {}", spans.name),
        },
        (Chip::Transform(index), _) => {
            query.transforms.get(index).map(ui::describe).unwrap_or_default()
        }
        _ => summary.and_then(|summary| summary.range.clone()).unwrap_or("Range".into()),
    }
}

pub(super) fn thread_names(query: &Query, summary: Option<&Summary>) -> String {
    match &query.threads[..] {
        [] => "All threads".into(),
        [name] => {
            let thread = summary.and_then(|all| all.threads.iter().find(|one| one.name == *name));
            thread.map_or(name, |thread| &thread.label).clone()
        }
        several => format!("{} threads", several.len()),
    }
}

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub summary: Option<Rc<Summary>>,
    /// The summary is of an earlier query, or is still to come.
    pub is_stale: bool,
}

#[component]
pub(super) fn Crumbs(Props { summary, is_stale }: &Props) -> Html {
    let explorer = use_explorer();
    let query = &explorer.url_state.query;
    let editing = use_state(|| false);
    let rule_of = |chip| match chip {
        Chip::Transform(index) => match &query.transforms[index] {
            Transform::MyCode(rule) => Some(rule.clone()),
            _ => None,
        },
        _ => None,
    };
    let chips = Chip::all(query);
    let chip = |&chip: &Chip| {
        let (label, editing) = (label(chip, query, summary.as_deref()), editing.setter());
        html! {
            <>
                { Icon::Right.html() }
                <span class="chip">
                    if let Some(rule) = rule_of(chip) {
                        <button class="link" data-explain={describe_rule(&rule)} onclick={move |_| editing.set(true)}>
                            { &label }
                        </button>
                    } else {
                        <span>{ &label }</span>
                    }
                    <button aria-label={format!("Remove {label}")} onclick={move |_| remove(chip)}>
                        { Icon::Close.html() }
                    </button>
                </span>
            </>
        }
    };
    let clear = |_| {
        app::go(|url_state| {
            url_state.query = Query { metric: url_state.query.metric.take(), ..Query::default() }
        });
    };
    let setter = editing.setter();
    html! {
        <nav class="crumbs" aria-label="Filters" aria-busy={is_stale.to_string()} tabindex="-1">
            <button class="link" disabled={chips.is_empty()} onclick={clear}>{ "All" }</button>
            { for chips.iter().map(chip) }
            <span class="spacer" />
            if let Some(summary) = summary {
                <span class="showing" tabindex="0" data-explain={summary.explanation.clone()}>
                    { "showing " }<b>{ &summary.showing }</b>
                </span>
            }
            if let Some(rule) = chips.iter().find_map(|&chip| rule_of(chip)).filter(|_| *editing) {
                { rule_editor(&rule, Callback::from(move |()| setter.set(false))) }
            }
        </nav>
    }
}

fn describe_rule(rule: &MyCode) -> String {
    let folders = match &rule.folders[..] {
        [] => "the project's folder".into(),
        folders => folders.join(", "),
    };
    let except: String = rule.except.iter().map(|part| format!(", {part}")).collect();
    format!("My code is source under {folders}, less dependencies{except}. Click to change that.")
}

fn rule_editor(rule: &MyCode, close: Callback<()>) -> Html {
    let done = close.clone();
    let onsubmit = move |event: SubmitEvent| {
        event.prevent_default();
        let list = |name: &str| {
            let field = crate::browser::find(&format!("input[name={name}]"));
            let text = field.map(|field| {
                wasm_bindgen::JsCast::unchecked_into::<HtmlInputElement>(field).value()
            });
            let text = text.unwrap_or_default();
            text.split(',')
                .map(str::trim)
                .filter(|part| !part.is_empty())
                .map(String::from)
                .collect()
        };
        let new = MyCode { folders: list("folders"), except: list("except") };
        done.emit(());
        app::go(|url_state| {
            let query = &mut url_state.query;
            if let Some(index) =
                query.transforms.iter().position(|it| matches!(it, Transform::MyCode(_)))
            {
                query.pin_paths_after(index);
                query.transforms[index] = Transform::MyCode(new);
            }
        });
    };
    html! {
        <Dialog title="What is my code?" onclose={close}>
            <form class="fields" {onsubmit}>
                <label>
                    { "Source under these folders, apart by commas" }
                    <input name="folders" ~defaultValue={rule.folders.join(", ")} placeholder="the project's folder" />
                </label>
                <label>
                    { "Except paths that contain" }
                    <input name="except" ~defaultValue={rule.except.join(", ")} placeholder="/generated/" />
                </label>
                <p class="dim">{ "Dependencies such as /node_modules/, /vendor/ and /gems/ are always left out." }</p>
                <button class="primary">{ "Apply" }</button>
            </form>
        </Dialog>
    }
}
