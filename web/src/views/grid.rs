//! A table of any length, of which only the rows in sight exist: the functions, or the tree.

use std::ops::Range;
use std::rc::Rc;

use stackglass_analysis::explorer::selections::Paint;
use stackglass_analysis::explorer::table_page::{Cell, Column, Line, TablePage};
use stackglass_analysis::view::explain;
use stackglass_analysis::words::short_name;
use web_sys::HtmlElement;
use yew::prelude::*;

use super::source;
use crate::app::{self, Selected, use_explorer, use_keys, use_size};
use crate::ui::{self, Icon, menu};

const ROW: usize = 24;
/// Rows are asked for in blocks, so that most scrolling needs no new ones.
const BLOCK: usize = 16;
const INDENT: u32 = 12;
/// Levels that a tree shows side by side. Deeper ones shift the whole tree left.
const LEVELS: u32 = 22;

pub(super) const FIRST_ROWS: Range<usize> = 0..4 * BLOCK;

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub page: Rc<TablePage>,
    pub label: &'static str,
    /// Of the column of names.
    pub heading: &'static str,
    pub onrows: Callback<Range<usize>>,
    pub onselect: Callback<Selected>,
    /// Told the path of a branch, and whether it is to be open.
    #[prop_or_default]
    pub onfold: Option<Callback<(u64, bool)>>,
    #[prop_or_default]
    pub sorting: Option<Sorting>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Sorting {
    /// `None` is the column of names.
    pub column: Option<usize>,
    pub ascending: bool,
    pub onsort: Callback<Option<usize>>,
}

