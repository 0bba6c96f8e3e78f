//! The one pop-up menu, which right-clicks and menu buttons open.

use std::cell::RefCell;
use std::rc::Rc;

use gloo::events::EventListener;
use gloo::utils::document;
use wasm_bindgen::JsCast;
use web_sys::HtmlElement;
use yew::prelude::*;

use super::{Icon, tip};
use crate::browser;

#[derive(Clone, Default, PartialEq)]
pub struct MenuItem {
    label: AttrValue,
    hint: Option<AttrValue>,
    checked: Option<bool>,
    /// A heading has none.
    action: Option<Callback<()>>,
}

impl MenuItem {
    pub fn new(label: impl Into<AttrValue>, action: impl Fn() + 'static) -> Self {
        Self { action: Some(Callback::from(move |()| action())), ..Self::heading(label) }
    }

    /// Starts a group. An empty one is a plain rule.
    pub fn heading(label: impl Into<AttrValue>) -> Self {
        Self { label: label.into(), ..Self::default() }
    }

    /// Dim text at the right: a key, or a figure.
    pub fn hint(self, hint: impl Into<AttrValue>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn checked(self, checked: bool) -> Self {
        Self { checked: Some(checked), ..self }
    }
}

#[derive(PartialEq)]
struct Open {
    at: (f64, f64),
    items: Vec<MenuItem>,
    opener: Option<HtmlElement>,
}

thread_local! {
    static SHOW: RefCell<Callback<Option<Rc<Open>>>> = RefCell::default();
}

/// Opens the menu at a point of the window.
pub fn open(x: f64, y: f64, items: Vec<MenuItem>) {
    let opener = document().active_element().and_then(|element| element.dyn_into().ok());
    tip::hide();
    SHOW.with_borrow(Clone::clone).emit(Some(Rc::new(Open { at: (x, y), items, opener })));
}

#[derive(PartialEq, Properties)]
pub struct MenuButtonProps {
    pub items: Vec<MenuItem>,
    #[prop_or_default]
    pub class: Classes,
    /// The name of a button that shows only an icon.
    #[prop_or_default]
    pub label: Option<AttrValue>,
    pub children: Html,
}

#[component]
pub fn MenuButton(props: &MenuButtonProps) -> Html {
    let items = props.items.clone();
    let onclick = move |event: MouseEvent| {
        if let Some(button) = browser::closest(&event, "button") {
            let bounds = button.get_bounding_client_rect();
            open(bounds.left(), bounds.bottom() + 4.0, items.clone());
        }
    };
    html! {
        <button class={props.class.clone()} aria-haspopup="menu" aria-label={props.label.clone()}
            data-explain={props.label.clone()} {onclick}>
            { props.children.clone() }
            if props.label.is_none() { { Icon::Down.html() } }
        </button>
    }
}

#[component]
pub(crate) fn MenuLayer() -> Html {
    let shown = use_state(|| None::<Rc<Open>>);
    let node = use_node_ref();
    let setter = shown.setter();
    SHOW.set(Callback::from(move |open| setter.set(open)));

    let (menu, setter) = (node.clone(), shown.setter());
    use_effect_with((*shown).clone(), move |open| {
        let outside = open.as_ref().zip(menu.cast::<HtmlElement>()).map(|(open, menu)| {
            tip::place_near(&menu, open.at, open.at.1);
            focus_item(&menu, |_, _| 0);
            EventListener::new(&document(), "pointerdown", move |event| {
                if browser::closest(event, "[role=menu]").is_none() {
                    setter.set(None);
                }
            })
        });
        move || drop(outside)
    });

    let Some(open) = (*shown).clone() else { return Html::default() };
    let opener = open.opener.clone();
    let close = Callback::from(move |()| {
        opener.iter().for_each(|opener| drop(opener.focus()));
        shown.set(None);
    });
    let (menu, escape) = (node.clone(), close.clone());
    let onkeydown = move |event: KeyboardEvent| {
        let Some(menu) = menu.cast::<HtmlElement>() else { return };
        match event.key().as_str() {
            "ArrowDown" => focus_item(&menu, |at, count| (at + 1) % count),
            "ArrowUp" => focus_item(&menu, |at, count| (at + count - 1) % count),
            "Home" => focus_item(&menu, |_, _| 0),
            "End" => focus_item(&menu, |_, count| count - 1),
            "Escape" | "Tab" => escape.emit(()),
            _ => return,
        }
        event.prevent_default();
    };
    html! {
        <div ref={node} class="menu" role="menu" aria-label="Actions" {onkeydown}
            oncontextmenu={|event: MouseEvent| event.prevent_default()}>
            { for open.items.iter().map(|item| entry(item, &close)) }
        </div>
    }
}

fn entry(item: &MenuItem, close: &Callback<()>) -> Html {
    let Some(action) = item.action.clone() else {
        return html! { <div class="heading" role="presentation">{ &item.label }</div> };
    };
    let close = close.clone();
    let onclick = move |_| {
        close.emit(());
        action.emit(());
    };
    html! {
        <button role={if item.checked.is_some() { "menuitemcheckbox" } else { "menuitem" }}
            aria-checked={item.checked.map(|checked| checked.to_string())} tabindex="-1" {onclick}>
            if item.checked.is_some() { { Icon::Check.html() } }
            <span class="label">{ &item.label }</span>
            if let Some(hint) = &item.hint { <span class="hint">{ hint }</span> }
        </button>
    }
}

/// `choose` gets the focused item's index and the number of items.
fn focus_item(menu: &HtmlElement, choose: impl Fn(u32, u32) -> u32) {
    let Some(items) = menu.query_selector_all("button").ok().filter(|all| all.length() > 0) else {
        return;
    };
    let focused = document().active_element().map(Into::into);
    let at = (0..items.length()).find(|&index| items.get(index) == focused).unwrap_or(0);
    if let Some(item) = items.get(choose(at, items.length())) {
        let _ = item.unchecked_into::<HtmlElement>().focus();
    }
}
