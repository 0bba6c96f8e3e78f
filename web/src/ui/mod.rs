//! Parts that every view shares.

mod actions;
pub(crate) mod canvas;
mod dialog;
mod icon;
pub mod menu;
pub mod tip;

pub(crate) use actions::{CallPath, act, describe};
pub use actions::{function_items, function_menu};
pub use dialog::Dialog;
pub use icon::Icon;
pub use menu::{MenuButton, MenuItem};
use stackglass_analysis::explorer::selections::Paint;
use yew::prelude::*;

/// A bar filled to `fraction`, for beside a figure.
pub fn bar(fraction: f64) -> Html {
    let width = format!("width:{:.1}%", fraction.clamp(0.0, 1.0) * 100.0);
    html! { <span class="bar" aria-hidden="true"><span ~style={width} /></span> }
}

/// The menu that saves a view as it stands. It goes last in the view's toolbar. `holds` names the
/// private things in what it saves.
pub fn export_button(mut items: Vec<MenuItem>, holds: &str) -> Html {
    items.extend([MenuItem::heading(""), MenuItem::heading(format!("Can hold {holds}."))]);
    html! { <MenuButton class="export" {items}>{ Icon::Download.html() }{ "Export" }</MenuButton> }
}

/// In a comparison, says which side a view of one profile shows.
#[component]
pub fn ShownSide() -> Html {
    let explorer = crate::app::use_explorer();
    let side = if explorer.url_state.flipped { "Before" } else { "After" };
    html! { if explorer.outline.baseline.is_some() { <span class="badge">{ "Showing " }{ side }</span> } }
}

/// A button that stays pressed while `on`.
pub fn toggle(label: &str, on: bool, press: impl Fn() + 'static) -> Html {
    html! { <button aria-pressed={on.to_string()} onclick={move |_| press()}>{ label }</button> }
}

/// Fills a view that has nothing to show with what is missing and how to get it.
pub fn empty(heading: &str, advice: Html) -> Html {
    html! { <div class="empty"><h2>{ heading }</h2><p>{ advice }</p></div> }
}

pub(crate) fn swatch(paint: Paint) -> Html {
    html! { <span class={format!("swatch paint-{}", paint.0)} /> }
}

/// Sets what is between backticks as code.
pub fn with_code(text: &str) -> Html {
    let part = |(index, part): (usize, &str)| html! { if index % 2 == 1 { <code>{ part }</code> } else { { part } } };
    text.split('`').enumerate().map(part).collect()
}