#[component]
pub(super) fn Grid(props: &Props) -> Html {
    let (page, node) = (&props.page, use_node_ref());
    let rows_in_sight = use_size(&node).1 as usize / ROW;
    let top = use_state_eq(|| 0);
    let onrows = props.onrows.clone();
    use_effect_with((*top / BLOCK, rows_in_sight), move |&(block, rows)| {
        let end = (block + 2) * BLOCK + rows;
        onrows.emit(block.saturating_sub(1) * BLOCK..end.max(FIRST_ROWS.end));
    });

    // Several rows may stand for one function, so the table remembers which of them was chosen.
    // Beside the row: the selection that it made, or that it will replace once it has arrived.
    let cursor = use_state_eq(|| None::<(usize, Option<Selected>)>);
    let awaited = use_mut_ref(|| None::<usize>);
    let line_at =
        |page: &TablePage, row: usize| page.lines.get(row.checked_sub(page.first)?).cloned();
    let url_state = use_explorer().url_state;
    let stands = |(row, made): &&(usize, Option<Selected>)| {
        let is_there = |line: Line| awaited.borrow().is_some() || Some(selected(&line)) == *made;
        *row < page.count && *made == url_state.selected && line_at(page, *row).is_none_or(is_there)
    };
    let current = cursor.as_ref().filter(stands).map(|cursor| cursor.0).or(page.selected);
    use_effect_with((current, node.clone()), |(row, node)| {
        row.zip(node.cast()).into_iter().for_each(|(row, scroller)| reveal(&scroller, row));
    });
    let choose = {
        let (page, onselect, cursor, awaited) =
            (page.clone(), props.onselect.clone(), cursor.setter(), awaited.clone());
        Callback::from(move |row: usize| {
            let made = line_at(&page, row).map(|line| selected(&line));
            *awaited.borrow_mut() = made.is_none().then_some(row);
            cursor.set(Some((row, made.clone().or(app::url_state().selected.clone()))));
            made.into_iter().for_each(|made| onselect.emit(made));
        })
    };
    let arrived = awaited.borrow().filter(|&row| line_at(page, row).is_some());
    let late = choose.clone();
    use_effect_with(arrived, move |row| row.iter().for_each(|&row| late.emit(row)));

    let (count, line) = (page.count, current.and_then(|row| line_at(page, row)));
    let (go, onfold, keyed) = (choose.clone(), props.onfold.clone(), line.clone());
    use_keys(move |key| {
        let (position, last) =
            (keyed.as_ref().and_then(|line| line.position), count.saturating_sub(1));
        let step = |rows: isize| current.map_or(0, |row| row.saturating_add_signed(rows).min(last));
        match (key, position.zip(onfold.as_ref())) {
            ("ArrowDown", _) => go.emit(step(1)),
            ("ArrowUp", _) => go.emit(step(-1)),
            ("PageDown", _) => go.emit(step(rows_in_sight as isize - 2)),
            ("PageUp", _) => go.emit(step(2 - rows_in_sight as isize)),
            ("Home", _) => go.emit(0),
            ("End", _) => go.emit(last),
            ("ArrowRight", Some((position, fold))) if position.open == Some(false) => {
                fold.emit((position.path, true))
            }
            ("ArrowRight", Some((position, _))) if position.open == Some(true) => go.emit(step(1)),
            ("ArrowLeft", Some((position, fold))) if position.open == Some(true) => {
                fold.emit((position.path, false))
            }
            ("ArrowLeft", Some((position, _))) => {
                position.parent_row.into_iter().for_each(|row| go.emit(row))
            }
            _ => return false,
        }
        true
    });

    let in_sight =
        page.lines.iter().skip(top.saturating_sub(page.first)).take(rows_in_sight.max(1));
    let deepest = in_sight.filter_map(|line| Some(line.position?.level)).max().unwrap_or(0);
    let hidden_levels = deepest.saturating_sub(LEVELS).next_multiple_of(LEVELS / 2);
    let widths = page
        .columns
        .iter()
        .map(|column| if column.has_shares { " var(--wide)" } else { " var(--narrow)" });
    let style = format!("--columns:minmax(180px,1fr){}", widths.collect::<String>());
    let rows = (page.first..).zip(&page.lines).map(|(index, line)| {
        row(Row { index, line, is_current: current == Some(index), hidden_levels }, props, &choose)
    });
    let setter = top.setter();
    let onscroll = move |event: Event| {
        setter.set(event.target_unchecked_into::<HtmlElement>().scroll_top() as usize / ROW)
    };
    html! {
        <div ref={node} class="grid" ~style={style} tabindex="0" {onscroll} aria-label={props.label}
            role={if props.onfold.is_some() { "treegrid" } else { "grid" }}
            aria-rowcount={(page.count + 1).to_string()}
            aria-activedescendant={line.and(current).map(|row| format!("row-{row}"))}>
            <div class="head" role="row" aria-rowindex="1">
                { header(props, None, &Column { label: props.heading.into(), explanation: String::new(), has_shares: false }) }
                { for page.columns.iter().enumerate().map(|(index, column)| header(props, Some(index), column)) }
            </div>
            <div role="rowgroup" ~style={format!("height:{}px;padding-top:{}px", page.count * ROW, page.first.min(page.count) * ROW)}>
                { for rows }
            </div>
        </div>
    }
}

fn selected(line: &Line) -> Selected {
    Selected {
        function: line.function.clone(),
        path: line.position.map(|position| position.path),
        group: line.group.clone(),
    }
}

fn reveal(scroller: &HtmlElement, row: usize) {
    let (top, height) = ((row * ROW) as i32, scroller.client_height());
    let least = top + 3 * ROW as i32 - height;
    scroller.set_scroll_top(scroller.scroll_top().max(least).min(top));
}

fn header(props: &Props, index: Option<usize>, column: &Column) -> Html {
    let sorted = props.sorting.as_ref().filter(|sorting| sorting.column == index);
    let order = sorted.map(|sorting| if sorting.ascending { "ascending" } else { "descending" });
    html! {
        <div role="columnheader" class={classes!(column.has_shares.then_some("wide"))} aria-sort={order} data-explain={column.explanation.clone()}>
            if let Some(sorting) = &props.sorting {
                <button onclick={sorting.onsort.reform(move |_| index)}>
                    { &column.label }
                    if sorted.is_some() { { Icon::Down.html() } }
                </button>
            } else {
                <span tabindex={index.map(|_| "0")}>{ &column.label }</span>
            }
        </div>
    }
}

