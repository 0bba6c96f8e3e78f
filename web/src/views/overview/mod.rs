//! The overview: where the cost went, in sentences that link to their evidence.

mod processes;

use std::rc::Rc;

use stackglass_analysis::explorer::link::parts::{REQUESTS, RequestsState};
use stackglass_analysis::explorer::outline::Outline;
use stackglass_analysis::explorer::overview::{Findings, NamedPhrase, OverviewQuestion};
use stackglass_analysis::explorer::processes::{ProcessTree, Processes};
use stackglass_analysis::explorer::queries::QueryList;
use stackglass_analysis::explorer::selections::LegendEntry;
use stackglass_analysis::explorer::table_page::{Line, TablePage};
use stackglass_analysis::model::{Unit, Warning, WarningKind};
use stackglass_analysis::query::SpanPick;
use stackglass_analysis::view::resource::Resource;
use stackglass_analysis::view::sentence::{Link, Tone};
use stackglass_analysis::view::spans::SpanRow;
use stackglass_analysis::words::amount;
use yew::prelude::*;

use super::functions::Vanished;
use super::{grid, requests, source};
use crate::app::View;
use crate::app::{self, use_answer, use_drawn, use_explorer, use_keys};
use crate::app::{COLOURING, Colouring};
use crate::browser;
use crate::protocol::{Questions, questions_of_analysis};
use crate::ui::{self, Icon, MenuItem};

questions_of_analysis!(OverviewQuestion => Findings, Processes => ProcessTree);

pub(super) fn questions(questions: &mut Questions) {
    questions.add::<OverviewQuestion>();
    questions.add::<Processes>();
}

#[component]
pub(super) fn OverviewView() -> Html {
    let explorer = use_explorer();
    let answer = use_answer(OverviewQuestion(explorer.url_state.highlighting()));
    use_drawn("overview", &answer);
    use_keys(scroll);
    answer.show(|findings| page(findings, &explorer.outline))
}

/// Scrolls by keys, wherever the focus is. Says whether `key` is one for that.
fn scroll(key: &str) -> bool {
    const LINE: i32 = 48;
    let Some(overview) = browser::find(".overview") else { return false };
    let (top, page) = (overview.scroll_top(), overview.client_height() - LINE);
    overview.set_scroll_top(match key {
        "ArrowDown" => top + LINE,
        "ArrowUp" => top - LINE,
        "PageDown" | " " => top + page,
        "PageUp" => top - page,
        "Home" => 0,
        "End" => overview.scroll_height(),
        _ => return false,
    });
    true
}

fn page(findings: &Rc<Findings>, outline: &Outline) -> Html {
    let saved = findings.clone();
    let export = MenuItem::new("This overview (text)", move || {
        browser::save(&app::export_name("-overview.txt"), &browser::blob(saved.text().as_bytes()));
    });
    let sentences = html! {
        <section class="sentences">{ for findings.sentences.iter().map(|words| sentence(words)) }</section>
    };
    let caveats = findings.warnings.iter().filter(|it| it.kind != WarningKind::Failure);
    let warnings = caveats.cloned().chain(missing_binaries(outline));
    html! {
        <div class="overview" tabindex="-1">
            <article>
                if outline.baseline.is_some() {
                    { functions("Largest changes", &findings.functions) }
                    <Vanished />
                    <h2>{ "After" }</h2>
                }
                { for outline.failure.clone().map(warning) }
                { sentences }
                { parts(&findings.parts) }
                if !findings.slowest.is_empty() { { slowest(&findings.slowest) } }
                if !findings.queries.lines.is_empty() { { queries(&findings.queries) } }
                if outline.baseline.is_none() { { functions("Costliest functions", &findings.functions) } }
                if outline.has_processes { <processes::ProcessSection /> }
                if !findings.waste.is_empty() {
                    <section class="waste">
                        <h2>{ "Could take fewer calls" }</h2>
                        { for findings.waste.iter().map(|words| sentence(words)) }
                    </section>
                }
                <section class="warnings">{ for warnings.map(warning) }</section>
                if !outline.recording.is_empty() {
                    <p class="recording dim">{ outline.recording.join(" · ") }</p>
                }
                { ui::export_button(vec![export], "the names of functions, files, peers and requests") }
            </article>
        </div>
    }
}

