//! The top line: what is open, the metric, search, and what can be done with the whole profile.

use yew::prelude::*;

use super::intake::{Intent, choose_files};
use super::{help::HelpButton, theme::ThemeButton};
use crate::app::{self, Explorer, Inputs, load, use_explorer};
use crate::share::ShareButton;
use crate::ui::{Icon, MenuButton, MenuItem};

pub(super) fn logo() -> Html {
    let boxes = [
        (2, 3, 28, "#f0b429"),
        (2, 12, 17, "#5b9be6"),
        (20, 12, 7, "#d9826b"),
        (2, 21, 10, "#5fae9e"),
    ];
    html! {
        <svg class="logo" viewBox="0 0 32 32" aria-hidden="true">
            for (x, y, width, fill) in boxes {
                <rect x={x.to_string()} y={y.to_string()} width={width.to_string()} height="8" rx="2" {fill} />
            }
        </svg>
    }
}

#[component]
pub(super) fn Header() -> Html {
    let explorer = use_explorer();
    let outline = &explorer.outline;
    let origin = match &*outline.command {
        "" => format!("Read as {}.", outline.format),
        command => format!("{command}\nRead as {}.", outline.format),
    };
    html! {
        <header class="top">
            { logo() }
            <h1 data-explain={origin}>
                if let Some(before) = &outline.baseline {
                    <span class="dim">{ before }{ " → " }</span>
                }
                { &outline.name }
            </h1>
            if let Some(duration) = &outline.duration {
                <span class="dim" data-explain={format!("The recording lasted {duration} by the clock.")}>
                    { duration }
                </span>
            }
            if let Some(failure) = &outline.failure {
                <span class="badge" data-explain={format!("{} {}", failure.text, failure.remedy)}>
                    { "Run did not succeed" }
                </span>
            }
            { metric_picker(&explorer) }
            <span class="spacer" />
            <super::search::SearchField />
            <button class="quiet" onclick={|_| choose_files(Some(Intent::Open))}>
                { Icon::Open.html() }{ "Open" }
            </button>
            <MenuButton class="quiet" items={compare_items(&explorer)}>
                { Icon::Compare.html() }{ "Compare" }
            </MenuButton>
            <ShareButton />
            <ThemeButton />
            <HelpButton />
        </header>
    }
}

fn metric_picker(Explorer { outline, url_state, .. }: &Explorer) -> Html {
    let current = url_state.query.metric.as_ref().unwrap_or(&outline.default_metric);
    let label = outline.metrics.iter().find(|metric| metric.name == *current);
    let label = label.map_or(current, |metric| &metric.label);
    let items = outline.metrics.iter().map(|metric| {
        let chosen = (metric.name != outline.default_metric).then(|| metric.name.clone());
        MenuItem::new(metric.label.clone(), move || {
            app::go(|url_state| url_state.query.metric = chosen.clone())
        })
        .hint(metric.name.clone())
        .checked(metric.name == *current)
    });
    html! { <MenuButton class="metric" items={items.collect::<Vec<_>>()}>{ label }</MenuButton> }
}

fn compare_items(explorer: &Explorer) -> Vec<MenuItem> {
    let choose = |label, intent| MenuItem::new(label, move || choose_files(Some(intent)));
    let reopen = |label, change: fn(&mut Inputs)| {
        MenuItem::new(label, move || {
            let mut url_state = (*app::url_state()).clone();
            change(&mut url_state.inputs);
            url_state.flipped = false;
            load::open(url_state);
        })
    };
    let mut items = vec![
        choose("Compare with a later profile…", Intent::Compare),
        choose("Compare with an earlier profile…", Intent::CompareWithEarlier),
        choose("Merge with other profiles…", Intent::Merge),
    ];
    if explorer.outline.baseline.is_some() {
        items.push(MenuItem::heading(""));
        items.push(choose("Give Before its source files…", Intent::BaselineSource));
        items.push(reopen("Swap Before and After", Inputs::swap));
        items.push(reopen("Stop comparing", |inputs| {
            inputs.baselines.clear();
            inputs.baseline_sources.clear();
        }));
    }
    items
}
