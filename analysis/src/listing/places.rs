//! Adds up self costs, totals, calls and jumps by line or by instruction.

use std::collections::BTreeMap;
use std::hash::Hash;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{Call, Column, Cost, Jump};
use crate::model::{self, Edges, FileId, FunctionId, Id, Place, SAMPLES, StackId, Table};

use crate::select::Selection;

/// Whose costs are listed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    Function(FunctionId),
    /// The function and whatever was inlined into it.
    Code(FunctionId),
    File(FileId),
}

impl Scope {
    pub fn new(selection: &Selection, function: FunctionId, whole_file: bool) -> Self {
        let file = selection.profile().functions[function].file.filter(|_| whole_file);
        file.map_or(Self::Function(function), Self::File)
    }

    fn has(self, function: FunctionId, place: Place) -> bool {
        match self {
            Self::Function(wanted) | Self::Code(wanted) => function == wanted,
            Self::File(wanted) => place.file == Some(wanted),
        }
    }
}

/// `(None, 0)` is for costs that have no line.
pub(super) type LineKey = (Option<FileId>, u32);

pub(super) struct CostsByPlace<'a, Key> {
    pub selection: &'a Selection,
    /// The profile's metric for each column after the first, which is the query's.
    pub metrics: Vec<usize>,
    pub found: BTreeMap<Key, PlaceCost>,
    scope: Scope,
}

#[derive(Default)]
pub(super) struct PlaceCost {
    pub own: Vec<f64>,
    pub total: f64,
    pub at_least: bool,
    calls: BTreeMap<FunctionId, Called>,
    /// Times taken and reached, by target.
    jumps: BTreeMap<Place, (u64, Option<u64>)>,
    /// Where the listed function itself is here.
    pub place: Option<Place>,
    /// The innermost function that was inlined here, and where in it.
    pub inlined: Option<(FunctionId, Place)>,
}

#[derive(Default)]
struct Called {
    cost: Option<f64>,
    count: Option<u64>,
    inlined: bool,
}

impl<'a> CostsByPlace<'a, LineKey> {
    /// With a column for every metric that has a cost here.
    pub fn by_line(selection: &'a Selection, scope: Scope) -> Self {
        let metrics = selection.profile().metrics.iter().enumerate();
        let others = metrics.filter(|&(index, metric)| {
            Some(index) != selection.metric_index() && metric.name != SAMPLES
        });
        let key = |place: Place| match place {
            Place { file: Some(_), line: 1.., .. } => (place.file, place.line),
            _ => (None, 0),
        };
        let mut places = Self::new(selection, scope, others.map(|(index, _)| index).collect(), key);
        for column in (1..=places.metrics.len()).rev() {
            if places.found.values().all(|place_cost| place_cost.own[column] == 0.0) {
                places.metrics.remove(column - 1);
                places.found.values_mut().for_each(|place_cost| _ = place_cost.own.remove(column));
            }
        }
        places
    }
}

impl<'a, Key: Copy + Ord + Hash> CostsByPlace<'a, Key> {
    pub fn new(
        selection: &'a Selection,
        scope: Scope,
        metrics: Vec<usize>,
        key: impl Fn(Place) -> Key,
    ) -> Self {
        let mut places = Self { selection, metrics, found: BTreeMap::new(), scope };
        match (&selection.profile().edges, selection.metric_index()) {
            (Some(edges), Some(metric)) => {
                places.add_edges(edges, metric, &key);
                places.add_jumps(edges, &key);
            }
            _ => places.add_stacks(&key),
        }
        places
    }

    pub fn columns(&self) -> Vec<Column> {
        let (selection, profile) = (self.selection, self.selection.profile());
        let others = self.metrics.iter().map(|&metric| {
            let whole = match &profile.edges {
                Some(edges) => (edges.own.iter().zip(&edges.own_costs.columns[metric]))
                    .filter_map(|(block, cost)| {
                        selection.keeps_thread(block.thread).then_some(cost)
                    })
                    .sum(),
                None => selection.stack_costs(metric).iter().map(|cost| cost.abs()).sum(),
            };
            Column { metric: profile.metrics[metric].clone(), whole }
        });
        [Column { metric: selection.metric().clone(), whole: selection.whole() }]
            .into_iter()
            .chain(others)
            .collect()
    }

