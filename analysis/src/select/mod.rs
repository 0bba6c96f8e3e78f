//! A profile seen through a query. Every view reads its figures from a [`Selection`].

mod category;
mod edge_costs;
mod filter;
mod flow;
mod graph;
mod heap;
mod idle;
mod metric;
mod my_code;
mod resolver;
mod rewire;
mod shape;
mod spans;
mod standard_files;
mod standard_names;
mod tree;

use std::sync::{Arc, OnceLock};

use crate::model::*;
use crate::pairing::{Pairing, Side};
use crate::query::{FunctionKey, Query};
pub use category::Category;
pub(crate) use filter::Filter;
use flow::Flow;
pub use graph::{CallCost, Cycle, FunctionCost};
pub use heap::Uncertainty;
pub use idle::{WaitingForWork, idle_threads};
pub use metric::{IO_METRICS, metrics};
use metric::{Measurement, Source};
pub(crate) use my_code::my_scripts;
use resolver::Resolver;
use shape::Shape;
pub use spans::route_of;
pub(crate) use spans::{SpanIndex, SpanNames, is_mostly_in, picked_spans};
pub(crate) use standard_names::is_go_runtime;
pub use tree::{CallTree, Node};

#[derive(Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum QueryError {
    #[error("this profile has no metric `{name}`; it has {}", .known.join(", "))]
    NoMetric { name: String, known: Vec<String> },
    #[error("this profile has no thread or process `{0}`")]
    NoThread(String),
    #[error("this profile has no span `{0}`")]
    NoSpan(String),
    #[error("this profile has no timestamps, so it cannot be cut by time")]
    NoTimes,
}

pub struct Selection {
    profile: Arc<Profile>,
    /// In a comparison, what the query's names are looked up through.
    paired: Option<(Arc<Pairing>, Side)>,
    query: Query,
    metric: Metric,
    source: Source,
    filter: Filter,
    categories: Arc<Table<FunctionId, Category>>,
    costs: Costed,
    total: f64,
    whole: f64,
    samples: Option<f64>,
    functions: OnceLock<Table<FunctionId, FunctionCost>>,
    function_samples: OnceLock<Option<Table<FunctionId, FunctionCost>>>,
    calls: OnceLock<Vec<CallCost>>,
    tree: OnceLock<CallTree>,
    uncertainty: OnceLock<Option<Uncertainty>>,
    function_variances: OnceLock<Option<Table<FunctionId, FunctionCost>>>,
}

enum Costed {
    Stacks(Arc<Shape>, Table<StackId, f64>),
    Edges(graph::Graph, OnceLock<Flow>),
}

/// A sample, or an I/O call under an I/O metric, that the query keeps.
#[derive(Clone, Copy, Debug)]
pub struct SelectedRow {
    /// Its row in `Profile::samples` or `Profile::io_calls`.
    pub index: usize,
    pub thread: ThreadId,
    /// Both 0 without timestamps. They are not cut to the query's range.
    pub time: u64,
    pub length: u64,
    /// As recorded, before any transform.
    pub stack: StackId,
    /// Its leaf in [`Selection::tree`].
    pub node: NodeId,
    /// The part of its cost that lies inside the query's range and spans.
    pub cost: f64,
}

/// Not a chain of adapters, since those are not inlined, and every view runs through this.
struct Rows<'a> {
    shape: Option<(&'a Shape, &'a Table<StackId, Option<NodeId>>)>,
    kept: filter::Kept<'a>,
}

impl Iterator for Rows<'_> {
    type Item = SelectedRow;

    #[inline(always)]
    fn next(&mut self) -> Option<SelectedRow> {
        let (shape, node_of) = self.shape?;
        loop {
            let Measurement { index, thread, time, length, stack, cost } = self.kept.next()?;
            if let Some(node) = shape.leaf(stack).and_then(|leaf| node_of[leaf]) {
                return Some(SelectedRow { index, thread, time, length, stack, node, cost });
            }
        }
    }
}

