//! Finds functions by a part of their name, file or library, in either letter case.

use serde::{Deserialize, Serialize};

use super::selections::ComparedSelections;
use crate::model::{FunctionId, Id};
use crate::query::FunctionKey;
use crate::select::Selection;
use crate::words::{counted, share};

pub struct Matches {
    /// By function. Empty while nothing is searched for.
    found: Vec<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// `14 functions, 31% together`.
    pub text: String,
    /// The matches around the selected function, in order of total cost.
    pub next: Option<FunctionKey>,
    pub previous: Option<FunctionKey>,
}

impl Matches {
    pub fn new(selection: &Selection, text: &str) -> Self {
        let (profile, wanted) = (selection.profile(), text.trim().to_lowercase());
        if wanted.is_empty() {
            return Self { found: Vec::new() };
        }
        let fits = |text: &str| text.to_lowercase().contains(&wanted);
        let files = profile.files.map(|file| fits(&profile.strings[file.path]));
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

    pub fn report(&self, selection: &Selection, selected: Option<FunctionId>) -> Report {
        let costs = selection.functions();
        let mut found: Vec<_> =
            costs.ids().filter(|&id| self.has(id) && !costs[id].is_empty()).collect();
        found.sort_by(|&one, &other| costs[other].total.total_cmp(&costs[one].total));
        let (count, whole) = (found.len(), selection.whole());
        let cost = match found[..] {
            [] => return Report { text: "No function matches".into(), next: None, previous: None },
            [one] => share(costs[one].total, whole),
            // Without stacks, no one can say how far their totals overlap.
            _ if selection.tree_is_estimate() => {
                format!(
                    "{} in their own code",
                    share(found.iter().map(|&id| costs[id].own).sum(), whole)
                )
            }
            _ => format!("{} together", share(self.cost_once(selection), whole)),
        };
        let at = found.iter().position(|&id| Some(id) == selected);
        let key = |index: usize| Some(FunctionKey::of(selection.profile(), found[index % count]));
        Report {
            text: format!("{}, {cost}", counted(count as f64, "function")),
            next: key(at.map_or(0, |at| at + 1)),
            previous: key(at.unwrap_or(0) + count - 1),
        }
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