fn sentence(words: &[NamedPhrase]) -> Html {
    let metric = words.iter().find_map(|words| match words.phrase.link {
        Some(Link::Metric(metric)) => Some(metric),
        _ => None,
    });
    let phrase = |words: &NamedPhrase| {
        let text = match words.phrase.tone {
            Tone::Plain => ui::with_code(&words.phrase.text),
            Tone::Strong => html! { <b>{ &words.phrase.text }</b> },
            Tone::Code => html! { <code>{ &words.phrase.text }</code> },
        };
        if words.phrase.link.is_none() {
            return text;
        }
        let (clicked, function) = (words.clone(), words.function.clone());
        let onclick = move |event: MouseEvent| {
            event.prevent_default();
            follow(&clicked);
            if let Some(metric) = metric {
                app::adjust(|url_state| url_state.query.metric = Some(metric.name().into()));
            }
        };
        let oncontextmenu = function.map(|function| {
            Callback::from(move |event| ui::function_menu(&event, function.clone(), Vec::new()))
        });
        html! { <a href="#" role="button" {onclick} {oncontextmenu}>{ text }</a> }
    };
    html! { <p>{ for words.iter().map(phrase) }</p> }
}

fn follow(NamedPhrase { phrase, function, file, request }: &NamedPhrase) {
    let open = |view| app::go(|url_state| url_state.view = view);
    match (phrase.link, function.clone(), file.clone()) {
        (Some(Link::Line { line, .. }), Some(function), Some(file)) => {
            source::show_line(function, file, line)
        }
        (_, Some(function), _) => app::show(View::Flame, function),
        (Some(Link::Requests), ..) => open(View::Requests),
        (Some(Link::Route(_)), ..) => app::go(|url_state| {
            url_state.view = View::Requests;
            url_state.edit_part(REQUESTS, |state: &mut RequestsState| state.name = request.clone());
        }),
        (Some(Link::Timeline), ..) => open(View::Timeline),
        (Some(Link::Functions), ..) => open(View::Functions),
        (Some(Link::Locks), ..) => open(View::Locks),
        (Some(Link::Io), ..) => open(View::Io),
        _ => open(View::Flame),
    }
}

fn parts(parts: &[LegendEntry]) -> Html {
    let segment = |part: &LegendEntry| {
        html! {
            <span class={format!("paint-{}", part.paint.0)} ~style={format!("flex:{:.4}", part.fraction * 100.0)}
                data-explain={part.explanation.clone()} />
        }
    };
    let key = |part: &LegendEntry| {
        let picked = Some(part.paint);
        let onclick = move |_| {
            app::go(|url_state| {
                url_state.view = View::Functions;
                url_state
                    .edit_part(COLOURING, |colouring: &mut Colouring| colouring.picked = picked);
            });
        };
        html! {
            <button class="quiet" data-explain={part.explanation.clone()} {onclick}>
                { ui::swatch(part.paint) }{ &part.label }<span class="dim figure">{ &part.amount }</span>
            </button>
        }
    };
    html! {
        <section aria-label="By kind of code">
            <div class="stacked">{ for parts.iter().map(segment) }</div>
            <div class="keys">{ for parts.iter().map(key) }</div>
        </section>
    }
}