impl Selection {
    pub fn new(profile: Arc<Profile>, query: &Query) -> Result<Self, QueryError> {
        Self::build(profile, None, query, None)
    }

    pub(crate) fn paired(
        pairing: Arc<Pairing>,
        side: Side,
        query: &Query,
    ) -> Result<Self, QueryError> {
        Self::build(pairing.profile(side).clone(), Some((pairing, side)), query, None)
    }

    /// Like [`Selection::new`] on the same profile, and much faster if the transforms are the same.
    pub fn requery(&self, query: &Query) -> Result<Self, QueryError> {
        let reusable = (query.transforms == self.query.transforms).then_some(self);
        Self::build(self.profile.clone(), self.paired.clone(), query, reusable)
    }

    fn build(
        profile: Arc<Profile>,
        paired: Option<(Arc<Pairing>, Side)>,
        query: &Query,
        like: Option<&Self>,
    ) -> Result<Self, QueryError> {
        let (metric, source) = metric::choose(&profile, query.metric.as_deref())?;
        let resolver =
            Resolver { profile: &profile, paired: paired.as_ref().map(|it| (&*it.0, it.1)) };
        let filter = Filter::new(resolver, query, source)?;
        let categories = like.map_or_else(
            || Arc::new(category::categories(resolver, &query.transforms)),
            |like| like.categories.clone(),
        );
        let costs = match (&profile.edges, source) {
            (Some(edges), Source::Column(column)) => {
                let mut graph = edge_costs::graph(&profile, edges, column, &filter);
                for transform in &query.transforms {
                    graph = flow::transformed(graph, resolver, transform);
                }
                Costed::Edges(graph, OnceLock::new())
            }
            _ => {
                let shape = match like.map(|like| &like.costs) {
                    Some(Costed::Stacks(shape, _)) => shape.clone(),
                    _ => Arc::new(Shape::new(profile.clone(), resolver, &query.transforms)),
                };
                let costs = shape.stack_costs(&filter, source);
                Costed::Stacks(shape, costs)
            }
        };
        let mut selection = Self {
            total: costs.total(),
            whole: costs.whole(),
            samples: None,
            query: query.clone(),
            functions: OnceLock::new(),
            function_samples: OnceLock::new(),
            calls: OnceLock::new(),
            tree: OnceLock::new(),
            uncertainty: OnceLock::new(),
            function_variances: OnceLock::new(),
            profile,
            paired,
            metric,
            source,
            filter,
            categories,
            costs,
        };
        selection.samples = selection.count_samples();
        Ok(selection)
    }

    pub fn profile(&self) -> &Arc<Profile> {
        &self.profile
    }

    /// The comparison that this is a side of.
    pub fn pairing(&self) -> Option<&Arc<Pairing>> {
        self.paired.as_ref().map(|(pairing, _)| pairing)
    }

    /// The function that `key` names. In a comparison it may be the other side's name for it.
    pub fn find(&self, key: &FunctionKey) -> Option<FunctionId> {
        let Some((pairing, side)) = &self.paired else { return key.find(&self.profile) };
        let on = |side: Side| Some((side, key.find(pairing.profile(side))?));
        let (home, id) = on(Side::After).or_else(|| on(Side::Before))?;
        if home == *side { Some(id) } else { pairing.functions.partner(home, id) }
    }

    /// What a function is called. In a comparison that is After's name for it, if it has one.
    pub fn key(&self, function: FunctionId) -> FunctionKey {
        if let Some((pairing, Side::Before)) = &self.paired
            && let Some(partner) = pairing.functions.partner(Side::Before, function)
        {
            return FunctionKey::of(pairing.profile(Side::After), partner);
        }
        FunctionKey::of(&self.profile, function)
    }

    pub fn query(&self) -> &Query {
        &self.query
    }

    pub fn metric(&self) -> &Metric {
        &self.metric
    }

