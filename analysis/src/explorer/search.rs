//! Finds functions by a part of their name, file or library, in either letter case.

use serde::{Deserialize, Serialize};

use super::selections::ComparedSelections;
use crate::model::{FunctionId, Id, base_name};
use crate::query::FunctionKey;
use crate::select::Selection;
use crate::words::{count, counted, share};

pub struct Matches {
    /// By function. Empty while nothing is searched for.
    found: Vec<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SearchReport {
    /// `14 functions, 31% together`.
    pub text: String,
    /// The matches around the selected function, in order of total cost.
    pub next: Option<FunctionKey>,
    pub previous: Option<FunctionKey>,
    /// The selected function is one of the matches.
    pub has_selected: bool,
}

impl Matches {
    pub fn new(selection: &Selection, text: &str) -> Self {
        let (profile, wanted) = (selection.profile(), text.trim().to_lowercase());
        if wanted.is_empty() {
            return Self { found: Vec::new() };
        }
        let fits = |text: &str| text.to_lowercase().contains(&wanted);
        // The views show no folders, so those count only for a search that has a slash.
        let shown = |path| if wanted.contains('/') { path } else { base_name(path) };
        let files = profile.files.map(|file| fits(shown(&profile.strings[file.path])));
        let libraries: Vec<_> =
            profile.libraries.ids().map(|id| fits(profile.library_name(id))).collect();
        let found = profile.functions.entries().map(|(id, function)| {
            function.file.is_some_and(|file| files[file])
                || function.library.is_some_and(|library| libraries[library.index()])
                || fits(profile.name(id))
        });
        Self { found: found.collect() }
    }

    /// By the function ids of `selections`.
    pub fn in_selections(selections: &ComparedSelections, text: &str) -> Self {
        let mut matches = Self::new(&selections.after, text);
        matches
            .found
            .extend(selections.before().into_iter().flat_map(|old| Self::new(old, text).found));
        matches
    }

    pub fn has(&self, function: FunctionId) -> bool {
        self.found.get(function.index()) == Some(&true)
    }

    /// Whether something is searched for, and this is not it.
    pub fn dims(&self, function: FunctionId) -> bool {
        self.found.get(function.index()) == Some(&false)
    }

    /// For matches made by [`Matches::in_selections`].
    pub fn report(
        &self,
        selections: &ComparedSelections,
        selected: Option<FunctionId>,
    ) -> SearchReport {
        let selection = &selections.after;
        let (costs, whole) = (selection.functions(), selection.whole());
        let mut found: Vec<_> =
            costs.ids().filter(|&id| self.has(id) && !costs[id].is_empty()).collect();
        found.sort_by(|&one, &other| costs[other].total.total_cmp(&costs[one].total));
        let cost = match found[..] {
            [] => None,
            [one] => Some(share(costs[one].total, whole)),
            // Without stacks, no one can say how far their totals overlap.
            _ if selection.tree_is_estimate() => Some(format!(
                "{} in their own code",
                share(found.iter().map(|&id| costs[id].own).sum(), whole)
            )),
            _ => Some(format!("{} together", share(self.cost_once(selection), whole))),
        };
        let present =
            cost.map(|cost| format!("{}, {cost}", counted(found.len() as f64, "function")));
        let gone = self.gone(selections);
        let text = match (present, gone.len()) {
            (None, 0) => "No function matches".into(),
            (None, gone) => format!("{} gone in After", counted(gone as f64, "function")),
            (Some(present), 0) => present,
            (Some(present), gone) => format!("{present}, and {} gone", count(gone as f64)),
        };
        found.extend(gone);
        let at = found.iter().position(|&id| Some(id) == selected);
        let key = |index: usize| Some(selections.key(found[index.checked_rem(found.len())?]));
        SearchReport {
            text,
            next: key(at.map_or(0, |at| at + 1)),
            previous: key((at.unwrap_or(0) + found.len()).saturating_sub(1)),
            has_selected: at.is_some(),
        }
    }

    /// The matches that have a cost only in Before, the costliest first.
    fn gone(&self, selections: &ComparedSelections) -> Vec<FunctionId> {
        let ids = selections.before().into_iter().flat_map(|before| before.functions().ids());
        let is_gone = |&id: &FunctionId| {
            let [before, after] = selections.costs(id);
            self.has(id) && !before.is_empty() && after.is_empty()
        };
        let mut gone: Vec<_> = ids.map(|id| selections.of_before(id)).filter(is_gone).collect();
        let total = |id| selections.costs(id)[0].total;
        gone.sort_by(|&one, &other| total(other).total_cmp(&total(one)));
        gone
    }

    /// The cost of the samples that have any match on their stack.
    fn cost_once(&self, selection: &Selection) -> f64 {
        let (tree, mut index, mut cost) = (selection.tree(), 0, 0.0);
        while let Some(node) = tree.nodes.get(index) {
            if self.has(node.function) {
                cost += (*tree.total)[index];
                index = node.end as usize;
            } else {
                index += 1;
            }
        }
        cost
    }
}
