//! One row of a pane.

use stackglass_analysis::explorer::source::{RowKind, SourceCell, SourceRow, SourceTable};
use stackglass_analysis::listing::{Style, Text};
use yew::prelude::*;

use super::pane::Props;
use crate::ui::{self, Icon};

pub(super) fn heads(table: &SourceTable, title: &str) -> Html {
    html! {
        <div class="row head" role="row">
            <span class="gutter" role="presentation">
                for head in &table.heads {
                    <span class={classes!("cost", &head.class)} role="columnheader" tabindex="0" data-explain={head.explanation.clone()}>
                        <span class="clipped">{ &head.amount }</span>
                    </span>
                }
                <span class="label" role="columnheader"><span class="unseen">{ "Place" }</span></span>
                if table.longest_origin > 0 { <span class="origin clipped" role="columnheader">{ "Line" }</span> }
            </span>
            <span class="text" role="columnheader">{ title }</span>
        </div>
    }
}

pub(super) fn row(props: &Props, row: usize, arrows: Html) -> Html {
    let (table, entry) = (&props.table, &props.table.rows[row]);
    let is_chosen = props.cursor == Some(row);
    let is_linked = matches!(entry.kind, RowKind::Instruction)
        && props.line.as_ref().is_some_and(|line| table.is_at(entry, line));
    let text = || entry.code.iter().map(|(_, piece)| piece.to_lowercase()).collect::<String>();
    let matches = !props.search.is_empty() && text().contains(&props.search);
    let flags = [
        (is_chosen, "chosen"),
        (is_linked, "linked"),
        (matches, "match"),
        (entry.heat < 0.0, "cooler"),
    ];
    let class = classes!(
        "row",
        kind_class(&entry.kind),
        flags.map(|(set, class)| set.then_some(class)).to_vec()
    );
    let blank = SourceCell::default();
    let cells = table
        .heads
        .iter()
        .enumerate()
        .map(|(column, head)| cell(entry.cells.get(column).unwrap_or(&blank), head, is_chosen));
    html! {
        <div key={row} {class} role="row" aria-rowindex={(row + 2).to_string()} aria-current={is_chosen.then_some("true")}
            ~style={format!("--heat:{:.3};--indent:{}ch", entry.heat.abs(), entry.indent)} onclick={props.choose.reform(move |_| row)}>
            if !matches!(entry.kind, RowKind::Heading(_)) {
                <span class="gutter" role="presentation">
                    { for cells }
                    <span class="label" role="cell">{ &entry.label }</span>
                    if table.longest_origin > 0 { <span class="origin clipped" role="cell">{ &entry.origin }</span> }
                    { arrows }
                </span>
            }
            <span class="text" role="cell">{ content(entry) }</span>
        </div>
    }
}

fn kind_class(kind: &RowKind) -> &'static str {
    match kind {
        RowKind::Heading(_) => "file",
        RowKind::Line => "line",
        RowKind::Removed => "removed",
        RowKind::Call(_) => "call",
        RowKind::Jump => "jump",
        RowKind::Fold { .. } => "fold",
        RowKind::LeftOut => "left-out",
        RowKind::Instruction => "instruction",
    }
}

fn cell(cell: &SourceCell, head: &SourceCell, is_chosen: bool) -> Html {
    let is_blank = cell.amount.is_empty();
    html! {
        <span class={classes!("cost", &head.class, &cell.class)} role="cell" ~style={format!("--fill:{:.1}%", cell.bar * 100.0)}
            data-explain={(!is_blank).then(|| cell.explanation.clone())} tabindex={(is_chosen && !is_blank).then_some("0")}>
            <span class="amount">{ &cell.amount }</span>
            if head.class == "main" { <span class="share">{ &cell.share }</span> }
        </span>
    }
}

/// A button here needs no handler: its click reaches the row.
fn content(entry: &SourceRow) -> Html {
    let code = entry.code.iter().map(|(style, piece)| match style_class(*style) {
        Some(class) => html! { <span {class}>{ piece }</span> },
        None => html! { { piece } },
    });
    let remark =
        html! { if !entry.remark.is_empty() { <span class="remark">{ &entry.remark }</span> } };
    match &entry.kind {
        RowKind::Heading(text) => html! {
            <>
                <b>{ for code }</b>{ remark }
                if *text == Some(Text::Changed) { <span class="badge">{ "changed since it was profiled" }</span> }
                if *text == Some(Text::Missing) { <span class="badge">{ "source not found" }</span> }
                if *text == Some(Text::Withheld) { <span class="badge">{ "source left out" }</span> }
            </>
        },
        RowKind::Call(callee) => {
            let callee = callee.clone();
            let oncontextmenu = move |event| ui::function_menu(&event, callee.clone(), Vec::new());
            html! { <><button class="link" {oncontextmenu}>{ Icon::Right.html() }{ for code }</button>{ remark }</> }
        }
        RowKind::Jump => {
            html! { <><svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d="M5 3v4q0 2 2 2h5M10 6.5L12.5 9 10 11.5" /></svg>{ remark }</> }
        }
        RowKind::Fold { .. } => {
            html! { <button class="link">{ Icon::Plus.html() }{ &entry.remark }</button> }
        }
        _ => html! { <>{ for code }{ remark }</> },
    }
}

fn style_class(style: Style) -> Option<&'static str> {
    match style {
        Style::Comment => Some("comment"),
        Style::String => Some("string"),
        Style::Number => Some("number"),
        Style::Keyword => Some("keyword"),
        Style::Function => Some("name"),
        _ => None,
    }
}
