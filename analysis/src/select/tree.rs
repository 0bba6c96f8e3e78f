//! The call tree, by function.

use std::sync::Arc;

use super::rewire::Rewired;
use crate::model::*;

/// Nodes are in depth-first order, so a subtree is a range of ids. Those that the query's
/// threads, range or spans leave empty stay, with a total of 0.
pub struct CallTree {
    pub nodes: Arc<Table<NodeId, Node>>,
    pub own: Table<NodeId, f64>,
    /// In an estimate this can exceed `own` plus the children: the rest is smaller calls.
    pub total: Table<NodeId, f64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub function: FunctionId,
    pub parent: Option<NodeId>,
    /// The index after its last descendant.
    pub end: u32,
    /// 0 for a root.
    pub depth: u32,
    /// Its function is also among its ancestors, whose totals have its cost.
    pub nested: bool,
}

impl CallTree {
    pub(super) fn summed(nodes: Arc<Table<NodeId, Node>>, own: Table<NodeId, f64>) -> Self {
        let mut total = own.clone();
        for (id, node) in nodes.entries().rev() {
            if let Some(parent) = node.parent {
                total[parent] += total[id];
            }
        }
        Self { nodes, own, total }
    }

    /// The children of a node, or the roots for `None`, empty ones included.
    pub fn children(&self, parent: Option<NodeId>) -> impl Iterator<Item = NodeId> {
        let (first, end) = match parent {
            Some(parent) => (parent.index() + 1, self.nodes[parent].end as usize),
            None => (0, self.nodes.len()),
        };
        let within = move |index: usize| (index < end).then(|| NodeId::at(index));
        std::iter::successors(within(first), move |&child| within(self.nodes[child].end as usize))
    }

    /// `node` and then its ancestors.
    pub fn ancestry(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(node), |&node| self.nodes[node].parent)
    }
}

/// Joins the stacks that have the same functions, and says which node each stack became.
pub fn by_function(
    profile: &Profile,
    stacks: &Rewired,
) -> (Table<NodeId, Node>, Table<StackId, Option<NodeId>>) {
    let mut in_use = stacks.caller.with(false);
    stacks.leaf.iter().flatten().for_each(|&leaf| in_use[leaf] = true);
    for (stack, caller) in stacks.caller.entries().rev() {
        if let Some(caller) = caller.filter(|_| in_use[stack]) {
            in_use[caller] = true;
        }
    }
    let mut parents = Table::<NodeId, Option<NodeId>>::default();
    let mut functions = Table::<NodeId, FunctionId>::default();
    let mut node_of = stacks.caller.with(None::<NodeId>);
    let mut children = ByOwner::<NodeId>::default();
    for (stack, caller) in stacks.caller.entries().filter(|&(stack, _)| in_use[stack]) {
        let key @ (parent, function) =
            (caller.and_then(|caller| node_of[caller]), profile.leaf(stack));
        let (owner, new) =
            (parent.map_or(0, |parent| parent.index() + 1), NodeId::at(parents.len()));
        let node =
            children.find_or_add(owner, key, |node| (parents[node], functions[node]) == key, new);
        if node == new {
            parents.push(parent);
            functions.push(function);
        }
        node_of[stack] = Some(node);
    }
    drop(children);
    let (nodes, renumbered) = arrange(&parents, &functions, profile.functions.len());
    node_of.iter_mut().flatten().for_each(|node| *node = renumbered[*node]);
    (nodes, node_of)
}

/// Puts a tree whose parents precede their children in depth-first order. Also gives the new ids.
pub fn arrange(
    parents: &Table<NodeId, Option<NodeId>>,
    functions: &Table<NodeId, FunctionId>,
    function_count: usize,
) -> (Table<NodeId, Node>, Table<NodeId, NodeId>) {
    let (position, size) = positions(parents);
    let blank = Node { function: FunctionId::at(0), parent: None, end: 0, depth: 0, nested: false };
    let mut nodes = parents.with(blank);
    for (old, parent) in parents.entries() {
        let parent = parent.map(|parent| position[parent]);
        let depth = parent.map_or(0, |parent| nodes[parent].depth + 1);
        let end = position[old].index() as u32 + size[old];
        nodes[position[old]] = Node { function: functions[old], parent, end, depth, nested: false };
    }
    let mut running_until = vec![0; function_count];
    for (index, node) in (0..).zip(nodes.iter_mut()) {
        let until = &mut running_until[node.function.index()];
        node.nested = index < *until;
        *until = node.end.max(*until);
    }
    (nodes, position)
}

pub fn group_costs(
    callers: &Table<StackId, Option<StackId>>,
    own: &Table<StackId, f64>,
    groups: usize,
    group_of: impl Fn(StackId) -> usize,
) -> Vec<(f64, f64)> {
    let (mut total, mut size) = (own.clone(), callers.with(1));
    for (stack, caller) in callers.entries().rev() {
        if let Some(caller) = *caller {
            total[caller] += total[stack];
            size[caller] += size[stack];
        }
    }
    let (mut costs, mut counted_until) = (vec![(0.0, 0.0); groups], vec![0; groups]);
    for (position, stack) in depth_first(callers).into_iter().enumerate() {
        let group = group_of(stack);
        costs[group].0 += own[stack];
        if position >= counted_until[group] {
            costs[group].1 += total[stack];
            counted_until[group] = position + size[stack];
        }
    }
    costs
}

/// The ids of a tree whose parents precede their children, in depth-first order.
pub fn depth_first<I: Id>(parents: &Table<I, Option<I>>) -> Vec<I> {
    let mut order: Vec<I> = parents.ids().collect();
    positions(parents).0.entries().for_each(|(id, position)| order[position.index()] = id);
    order
}

/// Each node's place in depth-first order, and the size of its subtree.
fn positions<I: Id>(parents: &Table<I, Option<I>>) -> (Table<I, I>, Table<I, u32>) {
    let mut size = parents.with(1u32);
    for (id, parent) in parents.entries().rev() {
        if let Some(parent) = *parent {
            size[parent] += size[id];
        }
    }
    let (mut next_root, mut next_child) = (0, parents.with(0));
    let position = parents.entries().map(|(id, parent)| {
        let next = parent.map_or(&mut next_root, |parent| &mut next_child[parent]);
        let position = std::mem::replace(next, *next + size[id]);
        next_child[id] = position + 1;
        I::at(position as usize)
    });
    (position.collect(), size)
}
