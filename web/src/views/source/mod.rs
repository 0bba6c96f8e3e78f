//! Annotated source and assembly.

mod entry;
mod pane;

use std::rc::Rc;

use stackglass_analysis::explorer::link::parts::{SOURCE, SourceState, Within};
use stackglass_analysis::explorer::source::{
    RowKind, SourceQuestion, SourceTable, SourceText, SourceViewModel,
};
use stackglass_analysis::query::FunctionKey;
use stackglass_analysis::words::short_name;
use yew::prelude::*;

use crate::app::View;
use crate::app::{self, Selected, UrlState};
use crate::browser;
use crate::protocol::{Questions, questions_of_analysis};
use crate::ui::{self, Icon, MenuButton, MenuItem};

use pane::Pane;

/// For the help dialog: keys, and what they do here.
pub(crate) const KEYS: &[(&str, &str)] =
    &[("[ ]", "Hotter line, cooler line"), ("↑ ↓", "Previous line, next line"), ("a", "Assembly")];

questions_of_analysis!(SourceQuestion => Option<Rc<SourceViewModel>>, SourceText => Vec<u8>);

pub(crate) fn questions(questions: &mut Questions) {
    questions.add::<SourceQuestion>();
    questions.add::<SourceText>();
}

/// Opens the view at a line of `function`.
pub(crate) fn show_line(function: FunctionKey, file: String, line: u32) {
    app::go(|url_state| {
        let within = Within {
            function: function.name.clone(),
            line: Some((file, line)),
            ..Within::default()
        };
        url_state.edit_part(SOURCE, |state: &mut SourceState| state.within = within);
        (url_state.view, url_state.selected) = (View::Source, Some(Selected::from(function)));
    });
}

fn edit(change: impl FnOnce(&mut SourceState)) {
    app::adjust(|url_state| url_state.edit_part(SOURCE, change));
}

fn edit_within(model: &SourceViewModel, change: impl FnOnce(&mut Within)) {
    edit(|state| {
        state.within = within(state, model);
        change(&mut state.within);
    });
}

fn within(state: &SourceState, model: &SourceViewModel) -> Within {
    let function = model.function.name.clone();
    if state.within.function == function {
        state.within.clone()
    } else {
        Within { function, ..Within::default() }
    }
}

fn question(url_state: &UrlState) -> SourceQuestion {
    let SourceState { assembly, whole_file, columns, within } = url_state.part(SOURCE);
    let function = url_state.function().cloned();
    let applies = function.as_ref().is_none_or(|function| function.name == within.function);
    let unfolded = if applies { within.unfolded } else { Vec::new() };
    SourceQuestion {
        function,
        assembly,
        whole_file,
        columns,
        unfolded,
        as_shares: url_state.as_shares,
    }
}

