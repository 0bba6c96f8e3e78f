//! The panel about the selected function.

use serde::{Deserialize, Serialize};
use stackglass_analysis::explorer::Session;
use stackglass_analysis::explorer::inspection::{
    HotLine, Inspection, NeighbourList, NeighbourRow, SingleCalls,
};
use stackglass_analysis::explorer::selections::DisplayOptions;
use stackglass_analysis::explorer::table_page::Cell;
use stackglass_analysis::query::{FunctionKey, TimeRange};
use stackglass_analysis::view::explain;
use stackglass_analysis::words::short_name;
use yew::prelude::*;

use crate::app::View;
use crate::app::{self, Selected, use_answer_if, use_drawn, use_explorer};
use crate::protocol::Question;
use crate::ui::{self, Icon, MenuButton};
use crate::views::io::histogram::histogram;
use crate::views::{grid, source};

const FEW: usize = 6;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Inspect(DisplayOptions, FunctionKey);

impl Question for Inspect {
    type Answer = Inspection;
    const ASIDE: bool = true;

    fn answer(self, session: &mut Session) -> Result<Inspection, String> {
        let selections = session.selections(self.0)?;
        let missing = || format!("This profile has no function called {}.", self.1.name);
        Ok(Inspection::new(&selections, selections.find(&self.1).ok_or_else(missing)?))
    }
}

#[component]
pub(super) fn Inspector() -> Html {
    let url_state = use_explorer().url_state;
    let answer =
        use_answer_if(url_state.function().map(|key| Inspect(url_state.display(), key.clone())));
    use_drawn("inspector", &answer);
    let Some(selected) = &url_state.selected else {
        return html! {
            <aside class="inspector vacant" aria-label="Inspector">
                <p><b>{ "Click a function" }</b>{ " to see what it costs, who calls it and what it calls." }</p>
                <p><b>{ "Self" }</b>{ " is the cost in its own code. " }<b>{ "Total" }</b>{ " includes what it calls." }</p>
                <p>{ "Right-click one to focus on it or hide it. " }<kbd>{ "?" }</kbd>{ " lists the keys." }</p>
            </aside>
        };
    };
    html! {
        <aside class="inspector" aria-label="Inspector">
            // Its buttons act on the function that it describes, also if that stands for a file.
            { answer.show(|found| inspection(found, &Selected { group: None, ..selected.clone() })) }
            <button class="quiet close" aria-label="Clear the selection"
                onclick={|_| app::adjust(|url_state| url_state.selected = None)}>
                { Icon::Close.html() }
            </button>
        </aside>
    }
}

fn inspection(found: &Inspection, selected: &Selected) -> Html {
    let function = &found.function;
    let action = |label: &str, key: &'static str, meaning: &str| {
        let selected = selected.clone();
        html! {
            <button data-explain={format!("{meaning} ({key})")} onclick={move |_| _ = ui::act(key, Some(&selected))}>
                { label }
            </button>
        }
    };
    let whole_name = format!("{}\n{}", function.name, function.file.as_deref().unwrap_or_default());
    html! {
        <>
            <header>
                <h2 data-explain={whole_name}>
                    { &*short_name(&function.name, 120) }
                    if found.recursive { { " " }<span tabindex="0" data-explain={explain::RECURSIVE}>{ "↻" }</span> }
                </h2>
                <p class="dim">{ ui::swatch(found.paint) }{ " " }{ &found.about }</p>
            </header>
            <div class="details">
                <section class="figures">
                    if let Some(absence) = &found.absence { <p class="dim">{ absence }</p> }
                    { for found.figures.iter().map(|(label, cell)| figure(label, cell)) }
                </section>
                { for found.hottest.as_ref().map(|line| hottest(function, line)) }
                <NeighbourSection key={format!("callers {}", function.name)} title="Called by" relatives={found.callers.clone()} />
                <NeighbourSection key={format!("callees {}", function.name)} title="Calls" relatives={found.callees.clone()} />
                { for found.spread.as_ref().map(spread) }
            </div>
            <footer>
                { action("Focus", "f", "Make it the root, and drop the samples without it") }
                { action("Hide", "m", "Give its own cost to its callers") }
                { action("Source", "Enter", "Show its lines with their costs") }
                <MenuButton items={ui::function_items(selected)}>{ "More" }</MenuButton>
            </footer>
        </>
    }
}

fn figure(label: &str, cell: &Cell) -> Html {
    html! {
        <div class={grid::cell_class(cell)} tabindex="0" data-explain={cell.explanation.clone()}>
            <span class="label">{ label }</span>{ grid::figures(cell, true) }
        </div>
    }
}

