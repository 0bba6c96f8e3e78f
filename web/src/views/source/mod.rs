//! Annotated source and assembly.

mod dropped;
mod entry;
mod pane;
mod sheet;
mod tabulate;

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use stackglass_analysis::query::FunctionKey;
use stackglass_analysis::words::short_name;
use yew::prelude::*;

use crate::app::{self, Place, Selected};
use crate::browser;
use crate::ui::{self, Icon, MenuButton, MenuItem};
use crate::views::View;
use crate::worker::Questions;
pub(crate) use dropped::add_sources;
use pane::Pane;
use sheet::{AskSheet, AskText, Kind, Sheet, Table};

/// For the help dialog: keys, and what they do here.
pub(crate) const KEYS: &[(&str, &str)] =
    &[("[ ]", "Hotter line, cooler line"), ("↑ ↓", "Previous line, next line"), ("a", "Assembly")];

const PART: &str = "source";

pub(crate) fn questions(questions: &mut Questions) {
    questions.add::<AskSheet>();
    questions.add::<AskText>();
    dropped::questions(questions);
}

/// A path and a line.
type Position = (String, u32);

/// This view's part of the URL.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct State {
    assembly: bool,
    whole_file: bool,
    /// The other metrics to show, once the user has chosen.
    columns: Option<Vec<String>>,
    within: Within,
}

/// What holds only while one function is listed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Within {
    function: String,
    line: Option<Position>,
    /// The label of an instruction.
    address: Option<String>,
    unfolded: Vec<(String, u32, u32)>,
}

/// Opens the view at a line of `function`.
pub(crate) fn show_line(function: FunctionKey, file: String, line: u32) {
    app::go(|place| {
        let within = Within {
            function: function.name.clone(),
            line: Some((file, line)),
            ..Within::default()
        };
        place.edit_part(PART, |state: &mut State| state.within = within);
        (place.view, place.selected) = (View::Source, Some(Selected { function, path: None }));
    });
}

fn edit(change: impl FnOnce(&mut State)) {
    app::adjust(|place| place.edit_part(PART, change));
}

fn edit_within(sheet: &Sheet, change: impl FnOnce(&mut Within)) {
    edit(|state| {
        state.within = within(state, sheet);
        change(&mut state.within);
    });
}

fn within(state: &State, sheet: &Sheet) -> Within {
    let function = sheet.function.name.clone();
    if state.within.function == function {
        state.within.clone()
    } else {
        Within { function, ..Within::default() }
    }
}

fn question(place: &Place) -> AskSheet {
    let State { assembly, whole_file, columns, within } = place.part(PART);
    let function = place.function().cloned();
    let applies = function.as_ref().is_none_or(|function| function.name == within.function);
    let unfolded = if applies { within.unfolded } else { Vec::new() };
    AskSheet { function, assembly, whole_file, columns, unfolded, as_shares: place.as_shares }
}

#[component]
pub fn SourceView() -> Html {
    let explorer = app::use_explorer();
    let state: State = explorer.place.part(PART);
    let answer = app::use_answer(question(&explorer.place));
    app::use_drawn("source", &answer);
    let sheet = answer.value.as_ref().and_then(|sheet| (**sheet).clone());
    let keyed = sheet.clone();
    app::use_keys(move |key| keyed.as_ref().is_some_and(|sheet| press(sheet, key)));
    html! {
        <>
            { for sheet.iter().map(|sheet| toolbar(sheet, &state)) }
            { answer.show(|sheet| match &**sheet {
                Some(sheet) => panes(sheet, &within(&state, sheet), &explorer.place.search),
                None => nothing(explorer.outline.has_lines),
            }) }
        </>
    }
}

fn nothing(has_lines: bool) -> Html {
    match has_lines {
        true => ui::empty(
            "Nothing to list",
            html! { "The selected function has no cost in what is showing. Select another, or remove a chip." },
        ),
        false => ui::empty(
            "This profile has no line numbers",
            ui::with_code(
                "Native code has them only with debug information (`-g`), and some profilers keep none.",
            ),
        ),
    }
}

/// The row of the chosen line, or else of the hottest.
fn cursor(sheet: &Sheet, within: &Within) -> Option<usize> {
    let chosen = [&within.line, &sheet.hottest]
        .into_iter()
        .flatten()
        .find_map(|line| sheet.source.row_of(line));
    chosen.or(sheet.source.hot.first().copied())
}

fn press(sheet: &Sheet, key: &str) -> bool {
    let table = &sheet.source;
    let row = cursor(sheet, &within(&app::place().part(PART), sheet));
    let rank = table.hot.iter().position(|&hot| Some(hot) == row);
    let is_line =
        |&row: &usize| matches!(table.rows[row].kind, Kind::Line) && table.rows[row].at.is_some();
    let next = match key {
        "]" => table.hot.get(rank.map_or(0, |rank| rank + 1)).copied(),
        "[" => table.hot.get(rank.unwrap_or(0).saturating_sub(1)).copied(),
        "ArrowDown" => (row.map_or(0, |row| row + 1)..table.rows.len()).find(is_line),
        "ArrowUp" => (0..row.unwrap_or(0)).rfind(is_line),
        "a" => {
            edit(|state| state.assembly ^= true);
            None
        }
        _ => return false,
    };
    if let Some(entry) = next.map(|row| &table.rows[row]) {
        edit_within(sheet, |within| (within.line, within.address) = (table.position(entry), None));
        let explained: Vec<_> = entry.cells.iter().map(|cell| cell.explanation.as_str()).collect();
        browser::announce(&format!("Line {}. {}", entry.label, explained.join(" ")));
    }
    true
}