#[component]
pub fn SourceView() -> Html {
    let explorer = app::use_explorer();
    let state: SourceState = explorer.url_state.part(SOURCE);
    let answer = app::use_answer(question(&explorer.url_state));
    app::use_drawn("source", &answer);
    let model = answer.value.as_ref().and_then(|model| (**model).clone());
    let keyed = model.clone();
    app::use_keys(move |key| keyed.as_ref().is_some_and(|model| press(model, key)));
    html! {
        <>
            { for model.iter().map(|model| toolbar(model, &state)) }
            { answer.show(|model| match &**model {
                Some(model) => panes(model, &within(&state, model), &explorer.url_state.search),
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
fn cursor(model: &SourceViewModel, within: &Within) -> Option<usize> {
    let chosen = [&within.line, &model.hottest]
        .into_iter()
        .flatten()
        .find_map(|line| model.source.row_of(line));
    chosen.or(model.source.hot.first().copied())
}

fn press(model: &SourceViewModel, key: &str) -> bool {
    let table = &model.source;
    let row = cursor(model, &within(&app::url_state().part(SOURCE), model));
    let rank = table.hot.iter().position(|&hot| Some(hot) == row);
    let is_line = |&row: &usize| {
        matches!(table.rows[row].kind, RowKind::Line) && table.rows[row].at.is_some()
    };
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
        edit_within(model, |within| (within.line, within.address) = (table.position(entry), None));
        let explained: Vec<_> = entry.cells.iter().map(|cell| cell.explanation.as_str()).collect();
        browser::announce(&format!("Line {}. {}", entry.label, explained.join(" ")));
    }
    true
}

/// What a click on a row does.
fn choose(model: &SourceViewModel, table: &SourceTable, row: usize) {
    /// Opening a longer fold shows this many lines at each end.
    const STEP: u32 = 60;
    let entry = &table.rows[row];
    match (&entry.kind, table.position(entry)) {
        (RowKind::Call(callee), _) => app::show(View::Source, callee.clone()),
        (&RowKind::Fold { last }, Some((path, first))) => edit_within(model, |within| {
            let ends =
                [(first, last.min(first + STEP)), (first.max(last.saturating_sub(STEP)), last)];
            within.unfolded.extend(ends.map(|(first, last)| (path.clone(), first, last)));
        }),
        (RowKind::Line | RowKind::Jump, line @ Some(_)) => {
            edit_within(model, |within| (within.line, within.address) = (line, None));
        }
        (RowKind::Instruction, line) => edit_within(model, |within| {
            (within.line, within.address) =
                (line.or(within.line.take()), Some(entry.label.clone()));
        }),
        _ => {}
    }
}

fn panes(model: &Rc<SourceViewModel>, within: &Within, search: &str) -> Html {
    let row = cursor(model, within);
    let line =
        within.line.clone().or(row.and_then(|row| model.source.position(&model.source.rows[row])));
    let pane = |table: &Rc<SourceTable>, label: &'static str, cursor: Option<usize>| {
        let (model, clicked) = (model.clone(), table.clone());
        // Dropped source adds rows, and a second pane narrows the first.
        let layout = (model.whole_file, model.notes.len(), model.assembly.is_some());
        let aim =
            format!("{} {label} {layout:?} {line:?} {:?}", model.function.name, within.address);
        html! {
            <Pane key={label} table={table.clone()} {label} {cursor} {aim} line={line.clone()} search={search.to_lowercase()}
                choose={move |row| choose(&model, &clicked, row)} />
        }
    };
    let assembly = model.assembly.as_ref().map(|table| {
        let instructions = || {
            table
                .rows
                .iter()
                .enumerate()
                .filter(|(_, entry)| matches!(entry.kind, RowKind::Instruction))
        };
        let chosen =
            instructions().find(|(_, entry)| within.address.as_ref() == Some(&entry.label));
        let linked =
            instructions().filter(|(_, entry)| line.is_some() && table.position(entry) == line);
        let hottest = linked.min_by(|(_, a), (_, b)| b.heat.total_cmp(&a.heat));
        // Until the user chooses a line, it opens at the hottest instruction of all.
        let first = table.hot.first().copied();
        pane(
            table,
            "Assembly",
            chosen
                .or(hottest.filter(|_| within.line.is_some()))
                .map(|(row, _)| row)
                .or(first.filter(|_| within.line.is_none())),
        )
    });
    html! {
        <>
            for note in &model.notes { <p class="listing-note">{ Icon::Warning.html() }{ note }</p> }
            <div class="listing">{ pane(&model.source, "Source", row) }{ for assembly }</div>
        </>
    }
}

fn toolbar(model: &Rc<SourceViewModel>, state: &SourceState) -> Html {
    let functions = model.costliest.iter().map(|(key, own)| {
        let chosen = key.clone();
        let item = MenuItem::new(short_name(&key.name, 60).to_string(), move || {
            app::show(View::Source, chosen.clone())
        });
        item.hint(own.clone()).checked(*key == model.function)
    });
    let functions: Vec<_> = [MenuItem::heading("By self")].into_iter().chain(functions).collect();
    let columns = model.metrics.iter().map(|metric| {
        let others =
            model.metrics.iter().filter(|other| other.shown != (other.name == metric.name));
        let shown: Vec<_> = others.map(|other| other.name.clone()).collect();
        let item = MenuItem::new(metric.label.clone(), move || {
            edit(|state| state.columns = Some(shown.clone()))
        });
        item.hint(metric.name.clone()).checked(metric.shown)
    });
    let row = cursor(model, &within(state, model));
    let (hot, rank) =
        (model.source.hot.len(), model.source.hot.iter().position(|&hot| Some(hot) == row));
    let step = |key: &'static str, label: &'static str, possible: bool| {
        let model = model.clone();
        html! {
            <button class="quiet" aria-label={label} data-explain={format!("{label} ({key})")} disabled={!possible}
                onclick={move |_| _ = press(&model, key)}>{ Icon::Right.html() }</button>
        }
    };
    let export = |as_shown| {
        move || {
            app::export(
                "-listing.txt",
                SourceText { question: question(&app::url_state()), as_shown },
            )
        }
    };
    let exports = vec![
        MenuItem::new("Text of the sampled functions", export(false)),
        MenuItem::new("With the lines around them", export(true)),
    ];
    html! {
        <div class="toolbar listing-tools">
            <MenuButton class="function" items={functions}>
                <b class="clipped">{ short_name(&model.function.name, 48).to_string() }</b>
            </MenuButton>
            <span class="segments">
                { ui::toggle("Function", !state.whole_file, || edit(|state| state.whole_file = false)) }
                { ui::toggle("Whole file", state.whole_file, || edit(|state| state.whole_file = true)) }
            </span>
            { ui::toggle("Assembly", state.assembly || model.assembly.is_some(), || edit(|state| state.assembly ^= true)) }
            if !model.metrics.is_empty() {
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
