//! Self and total costs by function, library, file or line.

use std::hash::Hash;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::model::*;
use crate::query::Transform;
use crate::select::{Category, Selection};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grouping {
    #[default]
    Function,
    Library,
    File,
    Line,
}

/// Look its names up with [`TableRow::name`], which only rows on show need.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableRow {
    /// For a group, its function with the highest self cost.
    pub function: FunctionId,
    pub library: Option<LibraryId>,
    pub file: Option<FileId>,
    /// 0 if unknown.
    pub line: u32,
    pub category: Category,
    pub own: f64,
    /// `None` for a group in a file that has no stacks.
    pub total: Option<f64>,
    pub calls: Option<u64>,
    pub recursive: bool,
    /// The total is a lower bound, because the function is in a cycle.
    pub at_least: bool,
}

impl TableRow {
    pub fn name(&self, profile: &Profile, grouping: Grouping) -> String {
        let file = self.file.map_or("[no source file]", |file| profile.file_path(file));
        match (grouping, self.library) {
            (Grouping::Function, _) => profile.name(self.function).into(),
            (Grouping::Library, Some(library)) => profile.library_name(library).into(),
            (Grouping::Library, None) if self.category == Category::Waiting => "[waiting]".into(),
            (Grouping::Library, None) => "[no library]".into(),
            (Grouping::Line, _) if self.line != 0 => format!("{file}:{}", self.line),
            (Grouping::File | Grouping::Line, _) => file.into(),
        }
    }
}

/// The rows that have a cost, the highest self cost first.
pub fn rows(selection: &Selection, grouping: Grouping) -> Vec<TableRow> {
    let profile = selection.profile();
    let mut rows = match grouping {
        Grouping::Function => {
            let costed = selection.functions().entries().filter(|(_, cost)| !cost.is_empty());
            costed.map(|(function, _)| function_row(selection, function)).collect()
        }
        Grouping::Library => grouped(selection, grouping, |function, _| {
            (profile.functions[function].library, selection.category(function) == Category::Waiting)
        }),
        Grouping::File => grouped(selection, grouping, |_, place| place.file),
        Grouping::Line => {
            grouped(selection, grouping, |_, place| (place.file, place.file.map(|_| place.line)))
        }
    };
    let total = |row: &TableRow| row.total.unwrap_or(0.0);
    rows.sort_by(|a, b| b.own.total_cmp(&a.own).then(total(b).total_cmp(&total(a))));
    rows
}

pub fn function_row(selection: &Selection, function: FunctionId) -> TableRow {
    let Function { library, file, line, .. } = selection.profile().functions[function];
    let cost = selection.functions()[function];
    TableRow {
        function,
        library,
        file,
        line,
        category: selection.category(function),
        own: cost.own,
        total: Some(cost.total),
        calls: cost.calls,
        recursive: cost.recursive,
        at_least: cost.cycle.is_some(),
    }
}

fn grouped<Key: Hash + Eq>(
    selection: &Selection,
    grouping: Grouping,
    key: impl Fn(FunctionId, Place) -> Key,
) -> Vec<TableRow> {
    let profile = selection.profile();
    let mut keys = IndexSet::with_hasher(FxBuildHasher);
    let mut rows: Vec<TableRow> = Vec::new();
    let mut add = |function: FunctionId, place: Place, own: f64| {
        let Function { library, file, .. } = profile.functions[function];
        let place = Place { file: place.file.or(file), ..place };
        let (index, is_new) = keys.insert_full(key(function, place));
        if is_new {
            rows.push(TableRow {
                function,
                library,
                file: place.file,
                line: place.file.map_or(0, |_| place.line),
                category: selection.category(function),
                own: 0.0,
                total: None,
                calls: None,
                recursive: false,
                at_least: false,
            });
        }
        let (row, functions) = (&mut rows[index], selection.functions());
        row.own += own;
        if functions[function].own > functions[row.function].own {
            (row.function, row.library, row.category) =
                (function, library, selection.category(function));
        }
        index
    };
    if selection.tree_is_estimate() {
        edge_costs(selection, grouping, |function, place, own| _ = add(function, place, own));
    } else {
        let groups = profile.locations.map(|location| add(location.function, location.place, 0.0));
        // "My code only" keeps waits and GC as frames. They have no line, so they go to the calling one.
        let is_my_code = |transform: &Transform| matches!(transform, Transform::MyCode(_));
        let charges_callers =
            grouping != Grouping::Library && selection.query().transforms.iter().any(is_my_code);
        // For each frame, the nearest one that has a source file, itself included.
        let mut with_file = Table::<StackId, Option<StackId>>::default();
        for (stack, frame) in profile.stacks.entries().filter(|_| charges_callers) {
            let above = selection.caller(stack).and_then(|caller| with_file[caller]);
            with_file.push(rows[groups[frame.location]].file.map(|_| stack).or(above));
        }
        let costs = selection.group_costs(rows.len(), |stack| {
            use FunctionKind::{Gc, Runnable, Wait};
            let is_charged = charges_callers
                && matches!(profile.functions[profile.leaf(stack)].kind, Wait | Runnable | Gc);
            let frame = if is_charged { with_file[stack].unwrap_or(stack) } else { stack };
            groups[profile.stacks[frame].location]
        });
        for (row, (own, total)) in rows.iter_mut().zip(costs) {
            (row.own, row.total) = (own, Some(total));
        }
    }
    rows.retain(|row| row.own != 0.0 || row.total.is_some_and(|total| total != 0.0));
    rows
}

