//! Light or dark: the system's choice, unless the user has made one.

use gloo::events::EventListener;
use web_sys::MediaQueryList;
use yew::prelude::*;

use crate::ui::{Icon, MenuButton, MenuItem};
use crate::{app, browser};

fn system() -> Option<MediaQueryList> {
    gloo::utils::window().match_media("(prefers-color-scheme: dark)").ok()?
}

fn chosen() -> String {
    browser::setting("theme").unwrap_or_else(|| "system".into())
}

fn apply(choice: &str) {
    let dark = choice == "dark" || choice != "light" && system().is_some_and(|it| it.matches());
    let theme = if dark { "dark" } else { "light" };
    let _ = gloo::utils::document_element().set_attribute("data-theme", theme);
    app::update(|state| state.dark = dark);
}

pub(super) fn install() {
    apply(&chosen());
    if let Some(system) = system() {
        EventListener::new(&system, "change", |_| apply(&chosen())).forget();
    }
}

#[component]
pub(super) fn ThemeButton() -> Html {
    let current = use_state(chosen);
    let item = |(choice, label): (&'static str, &'static str)| {
        let setter = current.setter();
        let choose = move || {
            browser::keep_setting("theme", choice);
            setter.set(choice.into());
            apply(choice);
        };
        MenuItem::new(label, choose).checked(*current == choice)
    };
    let items = [("system", "As the system"), ("light", "Light"), ("dark", "Dark")].map(item);
    html! {
        <MenuButton class="quiet" label="Theme" items={items.to_vec()}>
            { Icon::Theme.html() }
        </MenuButton>
    }
}