/// What a click on a row does.
fn choose(sheet: &Sheet, table: &Table, row: usize) {
    /// Opening a longer fold shows this many lines at each end.
    const STEP: u32 = 60;
    let entry = &table.rows[row];
    match (&entry.kind, table.position(entry)) {
        (Kind::Call(callee), _) => app::show(View::Source, callee.clone()),
        (&Kind::Fold { last }, Some((path, first))) => edit_within(sheet, |within| {
            let ends =
                [(first, last.min(first + STEP)), (first.max(last.saturating_sub(STEP)), last)];
            within.unfolded.extend(ends.map(|(first, last)| (path.clone(), first, last)));
        }),
        (Kind::Line | Kind::Jump, line @ Some(_)) => {
            edit_within(sheet, |within| (within.line, within.address) = (line, None));
        }
        (Kind::Instruction, line) => edit_within(sheet, |within| {
            (within.line, within.address) =
                (line.or(within.line.take()), Some(entry.label.clone()));
        }),
        _ => {}
    }
}

fn panes(sheet: &Rc<Sheet>, within: &Within, search: &str) -> Html {
    let row = cursor(sheet, within);
    let line =
        within.line.clone().or(row.and_then(|row| sheet.source.position(&sheet.source.rows[row])));
    let pane = |table: &Rc<Table>, label: &'static str, cursor: Option<usize>| {
        let (sheet, clicked) = (sheet.clone(), table.clone());
        // Dropped source adds rows, and a second pane narrows the first.
        let layout = (sheet.whole_file, sheet.notes.len(), sheet.assembly.is_some());
        let aim =
            format!("{} {label} {layout:?} {line:?} {:?}", sheet.function.name, within.address);
        html! {
            <Pane key={label} table={table.clone()} {label} {cursor} {aim} line={line.clone()} search={search.to_lowercase()}
                choose={move |row| choose(&sheet, &clicked, row)} />
        }
    };
    let assembly = sheet.assembly.as_ref().map(|table| {
        let instructions = || {
            table
                .rows
                .iter()
                .enumerate()
                .filter(|(_, entry)| matches!(entry.kind, Kind::Instruction))
        };
        let chosen =
            instructions().find(|(_, entry)| within.address.as_ref() == Some(&entry.label));
        let linked =
            instructions().filter(|(_, entry)| line.is_some() && table.position(entry) == line);
        let hottest = linked.min_by(|(_, a), (_, b)| b.heat.total_cmp(&a.heat));
        let first = table.hot.first().copied().filter(|_| line.is_none());
        pane(table, "Assembly", chosen.or(hottest).map(|(row, _)| row).or(first))
    });
    html! {
        <>
            for note in &sheet.notes { <p class="listing-note">{ Icon::Warning.html() }{ note }</p> }
            <div class="listing">{ pane(&sheet.source, "Source", row) }{ for assembly }</div>
        </>
    }
}

fn toolbar(sheet: &Rc<Sheet>, state: &State) -> Html {
    let functions = sheet.costliest.iter().map(|(key, own)| {
        let chosen = key.clone();
        let item = MenuItem::new(short_name(&key.name, 60).to_string(), move || {
            app::show(View::Source, chosen.clone())
        });
        item.hint(own.clone()).checked(*key == sheet.function)
    });
    let functions: Vec<_> = [MenuItem::heading("By self")].into_iter().chain(functions).collect();
    let columns = sheet.metrics.iter().map(|metric| {
        let others =
            sheet.metrics.iter().filter(|other| other.shown != (other.name == metric.name));
        let shown: Vec<_> = others.map(|other| other.name.clone()).collect();
        let item = MenuItem::new(metric.label.clone(), move || {
            edit(|state| state.columns = Some(shown.clone()))
        });
        item.hint(metric.name.clone()).checked(metric.shown)
    });
    let row = cursor(sheet, &within(state, sheet));
    let (hot, rank) =
        (sheet.source.hot.len(), sheet.source.hot.iter().position(|&hot| Some(hot) == row));
    let step = |key: &'static str, label: &'static str, possible: bool| {
        let sheet = sheet.clone();
        html! {
            <button class="quiet" aria-label={label} data-explain={format!("{label} ({key})")} disabled={!possible}
                onclick={move |_| _ = press(&sheet, key)}>{ Icon::Right.html() }</button>
        }
    };
    let export = |as_shown| {
        move || app::export("-listing.txt", AskText { sheet: question(&app::place()), as_shown })
    };
    let exports = vec![
        MenuItem::new("Text of the sampled functions", export(false)),
        MenuItem::new("With the lines around them", export(true)),
    ];
    html! {
        <div class="toolbar listing-tools">
            <MenuButton class="function" items={functions}>
                <b class="clipped">{ short_name(&sheet.function.name, 48).to_string() }</b>
            </MenuButton>
            <span class="segments">
                { ui::toggle("Function", !state.whole_file, || edit(|state| state.whole_file = false)) }
                { ui::toggle("Whole file", state.whole_file, || edit(|state| state.whole_file = true)) }
            </span>
            { ui::toggle("Assembly", state.assembly || sheet.assembly.is_some(), || edit(|state| state.assembly ^= true)) }
            if !sheet.metrics.is_empty() {
                <MenuButton items={columns.collect::<Vec<_>>()}>{ "Columns" }</MenuButton>
            }
            if hot > 0 {
                <span class="steps">
                    { step("[", "Hotter line", rank != Some(0)) }
                    <span class="dim figure">{ rank.map_or("Hot lines".into(), |rank| format!("Hot line {} of {hot}", rank + 1)) }</span>
                    { step("]", "Cooler line", rank != Some(hot - 1)) }
                </span>
            }
            { ui::export_button(exports, "source code and file paths") }
        </div>
    }
}
