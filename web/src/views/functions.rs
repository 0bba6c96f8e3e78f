//! The table of functions, with the selected one's callers and callees as flames.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use stackglass_analysis::explorer::Session;
use stackglass_analysis::explorer::flame::FlameKind;
use stackglass_analysis::explorer::functions::{RowOrder, TableLayout};
use stackglass_analysis::explorer::highlighting::Highlighting;
use stackglass_analysis::explorer::link::parts::{TABLE, TableOrder, TableState};
use stackglass_analysis::explorer::table_page::{Line, TablePage};
use stackglass_analysis::query::FunctionKey;
use stackglass_analysis::view::table::Grouping;
use stackglass_analysis::words::short_name;
use yew::prelude::*;

use super::chart::{ChartCanvas, Subject};
use super::grid::{FIRST_ROWS, Grid, Sorting};
use super::legend::Legend;
use crate::app::{self, use_answer, use_drawn, use_explorer};
use crate::protocol::{Question, Questions};
use crate::ui::{self, MenuItem};

const GROUPINGS: [(Grouping, &str); 4] = [
    (Grouping::Function, "Function"),
    (Grouping::File, "File"),
    (Grouping::Library, "Library"),
    (Grouping::Line, "Line"),
];

pub(super) fn questions(questions: &mut Questions) {
    questions.add::<Rows>();
    questions.add::<Csv>();
    questions.add::<Gone>();
}

#[component]
pub(super) fn FunctionsView() -> Html {
    let explorer = use_explorer();
    let (url_state, is_comparing) = (&explorer.url_state, explorer.outline.baseline.is_some());
    let layout = url_state.part::<TableState>(TABLE).layout(is_comparing);
    let wanted = use_state_eq(|| FIRST_ROWS);
    let answer = use_answer(Rows(url_state.highlighting(), layout, (*wanted).clone()));
    use_drawn("functions", &answer);

    let heading = GROUPINGS.iter().find(|it| it.0 == layout.grouping).map_or("", |it| it.1);
    let grouping = |(grouping, label): (Grouping, &str)| {
        let regroup = move || {
            app::go(|url_state| {
                url_state.set_part(TABLE, &TableState { grouping, ..TableState::default() })
            })
        };
        ui::toggle(label, layout.grouping == grouping, regroup)
    };
    let column = match layout.order {
        RowOrder::Usual => Some(if is_comparing { 2 } else { 0 }),
        RowOrder::Name => None,
        RowOrder::Column(column) => Some(column),
    };
    let onsort = Callback::from(move |clicked: Option<usize>| {
        let order =
            clicked.map_or(TableOrder::Name, |column| TableOrder::columns(is_comparing)[column]);
        let reversed = clicked == column && !layout.reversed;
        app::adjust(|url_state| {
            url_state.set_part(TABLE, &TableState { grouping: layout.grouping, order, reversed })
        });
    });
    let sorting = Sorting { column, ascending: column.is_none() != layout.reversed, onsort };
    let export = MenuItem::new("This table (CSV)", move || {
        app::export(
            "-functions.csv",
            Csv(Rows(app::url_state().highlighting(), layout, 0..usize::MAX), heading.into()),
        );
    });
    let onrows = Callback::from(move |rows| wanted.set(rows));
    let onselect =
        Callback::from(|selected| app::adjust(|url_state| url_state.selected = Some(selected)));
    html! {
        <>
            <div class="toolbar">
                <span class="segments" role="group" aria-label="Group by">{ for GROUPINGS.map(grouping) }</span>
                { ui::export_button(vec![export], "function names, file paths and the targets of waits") }
            </div>
            if let Some(note) = answer.value.as_ref().and_then(|page| page.note.as_ref()) {
                <p class="listing-note">{ ui::Icon::Warning.html() }{ note }</p>
            }
            <div class="sandwich">
                { answer.show(|page| html! {
                    <Grid key={heading} page={page.clone()} label="Functions" {heading} {sorting} {onrows} {onselect} />
                }) }
                if let Some(function) = url_state.function().filter(|_| layout.grouping == Grouping::Function) {
                    { neighbours(function, explorer.outline.has_edges) }
                }
            </div>
            <Legend of_change={is_comparing} />
        </>
    }
}

fn neighbours(function: &FunctionKey, is_estimate: bool) -> Html {
    let name = short_name(&function.name, 40);
    let flame = |mark: &'static str, label: &'static str, shape: FlameKind| {
        html! {
            <section key={format!("{mark} {}", function.name)}>
                <h2 class="clipped" data-explain="Double-click a box to select its function.">
                    { label }{ " " }<span class="dim">{ "of " }{ &*name }{ if is_estimate { ", estimated" } else { "" } }</span>
                </h2>
                <ChartCanvas name={mark} {label} subject={Subject::Flame { shape, fold: false }} />
            </section>
        }
    };
    html! {
        <div class="neighbours">
            { flame("callers", "Callers", FlameKind::Callers(function.clone())) }
            { flame("callees", "Callees", FlameKind::Callees(function.clone())) }
        </div>
    }
}

/// The functions that only Before has, which a picture of After has no room for.
#[component]
pub(super) fn Vanished() -> Html {
    let url_state = use_explorer().url_state;
    let answer = use_answer(Gone(url_state.highlighting()));
    let Some((lines, count)) = answer.value.as_deref().filter(|gone| gone.1 > 0) else {
        return Html::default();
    };
    let entry = |line: &Line| {
        let (function, total) =
            (line.function.clone(), line.cells.last().cloned().unwrap_or_default());
        html! {
            <button class="quiet" data-explain={total.explanation} onclick={move |_| app::select(function.clone())}>
                { &*short_name(&line.name, 28) }<span class="less amount">{ total.amount }</span>
            </button>
        }
    };
    html! {
        <div class="vanished">
            <b>{ "Gone in After" }</b>
            { for lines.iter().map(entry) }
            if *count > lines.len() { <span class="dim">{ format!("and {} more", count - lines.len()) }</span> }
        </div>
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rows(pub Highlighting, pub TableLayout, pub Range<usize>);

impl Question for Rows {
    type Answer = TablePage;

    fn answer(self, session: &mut Session) -> Result<TablePage, String> {
        let Self(highlighting, layout, wanted) = self;
        session.function_page(&highlighting, layout, wanted)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Csv(Rows, String);

impl Question for Csv {
    type Answer = Vec<u8>;

    fn answer(self, session: &mut Session) -> Result<Vec<u8>, String> {
        Ok(self.0.answer(session)?.csv(&self.1).into())
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Gone(Highlighting);

impl Question for Gone {
    type Answer = (Vec<Line>, usize);

    fn answer(self, session: &mut Session) -> Result<Self::Answer, String> {
        let (selections, table) = (
            session.selections(self.0.display)?,
            session.function_table(self.0.display, TableLayout::default())?,
        );
        Ok(self.0.emphasised(session, &selections, |emphasis| table.vanished(4, emphasis)))
    }
}