fn hottest(function: &FunctionKey, hot: &HotLine) -> Html {
    let (function, file, line) = (function.clone(), hot.file.clone(), hot.line);
    let name = stackglass_analysis::model::base_name(&hot.file).to_string();
    html! {
        <section>
            <h3>{ "Hottest line, with its calls" }</h3>
            <button class="entry" data-explain={hot.cell.explanation.clone()}
                onclick={move |_| source::show_line(function.clone(), file.clone(), line)}>
                <span class="name clipped">{ format!("{name}:{line}") }</span>
                { amounts(&hot.cell) }
                if !hot.code.is_empty() { <code class="clipped">{ &hot.code }</code> }
            </button>
        </section>
    }
}

fn amounts(cell: &Cell) -> Html {
    html! { <><span class="amount figure">{ &cell.amount }</span><span class="share figure">{ &cell.share }</span></> }
}

#[derive(PartialEq, Properties)]
struct ListProps {
    title: &'static str,
    relatives: NeighbourList,
}

#[component]
fn NeighbourSection(ListProps { title, relatives }: &ListProps) -> Html {
    let all = use_state(|| false);
    let shown =
        &relatives.listed[..relatives.listed.len().min(if *all { usize::MAX } else { FEW })];
    let is_callers = *title == "Called by";
    let entry = |NeighbourRow { function, paint, cell }: &NeighbourRow| {
        let (clicked, pointed) = (function.clone(), function.clone());
        html! {
            <button class="entry" data-explain={cell.explanation.clone()}
                onclick={move |_| visit(clicked.clone(), is_callers)}
                oncontextmenu={move |event| ui::function_menu(&event, pointed.clone(), Vec::new())}>
                <span class="name clipped">{ ui::swatch(*paint) }{ &*short_name(&function.name, 30) }</span>
                { amounts(cell) }
            </button>
        }
    };
    let rest = relatives.count - shown.len();
    html! {
        if !shown.is_empty() {
            <section aria-label={*title}>
                <h3>{ *title }</h3>
                { for shown.iter().map(entry) }
                if rest > 0 {
                    <button class="link" disabled={*all} onclick={move |_| all.set(true)}>{ format!("and {rest} more") }</button>
                }
            </section>
        }
    }
}

/// Selects a relative. Beside the source, a caller opens at the line that makes the call.
fn visit(function: FunctionKey, is_caller: bool) {
    let url_state = app::url_state();
    let Some(callee) =
        url_state.function().filter(|_| is_caller && url_state.view == View::Source).cloned()
    else {
        return app::select(function);
    };
    wasm_bindgen_futures::spawn_local(async move {
        match app::ask(CallSite { caller: function.clone(), callee }).await {
            Ok(Some((file, line))) => source::show_line(function, file, line),
            _ => app::select(function),
        }
    });
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct CallSite {
    caller: FunctionKey,
    callee: FunctionKey,
}

impl Question for CallSite {
    type Answer = Option<(String, u32)>;

    fn answer(self, session: &mut Session) -> Result<Self::Answer, String> {
        Ok(stackglass_analysis::explorer::inspection::call_site(
            &session.selection(),
            &self.caller,
            &self.callee,
        ))
    }
}

fn spread(spread: &SingleCalls) -> Html {
    let (title, noun, meaning) = match spread.exact {
        true if spread.elapsed => (
            "Single calls, by the clock",
            "call",
            "Each call was timed exactly, its waiting included, which CPU time leaves out. These \
             cover the whole profile.",
        ),
        true => (
            "Single calls",
            "call",
            "Each call was measured exactly. These cover the whole profile.",
        ),
        false => (
            "Unbroken runs of samples",
            "run",
            "Samples do not show where a call starts or ends. These are stretches of consecutive \
             samples with this function on the stack, and one may be many calls.",
        ),
    };
    let jump = |(thread, range): (String, TimeRange)| {
        let onclick = move |_| {
            app::go(|url_state| {
                url_state.view = View::Timeline;
                (url_state.query.threads, url_state.query.range) =
                    (vec![thread.clone()], Some(range));
            });
        };
        html! { <button class="link" {onclick}>{ format!("Go to the slowest {noun}") }</button> }
    };
    html! {
        <section class="calls">
            <h3 tabindex="0" data-explain={meaning}>{ title }</h3>
            <dl data-explain={meaning}>
                for (label, value) in &spread.figures { <div><dt>{ label }</dt><dd>{ value }</dd></div> }
            </dl>
            { histogram("", noun, &spread.bins) }
            { for spread.slowest.clone().map(jump) }
        </section>
    }
}
