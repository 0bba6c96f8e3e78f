//! What the page tells the worker, beside the query, so that it can colour and mark a picture.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Session;
use super::chart::Emphasis;
use super::search::Matches;
use super::selections::{ComparedSelections, DisplayOptions, Paint};
use crate::query::{CodeGroup, FunctionKey};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Selected {
    pub function: FunctionKey,
    /// A hash of the names on its call path, where one path is meant.
    pub path: Option<u64>,
    /// The library or file whose row was chosen. `function` is then its costliest.
    pub group: Option<CodeGroup>,
}

impl From<FunctionKey> for Selected {
    fn from(function: FunctionKey) -> Self {
        Self { function, path: None, group: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Highlighting {
    pub display: DisplayOptions,
    /// In a comparison, widths show Before.
    pub flipped: bool,
    pub selected: Option<Selected>,
    pub search: String,
    /// The paint that was picked in the legend.
    pub picked: Option<Paint>,
}

impl Highlighting {
    /// Calls `draw` with the names resolved to the function ids of `selections`.
    pub fn emphasised<T>(
        &self,
        session: &mut Session,
        selections: &ComparedSelections,
        draw: impl FnOnce(&Emphasis) -> T,
    ) -> T {
        let key =
            (self.search.clone(), Rc::as_ptr(&selections.after), selections.before().is_some());
        let search = session.cached(key, |_| Matches::in_selections(selections, &self.search));
        let selected = self.selected.as_ref();
        draw(&Emphasis {
            function: selected.and_then(|selected| selections.find(&selected.function)),
            path: selected.and_then(|selected| selected.path),
            group: selected.and_then(|selected| selected.group.as_ref()),
            search: &search,
            paint: self.picked,
        })
    }
}
