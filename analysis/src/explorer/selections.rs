//! One selection, or two being compared, with one set of function ids and one palette.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::model::{FunctionId, Id, LibraryId, Table, base_name};
use crate::pairing::{Pairing, Side};
use crate::query::FunctionKey;
use crate::select::{Category, FunctionCost, Selection};
use crate::view::diff::{Change, Comparison, Incomparable};
use crate::view::explain;
use crate::words;

const LIBRARY_PAINTS: usize = 8;
/// Counted costs have no noise, but a change below this share of itself is not worth a colour.
const SLIGHT: f64 = 0.005;

/// A fill: a category, one of the top libraries, or the direction of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Paint(pub u8);

impl Paint {
    pub const PLAIN: Self = Self(Category::Runtime as u8);
    pub const WAITING: Self = Self(Category::Waiting as u8);
    pub const MORE: Self = Self(14);
    pub const SAME: Self = Self(15);
    pub const LESS: Self = Self(16);
    pub const COUNT: usize = 17;

    pub fn of_change(change: Change) -> Self {
        match change.difference() {
            difference if change.is_noise || difference.abs() < change.before * SLIGHT => {
                Self::SAME
            }
            0.0.. => Self::MORE,
            _ => Self::LESS,
        }
    }

    fn of_library(rank: usize) -> Self {
        Self((Category::ALL.len() + rank) as u8)
    }
}

impl From<Category> for Paint {
    fn from(category: Category) -> Self {
        Self(category as u8)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DisplayOptions {
    pub by_library: bool,
    pub as_shares: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LegendEntry {
    pub paint: Paint,
    pub label: String,
    pub fraction: f64,
    pub amount: String,
    pub explanation: String,
}

/// One selection, or two being compared. Its function ids are the common ids of the pairing:
/// After's, followed by those of Before for the functions that vanished.
pub struct ComparedSelections {
    pub after: Rc<Selection>,
    before: Option<Before>,
    /// The libraries that have a paint, costliest first, when painting by library.
    libraries: Option<Vec<LibraryId>>,
    /// Each function's rank among those of its name.
    namesakes: OnceCell<Table<FunctionId, u32>>,
}

struct Before {
    selection: Rc<Selection>,
    scale: f64,
    clocked: Option<(f64, f64)>,
    as_shares: bool,
    pairing: Arc<Pairing>,
}

impl ComparedSelections {
    pub fn new(
        after: Rc<Selection>,
        before: Option<Rc<Selection>>,
        display: DisplayOptions,
    ) -> Result<Self, Incomparable> {
        let line_up = |selection: Rc<Selection>| {
            let Comparison { scale, clocked, as_shares, pairing, .. } =
                Comparison::new(&selection, &after, display.as_shares)?;
            Ok(Before { selection, scale, clocked, as_shares, pairing })
        };
        let before = before.map(line_up).transpose()?;
        Ok(Self { before, ..Self::single(after, display.by_library) })
    }

    pub fn single(selection: Rc<Selection>, by_library: bool) -> Self {
        let libraries = by_library.then(|| top_libraries(&selection));
        Self { after: selection, before: None, libraries, namesakes: OnceCell::new() }
    }

    pub fn before(&self) -> Option<&Selection> {
        self.before.as_ref().map(|before| &*before.selection)
    }

    pub fn comparison(&self) -> Option<Comparison<'_>> {
        let Before { ref selection, scale, clocked, as_shares, ref pairing } =
            *self.before.as_ref()?;
        Some(Comparison {
            before: selection,
            after: &self.after,
            scale,
            clocked,
            as_shares,
            pairing: pairing.clone(),
        })
    }

    /// The common id for one of Before's functions.
    pub fn of_before(&self, function: FunctionId) -> FunctionId {
        self.before
            .as_ref()
            .map_or(function, |it| it.pairing.functions.common(Side::Before, function))
    }

    /// Before's own id for a common id.
    pub fn in_before(&self, function: FunctionId) -> Option<FunctionId> {
        let pairs = &self.before.as_ref()?.pairing.functions;
        match self.in_after(function) {
            Some(id) => pairs.partner(Side::After, id),
            None => Some(self.home(function).1),
        }
    }

    /// What a function cost in Before, and in After.
    pub fn costs(&self, function: FunctionId) -> [FunctionCost; 2] {
        let before = self.before().zip(self.in_before(function)).map(|(it, id)| it.functions()[id]);
        let after = self.in_after(function).map(|id| self.after.functions()[id]);
        [before.unwrap_or_default(), after.unwrap_or_default()]
    }

    /// Continues the hash of a call path with a callee. A root's caller is 0. URLs hold these, so this
    /// is FNV-1a for ever.
    pub fn extend_path(&self, caller: u64, callee: FunctionId) -> u64 {
        let rank = self.namesakes.get_or_init(|| self.rank_namesakes())[callee];
        let rank = (rank > 0).then(|| rank.to_le_bytes());
        let bytes = caller
            .to_le_bytes()
            .into_iter()
            .chain(self.name(callee).bytes())
            .chain(rank.into_iter().flatten());
        bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        })
    }

