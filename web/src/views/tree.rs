//! The call tree.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use stackglass_analysis::picture::flame::Shape;
use stackglass_analysis::picture::sheet::Sheet;
use stackglass_analysis::picture::tree::{Openness, Outline};
use yew::prelude::*;

use super::grid::{FIRST_ROWS, Grid};
use super::legend::Legend;
use super::stage::{self, Stage};
use super::{chart, flame};
use crate::app::{self, Selected, use_answer, use_drawn, use_explorer, use_keys};
use crate::protocol::Question;
use crate::ui::{self, MenuItem};
use crate::worker::{Questions, Session};

const OPENNESS: &str = "tree";

pub(super) fn questions(questions: &mut Questions) {
    questions.add::<Branches>();
    questions.add::<Csv>();
}

#[component]
pub(super) fn TreeView() -> Html {
    let explorer = use_explorer();
    let place = &explorer.place;
    let mut openness: Openness = place.part(OPENNESS);

    // The tree opens up to a selection that was made elsewhere, and stays so while it makes its own.
    let own = use_mut_ref(|| None::<Selected>);
    let revealed = use_mut_ref(|| None::<Selected>);
    let is_news = place.selected.is_some() && *own.borrow() != place.selected;
    if is_news {
        let is_first = own.replace(place.selected.clone()).is_none();
        revealed.replace(place.selected.clone());
        if !is_first {
            openness.closed.clear();
        }
    }
    use_effect_with(openness.clone(), |openness| {
        app::adjust(|place| place.set_part(OPENNESS, openness))
    });

    let wanted = use_state_eq(|| FIRST_ROWS);
    let question = Branches {
        stage: Stage::of(place),
        shape: flame::shape(place),
        openness: openness.clone(),
        revealed: revealed.borrow().clone(),
        rows: (*wanted).clone(),
    };
    let answer = use_answer(question.clone());
    use_drawn("tree", &answer);

    let all = openness.all;
    let expand = move || {
        app::adjust(|place| {
            place.set_part(OPENNESS, &Openness { all: !all, ..Openness::default() })
        })
    };
    use_keys(move |key| (key == "*").then(expand).is_some());
    let export = MenuItem::new("These rows (CSV)", move || {
        app::export("-tree.csv", Csv(Branches { rows: 0..usize::MAX, ..question.clone() }));
    });
    let onrows = Callback::from(move |rows| wanted.set(rows));
    let onselect = Callback::from(move |selected: Selected| {
        own.replace(Some(selected.clone()));
        app::adjust(|place| place.selected = Some(selected));
    });
    html! {
        <>
            <div class="toolbar">
                <flame::Direction />
                { ui::toggle("Expand all", all, expand) }
                { flame::estimate_badge(&explorer) }
                { ui::export_button(vec![export], "function names, file paths and the targets of waits") }
            </div>
            { answer.show(|sheet| html! {
                <Grid sheet={sheet.clone()} label="Call tree" heading="Function" {onrows} {onselect}
                    onfold={Callback::from(fold)} />
            }) }
            <Legend of_change={explorer.outline.baseline.is_some()} />
        </>
    }
}

fn fold((path, open): (u64, bool)) {
    app::adjust(|place| {
        place.edit_part(OPENNESS, |Openness { opened, closed, .. }| {
            let (into, out_of) = if open { (opened, closed) } else { (closed, opened) };
            out_of.retain(|&other| other != path);
            into.push(path);
        });
    });
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Branches {
    stage: Stage,
    shape: Shape,
    openness: Openness,
    revealed: Option<Selected>,
    rows: Range<usize>,
}

impl Question for Branches {
    type Answer = Sheet;

    fn answer(self, session: &mut Session) -> Result<Sheet, String> {
        let Self { stage, shape, openness, revealed, rows } = self;
        let (scene, flame) =
            (stage::scene(session, stage.staging)?, chart::flame(session, &stage, shape)?);
        let revealed = revealed.map(|selected| (selected.function, selected.path));
        // An outline holds indices into its flame, so the two are kept as a pair.
        let key = (std::rc::Rc::as_ptr(&flame), openness.clone(), revealed.clone());
        let kept = session.cached(key, |_| {
            (Outline::new(&mut flame.borrow_mut(), &openness, revealed.as_ref()), flame.clone())
        });
        Ok(stage
            .emphasised(session, &scene, |emphasis| kept.0.sheet(&flame.borrow(), rows, emphasis)))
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