fn functions(title: &str, page: &TablePage) -> Html {
    let row = |(index, line): (usize, &Line)| {
        let (clicked, pointed) = (line.function.clone(), line.function.clone());
        html! {
            <tr class={classes!((page.selected == Some(index)).then_some("selected"))}
                onclick={move |_| app::select(clicked.clone())}
                oncontextmenu={move |event| ui::function_menu(&event, pointed.clone(), Vec::new())}>
                <td><button class="named">{ grid::name(line) }</button></td>
                for (cell, column) in line.cells.iter().zip(&page.columns) {
                    <td class={classes!((!column.has_shares).then_some("narrow"))} data-explain={cell.explanation.clone()}>
                        <div class={grid::cell_class(cell)}>{ grid::figures(cell, column.has_shares) }</div>
                    </td>
                }
            </tr>
        }
    };
    html! {
        <section>
            <table class="top-functions">
                <thead>
                    <tr>
                        <th><h2>{ title }</h2></th>
                        for column in &page.columns {
                            <th class={if column.has_shares { "wide" } else { "narrow" }} tabindex="0"
                                data-explain={column.explanation.clone()}>{ &column.label }</th>
                        }
                    </tr>
                </thead>
                <tbody>{ for page.lines.iter().enumerate().map(row) }</tbody>
            </table>
            if let Some(note) = &page.note { <p class="dim">{ note }</p> }
            if page.count > page.lines.len() {
                <button class="link" onclick={|_| app::go(|url_state| url_state.view = View::Functions)}>
                    { format!("All {} functions", stackglass_analysis::words::count(page.count as f64)) }
                </button>
            }
        </section>
    }
}

fn slowest(spans: &[SpanRow]) -> Html {
    let time = |time: f64| amount(time, Unit::Nanoseconds);
    let longest = spans[0].duration as f64;
    let row = |span: &SpanRow| {
        let (name, number, took) = (span.name.clone(), span.number, span.duration as f64);
        let running = span.split.of(Resource::Cpu).map(time);
        let running = running.map_or(String::new(), |it| format!(", of which {it} was running"));
        let explanation = format!(
            "{name} #{number} took {} on {}{running}. Click to show only it.",
            time(took),
            span.thread,
        );
        html! {
            <tr data-explain={explanation} onclick={move |_| requests::pick(&name, SpanPick::Number(number))}>
                <td><button class="named"><span class="name clipped">{ &span.name }</span><span class="dim">{ format!("#{number}") }</span></button></td>
                <td><div class="cell"><span class="amount figure">{ time(took) }</span>{ ui::bar(took / longest) }</div></td>
            </tr>
        }
    };
    html! {
        <section>
            <table class="slowest">
                <thead><tr><th><h2>{ "Slowest requests" }</h2></th><th class="wide">{ "Took" }</th></tr></thead>
                <tbody>{ for spans.iter().map(row) }</tbody>
            </table>
        </section>
    }
}

fn queries(QueryList { lines, more }: &QueryList) -> Html {
    let list_all = |_| {
        app::go(|url_state| {
            url_state.view = View::Requests;
            url_state.edit_part(REQUESTS, |state: &mut RequestsState| state.all_queries = true);
        });
    };
    html! {
        <section>
            { requests::queries::table(html! { <h2>{ "Costliest queries" }</h2> }, lines) }
            if *more > 0 { <button class="link" onclick={list_all}>{ "All queries" }</button> }
        </section>
    }
}

fn warning(Warning { text, remedy, .. }: Warning) -> Html {
    html! {
        <div class="warning">
            { Icon::Warning.html() }
            <p>{ ui::with_code(&text) }{ " " }<span class="dim">{ ui::with_code(&remedy) }</span></p>
        </div>
    }
}

fn missing_binaries(outline: &Outline) -> Option<Warning> {
    // A Callgrind file has its names, and wants binaries only for the assembly.
    let wanted = Some(&outline.missing_binaries)
        .filter(|all| !all.is_empty() && outline.format != "Callgrind")?;
    let names: Vec<_> = wanted
        .iter()
        .take(4)
        .map(|name| if name.is_empty() { "the program" } else { name })
        .collect();
    Some(Warning {
        kind: WarningKind::MissingNames,
        text: format!("To name more addresses, drop these on this page: {}.", names.join(", ")),
        remedy: "They stay on this computer.".into(),
    })
}
