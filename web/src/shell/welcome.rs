//! The first screen.

use yew::prelude::*;

use super::{intake, theme::ThemeButton};
use crate::app::View;
use crate::app::{Inputs, UrlState, load};
use crate::browser;
use crate::ui::Icon;

const COMMAND: &str = "stackglass record -- ./app";
const FORMATS: &str = "stackglass, perf script, pprof, Callgrind, Cachegrind, Xdebug, gperftools, \
    gprof, OProfile, Stackprof, heaptrack, Massif, strace, Chrome and Node, Firefox, speedscope, folded stacks";

struct Example {
    question: &'static str,
    about: &'static str,
    file: &'static str,
    baseline: Option<&'static str>,
    view: View,
    /// Its thumbnail: the x, row, width and class of each box, on a grid 100 wide.
    sketch: &'static [(u8, u8, u8, &'static str)],
}

const EXAMPLES: [Example; 4] = [
    Example {
        question: "Why is this request slow?",
        about: "A server, running and waiting",
        file: "request.glass",
        baseline: None,
        view: View::Overview,
        sketch: &[
            (0, 0, 100, "paint-0"),
            (0, 1, 66, "paint-0"),
            (67, 1, 33, "paint-0"),
            (0, 2, 58, "paint-1"),
            (67, 2, 19, "paint-1"),
            (87, 2, 9, "paint-4"),
            (0, 3, 54, "paint-5"),
        ],
    },
    Example {
        question: "Which line is hot?",
        about: "Costs by line and instruction",
        file: "hot-line.glass",
        baseline: None,
        view: View::Source,
        sketch: &[
            (0, 0, 4, "paint-0"),
            (24, 0, 48, "paint-2"),
            (0, 1, 2, "paint-0"),
            (30, 1, 58, "paint-2"),
            (0, 2, 20, "paint-3"),
            (36, 2, 64, "paint-0"),
            (30, 3, 22, "paint-2"),
        ],
    },
    Example {
        question: "Why does its memory grow?",
        about: "A leak, a peak and churn",
        file: "leak.glass",
        baseline: None,
        view: View::Overview,
        sketch: &[
            (56, 0, 8, "paint-1"),
            (56, 1, 8, "paint-1"),
            (70, 1, 30, "paint-0"),
            (36, 2, 64, "paint-0"),
            (0, 3, 100, "paint-0"),
        ],
    },
    Example {
        question: "Did my change help?",
        about: "Before and after a fix, compared",
        file: "after.glass",
        baseline: Some("before.glass"),
        view: View::Flame,
        sketch: &[
            (0, 0, 100, "less"),
            (0, 1, 44, "less"),
            (45, 1, 36, "same"),
            (82, 1, 18, "more"),
            (0, 2, 31, "less"),
            (45, 2, 27, "same"),
            (0, 3, 16, "less"),
        ],
    },
];

#[component]
pub(super) fn Welcome() -> Html {
    use_effect_with((), |()| {
        browser::mark_drawn("welcome");
        load::prepare();
    });
    html! {
        <main class="welcome">
            <div class="corner"><ThemeButton /></div>
            <h1>{ super::header::logo() }{ "stackglass" }</h1>
            <div class="dropzone">
                <h2>{ "Drop a profile. It stays on this computer." }</h2>
                <button class="primary" onclick={|_| intake::choose_files(None)}>
                    { Icon::Open.html() }{ "Open" }
                </button>
                <p class="dim">{ FORMATS }</p>
            </div>
            <p class="record">
                <span class="dim">{ "No profile yet?" }</span>
                <code>{ COMMAND }</code>
                if browser::can_copy() {
                    <button class="quiet" aria-label="Copy the command" onclick={|_| browser::copy(COMMAND)}>
                        { Icon::Copy.html() }
                    </button>
                }
            </p>
            <crate::share::Uploads />
            <nav class="examples" aria-label="Examples">{ for EXAMPLES.iter().map(example) }</nav>
        </main>
    }
}

fn example(example: &Example) -> Html {
    let url = |file| format!("examples/{file}");
    let mut url_state = UrlState::of(Inputs {
        profiles: vec![url(example.file)],
        baselines: example.baseline.map(url).into_iter().collect(),
        ..Inputs::default()
    });
    url_state.view = example.view;
    html! {
        <a href={format!("#{}", url_state.fragment())}>
            <svg viewBox="0 0 100 31" aria-hidden="true">
                for (x, row, width, class) in example.sketch {
                    <rect class={*class} x={x.to_string()} y={(row * 8).to_string()}
                        width={width.to_string()} height="7" rx="1" />
                }
            </svg>
            <b>{ example.question }</b>
            <span class="dim">{ example.about }</span>
        </a>
    }
}
