//! The explanation that follows the pointer or the focus.
//!
//! An element with `data-explain="A sentence."` gets one by itself. A canvas calls [`show`].

use gloo::events::EventListener;
use gloo::utils::document;
use wasm_bindgen::JsCast;
use web_sys::{HtmlElement, MouseEvent};

use crate::browser;

/// Shows `text` near a point of the window. Of several lines, the first is a heading.
pub fn show(x: f64, y: f64, text: &str) {
    let Some(tip) = browser::find("#tip") else { return };
    let (heading, body) = text.split_once('\n').unwrap_or(("", text));
    tip.set_text_content(None);
    for (tag, text) in [("b", heading), ("span", body)] {
        if let (false, Ok(part)) = (text.is_empty(), document().create_element(tag)) {
            part.set_text_content(Some(text));
            let _ = tip.append_child(&part);
        }
    }
    tip.set_hidden(false);
    place_near(&tip, (x + 12.0, y + 16.0), y - 10.0);
}

pub fn hide() {
    if let Some(tip) = browser::find("#tip") {
        tip.set_hidden(true);
    }
}

/// Puts a fixed element's corner at `(x, y)`, or its bottom at `above` if it would not fit.
pub(super) fn place_near(element: &HtmlElement, (x, y): (f64, f64), above: f64) {
    let window = gloo::utils::document_element();
    let (width, height) = (f64::from(element.offset_width()), f64::from(element.offset_height()));
    let left = x.min(f64::from(window.client_width()) - width - 8.0).max(4.0);
    let fits = y + height + 4.0 <= f64::from(window.client_height());
    let top = if fits { y } else { (above - height).max(4.0) };
    let _ = element.style().set_property("translate", &format!("{left:.0}px {top:.0}px"));
}

pub(crate) fn install() {
    for kind in ["mouseover", "focusin"] {
        let explain = |event: &web_sys::Event| {
            let Some(element) = browser::closest(event, "[data-explain]") else { return hide() };
            let bounds = element.get_bounding_client_rect();
            let x = event.dyn_ref::<MouseEvent>().map_or(bounds.left(), |at| at.client_x().into());
            match element.get_attribute("data-explain").filter(|text| !text.is_empty()) {
                Some(text) => {
                    show(x - 12.0, bounds.bottom() - 10.0, &text);
                    if event.type_() == "focusin" {
                        browser::announce(&text);
                    }
                }
                None => hide(),
            }
        };
        EventListener::new(&document(), kind, explain).forget();
    }
    for kind in ["focusout", "click", "contextmenu", "keydown", "wheel"] {
        EventListener::new(&document(), kind, |_| hide()).forget();
    }
}