    /// Removes a place, and gives it names in place of ids.
    pub fn take(&mut self, key: &Key) -> Cost {
        let Some(place_cost) = self.found.remove(key) else { return Cost::default() };
        let profile = self.selection.profile();
        let mut calls: Vec<_> = (place_cost.calls.into_iter())
            .map(|(callee, Called { cost, count, inlined })| Call {
                callee: self.selection.key(callee),
                cost,
                count,
                inlined,
            })
            .collect();
        calls.sort_by(|a, b| b.cost.unwrap_or(f64::MAX).total_cmp(&a.cost.unwrap_or(f64::MAX)));
        let here = place_cost.place.and_then(|place| place.file);
        let jumps = place_cost.jumps.into_iter().map(|(to, (taken, executed))| Jump {
            file: to.file.filter(|_| to.file != here).map(|file| profile.file_path(file).into()),
            line: to.line,
            address: to.address,
            taken,
            executed,
        });
        Cost {
            own: place_cost.own,
            total: place_cost.total,
            at_least: place_cost.at_least,
            calls,
            jumps: jumps.collect(),
        }
    }

    fn at(&mut self, key: Key) -> &mut PlaceCost {
        let columns = 1 + self.metrics.len();
        self.found
            .entry(key)
            .or_insert_with(|| PlaceCost { own: vec![0.0; columns], ..PlaceCost::default() })
    }

    fn add_stacks(&mut self, key: impl Fn(Place) -> Key) {
        let (selection, profile) = (self.selection, self.selection.profile());
        let location = |stack: StackId| profile.locations[profile.stacks[stack].location];
        let is_code = matches!(self.scope, Scope::Code(_));
        let mut listed = profile.stacks.with(false);
        for stack in listed.ids() {
            let inside = || {
                location(stack).inlined
                    && selection.caller(stack).is_some_and(|caller| listed[caller])
            };
            listed[stack] = self.scope.has(location(stack).function, location(stack).place)
                || is_code && inside();
        }
        let own = selection.stack_costs(None);
        let walk = NumberedStacks::new(selection, &own);
        // A frame is counted unless one above it was, for the same place or the same call.
        let mut counted_until = FxHashMap::<(Key, Option<FunctionId>), u32>::default();
        let mut is_outermost = |stack: StackId, key| {
            let until = counted_until.entry(key).or_default();
            let outermost = walk.start[stack] >= *until;
            *until = walk.end[stack].max(*until);
            outermost
        };
        let calls_from = |stack: StackId| selection.caller(stack).filter(|&caller| listed[caller]);
        for stack in walk.in_order(|stack| listed[stack] || calls_from(stack).is_some()) {
            let (frame, total) = (location(stack), walk.total[stack]);
            if let Some(caller) = calls_from(stack).filter(|_| !(is_code && frame.inlined)) {
                let site = key(location(caller).place);
                if is_outermost(stack, (site, Some(frame.function))) {
                    let called = self.at(site).calls.entry(frame.function).or_default();
                    *called.cost.get_or_insert(0.0) += total;
                    called.inlined = frame.inlined;
                }
            }
            if listed[stack] {
                let is_itself = self.scope.has(frame.function, frame.place);
                let place_cost = self.at(key(frame.place));
                place_cost.own[0] += own[stack];
                place_cost.total +=
                    if is_outermost(stack, (key(frame.place), None)) { total } else { 0.0 };
                match is_itself {
                    true => place_cost.place = Some(frame.place),
                    false => place_cost.inlined = Some((frame.function, frame.place)),
                }
            }
        }
        for column in 1..=self.metrics.len() {
            let own = selection.stack_costs(self.metrics[column - 1]);
            for (stack, cost) in
                own.entries().filter(|&(stack, &cost)| listed[stack] && cost != 0.0)
            {
                self.at(key(location(stack).place)).own[column] += cost;
            }
        }
    }