    /// The order depends on no folder, so a copy that was sent without them has the same.
    fn rank_namesakes(&self) -> Table<FunctionId, u32> {
        let mut ranks: Table<FunctionId, u32> = vec![0; self.function_count()].into();
        let is_common =
            |&id: &FunctionId| self.in_after(id).is_some() || self.of_before(self.home(id).1) == id;
        let (mut first, mut namesakes) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
        for id in ranks.ids().filter(is_common) {
            let first = *first.entry(self.name(id)).or_insert(id);
            if first != id {
                namesakes.entry(first).or_insert_with(|| vec![first]).push(id);
            }
        }
        for mut ids in namesakes.into_values() {
            ids.sort_by_cached_key(|&id| {
                let FunctionKey { library, file, line, .. } = self.key(id);
                (
                    self.in_after(id).is_none(),
                    library,
                    file.map(|it| base_name(&it).to_owned()),
                    line,
                )
            });
            ids.into_iter().zip(0..).for_each(|(id, rank)| ranks[id] = rank);
        }
        ranks
    }

    pub fn in_after(&self, function: FunctionId) -> Option<FunctionId> {
        self.after.profile().functions.has(function).then_some(function)
    }

    pub fn function_count(&self) -> usize {
        let count = |selection: &Selection| selection.profile().functions.len();
        count(&self.after) + self.before().map_or(0, count)
    }

    /// The selection that has the function, After if both do, and its id there.
    pub fn home(&self, function: FunctionId) -> (&Selection, FunctionId) {
        let vanished = function.index().checked_sub(self.after.profile().functions.len());
        match self.before().zip(vanished) {
            Some((before, index)) => (before, FunctionId::at(index)),
            None => (&self.after, function),
        }
    }

    pub fn name(&self, function: FunctionId) -> &str {
        let (selection, id) = self.home(function);
        selection.profile().name(id)
    }

    /// `cart.rs:88`, or else its library.
    pub fn origin(&self, function: FunctionId) -> String {
        let key = self.key(function);
        match (key.file.as_deref().map(base_name), key.line) {
            (Some(file), Some(line)) => format!("{file}:{line}"),
            (Some(file), None) => file.into(),
            (None, _) => key.library.filter(|library| *library != key.name).unwrap_or_default(),
        }
    }

    pub fn key(&self, function: FunctionId) -> FunctionKey {
        let (selection, id) = self.home(function);
        FunctionKey::of(selection.profile(), id)
    }

    pub fn find(&self, key: &FunctionKey) -> Option<FunctionId> {
        let old = || Some(self.of_before(key.find(self.before()?.profile())?));
        key.find(self.after.profile()).or_else(old)
    }

    pub fn category(&self, function: FunctionId) -> Category {
        let (selection, id) = self.home(function);
        selection.category(id)
    }

    pub fn paint(&self, function: FunctionId) -> Paint {
        let category = self.category(function);
        let Some(top) = self.libraries.as_ref().filter(|_| category != Category::Waiting) else {
            return category.into();
        };
        let library =
            self.in_after(function).and_then(|id| self.after.profile().functions[id].library);
        top.iter().position(|&id| Some(id) == library).map_or(Paint::PLAIN, Paint::of_library)
    }

    /// The paints of the functions on show, each with its part of the self costs.
    pub fn legend(&self) -> Vec<LegendEntry> {
        let (after, mut costs) = (&self.after, [None::<f64>; Paint::COUNT]);
        for (function, cost) in after.functions().entries().filter(|(_, cost)| !cost.is_empty()) {
            *costs[usize::from(self.paint(function).0)].get_or_insert_default() += cost.own;
        }
        let entry = |(paint, cost): (u8, Option<f64>)| {
            let (paint, cost, index) = (Paint(paint), cost?, usize::from(paint));
            let label = match (&self.libraries, Category::ALL.get(index)) {
                (Some(_), _) if paint == Paint::PLAIN => "Other",
                (_, Some(category)) => category.label(),
                (top, None) => {
                    after.profile().library_name(top.as_ref()?[index - Category::ALL.len()])
                }
            };
            let explanation = format!(
                "{label}: {} of self cost, {} of {}.",
                words::quantity(cost, after.metric()),
                words::share(cost, after.whole()),
                explain::scope(after.query())
            );
            let (fraction, amount) =
                (fraction(cost, after.whole()), explain::marked_amount(after, cost));
            Some(LegendEntry { paint, label: label.into(), fraction, amount, explanation })
        };
        (0..).zip(costs).filter_map(entry).collect()
    }
}

/// That only one side of a comparison has a cost for something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OneSided {
    New,
    Gone,
}

impl OneSided {
    /// A few samples on one side alone do not show that the other side lacks the code.
    pub fn of(change: Change) -> Option<Self> {
        match (change.before != 0.0, change.after != 0.0) {
            _ if change.is_noise => None,
            (false, true) => Some(Self::New),
            (true, false) => Some(Self::Gone),
            _ => None,
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Gone => "gone",
        }
    }
}

/// From 0 to 1, for the length of a bar.
pub fn fraction(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole).clamp(0.0, 1.0) } else { 0.0 }
}

fn top_libraries(selection: &Selection) -> Vec<LibraryId> {
    let profile = selection.profile();
    let mut costs = profile.libraries.with(0.0);
    for (function, cost) in profile.functions.iter().zip(selection.functions().iter()) {
        function.library.into_iter().for_each(|library| costs[library] += cost.own);
    }
    let mut libraries: Vec<_> = costs.ids().collect();
    libraries.sort_by(|&one, &other| costs[other].total_cmp(&costs[one]));
    libraries.truncate(LIBRARY_PAINTS);
    libraries
}
