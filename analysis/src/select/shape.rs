//! What the transforms make of the stacks. Another metric, thread or range leaves it as it is.

use std::sync::{Arc, OnceLock};

use super::metric::Source;
use super::resolver::Resolver;
use super::rewire::Rewired;
use super::tree::{self, CallTree, Node};
use super::{Filter, FunctionCost};
use crate::model::*;
use crate::query::Transform;

pub(super) struct Shape {
    pub profile: Arc<Profile>,
    /// Without transforms, the profile's own links serve.
    rewired: Option<Rewired>,
    /// Made on first use, since it is larger than the profile and no table needs it.
    nodes: OnceLock<Nodes>,
}

struct Nodes {
    tree: Arc<Table<NodeId, Node>>,
    of_stack: Table<StackId, Option<NodeId>>,
}

/// The costs of a group of frames, such as those of one function.
#[derive(Clone, Copy, Default)]
pub(super) struct GroupCost {
    pub own: f64,
    /// Counts each sample once.
    pub total: f64,
    /// A stack that has a cost has several of its frames.
    recurs: bool,
    /// How many of its frames the latest stack has, while the costs are added up.
    open: u32,
}

impl Shape {
    pub fn new(profile: Arc<Profile>, resolver: Resolver, transforms: &[Transform]) -> Self {
        let rewired = (!transforms.is_empty()).then(|| Rewired::new(resolver, transforms));
        Self { profile, rewired, nodes: OnceLock::new() }
    }

    /// Its id is lower, as in the profile.
    #[inline]
    pub fn caller(&self, stack: StackId) -> Option<StackId> {
        match &self.rewired {
            Some(rewired) => rewired.caller[stack],
            None => self.profile.stacks[stack].caller,
        }
    }

    /// The stack that a recorded stack's cost goes to, unless it is dropped.
    #[inline]
    pub fn leaf(&self, stack: StackId) -> Option<StackId> {
        self.rewired.as_ref().map_or(Some(stack), |rewired| rewired.leaf[stack])
    }

    /// Each stack's node in the call tree, unless nothing leads to it.
    pub fn node_of(&self) -> &Table<StackId, Option<NodeId>> {
        &self.nodes().of_stack
    }

    fn nodes(&self) -> &Nodes {
        self.nodes.get_or_init(|| {
            let (tree, of_stack) = tree::by_function(self);
            Nodes { tree: Arc::new(tree), of_stack }
        })
    }

    pub fn stack_costs(&self, filter: &Filter, source: Source) -> Table<StackId, f64> {
        let mut costs = self.profile.stacks.with(0.0);
        for kept in filter.measurements(&self.profile, source) {
            if let Some(leaf) = self.leaf(kept.stack) {
                costs[leaf] += kept.cost;
            }
        }
        costs
    }

    pub fn tree(&self, costs: &Table<StackId, f64>) -> CallTree {
        let Nodes { tree, of_stack } = self.nodes();
        let mut own = tree.with(0.0);
        for (node, cost) in of_stack.iter().zip(costs.iter()) {
            if let Some(node) = *node {
                own[node] += cost;
            }
        }
        CallTree::summed(tree.clone(), own)
    }

    pub fn functions(&self, costs: &Table<StackId, f64>) -> Table<FunctionId, FunctionCost> {
        let profile = &*self.profile;
        let functions = profile.locations.map(|location| location.function);
        let function_of = |stack| functions[profile.stacks[stack].location].index();
        let groups = self.group_costs(costs, profile.functions.len(), function_of).into_iter();
        let function = |GroupCost { own, total, recurs, .. }| FunctionCost {
            own,
            total,
            recursive: recurs,
            ..FunctionCost::default()
        };
        groups.map(function).collect()
    }

    pub fn group_costs(
        &self,
        costs: &Table<StackId, f64>,
        groups: usize,
        group_of: impl Fn(StackId) -> usize,
    ) -> Vec<GroupCost> {
        let mut sums = Sums { groups: vec![GroupCost::default(); groups], path: Vec::new() };
        let mut frames = Vec::new();
        // The stacks lie all over memory. A loop that only fetches them waits for many at once.
        for stacks in tree::depth_first(costs.len(), |stack| self.caller(stack)).chunks(1024) {
            frames.extend(stacks.iter().map(|&stack| (self.caller(stack), costs[stack])));
            for (&stack, (caller, own)) in stacks.iter().zip(frames.drain(..)) {
                sums.return_to(caller);
                sums.enter(stack, group_of(stack), own);
            }
        }
        sums.return_to(None);
        sums.groups
    }
}

/// Adds up the costs of groups, from stacks that come in depth-first order.
struct Sums {
    groups: Vec<GroupCost>,
    /// The frames of the latest stack, each with its group and its total so far.
    path: Vec<(StackId, usize, f64)>,
}

impl Sums {
    #[inline]
    fn enter(&mut self, stack: StackId, group: usize, own: f64) {
        self.groups[group].own += own;
        self.groups[group].open += 1;
        self.path.push((stack, group, own));
    }

    #[inline]
    fn return_to(&mut self, caller: Option<StackId>) {
        let mut total = 0.0;
        while let Some((_, group, sum)) = self.path.pop_if(|frame| Some(frame.0) != caller) {
            let group = &mut self.groups[group];
            total += sum;
            group.open -= 1;
            match group.open {
                0 => group.total += total,
                _ => group.recurs |= total != 0.0,
            }
        }
        if let Some((.., sum)) = self.path.last_mut() {
            *sum += total;
        }
    }
}
