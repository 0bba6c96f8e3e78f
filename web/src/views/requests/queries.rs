//! A table of database statements, each with its count, its time and the line that ran it.

use stackglass_analysis::explorer::queries::{NamedCaller, QueryLine};
use stackglass_analysis::view::queries::QueryRow;
use stackglass_analysis::words::{count, counted};
use yew::prelude::*;

use super::time;
use crate::app::{self, View};
use crate::views::io::figure;
use crate::views::source;

pub fn table(heading: Html, lines: &[QueryLine]) -> Html {
    html! {
        <table class="listing-of queries">
            <thead><tr>
                <th scope="col">{ heading }</th>
                for label in ["Count", "In all", "Mean", "Max"] { <th scope="col" class="figure">{ label }</th> }
                <th scope="col" class="caller">{ "From" }</th>
            </tr></thead>
            <tbody>{ for lines.iter().map(row) }</tbody>
        </table>
    }
}

fn row(QueryLine { row, callers }: &QueryLine) -> Html {
    let QueryRow { system, text, count: executions, time: sum, max, .. } = row;
    let (all, system) = (counted(*executions as f64, "execution"), system.label());
    let took =
        |value: f64, subject: String| figure(time(value), format!("{subject} {}.", time(value)));
    html! {
        <tr>
            <th scope="row" tabindex="0" data-explain={format!("A statement to {system}\n{text}")}>
                <code class="clipped">{ text }</code>
            </th>
            { figure(count(*executions as f64), format!("{all}, each timed exactly.")) }
            { took(*sum as f64, format!("From sending to the end of the reply, {all} took")) }
            { took(*sum as f64 / *executions as f64, format!("On average, {all} took")) }
            { took(*max as f64, format!("The slowest of {all} took")) }
            <td class="caller">{ caller(callers) }</td>
        </tr>
    }
}

/// The most frequent, with all of them in its explanation.
fn caller(callers: &[NamedCaller]) -> Html {
    const EXPLAINED: usize = 8;
    let Some(first) = callers.first().cloned() else {
        let why = "No line of your code was on the stack when it was sent.";
        return html! { <span class="dim" tabindex="0" data-explain={why}>{ "not known" }</span> };
    };
    let seen =
        |it: &NamedCaller| format!("{}: seen {}", it.label, counted(it.count as f64, "time"));
    let explanation = callers.iter().take(EXPLAINED).map(seen).collect::<Vec<_>>().join("\n");
    let label = match callers.len() - 1 {
        0 => first.label.clone(),
        others => format!("{} and {others} more", first.label),
    };
    let onclick = move |_| match first.file.clone().filter(|_| first.line != 0) {
        Some(file) => source::show_line(first.function.clone(), file, first.line),
        None => app::show(View::Flame, first.function.clone()),
    };
    html! { <button class="link" data-explain={explanation} {onclick}><span class="clipped">{ label }</span></button> }
}
