//! The tree of processes, each with its command line and its cost.

use stackglass_analysis::explorer::processes::{ProcessLine, Processes};
use yew::prelude::*;

use crate::app::{self, use_answer};
use crate::ui;
use crate::views::io::show_more;

const PAGE: usize = 12;
/// A deeper row is indented no further.
const MOST_INDENTS: u32 = 12;

#[component]
pub(super) fn ProcessSection() -> Html {
    let most = use_state(|| PAGE);
    let answer = use_answer(Processes { most: *most });
    let Some(tree) = answer.value.as_deref().filter(|it| it.lines.len() > 1) else {
        return html! {};
    };
    html! {
        <section>
            <table class="processes">
                <thead><tr>
                    <th><h2>{ "Processes" }</h2></th>
                    <th class="narrow">{ "Self" }</th>
                    <th class="wide" tabindex="0" data-explain="Its cost with that of its descendants.">{ "Total" }</th>
                </tr></thead>
                <tbody>{ for tree.lines.iter().map(row) }</tbody>
            </table>
            { show_more(tree.more, &most) }
        </section>
    }
}

fn row(ProcessLine { row, amounts: [own, total], fraction, threads }: &ProcessLine) -> Html {
    let explanation =
        format!("Process {}. Click to show only it.\n{}", row.pid, row.command.join(" "));
    let threads = threads.clone();
    let onclick = move |_| {
        if !threads.is_empty() {
            app::go(|url_state| url_state.query.threads.clone_from(&threads));
        }
    };
    html! {
        <tr data-explain={explanation} {onclick}>
            <td>
                <button class="named" ~style={format!("padding-left:{}px", 14 * row.depth.min(MOST_INDENTS))}>
                    <span class="name">{ &row.name }</span>
                    <span class="dim clipped">{ row.short_command() }</span>
                </button>
            </td>
            <td class="narrow"><div class="cell"><span class="amount figure">{ own }</span></div></td>
            <td><div class="cell"><span class="amount figure">{ total }</span>{ ui::bar(*fraction) }</div></td>
        </tr>
    }
}