    /// The metric's index in the profile. `None` for an I/O metric.
    pub fn metric_index(&self) -> Option<usize> {
        match self.source {
            Source::Column(column) => Some(column),
            _ => None,
        }
    }

    /// The sum of all self costs.
    pub fn total(&self) -> f64 {
        self.total
    }

    /// What shares are taken of: the total, or more where the file's calls claim more or some of
    /// its costs are negative.
    pub fn whole(&self) -> f64 {
        self.whole
    }

    /// How many samples stand behind the total. `None` where costs were counted, not sampled.
    pub fn samples(&self) -> Option<f64> {
        self.samples
    }

    /// How many samples stand behind a part of the total, going by its share.
    pub fn samples_behind(&self, cost: f64) -> Option<f64> {
        let share = if self.total == 0.0 { 0.0 } else { cost / self.total };
        self.samples.map(|samples| (samples * share).round())
    }

    /// The number of samples in which a function is the leaf, and in which it is on the stack.
    pub fn samples_of(&self, function: FunctionId) -> Option<(f64, f64)> {
        let counted = self.function_samples.get_or_init(|| {
            let Costed::Stacks(shape, _) = &self.costs else { return None };
            let counts = shape.stack_costs(&self.filter, self.count_source()?);
            Some(shape.functions(&counts))
        });
        let Some(counted) = counted else {
            let cost = &self.functions()[function];
            return self.samples_behind(cost.own).zip(self.samples_behind(cost.total));
        };
        Some((counted[function].own, counted[function].total))
    }

    /// The file has calls and no stacks, so [`Selection::tree`] is an estimate.
    pub fn tree_is_estimate(&self) -> bool {
        matches!(self.costs, Costed::Edges(..))
    }

    /// A transform that needs stacks was applied to calls, so every figure is an estimate.
    pub fn is_estimate(&self) -> bool {
        self.tree_is_estimate() && !self.query.transforms.is_empty()
    }

    pub fn category(&self, function: FunctionId) -> Category {
        self.categories[function]
    }

    pub fn keeps_thread(&self, thread: ThreadId) -> bool {
        self.filter.threads[thread]
    }

    /// A row for every function of the profile, with zeros where the query leaves nothing.
    pub fn functions(&self) -> &Table<FunctionId, FunctionCost> {
        match &self.costs {
            Costed::Edges(graph, _) => &graph.functions,
            Costed::Stacks(shape, costs) => self.functions.get_or_init(|| {
                let mut functions = shape.functions(costs);
                if self.query == (Query { metric: self.query.metric.clone(), ..Query::default() }) {
                    graph::add_call_counts(&self.profile, &mut functions);
                }
                functions
            }),
        }
    }

    /// One row for each caller and callee.
    pub fn calls(&self) -> &[CallCost] {
        match &self.costs {
            Costed::Edges(graph, _) => &graph.calls,
            Costed::Stacks(..) => self.calls.get_or_init(|| graph::calls_of(self.tree())),
        }
    }

    /// The recursive groups whose members' totals the file cannot tell apart.
    pub fn cycles(&self) -> &[Cycle] {
        match &self.costs {
            Costed::Edges(graph, _) => &graph.cycles,
            Costed::Stacks(..) => &[],
        }
    }

    pub fn tree(&self) -> &CallTree {
        self.tree.get_or_init(|| match &self.costs {
            Costed::Stacks(shape, costs) => shape.tree(costs),
            Costed::Edges(graph, flow) => flow.get_or_init(|| Flow::of(graph)).tree(),
        })
    }

    /// In the profile's order. An edge profile has none.
    pub fn rows(&self) -> impl Iterator<Item = SelectedRow> {
        let shape = self.shape().map(|shape| (shape, shape.node_of()));
        Rows { shape, kept: self.filter.measurements(&self.profile, self.source) }
    }

    /// [`Selection::rows`] without their nodes, so that no call tree is built for them.
    pub(crate) fn measurements(&self) -> impl Iterator<Item = Measurement> {
        self.kept(self.source)
    }