/// Every self cost of an edge profile, with its place where that is known and needed.
fn edge_costs(
    selection: &Selection,
    grouping: Grouping,
    mut add: impl FnMut(FunctionId, Place, f64),
) {
    let mut unplaced = selection.functions().map(|cost| cost.own);
    // A transform moves cost between functions, and the file cannot say between which lines.
    let places_hold = grouping != Grouping::Library && !selection.is_estimate();
    let edges = selection.profile().edges.as_ref().filter(|_| places_hold);
    if let Some((edges, metric)) = edges.zip(selection.metric_index()) {
        for block in edges.own.iter().filter(|block| selection.keeps_thread(block.thread)) {
            edges.places.read(&block.places, |place, costs| {
                if let Some(&cost) = costs.get(metric).filter(|&&cost| cost != 0) {
                    unplaced[block.function] -= cost as f64;
                    add(block.function, place, cost as f64);
                }
            });
        }
    }
    for (function, &own) in unplaced.entries().filter(|(_, own)| **own > 0.0) {
        add(function, Place::default(), own);
    }
}

/// The cost of garbage collection, for a runtime that has it.
pub fn gc_cost(selection: &Selection) -> Option<f64> {
    let profile = selection.profile();
    let is_gc = |function: FunctionId| profile.functions[function].kind == FunctionKind::Gc;
    profile.functions.ids().any(is_gc).then(|| match selection.tree_is_estimate() {
        true => selection
            .functions()
            .entries()
            .filter(|&(id, _)| is_gc(id))
            .map(|(_, cost)| cost.own)
            .sum(),
        false => selection.group_costs(2, |stack| is_gc(profile.leaf(stack)).into())[1].1,
    })
}

/// The functions that `name` may mean: those called exactly that, or else that without their
/// parameters, generics or leading modules. The costliest come first.
pub fn functions_named(selection: &Selection, name: &str) -> Vec<FunctionId> {
    let exact = costliest(selection, |full| full == name);
    if !exact.is_empty() {
        return exact;
    }
    costliest(selection, |full| {
        let bare = crate::words::bare_name(full);
        bare.strip_suffix(name)
            .is_some_and(|rest| rest.is_empty() || rest.ends_with([':', '#', '.', ' ']))
    })
}

/// The functions whose names contain `name` or are spelt much like it, the costliest first.
pub fn functions_like(selection: &Selection, name: &str) -> Vec<FunctionId> {
    const ALIKE: f64 = 0.85;
    let name = name.to_lowercase();
    costliest(selection, |full| {
        let bare = crate::words::bare_name(full).to_lowercase();
        let last = bare.rsplit([':', '#', '.', ' ']).next().unwrap_or_default();
        bare.contains(&name)
            || [&bare[..], last].iter().any(|own| strsim::jaro_winkler(own, &name) > ALIKE)
    })
}

fn costliest(selection: &Selection, wanted: impl Fn(&str) -> bool) -> Vec<FunctionId> {
    let costs = selection.functions();
    let fits = |&id: &FunctionId| !costs[id].is_empty() && wanted(selection.profile().name(id));
    let mut found: Vec<_> = costs.ids().filter(fits).collect();
    found.sort_by(|&a, &b| costs[b].total.total_cmp(&costs[a].total));
    found
}