    fn add_edges(&mut self, edges: &Edges, metric: usize, key: impl Fn(Place) -> Key) {
        let (selection, scope) = (self.selection, self.scope);
        let metrics: Vec<_> = [metric].into_iter().chain(self.metrics.iter().copied()).collect();
        let mut tallies = BTreeMap::<(Key, FunctionId), Tally>::new();
        let may_be_listed =
            |function| matches!(scope, Scope::File(_)) || scope.has(function, Place::default());
        for block in edges
            .own
            .iter()
            .filter(|block| selection.keeps_thread(block.thread) && may_be_listed(block.function))
        {
            edges.places.read(&block.places, |place, costs| {
                if scope.has(block.function, place) && !costs.is_empty() {
                    let cost = |metric: usize| costs.get(metric).map_or(0.0, |&cost| cost as f64);
                    let place_cost = self.at(key(place));
                    place_cost
                        .own
                        .iter_mut()
                        .zip(&metrics)
                        .for_each(|(own, &metric)| *own += cost(metric));
                    place_cost.place = Some(place);
                    tallies.entry((key(place), block.function)).or_default().certain +=
                        cost(metric);
                }
            });
        }
        let leads_back = leads_back(selection);
        for (call, &cost) in edges.calls.iter().zip(&edges.call_costs.columns[metric]) {
            if !selection.keeps_thread(call.thread) || !scope.has(call.caller, call.site) {
                continue;
            }
            let place_cost = self.at(key(call.site));
            place_cost.place.get_or_insert(call.site);
            let called = place_cost.calls.entry(call.callee).or_default();
            called.count =
                edges.counts_calls.then(|| called.count.unwrap_or(0).saturating_add(call.count));
            let tally = tallies.entry((key(call.site), call.caller)).or_default();
            let (cost, recurs) = (cost.min(selection.whole()), leads_back(call));
            if !recurs || edges.marks_recursion && (!call.nested || call.enters_recursion) {
                let sum = called.cost.unwrap_or(0.0) + cost;
                called.cost = Some(sum.min(selection.whole()));
                tally.largest_call = tally.largest_call.max(sum);
            }
            tally.certain += if recurs { 0.0 } else { cost };
            (tally.recurs, tally.calls) = (tally.recurs || recurs, true);
        }
        let tallies = Vec::from_iter(tallies);
        for functions in tallies.chunk_by(|(a, _), (b, _)| a.0 == b.0) {
            let place_cost = self.at(functions[0].0.0);
            let totals = functions.iter().map(|(_, tally)| tally.certain.max(tally.largest_call));
            // Functions that share a line may call each other, so their totals do not add up.
            place_cost.total = totals.fold(place_cost.own[0], f64::max).min(selection.whole());
            place_cost.at_least = functions
                .iter()
                .any(|(_, tally)| tally.recurs || tally.calls && functions.len() > 1);
        }
    }

    fn add_jumps(&mut self, edges: &Edges, key: impl Fn(Place) -> Key) {
        let (selection, scope) = (self.selection, self.scope);
        let kept = |jump: &&model::Jump| {
            selection.keeps_thread(jump.thread) && scope.has(jump.function, jump.from)
        };
        let jumps = with_true_counts(selection, edges, edges.jumps.iter().filter(kept));
        for jump in jumps {
            let is_code = matches!(scope, Scope::Code(_));
            let to = Place { address: if is_code { jump.to.address } else { 0 }, ..jump.to };
            // A jump within a line says little unless it is a loop.
            if is_code || key(jump.from) != key(jump.to) || jump.to.address <= jump.from.address {
                let (taken, executed) = self.at(key(jump.from)).jumps.entry(to).or_default();

                let reached =
                    executed.unwrap_or(*taken).saturating_add(jump.executed.unwrap_or(jump.taken));
                *executed = (executed.is_some() || jump.executed.is_some()).then_some(reached);
                *taken = taken.saturating_add(jump.taken);
            }
        }
    }
}