    fn kept(&self, source: Source) -> impl Iterator<Item = Measurement> {
        let kept = self.filter.measurements(&self.profile, source);
        kept.filter(|row| self.transformed(row.stack).is_some())
    }

    /// The self cost of each stack after the query, in one of the profile's metrics or, for
    /// `None`, the query's. Walk up from a stack with [`Selection::caller`].
    pub fn stack_costs(&self, metric: impl Into<Option<usize>>) -> Table<StackId, f64> {
        match (&self.costs, metric.into().map_or(self.source, Source::Column)) {
            (Costed::Stacks(_, costs), source) if source == self.source => costs.clone(),
            (Costed::Stacks(shape, _), source) => shape.stack_costs(&self.filter, source),
            (Costed::Edges(..), _) => self.profile.stacks.with(0.0),
        }
    }

    /// The self and total cost of each of `groups` groups of frames, such as libraries or lines.
    /// A total counts each sample once.
    pub fn group_costs(
        &self,
        groups: usize,
        group_of: impl Fn(StackId) -> usize,
    ) -> Vec<(f64, f64)> {
        match &self.costs {
            Costed::Stacks(shape, own) => {
                let groups = shape.group_costs(own, groups, group_of);
                groups.into_iter().map(|group| (group.own, group.total)).collect()
            }
            Costed::Edges(..) => vec![(0.0, 0.0); groups],
        }
    }

    /// The stack's caller after the transforms. Its id is lower.
    #[inline]
    pub fn caller(&self, stack: StackId) -> Option<StackId> {
        self.shape().and_then(|shape| shape.caller(stack))
    }

    /// The stack that a recorded stack's cost goes to after the transforms, unless they drop it.
    #[inline]
    pub fn transformed(&self, stack: StackId) -> Option<StackId> {
        self.shape().map_or(Some(stack), |shape| shape.leaf(stack))
    }

    /// The I/O calls that the query keeps, in order.
    pub fn io_calls(&self) -> impl Iterator<Item = &IoCall> {
        self.kept(Source::IoCalls).map(|call| &self.profile.io_calls[call.index])
    }

    pub(crate) fn filter(&self) -> &Filter {
        &self.filter
    }

    fn shape(&self) -> Option<&Shape> {
        match &self.costs {
            Costed::Stacks(shape, _) => Some(shape),
            Costed::Edges(..) => None,
        }
    }

    fn count_source(&self) -> Option<Source> {
        let column = self.metric_index()?;
        let counts = self.profile.sample_count_metric(column)?;
        Some(Source::SamplesOf { column, counts })
    }

    fn count_samples(&self) -> Option<f64> {
        let source @ Source::SamplesOf { column, counts } = self.count_source()? else {
            return None;
        };
        if column == counts {
            return Some(self.total.round());
        }
        Some(match (&self.costs, &self.profile.edges) {
            (Costed::Stacks(..), _) => self.kept(source).fold(0.0, |sum, row| sum + row.cost),
            (_, edges) => {
                let sum = |metric: usize| {
                    Some(edges.as_ref()?.own_costs.columns[metric].iter().sum::<f64>())
                };
                (sum(counts)? * self.total / sum(column)?.max(f64::MIN_POSITIVE)).round()
            }
        })
    }
}

impl Costed {
    fn whole(&self) -> f64 {
        match self {
            Self::Stacks(_, costs) => costs.iter().fold(0.0, |sum, cost| sum + cost.abs()),
            Self::Edges(graph, _) => graph.whole,
        }
    }
    fn total(&self) -> f64 {
        // Not `sum`, which makes -0 of nothing.
        match self {
            Self::Stacks(_, costs) => costs.iter().fold(0.0, |sum, cost| sum + cost),
            Self::Edges(graph, _) => graph.functions.iter().fold(0.0, |sum, cost| sum + cost.own),
        }
    }
}
