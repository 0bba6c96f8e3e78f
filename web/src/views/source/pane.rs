//! A scrolling table of source or assembly. Only the rows in sight are in the page.

use std::ops::Range;
use std::rc::Rc;

use stackglass_analysis::explorer::source::{Position, RowKind, SourceTable};
use web_sys::Element;
use yew::prelude::*;

use super::entry;
use crate::app;

/// In CSS pixels, as in source.css.
const ROW: usize = 20;
const HEAD: usize = 26;
const LANE: usize = 7;
/// Rows drawn past each edge, so that a scroll shows no gap.
const MARGIN: usize = 12;
const MOST_MARKS: usize = 200;

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub table: Rc<SourceTable>,
    pub label: &'static str,
    pub cursor: Option<usize>,
    /// The cursor is brought into sight whenever this changes.
    pub aim: String,
    /// The instructions of this line are marked.
    pub line: Option<Position>,
    /// In lower case.
    pub search: String,
    pub choose: Callback<usize>,
}

#[component]
pub(super) fn Pane(props: &Props) -> Html {
    let Props { table, cursor, .. } = props;
    let scroller = use_node_ref();
    let (_, height) = app::use_size(&scroller);
    let top = use_state_eq(|| 0);
    let (node, target, set_top) = (scroller.clone(), *cursor, top.setter());
    use_effect_with(props.aim.clone(), move |_| {
        if let Some(element) = node.cast::<Element>() {
            target.into_iter().for_each(|row| reveal(&element, row));
            set_top.set(top_row(&element));
        }
    });
    let set_top = top.setter();
    let onscroll = move |event: Event| set_top.set(top_row(&event.target_unchecked_into()));

    let end = (*top + height as usize / ROW + MARGIN).min(table.rows.len());
    let rows = top.saturating_sub(MARGIN).min(end)..end;
    let lanes = table.arrows.iter().map(|arrow| arrow.lane + 2).max().unwrap_or(0);
    let sizes = format!(
        "--label:{}ch;--origin:{}ch;--code:{}ch;--lanes:{}px",
        table.longest_label.max(2),
        table.longest_origin.clamp(4, 18),
        table.longest_code,
        lanes * LANE
    );
    let padding =
        format!("padding:{}px 0 {}px", rows.start * ROW, (table.rows.len() - rows.end) * ROW);
    html! {
        <section class="pane" ~style={sizes}>
            <div class="scroller" ref={scroller} {onscroll} tabindex="0" role="table" aria-label={props.label}
                aria-rowcount={(table.rows.len() + 1).to_string()}>
                { entry::heads(table, props.label) }
                <div class="rows" role="rowgroup" ~style={padding}>
                    { for rows.clone().map(|row| entry::row(props, row, arrows(props, row, lanes))) }
                </div>
            </div>
            { heat_marks(props, height) }
        </section>
    }
}

fn top_row(scroller: &Element) -> usize {
    scroller.scroll_top().max(0) as usize / ROW
}

fn reveal(scroller: &Element, row: usize) {
    let (at, room) = ((row * ROW) as i32, scroller.client_height() - HEAD as i32);
    let in_sight: Range<i32> = scroller.scroll_top()..scroller.scroll_top() + room - 2 * ROW as i32;
    if !in_sight.contains(&at) {
        scroller.set_scroll_top(at - room * 2 / 5);
    }
}

/// The pieces of the jump arrows that cross one row.
fn arrows(props: &Props, row: usize, lanes: usize) -> Html {
    let (width, middle) = (lanes * LANE, ROW / 2);
    let crossing = props
        .table
        .arrows
        .iter()
        .filter(|arrow| (arrow.from.min(arrow.to)..=arrow.from.max(arrow.to)).contains(&row));
    let pieces = crossing.map(|arrow| {
        let x = width - (arrow.lane + 1) * LANE - 4;
        let other_end = arrow.from + arrow.to - row;
        let mut path = match row == arrow.from || row == arrow.to {
            true if other_end > row => format!("M{x} {ROW}V{}q0 -3 3 -3H{width}", middle + 3),
            true => format!("M{x} 0V{}q0 3 3 3H{width}", middle - 3),
            false => format!("M{x} 0V{ROW}"),
        };
        if row == arrow.to {
            path += "m-4 -3l4 3l-4 3";
        }
        let is_taken = !props.table.rows[arrow.from].remark.is_empty() && props.table.rows[arrow.from].heat > 0.0;
        let is_chosen = props.cursor.is_some_and(|cursor| cursor == arrow.from || cursor == arrow.to);
        html! { <path d={path} class={classes!(is_taken.then_some("taken"), is_chosen.then_some("chosen"))} /> }
    });
    if lanes == 0 {
        Html::default()
    } else {
        html! { <svg class="arrows" aria-hidden="true">{ for pieces }</svg> }
    }
}

/// Where the hot rows are, along the scroll bar. The keys `[` and `]` do the same as a click.
fn heat_marks(props: &Props, height: f64) -> Html {
    let table = &props.table;
    let length = ((table.rows.len() * ROW + HEAD) as f64).max(height);
    let marks = table.hot.iter().take(MOST_MARKS).rev().map(|&row| {
        let entry = &table.rows[row];
        let top = (row * ROW + HEAD + ROW / 2) as f64 / length * 100.0;
        let style = format!("top:{top:.2}%;opacity:{:.2}", 0.3 + 0.7 * entry.heat.abs());
        let what = if matches!(entry.kind, RowKind::Line) { "Line" } else { "Address" };
        html! {
            <span class={classes!((entry.heat < 0.0).then_some("cooler"))} ~style={style}
                data-explain={format!("{what} {}", entry.label)} onclick={props.choose.reform(move |_| row)} />
        }
    });
    html! { <div class="heat" aria-hidden="true">{ for marks }</div> }
}