struct Row<'a> {
    index: usize,
    line: &'a Line,
    is_current: bool,
    hidden_levels: u32,
}

fn row(
    Row { index, line, is_current, hidden_levels }: Row,
    props: &Props,
    choose: &Callback<usize>,
) -> Html {
    let (picked, chosen, origin) = (selected(line), choose.clone(), line.source.clone());
    let function = picked.function.clone();
    let oncontextmenu = move |event: MouseEvent| {
        event.prevent_default();
        chosen.emit(index);
        menu::open(event.client_x().into(), event.client_y().into(), ui::function_items(&picked));
    };
    let fold = line.position.zip(props.onfold.clone()).and_then(|(position, onfold)| {
        let open = position.open?;
        Some(onfold.reform(move |_: MouseEvent| (position.path, !open)))
    });
    let ondblclick = fold.clone().unwrap_or(Callback::from(move |_| match origin.clone() {
        Some((file, line)) => source::show_line(function.clone(), file, line),
        None => app::show(app::View::Source, function.clone()),
    }));
    let indent = line.position.map(|position| {
        format!("width:{}px", position.level.saturating_sub(hidden_levels + 1) * INDENT + 16)
    });
    html! {
        <div key={index} id={format!("row-{index}")} role="row" aria-rowindex={(index + 2).to_string()}
            class={classes!(line.dimmed.then_some("dimmed"), line.found.then_some("found"))}
            aria-selected={is_current.to_string()} aria-level={line.position.map(|position| position.level.to_string())}
            aria-expanded={line.position.and_then(|position| position.open).map(|open| open.to_string())}
            onclick={choose.reform(move |_| index)} {ondblclick} {oncontextmenu}>
            <div role="gridcell" class="named">
                if let Some(indent) = indent {
                    <span class="expander" ~style={indent} onclick={fold.clone()}
                        ondblclick={|event: MouseEvent| event.stop_propagation()}>
                        if fold.is_some() { { Icon::Right.html() } }
                    </span>
                }
                { name(line) }
            </div>
            for (cell, column) in line.cells.iter().zip(&props.page.columns) {
                <div role="gridcell" class={cell_class(cell)} data-explain={cell.explanation.clone()}>
                    { figures(cell, column.has_shares) }
                </div>
            }
        </div>
    }
}

/// A row's swatch, name and origin.
pub(super) fn name(line: &Line) -> Html {
    let short = short_name(&line.name, 56);
    html! {
        <>
            { ui::swatch(line.paint) }
            <span class="name clipped" data-explain={(line.name.len() > 36).then(|| line.name.clone())}>{ &*short }</span>
            if line.recursive { <span data-explain={explain::RECURSIVE}>{ "↻" }</span> }
            if let Some(one_sided) = line.one_sided { <span class="badge">{ one_sided.label() }</span> }
            <span class="origin clipped dim">{ &line.origin }</span>
        </>
    }
}

pub(crate) fn cell_class(cell: &Cell) -> Classes {
    let direction = match cell.paint {
        Some(Paint::MORE) => Some("more"),
        Some(Paint::LESS) => Some("less"),
        Some(_) => Some("same"),
        None => (cell.value == Some(0.0)).then_some("nothing"),
    };
    classes!("cell", direction)
}

/// A cell's amount and, with `shares`, its share and bar.
pub(crate) fn figures(cell: &Cell, shares: bool) -> Html {
    html! {
        <>
            <span class="amount figure">{ &cell.amount }</span>
            if shares {
                <span class="share figure">{ &cell.share }</span>
                if !cell.share.is_empty() { { ui::bar(cell.fraction) } }
            }
        </>
    }
}