/// The jumps, each with how often it was reached where that can be known. Valgrind writes no record
/// of a conditional jump for a level of recursion or a thread in which it was never taken, so the
/// records can add up to too little. The number of times that its instruction ran is exact.
fn with_true_counts<'e>(
    selection: &Selection,
    edges: &Edges,
    jumps: impl Iterator<Item = &'e model::Jump>,
) -> Vec<model::Jump> {
    let mut summed = IndexMap::<_, model::Jump, FxBuildHasher>::default();
    for jump in jumps {
        let add = |sum: &mut model::Jump| {
            sum.taken = sum.taken.saturating_add(jump.taken);
            sum.executed = sum.executed.zip(jump.executed).map(|(a, b)| a.saturating_add(b));
        };
        summed
            .entry((jump.function, jump.from, jump.to, jump.executed.is_some()))
            .and_modify(add)
            .or_insert(*jump);
    }
    let mut runs: FxHashMap<_, u64> = summed
        .values()
        .filter(|it| it.from.address != 0)
        .map(|it| ((it.function, it.from.address), 0))
        .collect();
    let functions: FxHashSet<_> = runs.keys().map(|&(function, _)| function).collect();
    let instructions = selection.profile().metrics.iter().position(|metric| metric.name == "Ir");
    for block in edges
        .own
        .iter()
        .filter(|it| functions.contains(&it.function) && selection.keeps_thread(it.thread))
    {
        edges.places.read(&block.places, |place, costs| {
            let ran = instructions.and_then(|column| u64::try_from(*costs.get(column)?).ok());
            if let Some((sum, ran)) = runs.get_mut(&(block.function, place.address)).zip(ran) {
                *sum = sum.saturating_add(ran);
            }
        });
    }
    for jump in summed.values_mut() {
        jump.executed = match runs.get(&(jump.function, jump.from.address)) {
            Some(&ran) if ran > 0 => jump.executed.map(|executed| executed.max(ran)),
            _ => jump.executed.filter(|_| !selection.functions()[jump.function].recursive),
        };
    }
    summed.into_values().collect()
}

/// One function's costs at one place.
#[derive(Default)]
struct Tally {
    /// Self, and the calls that cannot come back.
    certain: f64,
    largest_call: f64,
    calls: bool,
    recurs: bool,
}

/// Tells the calls whose cost may hold more of the caller's own.
fn leads_back(selection: &Selection) -> impl Fn(&model::Call) -> bool {
    let functions = selection.functions();
    let mut cycle_of = functions.with(None);
    let calls = selection.calls().iter().map(|call| (call.caller, call.callee));
    for (cycle, members) in model::cycles(functions.len(), calls).iter().enumerate() {
        members.iter().for_each(|&member| cycle_of[member] = Some(cycle));
    }
    move |call| {
        let in_one_cycle =
            cycle_of[call.caller].is_some() && cycle_of[call.caller] == cycle_of[call.callee];
        call.caller == call.callee
            || call.nested
            || in_one_cycle && functions[call.caller].recursive
    }
}

/// The stacks after the query, numbered depth first: a stack's callees lie from its start to its end.
pub(crate) struct NumberedStacks {
    pub start: Table<StackId, u32>,
    pub end: Table<StackId, u32>,
    pub total: Table<StackId, f64>,
}

impl NumberedStacks {
    pub fn new(selection: &Selection, own: &Table<StackId, f64>) -> Self {
        let (mut total, mut size) = (own.clone(), own.with(1));
        for stack in own.ids().rev() {
            if let Some(caller) = selection.caller(stack) {
                total[caller] += total[stack];
                size[caller] += size[stack];
            }
        }
        // `end` grows as each callee takes its place, and so reaches the true end.
        let (mut start, mut end, mut roots_end) = (own.with(0), own.with(0), 0);
        for stack in own.ids() {
            let next = selection.caller(stack).map_or(&mut roots_end, |caller| &mut end[caller]);
            start[stack] = std::mem::replace(next, *next + size[stack]);
            end[stack] = start[stack] + 1;
        }
        Self { start, end, total }
    }

    /// The `wanted` stacks that have a cost, each before its callees.
    pub fn in_order(&self, wanted: impl Fn(StackId) -> bool) -> Vec<StackId> {
        let ids = (0..self.total.len()).map(StackId::at);
        let mut stacks: Vec<_> =
            ids.filter(|&stack| self.total[stack] != 0.0 && wanted(stack)).collect();
        stacks.sort_unstable_by_key(|&stack| self.start[stack]);
        stacks
    }
}
