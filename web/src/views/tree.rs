//! The call tree.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use stackglass_analysis::explorer::Session;
use stackglass_analysis::explorer::flame::FlameKind;
use stackglass_analysis::explorer::highlighting::Highlighting;
use stackglass_analysis::explorer::link::parts::TREE;
use stackglass_analysis::explorer::table_page::TablePage;
use stackglass_analysis::explorer::tree::{OpenBranches, TreeRows};
use yew::prelude::*;

use super::flame;
use super::grid::{FIRST_ROWS, Grid};
use super::legend::Legend;
use crate::app::{self, Selected, use_answer, use_drawn, use_explorer, use_keys};
use crate::protocol::{Question, Questions};
use crate::ui::{self, MenuItem};

pub(super) fn questions(questions: &mut Questions) {
    questions.add::<Branches>();
    questions.add::<Csv>();
}

#[component]
pub(super) fn TreeView() -> Html {
    let explorer = use_explorer();
    let url_state = &explorer.url_state;
    let mut openness: OpenBranches = url_state.part(TREE);

    // The tree opens up to a selection that was made elsewhere, and stays so while it makes its own.
    let own = use_mut_ref(|| None::<Selected>);
    let revealed = use_mut_ref(|| None::<Selected>);
    let is_news = url_state.selected.is_some() && *own.borrow() != url_state.selected;
    if is_news {
        let is_first = own.replace(url_state.selected.clone()).is_none();
        revealed.replace(url_state.selected.clone());
        if !is_first && !explorer.is_restored {
            openness.closed.clear();
        }
    }
    use_effect_with(openness.clone(), |openness| {
        app::adjust(|url_state| url_state.set_part(TREE, openness))
    });

    let wanted = use_state_eq(|| FIRST_ROWS);
    let question = Branches {
        highlighting: url_state.highlighting(),
        shape: flame::shape(url_state),
        openness: openness.clone(),
        revealed: revealed.borrow().clone(),
        rows: (*wanted).clone(),
    };
    let answer = use_answer(question.clone());
    use_drawn("tree", &answer);

    let all = openness.all;
    let expand = move || {
        app::adjust(|url_state| {
            url_state.set_part(TREE, &OpenBranches { all: !all, ..OpenBranches::default() })
        })
    };
    use_keys(move |key| (key == "*").then(expand).is_some());
    let export = MenuItem::new("These rows (CSV)", move || {
        app::export("-tree.csv", Csv(Branches { rows: 0..usize::MAX, ..question.clone() }));
    });
    let onrows = Callback::from(move |rows| wanted.set(rows));
    let onselect = Callback::from(move |selected: Selected| {
        own.replace(Some(selected.clone()));
        app::adjust(|url_state| url_state.selected = Some(selected));
    });
    html! {
        <>
            <div class="toolbar">
                <flame::Direction />
                { ui::toggle("Expand all", all, expand) }
                { flame::estimate_badge(&explorer) }
                { ui::export_button(vec![export], "function names, file paths and the targets of waits") }
            </div>
            { answer.show(|page| html! {
                <Grid page={page.clone()} label="Call tree" heading="Function" {onrows} {onselect}
                    onfold={Callback::from(fold)} />
            }) }
            <Legend of_change={explorer.outline.baseline.is_some()} />
        </>
    }
}

fn fold((path, open): (u64, bool)) {
    app::adjust(|url_state| {
        url_state.edit_part(TREE, |OpenBranches { opened, closed, .. }| {
            let (into, out_of) = if open { (opened, closed) } else { (closed, opened) };
            out_of.retain(|&other| other != path);
            into.push(path);
        });
    });
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Branches {
    highlighting: Highlighting,
    shape: FlameKind,
    openness: OpenBranches,
    revealed: Option<Selected>,
    rows: Range<usize>,
}

impl Question for Branches {
    type Answer = TablePage;

    fn answer(self, session: &mut Session) -> Result<TablePage, String> {
        let Self { highlighting, shape, openness, revealed, rows } = self;
        let (selections, flame) =
            (session.selections(highlighting.display)?, session.flame(&highlighting, shape)?);
        let revealed = revealed.map(|selected| (selected.function, selected.path));
        // An outline holds indices into its flame, so the two are kept as a pair.
        let key = (std::rc::Rc::as_ptr(&flame), openness.clone(), revealed.clone());
        let kept = session.cached(key, |_| {
            (TreeRows::new(&mut flame.borrow_mut(), &openness, revealed.as_ref()), flame.clone())
        });
        Ok(highlighting.emphasised(session, &selections, |emphasis| {
            kept.0.page(&flame.borrow(), rows, emphasis)
        }))
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Csv(Branches);

impl Question for Csv {
    type Answer = Vec<u8>;

    fn answer(self, session: &mut Session) -> Result<Vec<u8>, String> {
        Ok(self.0.answer(session)?.csv("Function").into())
    }
}
